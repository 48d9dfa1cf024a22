"""The built-in scans. Operands have the result's shape, and the parameter is a `Direction`.

Each names a combiner in `tritonops._scan.kernels.combiners`. Its gradient is a scan in the other direction.

An inclusive scan may have resets as one more operand: booleans of the same rank, which broadcast along the
other axes. Where one is true, the scan starts again.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from frontend._core.dtypes import FLOAT64, is_half, working_dtype
from frontend._core.node import Node, apply
from frontend._core.primitive import OUTPUT, Call, Kind, Primitive, Reverse, per_operand
from frontend._core.settings import host_limit
from frontend._core.types import Type, tuple_type
from frontend._core.views import detached, zeros
from frontend._ir import host_scans
from frontend._ir.autodiff.recording import outputs_of
from frontend._ir.elementwise import absolute, cast, chain, conj, equal, exp, is_result, where
from frontend._ir.host_scans import has_resets
from frontend._ir.structure import concatenate, iota
from frontend._ir.views import axis_slice, broadcast, full, reshape, view


class Direction(NamedTuple):
    axis: int
    reverse: bool
    exclusive: bool = False

    def opposite(self) -> "Direction":
        return self._replace(reverse=not self.reverse)

    def part(self, x: Node, start: int, count: int) -> Node:
        """`count` steps of x from step `start` on, counted in the order of the scan."""
        first = x.shape[self.axis] - start - count if self.reverse else start
        return view(x, [axis_slice(len(x.shape), self.axis, first, count)])

    def without_first(self, x: Node) -> Node:
        return self.part(x, 1, x.shape[self.axis] - 1)

    def without_last(self, x: Node) -> Node:
        return self.part(x, 0, x.shape[self.axis] - 1)

    def joined(self, earlier: Node, later: Node) -> Node:
        return concatenate([later, earlier] if self.reverse else [earlier, later], self.axis)

    def delayed(self, x: Node, fill: float) -> Node:
        """x shifted one step later, with `fill` as its first step."""
        first = full(self.part(x, 0, 1).type, fill)
        return self.joined(first, self.without_last(x)) if x.shape[self.axis] > 1 else first

    def is_first(self, like: Node) -> Node:
        length = like.shape[self.axis]
        places = reshape(iota(length, like.type.device), (length, *[1] * (len(like.shape) - 1 - self.axis)))
        if like.type.device != "cpu":  # at full shape it fuses as a comparison, not as the load of a mask
            places = broadcast(places, like.shape)
        return equal(places, length - 1 if self.reverse else 0)


class Combiner(NamedTuple):
    """The parameter of a scan with several results."""

    function: Any  # a built-in combiner's name, or a program of (earlier, later, captured) values
    direction: Direction


Resets = Sequence[Node]  # one or none


def scan(op: Primitive, direction: Direction, *operands: Node) -> Node:
    if not operands[0].type.size:
        return zeros(_result_type(direction, *(x.type for x in operands)))
    if direction.exclusive and has_resets(operands):
        return _exclusive_with_resets(op, direction._replace(exclusive=False), *operands)
    if op is LOGCUMSUMEXP and (x := operands[0].type).device != "cpu" and x.nbytes > host_limit(x.device):
        return outputs_of(apply(SCALED_LOGCUMSUMEXP, operands, Combiner("logsumexp", direction)))[0]
    return apply(op, operands, direction)


def _exclusive_with_resets(op: Primitive, direction: Direction, x: Node, resets: Node) -> Node:
    """An inclusive scan of x delayed by one step, with each sequence's leading identity scanned alone."""
    nothing = host_scans.identity(str(op.triton), x.dtype)
    starts = resets | direction.delayed(resets | direction.is_first(resets), True)
    return scan(op, direction, where(resets, nothing, direction.delayed(x, nothing)), starts)


def _result_type(direction: Direction, *types: Type) -> Type:
    return types[-1 - has_resets(types)]


def _scan(name: str, kind: str, reverse: Reverse) -> Primitive:
    return Primitive(name, Kind.SCAN, _result_type, host_scans.form(kind), kind, reverse=reverse)


def _wide(x: Node) -> Node:
    return cast(x, working_dtype(x.dtype))


def _back(op: Primitive, direction: Direction, resets: Resets, *operands: Node) -> Node:
    """The scan the other way, in which a sequence starts at its last step."""
    opposite = direction.opposite()
    return scan(op, opposite, *operands, *(opposite.delayed(x, True) for x in resets))


def _rule(
    count: int, saves: Callable[[Sequence[bool]], Iterable[int]], gradients: Callable[..., Any]
) -> Reverse:
    """A rule for `count` operands and optional resets, from `gradients(g, call, resets, wanted)`."""

    def rule(g: Node, call: Call, wanted: Sequence[bool]) -> list[Node | None]:
        return [*gradients(g, call, call.args[count:], wanted[:count]), *[None] * (len(wanted) - count)]

    return Reverse(lambda wanted: [*saves(wanted), *range(count, len(wanted))], rule)


def _per_operand(*rules: Callable[..., Node] | None) -> Reverse:
    """As `per_operand`, but it also saves any resets, which the rules find at the end of `call.args`."""
    plain = per_operand(*rules)
    return _rule(len(rules), plain.saves, lambda g, call, resets, wanted: plain.gradients(g, call, wanted))


def _inclusive(count: int, gradients: Callable[..., Sequence[Node]], *saves: int) -> Reverse:
    """Extend an inclusive scan's `gradients(g, direction, resets, *saved)` to the exclusive scan."""

    def rule(g: Node, call: Call, resets: Resets, wanted: Sequence[bool]) -> list[Node]:
        operands = [call.args[place] for place in saves if place != OUTPUT]
        return _through_inclusive(gradients, g, call.params, resets, call.types[:count], operands, [call.out])

    return _rule(count, lambda wanted: saves, rule)


def _through_inclusive(
    gradients: Callable[..., Sequence[Node]], g: Node, direction: Direction, resets: Resets,
    types: Sequence[Type], operands: Sequence[Node], results: Sequence[Node],
) -> list[Node]:  # fmt: skip
    if not direction.exclusive:
        found = gradients(_wide(g), direction, resets, *operands, *results)
        return [cast(x, type.dtype) for x, type in zip(found, types)]
    # An exclusive scan is the inclusive scan of all steps but the last, delayed by one.
    nothing = zeros(direction.part(g, 0, 1).type)
    if g.shape[direction.axis] == 1:
        return [nothing] * len(types)
    saved = *map(direction.without_last, operands), *map(direction.without_first, results)
    shorter = gradients(_wide(direction.without_first(g)), direction._replace(exclusive=False), (), *saved)
    return [direction.joined(cast(x, g.dtype), nothing) for x in shorter]


def _totals(g: Node, a: Node, direction: Direction, resets: Resets) -> Node:
    """s[t] = g[t] + a[t + 1] s[t + 1]."""
    return _back(ADJOINT, direction, resets, direction.opposite().delayed(_zero_at_resets(a, resets), 0), g)


def _zero_at_resets(x: Node, resets: Resets) -> Node:
    return where(resets[0], 0, x) if resets else x


def product_gradient(
    direction: Direction, x: Node, g: Node, products: Node | None = None, *resets: Node
) -> Node:
    if products is None or is_half(x.dtype):  # a rounded product may be 0 or inf
        products = scan(CUMPROD, direction, _wide(x), *resets)
    return apply(PRODUCT_GRADIENT, (x, g, products, *resets), direction)


def _launch_product_gradient(direction: Direction, x: Any, g: Any, products: Any, resets: Any = None) -> Any:
    from tritonops._scan import arguments, launchers

    product = arguments.Scan("prod", *direction)
    return launchers.backward(x, g, None, resets, products.contiguous(), None, None, product, True, False)[0]


def _batch_product_gradient(direction: Direction, operands: Sequence[Node], mapped: Sequence[bool]) -> Node:
    size = operands[list(mapped).index(True)].shape[0]
    spread = tuple(
        x if is_mapped else broadcast(x, (size, *x.shape)) for x, is_mapped in zip(operands, mapped)
    )
    return apply(PRODUCT_GRADIENT, spread, direction._replace(axis=direction.axis + 1))


def _product_tangent(direction: Direction, x: Node, tangent: Node, *resets: Node) -> Node:
    inclusive = scan(PRODUCT_TANGENT, direction._replace(exclusive=False), x, tangent, *resets)
    return _zero_at_resets(direction.delayed(inclusive, 0), resets) if direction.exclusive else inclusive


def _product_curvature(direction: Direction, x: Node, g: Node, tangent: Node, *resets: Node) -> Node:
    """The derivative of `product_gradient` along `tangent`. In float64, as its factors may need the range."""
    dtype, earlier = x.dtype, direction._replace(exclusive=True)
    x, g, tangent = (cast(value, FLOAT64) for value in (x, g, tangent))
    direction, opposite = direction._replace(exclusive=False), direction.opposite()
    total = _totals(opposite.delayed(g, 0) if opposite.exclusive else g, x, direction, resets)
    moved = _totals(opposite.delayed(_zero_at_resets(chain(tangent, total), resets), 0), x, direction, resets)
    before, before_moved = scan(CUMPROD, earlier, x, *resets), _product_tangent(earlier, x, tangent, *resets)
    return cast(chain(moved, before) + chain(total, before_moved), dtype)


def _extremum_gradient(g: Node, direction: Direction, resets: Resets, out: Node) -> list[Node]:
    total = _back(SEGMENTED_SUM, direction, resets, _wide(out), g)
    repeats = is_result(direction.without_first(out), direction.without_last(out))
    if resets:
        repeats &= ~direction.without_first(resets[0])
    return [direction.joined(direction.part(total, 0, 1), where(repeats, 0, direction.without_first(total)))]


def _logsumexp_gradient(
    g: Node, direction: Direction, resets: Resets, x: Node, out: Node, scale: Node | None = None
) -> list[Node]:
    """`scale` is sum(exp(x - out)): ideally 1, but a result near -1e9 has rounded away even a log(3)."""
    x, out = _wide(x), _wide(out)
    share = exp(where(equal(x, out) & equal(absolute(x), math.inf), 0, x - out))
    scale = scale or scan(DECAYED_SUM, direction, -out, share, *resets)
    total = _back(DECAYED_SUM, direction, resets, out, chain(g, 1 / scale))
    return [chain(total, where(equal(x, -math.inf), 0, share))]


def _scaled_gradient(g: Sequence[Node | None], call: Call, resets: Resets, wanted: Sequence[bool]) -> Any:
    results = call.out[0], detached(call.out[1], stops_gradient=True)
    return [None] if g[0] is None else _through_inclusive(
        _logsumexp_gradient, g[0], call.params.direction, resets, call.types[:1], call.args[:1], results
    )  # fmt: skip


def _recurrence_gradients(g: Node, direction: Direction, resets: Resets, a: Node, out: Node) -> list[Node]:
    total = _totals(g, conj(_wide(a)), direction, resets)
    # Only `out` is shifted, so that this product fuses into the kernel that scans `total`.
    passed = where(direction.is_first(total), 0, _zero_at_resets(total, resets))
    return [chain(passed, conj(_wide(direction.delayed(out, 0)))), total]


def _decayed_gradients(
    g: Node, direction: Direction, resets: Resets, level: Node, term: Node, out: Node
) -> list[Node]:
    for_term = _back(DECAYED_SUM, direction, resets, -level, g)
    return [chain(g, out) - chain(for_term, term), for_term]


CUMSUM: Primitive = _scan(
    "cumsum", "sum", _per_operand(lambda g, call: _back(CUMSUM, call.params, call.args[1:], g))
)
CUMPROD: Primitive = _scan(
    "cumprod",
    "prod",
    _per_operand(lambda g, x, out, call: product_gradient(call.params, x, g, out, *call.args[1:])),
)
# Each derivative of `cumprod` is one op, as its factors may overflow or underflow where it does not.
# The operands are x, the incoming gradient and cumprod(x). The rule for x covers the dependence on the last.
PRODUCT_GRADIENT: Primitive = Primitive(
    "product_gradient",
    Kind.CALL,
    lambda direction, x, g, *rest: g,
    host_scans.product_gradient,
    torch=_launch_product_gradient,
    reverse=_per_operand(
        lambda g, x, y, call: _product_curvature(call.params, x, y, g, *call.args[3:]),
        lambda g, x, call: _product_tangent(call.params, x, g, *call.args[3:]),
        None,
    ),
    batch=_batch_product_gradient,
    replayable=True,
)
PRODUCT_TANGENT: Primitive = _scan(
    "product_tangent",
    "product_tangent",
    _per_operand(
        lambda g, x, y, call: _product_curvature(call.params, x, g, y, *call.args[2:]),
        lambda g, x, call: product_gradient(call.params, x, g, None, *call.args[2:]),
    ),
)
CUMMAX = _scan("cummax", "max", _inclusive(1, _extremum_gradient, OUTPUT))
CUMMIN = _scan("cummin", "min", _inclusive(1, _extremum_gradient, OUTPUT))
LOGCUMSUMEXP: Primitive = _scan("logcumsumexp", "logsumexp", _inclusive(1, _logsumexp_gradient, 0, OUTPUT))
# It also returns the `scale` of `_logsumexp_gradient`, which the kernel has anyway. That is stored only if a
# gradient reads it, and saves that gradient one of its two scans.
SCALED_LOGCUMSUMEXP = Primitive(
    "logcumsumexp",
    Kind.SCAN,
    lambda combiner, x, *resets: tuple_type((x, x.with_dtype(working_dtype(x.dtype)))),
    reverse=_rule(1, lambda wanted: [0], _scaled_gradient),
    hidden=1,
)
# h[t] = a[t] h[t - 1] + b[t], from zero. In the adjoint, a zero h hides even a NaN in a.
# At a reset, a must be zero.
RECURRENCE = _scan("linear_recurrence", "recurrence", _inclusive(2, _recurrence_gradients, 0, OUTPUT))
ADJOINT: Primitive = _scan("adjoint_recurrence", "adjoint", _inclusive(2, _recurrence_gradients, 0, OUTPUT))
# The sum of the terms so far that have this one's key. Equal keys are adjacent.
SEGMENTED_SUM: Primitive = _scan(
    "segmented_sum",
    "segmented_sum",
    _per_operand(None, lambda g, x, call: _back(SEGMENTED_SUM, call.params, call.args[2:], x, g)),
)
# The sum of the terms so far, each times exp(this level - its level). Levels never rise.
DECAYED_SUM: Primitive = _scan("decayed_sum", "decayed_sum", _inclusive(2, _decayed_gradients, 0, 1, OUTPUT))
