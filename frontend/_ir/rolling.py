"""`roll`: a circular shift along some axes."""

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


class _GatherLayout(NamedTuple):
    aranges: list[tuple[int, Type, Shape]]  # each rolled axis, its arange's type, and a shape that broadcasts
    index_shape: Shape
    to_front: Shape | None  # the permutation that puts the rolled axes first, unless they already are
    back: Shape  # its inverse


def rolled(x: Node, shifts: dict[int, Any]) -> Node:
    """`shifts` are by axis. Each is an int or a node, and lies between 0 and the length of its axis."""
    device = x.type.device
    if not shifts or (device == "cpu" and Node not in map(type, shifts.values())):
        return _by_concatenation(x, shifts)
    # A gather fuses into what reads it.
    aranges, index_shape, to_front, back = _gather_layout(x.type.shape, device, *shifts)
    operands = [x if to_front is None else apply(PERMUTE, (x,), to_front)]
    for axis, arange, shape in aranges:
        shift = shifts[axis]
        shift = shift if type(shift) is Node else scalar(shift, INT64, device)
        index = apply(subtract.primitive, (apply(IOTA, (), arange), shift))
        index = apply(from_the_end.primitive, (index, scalar(arange.size, INT64, device)))
        if len(aranges) > 1:
            index = apply(BROADCAST, (apply(RESHAPE, (index,), shape) if shape[1:] else index,), index_shape)
        operands.append(index)
    taken = apply(GATHER, tuple(operands))
    return taken if to_front is None else apply(PERMUTE, (taken,), back)


def _by_concatenation(x: Node, shifts: dict[int, int]) -> Node:
    rank = len(x.shape)
    for axis, shift in shifts.items():
        kept = x.shape[axis] - shift
        parts = axis_slice(rank, axis, kept, shift), axis_slice(rank, axis, 0, kept)
        x = concatenate([view(x, [part]) for part in parts], axis)
    return x


@functools.lru_cache(maxsize=256)
def _gather_layout(shape: Shape, device: str, *given: int) -> _GatherLayout:
    axes = sorted(given)
    to_front = (*axes, *(axis for axis in range(len(shape)) if axis not in axes))
    aranges = [
        (axis, array_type((shape[axis],), INT64, device), (shape[axis], *[1] * (len(axes) - 1 - place)))
        for place, axis in enumerate(axes)
    ]
    is_first = axes == list(range(len(axes)))
    index_shape = tuple([shape[axis] for axis in axes])
    return _GatherLayout(aranges, index_shape, None if is_first else to_front, inverse_permutation(to_front))
