"""Checks of the arguments that many functions share."""

import operator
from collections.abc import Collection, Hashable
from typing import Any

import numpy as np

from frontend._array.conversion import convert
from frontend._array.handle import assign
from frontend._array.reading import on_host, to_numpy
from frontend._core.array import Array, node_of
from frontend._core.dtypes import BOOL
from frontend._core.node import Node
from frontend._core.numbers import RunTimeNumber
from frontend._core.types import Shape, broadcasts_to
from frontend._ir import elementwise as ops
from frontend._ir.elementwise import cast
from frontend._ir.promotion import can_cast
from frontend._ir.views import broadcast

ORDERS = ("K", "A", "C", "F", None)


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
    if type(axis) is bool:
        raise TypeError(f"{op}: axis must be an integer, not {axis}")
    axis = operator.index(axis)
    if not -rank <= axis < rank:
        raise np.exceptions.AxisError(axis, rank, op)
    return axis % rank


def as_axes(op: str, axis: Any, rank: int) -> tuple[int, ...]:
    """Non-negative axes, in the order given. None means all."""
    if axis is None:
        return tuple(range(rank))
    # `as_integers` would turn a bool into an int, which `as_axis` could no longer refuse.
    listed = axis if isinstance(axis, tuple | list) else [axis] if type(axis) is bool else as_integers(axis)
    axes = tuple([as_axis(op, one, rank) for one in listed])
    if len(set(axes)) < len(axes):
        raise ValueError(f"{op}: repeated axis in {axis}")
    return axes


def choice(op: str, name: str, value: Any, options: Collection[Any]) -> Any:
    if not isinstance(value, Hashable) or value not in options:
        raise ValueError(f"{op}: {name} must be one of {', '.join(map(repr, options))}, got {value!r}")
    return value


def as_order(op: str, order: Any, options: Collection[Any] = ORDERS) -> Any:
    """A memory order in upper case, as NumPy takes either case."""
    return choice(op, "order", order.upper() if isinstance(order, str) else order, options)


def refuse_if(is_bad: Any, error: type[Exception], message: str) -> None:
    """Raise if the host value `is_bad` is true. If it depends on `jit`'s floats, each call retests it."""

    def check(verdict: Any) -> bool:
        if verdict:
            raise error(message)
        return False

    if type(is_bad) is RunTimeNumber:
        np.frompyfunc(check, 1, 1)(is_bad)  # `jit` replays ufuncs on its run-time numbers
    else:
        check(is_bad if type(is_bad) is bool else np.any(is_bad))


def require_cast(op: str, source: np.dtype, target: np.dtype, casting: str = "same_kind") -> None:
    if source != target and not can_cast(source, target, casting):
        raise TypeError(f"{op}: cannot cast from {source} to {target} with casting rule {casting!r}")


def as_mask(op: str, where: Any, shape: Shape, device: str) -> Node:
    """A `where` argument, broadcast to `shape`."""
    mask = convert(where, None if isinstance(where, Array | np.ndarray) else BOOL, device)
    require_cast(op, mask.dtype, BOOL, "safe")
    if not broadcasts_to(mask.shape, shape):
        raise ValueError(f"{op}: where has shape {mask.shape}, which does not broadcast to {shape}")
    return broadcast(node_of(mask), shape)


def deliver(
    op: str,
    value: Array,
    out: Any,
    *,
    broadcasts: bool = False,
    casting: str = "same_kind",
    where: Any = True,
) -> Any:
    """`value`, or `out` after `value` has been written to it."""
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    if out is None:
        return value
    if not isinstance(out, Array | np.ndarray):
        raise TypeError(f"{op}: out must be an array, not {type(out).__name__}")
    if value.shape != out.shape and not (broadcasts and broadcasts_to(value.shape, out.shape)):
        raise ValueError(f"{op}: a result of shape {value.shape} does not fit an output of shape {out.shape}")
    require_cast(op, value.dtype, out.dtype, casting)
    if isinstance(out, np.ndarray):
        np.copyto(out, to_numpy(value), "unsafe", on_host(where))
        return out
    node = broadcast(cast(node_of(value), out.dtype), out.shape)
    assign(
        out,
        node if where is True else ops.where(as_mask(op, where, out.shape, out.device), node, node_of(out)),
    )
    return out
