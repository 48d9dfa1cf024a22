"""Primitives that read and write at computed indices.

Indices are int64, in range, and all of one shape; they select on the leading axes. A scatter's
operands are the base, the values, a boolean that says which of them to store, and the indices.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from frontend._core import settings
from frontend._core.dtypes import BOOL, INT32, INT64, kind, working_dtype
from frontend._core.node import SCALAR, Node, apply, scalar
from frontend._core.numbers import RunTimeNumber
from frontend._core.primitive import Call, Kind, Primitive, Reverse, per_operand
from frontend._core.types import Shape, Type, broadcast_shapes
from frontend._core.views import REINDEX, ViewStep, zeros
from frontend._ir.elementwise import (
    CAST,
    Elementwise,
    cast,
    equal,
    floor_divide,
    less,
    remainder,
    right_shift,
    where,
)
from frontend._ir.reductions import sum_to
from frontend._ir.structure import IOTA, along_axis, iota
from frontend._ir.views import broadcast, full, reshape, update, update_steps, view


class Complaint(NamedTuple):
    """What to raise for a value out of range. The message may mention {value} and the range's {size}."""

    op: str
    exception: type[Exception]
    message: str

    def up_to(self, high: Any) -> "Complaint":
        """With {size} filled in. That is left until run time, so that one plan serves all sizes."""
        if "{size}" not in self.message:
            return self
        size = "?" if high is None else str(int(high) + 1)
        return self._replace(message=self.message.replace("{size}", size))

    def about(self, value: Any) -> Exception:
        return self.exception(f"{self.op}: {self.message.format(value=value)}")


def require_in_range(complaint: Complaint, x: np.ndarray, low: Any, high: Any) -> np.ndarray:
    if x.size and (x.min() < low or x.max() > high):
        raise complaint.up_to(high).about(x[(x < low) | (x > high)][0])
    return x


# A bounds check. NumPy's form raises at once. A kernel clamps the value, and its results raise when read.
IN_RANGE = Primitive(
    "in_range",
    Kind.CHECK,
    lambda complaint, x, low, high: x,
    lambda complaint, x, low, high: require_in_range(complaint, x, low, high).copy(),
    "fx.in_range({0}, {1}, {2}, fault, {mask})",
)


def in_range(x: Node, low: int, high: int, complaint: Complaint) -> Node:
    dtype, device = x.type.dtype, x.type.device
    return apply(IN_RANGE, (x, scalar(low, dtype, device), scalar(high, dtype, device)), complaint)


# An index, counted from the end of an axis of this size if it is negative.
from_the_end = Elementwise(
    "from_the_end",
    "tl.where({0} < 0, {0} + {1}, {0})",
    None,
    lambda params, index, size: np.where(index < 0, index + size, index),
)


def known_bound(x: Node) -> int | None:
    """A bound with 0 <= x < bound, if the pending ops behind x prove one."""
    while (args := x.args) and (
        x.op.kind is Kind.VIEW or (x.op is CAST and x.dtype == INT64 and args[0].dtype.kind in "iu")
    ):
        x = args[0]
    if x.op is IOTA:
        return x.type.size
    if args and x.op is remainder.primitive and args[1].op is SCALAR:
        divisor = args[1].dynamic
        if type(divisor) is not RunTimeNumber and 0 < int(divisor) < 2**63:
            return int(divisor)
    return None


def checked_index(x: Node, size: int, complaint: Complaint) -> Node:
    """x as a bounds-checked, non-negative int64 index for an axis of `size`, which is not 0."""
    x = cast(x, INT64)
    if (bound := known_bound(x)) is not None and bound <= size:
        return x
    return from_the_end(in_range(x, -size, size - 1, complaint), scalar(size, INT64, x.type.device))


def unravelled(places: Node, shape: Shape) -> list[Node]:
    """From indices of the flattened array, one for each axis."""
    if len(shape) > 1 and places.type.device != "cpu" and math.prod(shape) < 2**32:
        places = cast(places, np.dtype(np.uint32))  # a GPU divides these in a fifth of the time
    indices = []
    for size in shape[:0:-1]:
        rows = floor_divide(places, max(size, 1))
        indices.append(places - rows * size)
        places = rows
    return [cast(index, INT64) for index in (places, *indices[::-1])]


def _gathered(params: tuple[()], x: Type, *indices: Type) -> Type:
    return x.with_shape(indices[0].shape + x.shape[len(indices) :])


def adding_scatter(dtype: np.dtype) -> Primitive:
    return SORTED_SCATTER_ADD if kind(dtype) in "fc" and settings.is_deterministic() else SCATTER_ADD


def gather_gradient(x: Type, g: Node, indices: Sequence[Node]) -> Node:
    working = working_dtype(x.dtype)
    op = adding_scatter(working)
    return cast(scatter(op, zeros(x.with_dtype(working)), (), cast(g, working), indices), x.dtype)


def _gather_gradients(g: Node, call: Call, wanted: Sequence[bool]) -> list[Node | None]:
    return [gather_gradient(call.types[0], g, call.args[1:]), *[None] * (len(wanted) - 1)]


GATHER = Primitive(
    "gather",
    Kind.GATHER,
    _gathered,
    lambda params, x, *indices: x[indices].copy() if indices[0].ndim == 0 else x[indices],
    reverse=Reverse(lambda wanted: range(1, len(wanted)), _gather_gradients),
)


def gather(x: Node, indices: Sequence[Node]) -> Node:
    return apply(GATHER, (x, *indices))


def _numpy_scatter(store: Callable[..., Any]) -> Callable[..., None]:
    def run(
        params: Any, destination: np.ndarray, values: np.ndarray, keep: np.ndarray, *indices: Any
    ) -> None:
        if not keep.all():
            keep = keep.reshape(indices[0].shape)
            values, indices = values[keep], tuple(index[keep] for index in indices)
        store(destination, indices, values)

    return run


def _scatter(
    name: str, store: Callable[..., Any], mode: str | None, adds: bool = False, torch: Any = None
) -> Primitive:
    def gradients(g: Node, call: Call, wanted: Sequence[bool]) -> list[Node | None]:
        steps, (keep, *indices) = update_steps(call.params, call.dynamic), call.args[2:]
        results: list[Node | None] = [None] * len(wanted)
        if wanted[1]:  # read first, so that the scatter of zeros below can overwrite g
            results[1] = where(keep, gather(view(g, steps), indices), 0)
        if wanted[0]:
            results[0] = g if adds else scatter(SCATTER, g, steps, zeros(call.types[1]), indices)
        return results

    reverse = Reverse(lambda wanted: range(2, len(wanted)), gradients)
    return Primitive(
        name,
        Kind.UPDATE,
        lambda params, base, *rest: base,
        _numpy_scatter(store),
        mode,
        torch,
        reverse,
        overwrites=0,
    )


def _add_at(destination: np.ndarray, indices: tuple[np.ndarray, ...], values: np.ndarray) -> None:
    if indices[0].size == 1:  # `add.at` goes through a row element by element
        destination[indices] += values
    else:
        np.add.at(destination, indices, values)


def _torch_sorted_add(params: Any, destination: Any, values: Any, keep: Any, *indices: Any) -> None:
    destination.index_put_(indices, values, accumulate=True)


# Where indices repeat, `keep` must select exactly one of their values, unless those are all equal.
SCATTER: Primitive = _scatter("scatter", np.ndarray.__setitem__, "store")
SCATTER_ADD = _scatter("scatter_add", _add_at, "atomic_add", adds=True)
# Atomics add in any order. torch sorts the indices first, and so repeats bit for bit.
SORTED_SCATTER_ADD = _scatter("sorted_scatter_add", _add_at, None, adds=True, torch=_torch_sorted_add)
SCATTER_MAX = _scatter("scatter_max", np.maximum.at, "atomic_max")  # for integers only


def scatter(
    op: Primitive,
    base: Node,
    steps: Sequence[ViewStep],
    values: Node,
    indices: Sequence[Node],
    keep: Node | None = None,
) -> Node:
    return update(op, base, steps, values, keep or scalar(True, BOOL, base.type.device), *indices)


def _reindex_gradient(g: Node, call: Call) -> Node:
    operand, (shape, weights) = call.types[0], call.params
    if g.type.size == 0 or not operand.shape:
        return sum_to(g, ()) if g.type.size else zeros(operand)
    counts = [along_axis(size, axis, len(shape), operand.device) for axis, size in enumerate(shape)]
    start = scalar(0, INT64, operand.device)
    places = [sum((count * weight for count, weight in zip(counts, row) if weight), start) for row in weights]
    return gather_gradient(operand, g, [broadcast(place, shape) for place in places])


REINDEX.reverse = per_operand(_reindex_gradient)


def _winners(indices: Sequence[Node], sizes: Shape) -> tuple[Node, Node]:
    """For each element of `sizes`, the position of the last index to it, or -1; and all the positions."""
    shape = indices[0].shape
    order = reshape(iota(math.prod(shape), indices[0].type.device), shape)
    order = cast(order, INT32 if order.type.size < 2**31 else INT64)
    return scatter(SCATTER_MAX, full(order.type.with_shape(sizes), -1), (), order, indices), order


def last_occurrences(indices: Sequence[Node], sizes: Shape) -> Node:
    """True at each index that no later one repeats."""
    winners, order = _winners(indices, sizes)
    return equal(gather(winners, indices), order)


def with_last_values(base: Node, values: Node, indices: Sequence[Node]) -> Node:
    """`base[indices] = values` as a gather, in which the last of repeated indices wins.

    There must be at least half as many indices as indexed elements of `base`.
    """
    sizes, rest = base.shape[: len(indices)], base.shape[len(indices) :]
    winners, order = _winners(indices, sizes)
    is_named = less(-1, winners)
    # Unwritten elements gather a dummy. Those are spread out, or the gradient's atomic adds would contend.
    spare = reshape(right_shift(iota(math.prod(sizes), base.type.device), 1), sizes)
    fetched = gather(
        reshape(values, (order.type.size, *rest)), [where(is_named, cast(winners, INT64), spare)]
    )
    return where(reshape(is_named, sizes + (1,) * len(rest)), fetched, base)


def places_along(indices: Node, axis: int, sizes: Shape) -> list[Node]:
    """An index array for each axis of `sizes`, as `take_along_axis` needs: `indices`, and else aranges."""
    rank, device = len(sizes), indices.type.device
    places = [
        indices if one == axis else along_axis(size, one, rank, device) for one, size in enumerate(sizes)
    ]
    shape = broadcast_shapes("index", *(place.shape for place in places))
    return [broadcast(place, shape) for place in places]


def gather_along(x: Node, indices: Node, axis: int) -> Node:
    return gather(x, places_along(indices, axis, x.shape))
