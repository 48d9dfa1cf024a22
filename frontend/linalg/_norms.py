"""Norms of vectors and matrices, and the condition number."""

import math
from typing import Any

from numpy.linalg import LinAlgError

from frontend._array.conversion import convert
from frontend._core.array import Array, node_of, result
from frontend._core.dtypes import inexact_dtype, part_dtype, working_dtype
from frontend._ir import elementwise as ops
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_axes, choice
from frontend._numpy.calls.axes import as_scalar
from frontend.linalg import _routines as routines
from frontend.linalg._decompositions import svdvals
from frontend.linalg._operands import matrices


def _of_vectors(op: str, x: Array, ord: Any, axes: tuple[int, ...]) -> Array:
    if isinstance(ord, str):
        raise ValueError(f"{op}: {ord!r} is no norm of vectors")
    if ord == 0:
        return (x != 0).sum(axes, x.real.dtype)
    if ord == 1:
        return abs(x).sum(axes)
    if abs(ord) == math.inf:
        return abs(x).max(axes, initial=0) if ord > 0 else abs(x).min(axes)
    total = ((x.conj() * x).real if x.dtype.kind == "c" else x * x) if ord == 2 else abs(x) ** float(ord)
    total = total.sum(axes)
    if ord < 0:
        return total ** (1 / float(ord))
    length = result(ops.length(node_of(total)))  # at zero, every norm takes its derivatives
    return length if ord == 2 else xp.where(total == 0, length, total ** (1 / float(ord)))


def _of_matrices(op: str, x: Array, ord: Any, axes: tuple[int, ...]) -> Array:
    choice(op, "ord", ord, ("fro", "f", "nuc", 1, -1, 2, -2, math.inf, -math.inf))
    if ord in ("fro", "f"):
        return _of_vectors(op, x, 2, axes)
    x = xp.moveaxis(x, axes, (-2, -1))
    sizes = svdvals(x) if ord in ("nuc", 2, -2) else abs(x).sum(-2 if abs(ord) == 1 else -1)
    return sizes.sum(-1) if ord == "nuc" else sizes.max(-1, initial=0) if ord > 0 else sizes.min(-1)


def _norm(op: str, x: Any, ord: Any, axis: Any, keepdims: bool, of_matrices: bool) -> Array:
    x = convert(x)
    dtype, axes = inexact_dtype(x.dtype), as_axes(op, axis, x.ndim)
    value = (_of_matrices if of_matrices else _of_vectors)(op, convert(x, working_dtype(dtype)), ord, axes)
    value = convert(value, part_dtype(dtype))
    return as_scalar(xp.expand_dims(value, axes) if keepdims else value)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    x = convert(x)
    count = len(as_axes("norm", axis, x.ndim))
    if count not in (1, 2) and not (ord is None and axis is None):
        raise ValueError(f"norm: takes one axis or two, got {count}")
    return _norm("norm", x, 2 if ord is None else ord, axis, keepdims, count == 2 and ord is not None)


def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    return _norm("vector_norm", x, ord, axis, keepdims, False)


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return _norm("matrix_norm", x, "fro" if ord is None else ord, (-2, -1), keepdims, True)


def cond(x: Any, p: Any = None) -> Array:
    x = matrices("cond", x, square=p not in (None, 2, -2))
    if 0 in x.shape[-2:]:
        raise LinAlgError("cond: not defined for empty matrices")
    if p in (None, 2, -2):
        s = svdvals(x)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        inverse = routines.solve(x, xp.broadcast_to(routines.identity_like(x), x.shape), raises=False)
        ratio = matrix_norm(x, ord=p) * matrix_norm(inverse, ord=p)
    return as_scalar(xp.where(xp.isnan(ratio) & ~xp.isnan(x).any((-2, -1)), math.inf, ratio))
