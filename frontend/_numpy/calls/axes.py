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
    """The index that applies `key` to an axis, which is not negative."""
    return (*[slice(None)] * axis, key)


def taken(a: Array, places: Array) -> Array:
    """`a[places]` for int64 places that are known to be in range. A check would be a kernel of its own."""
    return wrap(gather(node_of(a), [node_of(places)]))


@remembering
def taken_along(a: Array, places: Array, *, axis: int) -> Array:
    """The same along any axis, for a vector of places."""
    return xp.moveaxis(taken(xp.moveaxis(a, axis, 0), places), 0, axis).copy()


def flat_if_none(op: str, a: Array, axis: Any) -> tuple[Array, int]:
    return (a.ravel(), 0) if axis is None else (a, as_axis(op, axis, a.ndim))


def on_last_axis(formula: Callable[[Node], Node], a: Array, axis: int) -> Array:
    """A formula that keeps the shape, as a new row-major array."""
    return xp.moveaxis(wrap(formula(node_of(xp.moveaxis(a, axis, -1)))), -1, axis).copy()


def as_rows(op: str, a: Array, axis: Any) -> tuple[Array, tuple[int, ...]]:
    """With the chosen axes merged into the last; and the shape that `keepdims` gives."""
    axes = as_axes(op, axis, a.ndim)
    others = [one for one in range(a.ndim) if one not in axes]
    shape = (*(a.shape[one] for one in others), math.prod(a.shape[one] for one in axes))
    return a.transpose([*others, *axes]).reshape(shape), tuple(
        1 if i in axes else n for i, n in enumerate(a.shape)
    )


def as_scalar(a: Array) -> Array:
    """What NumPy returns as a scalar, if it is 0-d."""
    return a if a.ndim else a[()]
