"""Products of vectors and tensors."""

import math
from typing import Any

import numpy as np

from frontend._array.conversion import convert, convert_all
from frontend._core.array import Array
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_axes, as_axis, deliver
from frontend._numpy.calls.axes import as_scalar

__all__ = ["cross", "inner", "kron", "matvec", "tensordot", "vdot", "vecdot", "vecmat"]


def conjugated(a: Array) -> Array:
    """Unlike `conj`, it leaves a real array as it is."""
    return a.conj() if a.dtype.kind == "c" else a


def tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    a, b = convert_all(a, b)
    pair = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    left, right = (as_axes("tensordot", some, x.ndim) for some, x in zip(pair, (a, b), strict=True))
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise ValueError(
            f"tensordot: axes {left} of shape {a.shape} do not match axes {right} of shape {b.shape}"
        )
    rows, columns = (
        [axis for axis in range(x.ndim) if axis not in some] for x, some in ((a, left), (b, right))
    )
    sizes = (
        [a.shape[axis] for axis in rows],
        [a.shape[axis] for axis in left],
        [b.shape[axis] for axis in columns],
    )
    M, K, N = map(math.prod, sizes)
    product = a.transpose([*rows, *left]).reshape(M, K) @ b.transpose([*right, *columns]).reshape(K, N)
    return product.reshape(sizes[0] + sizes[2])


def inner(a: Any, b: Any, /) -> Array:
    a, b = convert_all(a, b)
    return as_scalar(tensordot(a, b, (-1, -1))) if a.ndim and b.ndim else a * b


def vdot(a: Any, b: Any, /) -> Array:
    a, b = convert_all(a, b)
    return xp.dot(conjugated(a.ravel()), b.ravel())


def vecdot(
    x1: Any, x2: Any, /, out: Any = None, *, axis: int = -1, dtype: Any = None, keepdims: bool = False
) -> Array:
    a, b = (xp.moveaxis(x, as_axis("vecdot", axis, x.ndim), -1) for x in convert_all(x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: the vectors differ in length: {a.shape[-1]} and {b.shape[-1]}")
    products = xp.multiply(conjugated(a), b, dtype=dtype)
    total = products.sum(-1, products.dtype)
    return deliver("vecdot", xp.expand_dims(total, axis) if keepdims else total, out)


def _require_ranks(op: str, matrix: Array, vector: Array) -> None:
    if matrix.ndim < 2 or vector.ndim < 1:
        raise ValueError(f"{op}: needs a matrix and a vector, got shapes {matrix.shape} and {vector.shape}")


def matvec(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None) -> Array:
    matrix, vector = convert_all(x1, x2)
    _require_ranks("matvec", matrix, vector)
    return deliver("matvec", xp.matmul(matrix, vector[..., None], dtype=dtype)[..., 0], out)


def vecmat(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None) -> Array:
    vector, matrix = convert_all(x1, x2)
    _require_ranks("vecmat", matrix, vector)
    return deliver("vecmat", xp.matmul(conjugated(vector)[..., None, :], matrix, dtype=dtype)[..., 0, :], out)


def kron(a: Any, b: Any) -> Array:
    a, b = convert_all(a, b)
    rank = max(a.ndim, b.ndim)
    first, second = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    product = a.reshape([n for size in first for n in (size, 1)]) * b.reshape(
        [n for size in second for n in (1, size)]
    )
    return as_scalar(product.reshape([m * n for m, n in zip(first, second)]))


def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = convert_all(a, b)
    dtype = xp.result_type(a, b)
    u, v = (
        list(xp.moveaxis(convert(x, dtype), as_axis("cross", one, x.ndim), 0))
        for x, one in ((a, axisa), (b, axisb))
    )
    if not {len(u), len(v)} <= {2, 3}:
        raise ValueError(f"cross: the vectors must have 2 or 3 components, got {len(u)} and {len(v)}")
    if len(u) == len(v) == 2:
        return xp.asarray(u[0] * v[1] - u[1] * v[0])
    u, v = ([*parts, xp.zeros_like(parts[0])][:3] for parts in (u, v))
    return xp.moveaxis(
        xp.stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], -1), -1, axisc
    )
