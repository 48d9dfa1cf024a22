"""Booleans that broadcast to a value's shape. Most are a plain True, which costs nothing."""

import dataclasses
import math
from collections.abc import Sequence

from frontend._core.dtypes import FLOAT32
from frontend._core.node import Node, apply, scalar
from frontend._core.tape import Entry
from frontend._core.types import Shape, Type, broadcast_shapes
from frontend._core.views import detached
from frontend._ir import elementwise as ops
from frontend._ir.autodiff.parts import add_gradients
from frontend._ir.autodiff.walking import call_of
from frontend._ir.products import matmul
from frontend._ir.reductions import MAX, kept_shape, reduce
from frontend._ir.views import broadcast, permute, reshape

Mask = Node | bool


def both(a: Mask, b: Mask) -> Mask:
    if isinstance(a, bool) or isinstance(b, bool):
        return a and b if isinstance(a, bool) else b and a
    return a if a is b else a & b


def either(a: Mask, b: Mask) -> Mask:
    if isinstance(a, bool) or isinstance(b, bool):
        return a or b if isinstance(a, bool) else b or a
    if (first := _probe_behind(a)) and (second := _probe_behind(b)) and first.type is second.type:
        return a if a is b else reached(add_gradients(first, second))
    return a if a is b else _is_inverse(a, b) or _is_inverse(b, a) or a | b


def _is_inverse(a: Node, b: Node) -> bool:
    return a.op is ops.invert.primitive and a.args == (b,)


def inverse(mask: Mask) -> Mask:
    if isinstance(mask, bool):
        return not mask
    args = mask.args
    return args[0] if mask.op is ops.invert.primitive and args else ~mask


def selected(mask: Mask, x: Node, otherwise: float) -> Node:
    if isinstance(mask, bool):
        return x if mask else broadcast(ops.constant(otherwise, x), x.shape)
    return ops.where(mask, x, otherwise)


def any_to(mask: Mask, shape: Shape) -> Mask:
    """Undo a broadcast from `shape`."""
    if isinstance(mask, bool) or not mask.shape:
        return mask
    rank = len(mask.shape)
    sizes = ((1,) * rank + shape)[-rank:]
    axes = tuple(axis for axis in range(rank) if sizes[axis] == 1 != mask.shape[axis])
    kept = kept_shape(mask.shape, axes)[max(rank - len(shape), 0) :]
    return reshape(reduce(MAX, mask, axes) if axes else mask, kept)


def probe(mask: Mask, type: Type) -> Node:
    """NaN where the mask is true, and else zero. A linear rule takes NaN to all that it reaches."""
    if (known := _probe_behind(mask)) and known.type is type:
        return known
    return broadcast(selected(mask, scalar(math.nan, type.dtype, type.device), 0), type.shape)


def carried_probe(mask: Mask, type: Type) -> Node:
    """For a loop. A tape that followed it would give it zeros for a gradient, which would meet its NaN."""
    return detached(probe(mask, type), stops_gradient=True)


# `nonzero` under another name. A probe then goes from one row's update to the next, with no whole mask.
_REACHED = dataclasses.replace(ops.not_equal.primitive, name="reached")


def reached(x: Node | None) -> Mask:
    """The mask for a probe that has been through a rule."""
    return False if x is None else apply(_REACHED, (x, ops.constant(0, x)))


def _probe_behind(mask: Mask) -> Node | None:
    return args[0] if isinstance(mask, Node) and mask.op is _REACHED and (args := mask.args) else None


def nonzero(x: Node | None) -> Mask:
    return False if x is None else ops.not_equal(x, 0)


def transposed(mask: Mask) -> Mask:
    if isinstance(mask, bool):
        return mask
    mask = _as_matrices(mask)
    rank = len(mask.shape)
    return permute(mask, (*range(rank - 2), rank - 1, rank - 2))


def matrix_product(left: Mask, right: Mask) -> Mask:
    """Where some term of a product has both its factors true."""
    if left is False or right is False:
        return False
    a, b = (mask if isinstance(mask, bool) else _as_matrices(mask) for mask in (left, right))
    if isinstance(a, bool) or isinstance(b, bool) or 1 in (a.shape[-1], b.shape[-2]):
        rows = a if isinstance(a, bool) else any_to(a, (*a.shape[:-1], 1))
        return both(rows, b if isinstance(b, bool) else any_to(b, (*b.shape[:-2], 1, b.shape[-1])))
    batch = broadcast_shapes("matmul", a.shape[:-2], b.shape[:-2])
    a, b = (broadcast(ops.cast(x, FLOAT32), batch + x.shape[-2:]) for x in (a, b))
    return nonzero(matmul(a, b, tf32=True))


def _as_matrices(mask: Node) -> Node:
    return reshape(mask, (1,) * (2 - len(mask.shape)) + mask.shape)


def at_poles(entry: Entry, x: Node, live: Sequence[Mask]) -> Node:
    """An elementwise op's gradient or tangent, but NaN where it is zero at the pole of a live operand."""
    poles = entry.signature.op.poles
    assert poles is not None
    distances = poles.gradients(None, call_of(entry, entry.saved), [mask is not False for mask in live])
    for distance, mask in zip(distances, live):
        if distance is not None:
            x = ops.at_pole(x, selected(mask, distance, 1))
    return x
