"""Small helpers for functions that work along an axis."""

import math
from collections.abc import Callable
from typing import Any

from frontend._core.array import Array, node_of, wrap
from frontend._core.node import Node
from frontend._ir.indexing import gather
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_axes, as_axis
from frontend._numpy.calls.remembering import remembering


def along(axis: int, key: Any) -> tuple[Any, ...]:
    """The index tuple that applies `key` to `axis`, which must not be negative."""
    return (*[slice(None)] * axis, key)


def taken(a: Array, places: Array) -> Array:
    """`a[places]` for int64 places that are known to be in range. A check would be a kernel of its own."""
    return wrap(gather(node_of(a), [node_of(places)]))


@remembering
def taken_along(a: Array, places: Array, *, axis: int) -> Array:
    """`take(a, places, axis)` for a vector of int64 places that are known to be in range."""
    return xp.moveaxis(taken(xp.moveaxis(a, axis, 0), places), 0, axis).copy()


def flat_if_none(op: str, a: Array, axis: Any) -> tuple[Array, int]:
    return (a.ravel(), 0) if axis is None else (a, as_axis(op, axis, a.ndim))


def on_last_axis(formula: Callable[[Node], Node], a: Array, axis: int) -> Array:
    """Apply a shape-preserving `formula` of the last axis along `axis`. The result is row-major."""
    return xp.moveaxis(wrap(formula(node_of(xp.moveaxis(a, axis, -1)))), -1, axis).copy()


def as_rows(op: str, a: Array, axis: Any) -> tuple[Array, tuple[int, ...]]:
    """`a` with the given axes merged into one last axis, and the shape that `keepdims` would give."""
    axes = as_axes(op, axis, a.ndim)
    others = [one for one in range(a.ndim) if one not in axes]
    shape = (*(a.shape[one] for one in others), math.prod(a.shape[one] for one in axes))
    kept = tuple(1 if i in axes else n for i, n in enumerate(a.shape))
    return a.transpose([*others, *axes]).reshape(shape), kept


def as_scalar(a: Array) -> Array:
    """`a`, or if it is 0-d the scalar that NumPy would return."""
    return a if a.ndim else a[()]
