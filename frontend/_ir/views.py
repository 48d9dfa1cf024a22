"""Primitives that rearrange elements without computing, and the write that goes through them."""

import functools
import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from frontend._core.node import SCALAR, Node, apply, new_node, scalar
from frontend._core.primitive import Call, Kind, Primitive, per_operand
from frontend._core.types import Shape, Type, broadcasts_to, dense_strides


class ViewStep(NamedTuple):
    op: Primitive
    params: Any
    starts: tuple[Any, ...] | None = None  # a slice's, for the axes that it cuts


Steps = tuple[ViewStep, ...]


def _reshaped(shape: Shape, x: Type) -> Type:
    assert math.prod(shape) == x.size
    return x.with_shape(shape)


def _broadcast(shape: Shape, x: Type) -> Type:
    if not broadcasts_to(x.shape, shape):
        raise ValueError(f"broadcast_to: could not broadcast shape {x.shape} to {shape}")
    return x.with_shape(shape)


def _sliced(cuts: tuple[tuple[int, int] | None, ...], x: Type) -> Type:
    return x.with_shape(tuple(cut[0] if cut else size for cut, size in zip(cuts, x.shape)))


def _slice_gradient(g: Node, call: Call) -> Node:
    return write(zeros(call.types[0]), (ViewStep(SLICE, call.params, call.dynamic),), g)


_KNOWN_ZERO = "zero"  # a scalar's parameter
STOPS_GRADIENT = "stops gradient"  # an identity's parameter
IDENTITY = Primitive("identity", Kind.VIEW, lambda params, x: x, reverse=per_operand(lambda g: g))
RESHAPE = Primitive(
    "reshape", Kind.VIEW, _reshaped, reverse=per_operand(lambda g, call: reshape(g, call.types[0].shape))
)
PERMUTE = Primitive(
    "permute",
    Kind.VIEW,
    lambda axes, x: x.with_shape(tuple(x.shape[axis] for axis in axes)),
    reverse=per_operand(lambda g, call: permute(g, inverse_permutation(call.params))),
)
# The backward walk sums a gradient back to its operand's shape.
BROADCAST = Primitive("broadcast", Kind.VIEW, _broadcast, reverse=per_operand(lambda g: g))
# For each axis, None to keep it whole or (length, step). The starts are dynamic.
SLICE: Primitive = Primitive("slice", Kind.VIEW, _sliced, reverse=per_operand(_slice_gradient))


class Reindexing(NamedTuple):
    """A view of any `shape`. Its index times each row of `weights` is an index of the operand."""

    shape: Shape
    weights: tuple[Shape, ...]  # none is negative


# Diagonals and sliding windows. `indexing` gives it its gradient, which is a scatter.
REINDEX = Primitive("reindex", Kind.VIEW, lambda params, x: x.with_shape(params.shape))


def reshape(x: Node, shape: Shape) -> Node:
    return x if x.type.shape == shape else apply(RESHAPE, (x,), shape)


def permute(x: Node, axes: Sequence[int]) -> Node:
    axes = tuple(axes)
    return x if axes == tuple(range(len(axes))) else apply(PERMUTE, (x,), axes)


def broadcast(x: Node, shape: Shape) -> Node:
    return x if x.type.shape == shape else apply(BROADCAST, (x,), shape)


def as_slices(cuts: Any, starts: Any) -> tuple[slice, ...] | None:
    """A SLICE step as an index for NumPy or torch. None if it runs backwards, which torch cannot."""
    if any(cut and cut[1] < 0 for cut in cuts):
        return None
    firsts = iter(starts or ())
    return tuple(
        slice(i := next(firsts), i + cut[0] * cut[1], cut[1]) if cut else slice(None) for cut in cuts
    )


def axis_slice(rank: int, axis: int, start: int, length: int, step: int = 1) -> ViewStep:
    return ViewStep(SLICE, tuple((length, step) if i == axis else None for i in range(rank)), (start,))


def view(x: Node, steps: Sequence[ViewStep]) -> Node:
    for op, params, starts in steps:
        x = apply(op, (x,), params, starts)
    return x


def full(type: Type, value: Any) -> Node:
    return broadcast(scalar(value, type.dtype, type.device), type.shape)


def zeros(type: Type) -> Node:
    return broadcast(new_node(SCALAR, (), _KNOWN_ZERO, type.with_shape(()), type.dtype.type(0)), type.shape)


def is_zeros(x: Node) -> bool:
    """Whether it comes from `zeros`, and is not stored. Plans know of no other scalar what its value is."""
    x = behind_views(x)
    return x.op is SCALAR and x.params == _KNOWN_ZERO and x.buffer is None


def behind_views(x: Node) -> Node:
    """What x is a pending view of, or else x."""
    while x.op.kind is Kind.VIEW and (args := x.args):
        x = args[0]
    return x


def detached(x: Node, stops_gradient: bool = False) -> Node:
    """A new node with x's value that no tape follows. With `stops_gradient`, nor will one in a subgraph."""
    args = x.args  # read once: another thread may be storing x
    if x.op is IDENTITY and args:
        return new_node(IDENTITY, args, STOPS_GRADIENT if stops_gradient else x.params, x.type)
    return new_node(IDENTITY, (x,), STOPS_GRADIENT if stops_gradient else (), x.type)


def without_watches(node: Node) -> Node:
    """The value that tapes were given to watch."""
    while node.op is IDENTITY and node.params != STOPS_GRADIENT and node.args:
        node = node.args[0]
    return node


def holder(node: Node) -> Node:
    """The node whose buffer holds, or will hold, the elements of `node` in their order."""
    while (node.op is IDENTITY or node.op is RESHAPE) and (args := node.args):
        node = args[0]
    return node


def inverse_permutation(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def update(op: Primitive, base: Node, steps: Sequence[ViewStep], *operands: Node) -> Node:
    """Record an op of kind UPDATE on the part of `base` that `steps` select."""
    structure = tuple([(step.op, step.params) for step in steps])
    if len(steps) > 1 and (strided := _count_strided(base.type, structure)) < len(steps):
        # A copy that stands for a view has other strides than those which allowed this reshape.
        outer, inner = steps[:strided], steps[strided:]
        return update(WRITE, base, outer, update(op, view(base, outer), inner, *operands))
    return apply(op, (base, *operands), structure, tuple([step.starts for step in steps]))


@functools.lru_cache(maxsize=4096)
def _count_strided(type: Type, structure: tuple[Any, ...]) -> int:
    """How many of these steps strides can express, on a dense buffer."""
    strides: Shape | None = dense_strides(type.shape)
    for count, (op, params) in enumerate(structure):
        if (strides := strides_after(op, params, type.shape, strides)) is None:
            return count
        type = op.type_rule(params, type)
    return len(structure)


def update_steps(params: Any, dynamic: Any) -> Steps:
    """The steps that `update` was given."""
    return tuple(ViewStep(op, step_params, starts) for (op, step_params), starts in zip(params, dynamic))


def _overwritten_gradient(g: Node, call: Call) -> Node:
    return write(g, update_steps(call.params, call.dynamic), zeros(call.types[1]))


WRITE: Primitive = Primitive(
    "write",
    Kind.UPDATE,
    lambda params, base, value: base,
    lambda params, destination, value: np.copyto(destination, value),
    reverse=per_operand(
        _overwritten_gradient, lambda g, call: view(g, update_steps(call.params, call.dynamic))
    ),
    overwrites=0,
)


def write(base: Node, steps: Sequence[ViewStep], value: Node) -> Node:
    """`base`, with `value` in the part that `steps` select. `value` has that part's shape and dtype."""
    return update(WRITE, base, steps, value)


def phantom(shape: Shape, strides: Shape, offset: int = 0) -> np.ndarray:
    """An array of bytes with this layout and no memory, to ask NumPy about. Never read it."""
    interface = {"shape": shape, "strides": strides, "typestr": "|u1", "data": (2**40 + offset, True)}
    return np.asarray(SimpleNamespace(__array_interface__={**interface, "version": 3}))


@functools.lru_cache(maxsize=4096)
def strides_after(op: Primitive, params: Any, shape: Shape, strides: Shape) -> Shape | None:
    """The strides of a view of memory laid out by `shape` and `strides`, or None if it needs a copy."""
    if op is PERMUTE:
        return tuple(strides[axis] for axis in params)
    if op is SLICE:
        return tuple(stride * cut[1] if cut else stride for cut, stride in zip(params, strides))
    if op is BROADCAST:
        kept = (0 if size == 1 else stride for size, stride in zip(shape, strides))
        return (0,) * (len(params) - len(shape)) + tuple(kept)
    if op is REINDEX:
        axes = range(len(params.shape))
        return tuple(sum(row[axis] * stride for row, stride in zip(params.weights, strides)) for axis in axes)
    if op is RESHAPE:
        try:
            return phantom(shape, strides).reshape(params, copy=False).strides
        except ValueError:
            return None
    return strides
