"""The gamma function and related functions. Beta functions and binomial coefficients take float64."""

import math
from collections.abc import Callable
from typing import Any, NoReturn

from frontend._core.node import Node
from frontend._core.primitive import per_operand
from frontend._ir import elementwise as ops
from frontend._ir.elementwise import partials
from frontend._ir.formulas import Formula, branch, in_float64, nan_where, with_partials
from frontend._ir.polygammas import from_pole, hurwitz_zeta, polygamma, rise
from frontend._ir.special import called, fused
from frontend._ir.transcendental import log1p, sinpi

_STIRLING_FROM = 100  # where three terms of the series are exact in float64


def _is_whole(x: Node) -> Node:
    return ops.equal(x, ops.floor(x))


def _is_pole(x: Node) -> Node:
    return ops.less_equal(x, 0) & _is_whole(x)


def _parity(whole: Node) -> Node:
    return ops.where(_is_whole(0.5 * whole), 1, ops.constant(-1, whole))


def _stirling_remainder(x: Node) -> Node:
    return (1 / 12 - (1 / 360 - 1 / 1260 / (x * x)) / (x * x)) / x


def gammasgn(x: Node) -> Node:
    sign = ops.where(ops.signbit(x), -_parity(ops.ceil(x)), 1)
    return ops.where(ops.not_equal(x, x) | (ops.less(x, 0) & _is_whole(x)), math.nan, sign)


def _gamma_density(a: Node, x: Node) -> Node:
    def near_zero(a: Node, x: Node) -> Node:
        return ops.power(x, a - 1) * ops.exp(-x) / gamma(a)

    def plain_log(a: Node, x: Node) -> Node:
        return (a - 1) * ops.log(x) - x - gammaln(a)

    def stirling_log(a: Node, x: Node) -> Node:
        excess = (x - a) / a
        scale = 0.5 * ops.log(a / (2 * math.pi)) - _stirling_remainder(a)
        return a * (log1p(excess) - excess) - ops.log(x) + scale

    def beyond(a: Node, x: Node) -> Node:
        finite = ops.where(ops.equal(x, math.inf), 1e300, x)
        return ops.exp(branch(ops.less(_STIRLING_FROM, a), stirling_log, plain_log, a, finite))

    return nan_where(ops.less(a, 0) | ops.less(x, 0), branch(ops.less(x, 1), near_zero, beyond, a, x))


def _refused(name: str) -> Callable[[], NoReturn]:
    def partial() -> NoReturn:
        raise NotImplementedError(f"{name} has no derivative for its first argument")

    return partial


def _incomplete(name: str, sign: int) -> Formula:
    def value(xp: Any, special: Any, a: Any, x: Any) -> Any:
        """torch takes the limits at 0 and infinity even for a NaN."""
        return xp.where(xp.isnan(a) | xp.isnan(x), math.nan, getattr(special, name)(a, x))

    rule = partials(_refused(name), lambda x, y: sign * in_float64(_gamma_density, x, y))
    return called(name, rule, value, per_operand(None, lambda x, y: ops.where(ops.less(x, 1), y, 1)))


gammaln = fused("gammaln", lambda x: digamma(x), "libdevice.lgamma({0})", from_pole)
gamma = fused("gamma", lambda x, out: out * digamma(x), "libdevice.tgamma({0})", from_pole)
digamma: Formula = polygamma(0)
gammainc, gammaincc = _incomplete("gammainc", 1), _incomplete("gammaincc", -1)
zeta: Formula = called(
    "zeta",
    partials(_refused("zeta"), lambda x, y: -x * zeta(x + 1, y)),
    hurwitz_zeta,
    per_operand(None, lambda y: from_pole(y)),
)


def _off_poles(a: Node, b: Node) -> tuple[Node, Node, Node]:
    """Equivalent operands of beta, and a sign: where two poles cancel, B(-n, k) = (-1)**k B(1+n-k, k)."""
    pole, other = ops.where(_is_pole(a), a, b), ops.where(_is_pole(a), b, a)
    mirrored = 1 - pole - other
    reflects = _is_pole(pole) & _is_whole(other) & ops.less(0, mirrored) & ops.less(mirrored, math.inf)
    return ops.where(reflects, mirrored, pole), other, ops.where(reflects, _parity(other), 1)


def _betaln(a: Node, b: Node) -> Node:
    a, b, _ = _off_poles(a, b)
    is_first = ops.less(a, b)
    small, large = ops.where(is_first, a, b), ops.where(is_first, b, a)
    total = small + large
    # By Stirling's series, as gammaln(large) - gammaln(total) would cancel.
    far = small - (large - 0.5) * log1p(small / large) - small * ops.log(total)
    far = far + _stirling_remainder(large) - _stirling_remainder(total)
    far = ops.where(ops.equal(large, math.inf), small * -math.inf, far)
    is_far = ops.less(_STIRLING_FROM, large) & ops.less(_STIRLING_FROM, total)
    value = gammaln(small) + ops.where(is_far, far, gammaln(large) - gammaln(total))
    return ops.where(_is_pole(a) | _is_pole(b), math.inf, value)


betaln = with_partials(
    "betaln",
    _betaln,
    lambda x, y: -rise(0)(x, y),
    lambda x, y: -rise(0)(y, x),
    poles=[
        lambda x, y: ops.minimum(from_pole(x), from_pole(x + y)),
        lambda x, y: ops.minimum(from_pole(y), from_pole(x + y)),
    ],
)


def beta(a: Node, b: Node) -> Node:
    def near_zero(a: Node, b: Node) -> Node:
        """By the reflection formula, for a + b near a pole of gamma, where betaln is singular."""
        size = ops.exp(gammaln(a) + gammaln(b) + gammaln(1 - (a + b)))
        return sinpi(a + b) / math.pi * size * gammasgn(a) * gammasgn(b)

    def elsewhere(a: Node, b: Node) -> Node:
        first, second, sign = _off_poles(a, b)
        signs = gammasgn(first) * gammasgn(second) * gammasgn(first + second)
        is_plain = _is_pole(first) | _is_pole(second) | _is_pole(first + second)
        return ops.exp(betaln(a, b)) * ops.where(is_plain, sign, sign * signs)

    clearance = ops.minimum(ops.minimum(from_pole(a), from_pole(b)), 1)
    return branch(ops.less(from_pole(a + b), 0.01 * clearance), near_zero, elsewhere, a, b)


# For k between -0.5 and n / 2.
_log_binom = with_partials(
    "log_binom",
    lambda n, k: -log1p(n) - _betaln(k + 1, n - k + 1),
    lambda x, y: rise(0)(x - y + 1, y),
    lambda x, y: rise(0)(y + 1, x - 2 * y),
)


def _binom_limit(n: Node, k: Node) -> Node:
    """SciPy's results for an infinite operand or a negative integer n. It multiplies out a k below 20."""
    product = ops.where(ops.equal(k, 0), 1, ops.constant(math.inf, k))
    value = ops.where(_is_whole(k) & ops.less(k, 20), product, math.nan)
    value = ops.where(ops.less_equal(k, -1), 0, value)
    return ops.where(ops.not_equal(n, n) | (ops.less(n, 0) & _is_whole(n)), math.nan, value)


_binom_without_slope = with_partials(
    "binom_limit", _binom_limit, lambda out: out * math.nan, lambda out: out * math.nan
)
# Rounds to an integer, but passes the gradient straight through.
_snapped = with_partials("snapped", ops.rint, lambda: 1)


def binom(n: Node, k: Node) -> Node:
    def finite(n: Node, k: Node) -> Node:
        is_lesser = ops.less(k, n - k)
        lesser = ops.where(is_lesser, k, n - k)
        phase = ops.where(is_lesser, k, ops.fmod(n, 2) - ops.fmod(k, 2))  # n - k may have rounded
        value = branch(
            ops.less(-0.5, lesser),
            lambda n, lesser, phase: ops.exp(_log_binom(n, lesser)),
            lambda n, lesser, phase: sinpi(-phase) / math.pi * beta(n + 1, -lesser) + 0,
            n,
            lesser,
            phase,
        )
        return ops.where(_is_whole(n) & _is_whole(k) & ops.less(value, 1e12), _snapped(value), value)

    is_infinite = ops.equal(n, math.inf) | ops.equal(ops.absolute(k), math.inf)
    return branch(is_infinite | (ops.less(n, 0) & _is_whole(n)), _binom_without_slope, finite, n, k)
