"""Shift an array along some axes, going round."""

import functools
from typing import Any, NamedTuple

from frontend._core.dtypes import INT64
from frontend._core.node import Node, apply, scalar
from frontend._core.types import Shape, Type, array_type
from frontend._core.views import BROADCAST, PERMUTE, RESHAPE
from frontend._ir.elementwise import subtract
from frontend._ir.indexing import GATHER, from_the_end
from frontend._ir.structure import IOTA, concatenate
from frontend._ir.views import axis_slice, inverse_permutation, view


class _Gather(NamedTuple):
    counts: list[tuple[int, Type, Shape]]  # for each rolled axis: it, its count, and that count's place
    common: Shape  # of the indices
    there: Shape | None  # the permutation that puts the rolled axes first, if they are not
    back: Shape


def rolled(x: Node, shifts: dict[int, Any]) -> Node:
    """`shifts` are by axis. Each is an int or a node, and lies between 0 and the length of its axis."""
    device = x.type.device
    if not shifts or (device == "cpu" and Node not in map(type, shifts.values())):
        return _joined(x, shifts)
    # A gather fuses into what reads it.
    counts, common, there, back = _gather(x.type.shape, device, *shifts)
    operands = [x if there is None else apply(PERMUTE, (x,), there)]
    for axis, count, place in counts:
        shift = shifts[axis]
        shift = shift if type(shift) is Node else scalar(shift, INT64, device)
        index = apply(subtract.primitive, (apply(IOTA, (), count), shift))
        index = apply(from_the_end.primitive, (index, scalar(count.size, INT64, device)))
        if len(counts) > 1:
            index = apply(BROADCAST, (apply(RESHAPE, (index,), place) if place[1:] else index,), common)
        operands.append(index)
    taken = apply(GATHER, tuple(operands))
    return taken if there is None else apply(PERMUTE, (taken,), back)


def _joined(x: Node, shifts: dict[int, int]) -> Node:
    rank = len(x.shape)
    for axis, shift in shifts.items():
        kept = x.shape[axis] - shift
        parts = axis_slice(rank, axis, kept, shift), axis_slice(rank, axis, 0, kept)
        x = concatenate([view(x, [part]) for part in parts], axis)
    return x


@functools.lru_cache(maxsize=256)
def _gather(shape: Shape, device: str, *given: int) -> _Gather:
    axes = sorted(given)
    there = (*axes, *(axis for axis in range(len(shape)) if axis not in axes))
    counts = [
        (axis, array_type((shape[axis],), INT64, device), (shape[axis], *[1] * (len(axes) - 1 - place)))
        for place, axis in enumerate(axes)
    ]
    is_first = axes == list(range(len(axes)))
    common = tuple([shape[axis] for axis in axes])
    return _Gather(counts, common, None if is_first else there, inverse_permutation(there))
