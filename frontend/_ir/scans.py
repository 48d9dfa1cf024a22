"""The built-in scans. Operands have the result's shape, and the parameter is a `Direction`.

Each is a kind of `tritonops._scan.kernels.combiners`, and its gradient is another, the other way.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from frontend._core.dtypes import FLOAT64, is_half, working_dtype
from frontend._core.node import Node, apply
from frontend._core.primitive import OUTPUT, Call, Kind, Primitive, Reverse, per_operand
from frontend._core.views import zeros
from frontend._ir import host_scans
from frontend._ir.elementwise import absolute, cast, chain, equal, exp, is_result, where
from frontend._ir.structure import concatenate
from frontend._ir.views import axis_slice, broadcast, view


class Direction(NamedTuple):
    axis: int
    reverse: bool
    exclusive: bool = False

    def opposite(self) -> "Direction":
        return self._replace(reverse=not self.reverse)

    def part(self, x: Node, start: int, count: int) -> Node:
        """`count` steps from the one that is scanned `start`th."""
        first = x.shape[self.axis] - start - count if self.reverse else start
        return view(x, [axis_slice(len(x.shape), self.axis, first, count)])

    def without_first(self, x: Node) -> Node:
        return self.part(x, 1, x.shape[self.axis] - 1)

    def without_last(self, x: Node) -> Node:
        return self.part(x, 0, x.shape[self.axis] - 1)

    def joined(self, earlier: Node, later: Node) -> Node:
        return concatenate([later, earlier] if self.reverse else [earlier, later], self.axis)


def scan(op: Primitive, direction: Direction, *operands: Node) -> Node:
    return apply(op, operands, direction) if operands[-1].type.size else zeros(operands[-1].type)


def _scan(name: str, kind: str, reverse: Reverse) -> Primitive:
    return Primitive(
        name, Kind.SCAN, lambda direction, *types: types[-1], host_scans.form(kind), kind, reverse=reverse
    )


def _wide(x: Node) -> Node:
    return cast(x, working_dtype(x.dtype))


def _inclusive(gradients: Callable[..., Sequence[Node]], *saves: int) -> Reverse:
    """A rule from one for the inclusive scan, in the working dtype: `gradients(g, direction, *saved)`."""

    def rule(g: Node, call: Call, wanted: Sequence[bool]) -> list[Node]:
        direction: Direction = call.params
        saved = [call.out if place == OUTPUT else call.args[place] for place in saves]
        if not direction.exclusive:
            return [
                cast(x, type.dtype) for x, type in zip(gradients(_wide(g), direction, *saved), call.types)
            ]
        # It is the inclusive scan of all but the last, one step later.
        saved = [
            (direction.without_first if place == OUTPUT else direction.without_last)(x)
            for place, x in zip(saves, saved)
        ]
        nothing = zeros(direction.part(g, 0, 1).type)
        if g.shape[direction.axis] == 1:
            return [nothing] * len(wanted)
        shorter = gradients(_wide(direction.without_first(g)), direction._replace(exclusive=False), *saved)
        return [direction.joined(cast(x, g.dtype), nothing) for x in shorter]

    return Reverse(lambda wanted: saves, rule)


def _passed_back(g: Node, a: Node, direction: Direction) -> Node:
    """s[t] = a[t + 1] (g[t + 1] + s[t + 1]). As an exclusive scan it needs no shifted copy of a."""
    return scan(ADJOINT, direction.opposite()._replace(exclusive=True), a, chain(g, a))


def product_gradient(direction: Direction, x: Node, g: Node, products: Node | None = None) -> Node:
    if products is None or is_half(x.dtype):  # a rounded product may be 0 or inf
        products = scan(CUMPROD, direction, _wide(x))
    return apply(PRODUCT_GRADIENT, (x, g, products), direction)


def _launch_product_gradient(direction: Direction, x: Any, g: Any, products: Any) -> Any:
    from tritonops._scan import arguments, launchers

    product = arguments.Scan("prod", *direction)
    return launchers.backward(x, g, None, products.contiguous(), None, product, True)[0]


def _batch_product_gradient(direction: Direction, operands: Sequence[Node], mapped: Sequence[bool]) -> Node:
    shape = operands[list(mapped).index(True)].shape
    spread = tuple(broadcast(x, shape) for x in operands)
    return apply(PRODUCT_GRADIENT, spread, direction._replace(axis=direction.axis + 1))


def _product_tangent(direction: Direction, x: Node, tangent: Node) -> Node:
    inclusive = scan(PRODUCT_TANGENT, direction._replace(exclusive=False), x, tangent)
    if not direction.exclusive:
        return inclusive
    return direction.joined(zeros(direction.part(x, 0, 1).type), direction.without_last(inclusive))


def _product_curvature(direction: Direction, x: Node, g: Node, tangent: Node) -> Node:
    """How the gradient for g moves along `tangent`. Its factors may need more range than float32's."""
    dtype, earlier = x.dtype, direction._replace(exclusive=True)
    x, g, tangent = (cast(value, FLOAT64) for value in (x, g, tangent))
    if direction.exclusive:
        g = direction.joined(direction.without_first(g), zeros(direction.part(g, 0, 1).type))
    total = g + _passed_back(g, x, direction)
    moved = scan(ADJOINT, earlier.opposite(), x, chain(tangent, total))
    before, before_moved = scan(CUMPROD, earlier, x), _product_tangent(earlier, x, tangent)
    return cast(chain(moved, before) + chain(total, before_moved), dtype)


def _extremum_gradient(g: Node, direction: Direction, out: Node) -> list[Node]:
    total = scan(SEGMENTED_SUM, direction.opposite(), _wide(out), g)
    repeats = is_result(direction.without_first(out), direction.without_last(out))
    return [direction.joined(direction.part(total, 0, 1), where(repeats, 0, direction.without_first(total)))]


def _logsumexp_gradient(g: Node, direction: Direction, x: Node, out: Node) -> list[Node]:
    x, out = _wide(x), _wide(out)
    share = exp(where(equal(x, out) & equal(absolute(x), math.inf), 0, x - out))
    # sum(exp(x - out)). It would be 1, but results near -1e9 have no digits left for log(3).
    scale = scan(DECAYED_SUM, direction, -out, share)
    total = scan(DECAYED_SUM, direction.opposite(), out, chain(g, 1 / scale))
    return [chain(total, where(equal(x, -math.inf), 0, share))]


def _recurrence_gradients(g: Node, direction: Direction, a: Node, out: Node) -> list[Node]:
    total = g + _passed_back(g, _wide(a), direction)
    for_a = chain(direction.without_first(total), _wide(direction.without_last(out)))
    return [direction.joined(zeros(direction.part(total, 0, 1).type), for_a), total]


def _decayed_gradients(g: Node, direction: Direction, level: Node, term: Node, out: Node) -> list[Node]:
    for_term = scan(DECAYED_SUM, direction.opposite(), -level, g)
    return [chain(g, out) - chain(for_term, term), for_term]


CUMSUM: Primitive = _scan(
    "cumsum", "sum", per_operand(lambda g, call: scan(CUMSUM, call.params.opposite(), g))
)
CUMPROD: Primitive = _scan(
    "cumprod", "prod", per_operand(lambda g, x, out, call: product_gradient(call.params, x, g, out))
)
# A product's derivatives are each one op, as their factors may leave the range where they do not.
# This one takes x, the incoming gradient and the products, whose share the rule for x includes.
PRODUCT_GRADIENT: Primitive = Primitive(
    "product_gradient",
    Kind.CALL,
    lambda direction, x, g, products: g,
    host_scans.product_gradient,
    torch=_launch_product_gradient,
    reverse=per_operand(
        lambda g, x, y, call: _product_curvature(call.params, x, y, g),
        lambda g, x, call: _product_tangent(call.params, x, g),
        None,
    ),
    batch=_batch_product_gradient,
    replayable=True,
)
PRODUCT_TANGENT: Primitive = _scan(
    "product_tangent",
    "product_tangent",
    per_operand(
        lambda g, x, y, call: _product_curvature(call.params, x, g, y),
        lambda g, x, call: product_gradient(call.params, x, g),
    ),
)
CUMMAX = _scan("cummax", "max", _inclusive(_extremum_gradient, OUTPUT))
CUMMIN = _scan("cummin", "min", _inclusive(_extremum_gradient, OUTPUT))
LOGCUMSUMEXP: Primitive = _scan("logcumsumexp", "logsumexp", _inclusive(_logsumexp_gradient, 0, OUTPUT))
# h[t] = a[t] h[t - 1] + b[t], from zero. In the adjoint, a zero h hides even a NaN in a.
RECURRENCE = _scan("linear_recurrence", "recurrence", _inclusive(_recurrence_gradients, 0, OUTPUT))
ADJOINT: Primitive = _scan("adjoint_recurrence", "adjoint", _inclusive(_recurrence_gradients, 0, OUTPUT))
# The sum of the terms so far that have this one's key. Equal keys are adjacent.
SEGMENTED_SUM: Primitive = _scan(
    "segmented_sum",
    "segmented_sum",
    per_operand(None, lambda g, x, call: scan(SEGMENTED_SUM, call.params.opposite(), x, g)),
)
# The sum of the terms so far, each times exp(this level - its level). Levels never rise.
DECAYED_SUM: Primitive = _scan("decayed_sum", "decayed_sum", _inclusive(_decayed_gradients, 0, 1, OUTPUT))
