"""Turn logical views into strides and indices."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from frontend._compiler import linear
from frontend._compiler.linear import ZERO, Linear
from frontend._compiler.plan import Line
from frontend._compiler.terms import Term
from frontend._core.primitive import Primitive
from frontend._core.types import Shape, dense_strides
from frontend._core.views import (
    BROADCAST,
    PERMUTE,
    REINDEX,
    RESHAPE,
    SLICE,
    ViewStep,
    shape_after,
    strides_after,
)

Index = tuple[Linear, ...]  # one form for each axis of a term


class Layout(NamedTuple):
    """Where a view's elements lie in the dense buffer of `source`."""

    source: Term
    shape: Shape
    strides: Shape
    offset: Linear = ZERO

    def address(self, index: Index) -> Linear:
        return linear.combine(index, self.strides, self.offset)

    def line(self, index: Index) -> "Line | None":
        """For a dense layout: the `Line` of an index that is constant along some long axis, or else None."""
        moving = [form if linear.axes_of(form) else ZERO for form in index]
        is_partial = any(not form and size != 1 for form, size in zip(moving, self.shape))
        return (self.shape, linear.combine(moving, self.strides)) if is_partial else None

    def is_whole(self) -> bool:
        """Whether the view is all of the source's buffer, in order, and at most reshaped."""
        dense = Layout(self.source, self.shape, dense_strides(self.shape))
        index = linear.every_axis(self.shape)
        return dense.address(index) == self.address(index) and math.prod(self.shape) == self.source.size

    def through(self, steps: Iterable[ViewStep]) -> "Layout | None":
        """The layout after these view steps, or None if a reshape among them needs a copy."""
        source, shape, strides, offset = self
        for op, params, starts in steps:
            if op is RESHAPE:
                after = _reshaped_strides(params, shape, strides)
            else:
                after = strides_after(op, params, shape, strides)
            if after is None:
                return None
            if op is SLICE:
                moved = [stride for cut, stride in zip(params, strides) if cut]
                offset = linear.combine(map(linear.offset, starts or ()), moved, offset)
            shape, strides = shape_after(op, params, shape), after
        return Layout(source, shape, strides, offset)


def _reshaped_strides(wanted: Shape, shape: Shape, strides: Shape) -> Shape | None:
    """The strides after a reshape, or None if it needs a copy. NumPy cannot be asked about symbols."""
    if 0 in shape:
        return dense_strides(wanted)
    old = [(size, stride) for size, stride in zip(shape, strides) if size != 1]
    new: list[int] = []
    taken = available = unit = 1  # of a run of old axes that lie evenly in memory, from its innermost
    for size in reversed(wanted):
        if size != 1 and taken == available:
            taken, (available, unit) = 1, old.pop()
        new.append(unit * taken)
        taken *= size
        while available < taken:
            length, stride = old.pop()
            if stride != unit * available:
                return None
            available *= length
    return tuple(reversed(new))


def dense_layout(node: Term) -> Layout:
    return Layout(node, node.shape, dense_strides(node.shape))


def step_of(view: Term) -> ViewStep:
    return ViewStep(view.op, view.params, view.dynamic)


def operand_index(view: Term, index: Index) -> Index | None:
    """Where a view's element lies in its operand. None for a reshape that merges axes: that is not linear."""
    return _index_before(view.op, view.params, view.dynamic, view.args[0].shape, index)


def index_through(steps: Sequence[ViewStep], shape: Shape, index: Index) -> Index | None:
    """As `operand_index`, for these steps from an array of `shape`."""
    shapes = [shape]
    for op, params, _ in steps:
        shapes.append(shape_after(op, params, shapes[-1]))
    found: Index | None = index
    for (op, params, starts), before in zip(reversed(steps), shapes[-2::-1]):
        found = None if found is None else _index_before(op, params, starts, before, found)
    return found


def _index_before(op: Primitive, params: Any, starts: Any, shape: Shape, index: Index) -> Index | None:
    if op is PERMUTE:
        return tuple(index[params.index(axis)] for axis in range(len(shape)))
    if op is SLICE:
        firsts = iter(starts)
        moved = [
            linear.combine([form], [cut[1]], linear.offset(next(firsts))) if cut else form
            for form, cut in zip(index, params)
        ]
        return broadcast_index(tuple(moved), shape)
    if op is BROADCAST:
        return broadcast_index(index, shape)
    if op is REINDEX:
        return broadcast_index(tuple(linear.combine(index, row) for row in params.weights), shape)
    return _split_index(index, params, shape) if op is RESHAPE else index


def broadcast_index(index: Index, shape: Shape) -> Index:
    """Where an element of a broadcast result lies in an operand of `shape`."""
    return tuple(ZERO if size == 1 else form for form, size in zip(index[len(index) - len(shape) :], shape))


def _split_index(index: Index, shape: Shape, operand_shape: Shape) -> Index | None:
    """The operand's index for a reshape that only splits axes. None for any other reshape."""
    if 0 in shape:
        return None
    result, axis = [], 0
    for wanted in operand_shape:
        form, size = ZERO, 1
        while size < wanted:
            form = linear.combine([form, index[axis]], [shape[axis], 1])
            size *= shape[axis]
            axis += 1
        if size != wanted:
            return None
        result.append(form)
    return tuple(result)
