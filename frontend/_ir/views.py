"""Primitives that rearrange elements without computing, and the write that goes through them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from frontend._core.node import SCALAR, Node, apply, scalar
from frontend._core.primitive import Call, Kind, Primitive, Reverse, per_operand
from frontend._core.types import Shape, Type, dense_strides
from frontend._core.views import (
    BROADCAST,
    IDENTITY,
    KNOWN_ZERO,
    PERMUTE,
    RESHAPE,
    SLICE,
    STOPS_GRADIENT,
    WRITE,
    Steps,
    ViewStep,
    interned,
    slice_gradient,
    strides_after,
    zeros,
)

IDENTITY.reverse = per_operand(lambda g: g)
RESHAPE.reverse = per_operand(lambda g, call: reshape(g, call.types[0].shape))
PERMUTE.reverse = per_operand(lambda g, call: permute(g, inverse_permutation(call.params)))
BROADCAST.reverse = per_operand(lambda g: g)  # the backward walk sums a gradient back to its operand's shape
SLICE.reverse = per_operand(lambda g, call: slice_gradient(g, call.types[0], call.params, call.dynamic))


def reshape(x: Node, shape: Shape) -> Node:
    if x.type.shape == shape:
        return x
    if x.op is RESHAPE and not (x.owners or x.marks) and (args := x.args):  # no array or tape needs x
        return reshape(args[0], shape)
    return apply(RESHAPE, (x,), shape)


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


def is_zeros(x: Node) -> bool:
    """Whether x is a pending result of `zeros`: the only scalar whose value a plan may rely on."""
    x = behind_views(x)
    return x.op is SCALAR and x.params == KNOWN_ZERO and x.buffer is None


def behind_views(x: Node) -> Node:
    """What x is a pending view of, or else x."""
    while x.op.kind is Kind.VIEW and (args := x.args):
        x = args[0]
    return x


def without_watches(node: Node) -> Node:
    """The node behind the identity ops that tapes put on the values that they watch."""
    while node.op is IDENTITY and node.params != STOPS_GRADIENT and node.args:
        node = node.args[0]
    return node


def inverse_permutation(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def update(op: Primitive, base: Node, steps: Sequence[ViewStep], *operands: Node) -> Node:
    """Record an op of kind UPDATE on the part of `base` that `steps` select."""
    structure = interned(tuple([(step.op, step.params) for step in steps]))
    if len(steps) > 1 and (strided := _count_strided(base.type, structure)) < len(steps):
        # A reshape here needs a copy on a dense buffer. So update that copy, and write it back.
        outer, inner = steps[:strided], steps[strided:]
        return update(WRITE, base, outer, update(op, view(base, outer), inner, *operands))
    return apply(op, (base, *operands), structure, tuple([step.starts for step in steps]))


@functools.lru_cache(maxsize=4096)
def _count_strided(type: Type, structure: tuple[Any, ...]) -> int:
    """How many of the leading view steps can be expressed as strides on a dense buffer."""
    strides = dense_strides(type.shape)
    for count, (op, params) in enumerate(structure):
        if (after := strides_after(op, params, type.shape, strides)) is None:
            return count
        type, strides = op.type_rule(params, type), after
    return len(structure)


def update_steps(params: Any, dynamic: Any) -> Steps:
    """The steps that `update` was given."""
    return tuple(ViewStep(op, step_params, starts) for (op, step_params), starts in zip(params, dynamic))


def map_starts(change: Callable[[Any], Any], op: Primitive, dynamic: Any) -> Any:
    """The `dynamic` of a slice or an update, with the starts of each slice changed."""
    return change(dynamic) if op is SLICE else tuple([starts and change(starts) for starts in dynamic])


def _write_gradients(g: Node, call: Call, wanted: Sequence[bool]) -> list[Node | None]:
    """The written part of g is read first, so that it can then be zeroed in place."""
    steps = update_steps(call.params, call.dynamic)
    part = view(g, steps) if wanted[1] else None
    return [write(g, steps, zeros(call.types[1])) if wanted[0] else None, part]


WRITE.reverse = Reverse(lambda wanted: (), _write_gradients)


def write(base: Node, steps: Sequence[ViewStep], value: Node) -> Node:
    """`base`, with `value` in the part that `steps` select. `value` has that part's shape and dtype."""
    return update(WRITE, base, steps, value)
