"""New arrays in any layout, views of them, and assignment."""

import operator
from typing import Any

from frontend._array import shortening  # noqa: F401 (it sets a hook)
from frontend._array.geometry import Order, copy_order
from frontend._core import staging
from frontend._core.array import Array, alias, cell_of, replace, view_of, wrap
from frontend._core.locking import lock
from frontend._core.node import Node
from frontend._core.types import Shape, require_same_device
from frontend._core.views import PERMUTE, View, ViewStep, shape_after, whole
from frontend._ir.views import inverse_permutation, permute, reshape, write
from frontend._runtime import fetching, readers, triggers  # noqa: F401 (they set hooks)


class IndexScalar(Array):
    """The scalar that `argmax` gives. pandas refuses our integers as keys, but accepts a callable."""

    __slots__ = ()

    def __call__(self, indexed: Any) -> int:
        return operator.index(self)


PLAIN = (Array, IndexScalar)  # the classes whose instances are no more than their values


def wrap_permuted(node: Node, order: Order | None) -> Array:
    """A new array whose axes lie in memory in `order`. `node` has its axes in that order too."""
    array = wrap(node)
    if order is not None:
        array._become(array._cell, whole(node.shape).then(ViewStep(PERMUTE, inverse_permutation(order))))
    return array


def wrap_in_order(node: Node, order: Order | None) -> Array:
    """A new array with this value, whose axes lie in memory in `order`."""
    return wrap(node) if order is None else wrap_permuted(permute(node, order), order)


def stand_in_for(node: Node, layout: View) -> Array:
    """A new array with this value. The strides of `layout` decide which of its reshapes are views."""
    array = wrap_in_order(node, copy_order(layout))
    strides = layout.strides if layout.writeable else view_of(array).strides  # a broadcast has no gradient
    array._become(array._cell, view_of(array).changed(strides, layout.writeable))
    return array


def viewed(array: Array, *steps: ViewStep) -> Array:
    """The view that `steps` give. They must need no copy."""
    layout = view_of(array)
    for step in steps:
        after = layout.then(step)
        assert after is not None
        layout = after
    return alias(array, layout)


def require_writeable(array: Array) -> None:
    if array._is_scalar:
        raise TypeError("a scalar does not support assignment; index with [..., i] to get a 0-d view")
    if array._view is not None and not array._view.writeable:
        raise ValueError("assignment destination is read-only")
    if staging.current.get() is not None and staging.is_outside(cell_of(array).serial):
        staging.refuse("write to an array from outside it", "write to a copy, and carry state in the outputs")


def assign(array: Array, value: Node) -> None:
    """Write `value`, which has the array's shape and dtype, to the array and so to all its aliases."""
    require_writeable(array)
    require_same_device("assignment", array.device, value.type.device)
    with lock:
        base, layout = cell_of(array).node, array._view
        if layout is not None and layout.is_rearrangement():
            value = _rearranged_back(value, layout, base.shape)
        elif layout is not None:
            if value.type.size == 0:
                return
            value = write(base, layout.steps, value)
        replace(array, value)


def _rearranged_back(value: Node, layout: View, shape: Shape) -> Node:
    shapes = [shape]
    for step in layout.steps[:-1]:
        shapes.append(shape_after(step.op, step.params, shapes[-1]))
    for step, before in zip(reversed(layout.steps), reversed(shapes)):
        args = value.args
        if step.op is not PERMUTE:
            value = reshape(value, before)
        elif value.op is PERMUTE and value.params == step.params and args:
            value = args[0]  # it was computed in the cell's order, so its buffer can be the cell's
        else:
            value = permute(value, inverse_permutation(step.params))
    return value
