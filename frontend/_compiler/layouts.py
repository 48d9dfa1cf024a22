"""Turn logical views into strides and indices."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from frontend._compiler import linear
from frontend._compiler.linear import ZERO, Linear
from frontend._core.node import Node
from frontend._core.types import Shape, dense_strides
from frontend._core.views import BROADCAST, PERMUTE, REINDEX, RESHAPE, SLICE, ViewStep, strides_after

Index = tuple[Linear, ...]  # one form for each axis of a node


class Layout(NamedTuple):
    """Where a view's elements lie in the dense buffer of `source`."""

    source: Node
    shape: Shape
    strides: Shape
    offset: Linear = ZERO

    def address(self, index: Index) -> Linear:
        return linear.combine(index, self.strides, self.offset)

    def is_whole(self) -> bool:
        """Whether it is the source's buffer itself, but for its shape."""
        dense = Layout(self.source, self.shape, dense_strides(self.shape))
        index = linear.every_axis(self.shape)
        return dense.address(index) == self.address(index) and math.prod(self.shape) == self.source.type.size

    def through(self, steps: Iterable[ViewStep]) -> "Layout | None":
        """None if a reshape among the steps needs a copy."""
        source, shape, strides, offset = self
        for op, params, starts in steps:
            after = strides_after(op, params, shape, strides)
            if after is None:
                return None
            if op is SLICE:
                moved = [stride for cut, stride in zip(params, strides) if cut]
                offset = linear.combine(map(linear.offset, starts or ()), moved, offset)
            shape, strides = op.type_rule(params, source.type.with_shape(shape)).shape, after
        return Layout(source, shape, strides, offset)


def dense_layout(node: Node) -> Layout:
    return Layout(node, node.shape, dense_strides(node.shape))


def step_of(view: Node) -> ViewStep:
    return ViewStep(view.op, view.params, view.dynamic)


def operand_index(view: Node, index: Index) -> Index | None:
    """Where a view's element lies in its operand. None for a reshape that merges axes: that is not linear."""
    shape = view.args[0].shape
    if view.op is PERMUTE:
        return tuple(index[view.params.index(axis)] for axis in range(len(shape)))
    if view.op is SLICE:
        starts = iter(view.dynamic)
        moved = [
            linear.combine([form], [cut[1]], linear.offset(next(starts))) if cut else form
            for form, cut in zip(index, view.params)
        ]
        return broadcast_index(tuple(moved), shape)
    if view.op is BROADCAST:
        return broadcast_index(index, shape)
    if view.op is REINDEX:
        return broadcast_index(tuple(linear.combine(index, row) for row in view.params.weights), shape)
    if view.op is RESHAPE:
        return _split_index(index, view.shape, shape)
    return index


def broadcast_index(index: Index, shape: Shape) -> Index:
    """Where an element of a broadcast result lies in an operand of `shape`."""
    return tuple(ZERO if size == 1 else form for form, size in zip(index[len(index) - len(shape) :], shape))


def _split_index(index: Index, shape: Shape, operand_shape: Shape) -> Index | None:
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
