"""Diagonal and triangular matrices, and their indices."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._array.conversion import convert
from frontend._backends.devices import resolve
from frontend._core.array import Array
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_shape
from frontend._numpy.calls.checks import can_read
from frontend._numpy.calls.remembering import remembering, remembering_by
from frontend._numpy.indexing.selection import writes_in_place
from frontend._numpy.manipulation.rearranging import resize
from frontend._numpy.manipulation.strided import diagonal, diagonal_view, reindexed

__all__ = [
    "diag", "diag_indices", "diag_indices_from", "diagflat", "fill_diagonal", "mask_indices", "tri", "tril",
    "tril_indices", "tril_indices_from", "triu", "triu_indices", "triu_indices_from", "vander",
]  # fmt: skip

_LEAST_FOR_A_DEVICE = 2**17  # elements. Below this, NumPy finds the indices faster than a wait for a GPU


@remembering_by(lambda rows, k=0: rows.nbytes * rows.shape[-1])
def diagonal_matrices(rows: Array, *, k: int = 0) -> Array:
    size = rows.shape[-1] + abs(k)
    matrices = xp.zeros((*rows.shape[:-1], size, size), rows.dtype, device=rows.device)
    diagonal_view("diag", matrices, k, -2, -1, writeable=True)[...] = rows
    return matrices


def diag(v: Any, k: int = 0) -> Array:
    v = convert(v)
    if v.ndim not in (1, 2):
        raise ValueError(f"diag: needs 1 or 2 dimensions, got shape {v.shape}")
    return diagonal(v, k) if v.ndim == 2 else diagonal_matrices(v, k=operator.index(k))


def diagflat(v: Any, k: int = 0) -> Array:
    return diagonal_matrices(xp.ravel(v), k=operator.index(k))


def _require_cube(op: str, a: Array) -> None:
    if a.ndim < 2 or len(set(a.shape)) > 1:
        raise ValueError(f"{op}: needs at least 2 dimensions, all equally long, got shape {a.shape}")


@writes_in_place
def fill_diagonal(a: Array, val: Any, wrap: bool = False) -> None:
    if a.ndim != 2:
        _require_cube("fill_diagonal", a)
    values = convert(val, a.dtype, a.device)
    if not values.size:
        return
    if wrap and a.ndim == 2:
        places = np.arange(0, a.size, a.shape[1] + 1)
        a[np.divmod(places, a.shape[1])] = resize(values, len(places))
    else:
        count = min(a.shape)
        reindexed(a, (count,), [[0]] * a.ndim, writeable=True)[...] = (
            resize(values, count) if values.ndim else values
        )


def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = float, *, device: Any = None) -> Array:
    shape = int(N), int(N if M is None else M)
    return _below_diagonal(shape=shape, k=int(k), device=resolve(device)).astype(dtype)


@remembering_by(lambda shape, k, device: shape[0] * shape[1])
def _below_diagonal(*, shape: tuple[int, int], k: int, device: str) -> Array:
    rows, columns = (xp.arange(size, device=device) for size in shape)
    return rows[:, None] + k >= columns


def _triangle_mask(n: int, m: int | None, k: int, is_lower: bool, device: str) -> Array:
    if is_lower:
        return tri(n, m, k, bool, device=device)
    return ~tri(n, m, int(float(k) - 1), bool, device=device)  # `k` may be unsigned, or a fraction


def _triangle(op: str, m: Any, k: int, is_lower: bool) -> Array:
    m = convert(m)
    if not m.ndim:
        raise TypeError(f"{op}: needs at least one dimension")
    return xp.where(_triangle_mask(m.shape[-2:][0], m.shape[-1], k, is_lower, m.device), m, m.dtype.type(0))


def tril(m: Any, k: int = 0) -> Array:
    return _triangle("tril", m, k, True)


def triu(m: Any, k: int = 0) -> Array:
    return _triangle("triu", m, k, False)


def _triangle_indices(n: int, k: int, m: int | None, is_lower: bool, device: str) -> tuple[Array, ...]:
    if device == "cpu" or not can_read() or int(n) * int(n if m is None else m) < _LEAST_FOR_A_DEVICE:
        found = (np.tril_indices if is_lower else np.triu_indices)(n, k, m)
        return tuple(convert(places, None, device) for places in found)
    return xp.nonzero(_triangle_mask(n, m, k, is_lower, device))


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    return _triangle_indices(n, k, m, True, resolve())


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    return _triangle_indices(n, k, m, False, resolve())


def _indices_from(op: str, arr: Any, k: int) -> tuple[Array, ...]:
    arr = convert(arr)
    if arr.ndim != 2:
        raise ValueError(f"{op}_indices_from: needs 2 dimensions, got shape {arr.shape}")
    return _triangle_indices(arr.shape[0], k, arr.shape[1], op == "tril", arr.device)


def tril_indices_from(arr: Any, k: int = 0) -> tuple[Array, ...]:
    return _indices_from("tril", arr, k)


def triu_indices_from(arr: Any, k: int = 0) -> tuple[Array, ...]:
    return _indices_from("triu", arr, k)


def diag_indices(n: int, ndim: int = 2) -> tuple[Array, ...]:
    return (xp.arange(n),) * ndim


def diag_indices_from(arr: Any) -> tuple[Array, ...]:
    arr = convert(arr)
    _require_cube("diag_indices_from", arr)
    return (xp.arange(len(arr), device=arr.device),) * arr.ndim


def mask_indices(n: int, mask_func: Callable[..., Any], k: Any = 0) -> tuple[Array, ...]:
    return xp.nonzero(mask_func(xp.ones((n, n), int), k))


def vander(x: Any, N: int | None = None, increasing: bool = False) -> Array:
    x = convert(x)
    if x.ndim != 1:
        raise ValueError(f"vander: needs a vector, got shape {x.shape}")
    (count,) = as_shape("vander", len(x) if N is None else N)
    return _powers(x, count=count, increasing=bool(increasing))


@remembering
def _powers(x: Array, *, count: int, increasing: bool) -> Array:
    column = x.astype(xp.promote_types(x.dtype, int))[:, None]
    powers = xp.where(xp.arange(count, device=x.device) == 0, 1, column).cumprod(1)
    return powers if increasing else powers[:, ::-1].copy()
