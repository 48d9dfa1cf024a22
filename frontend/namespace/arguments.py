"""Checks of the arguments that many functions share."""

import operator
from typing import Any

import numpy as np

from frontend.array.handle import Array, assign, node_of
from frontend.array.reading import to_numpy
from frontend.graph.elementwise import cast
from frontend.graph.promotion import casts_within_kind
from frontend.graph.types import Shape, broadcasts_to
from frontend.graph.views import broadcast


def as_integers(values: Any) -> tuple[int, ...]:
    """One integer or a sequence of them, as a tuple."""
    if isinstance(values, tuple | list | range) or getattr(values, "ndim", 0) > 0:
        return tuple(map(operator.index, values))
    return (operator.index(values),)


def as_shape(op: str, shape: Any) -> Shape:
    sizes = as_integers(shape)
    if min(sizes, default=0) < 0:
        raise ValueError(f"{op}: negative dimensions are not allowed, got {sizes}")
    return sizes


def as_axis(op: str, axis: Any, rank: int) -> int:
    axis = operator.index(axis)
    if not -rank <= axis < rank:
        raise np.exceptions.AxisError(axis, rank, op)
    return axis % rank


def as_axes(op: str, axis: Any, rank: int) -> tuple[int, ...]:
    """In the order given. None means all."""
    if axis is None:
        return tuple(range(rank))
    axes = tuple([as_axis(op, one, rank) for one in as_integers(axis)])
    if len(set(axes)) < len(axes):
        raise ValueError(f"{op}: repeated axis in {axis}")
    return axes


def deliver(op: str, value: Array, out: Any, *, broadcasts: bool = False) -> Any:
    """`value`, or `out` after `value` has been written to it."""
    if out is None:
        return value
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    if not isinstance(out, Array | np.ndarray):
        raise TypeError(f"{op}: out must be an array, not {type(out).__name__}")
    if value.shape != out.shape and not (broadcasts and broadcasts_to(value.shape, out.shape)):
        raise ValueError(f"{op}: a result of shape {value.shape} does not fit an output of shape {out.shape}")
    if value.dtype != out.dtype and not casts_within_kind(value.dtype, out.dtype):
        raise TypeError(
            f"{op}: cannot cast the result from {value.dtype} to {out.dtype} with casting rule 'same_kind'"
        )
    if isinstance(out, np.ndarray):
        out[...] = to_numpy(value)
    else:
        assign(out, broadcast(cast(node_of(value), out.dtype), out.shape))
    return out
