"""Logarithms of probabilities, and their products with weights that may be zero."""

import functools
import math

from frontend._core.node import Node
from frontend._ir import elementwise as ops
from frontend._ir.elementwise import log_slope
from frontend._ir.formulas import Formula, nan_where, with_partials
from frontend._ir.transcendental import log1p


def _logit(p: Node) -> Node:
    is_central = ops.less(0.3, p) & ops.less(p, 0.65)
    return ops.where(is_central, log1p(2 * p - 1) - log1p(1 - 2 * p), ops.log(p / (1 - p)))


logit = with_partials("logit", _logit, lambda x: log_slope(x * (1 - x)), poles=[lambda x: x * (1 - x)])


def _unless_weightless(weight: Node, value: Node, y: Node) -> Node:
    """0 for a weight of 0, unless y is NaN."""
    return ops.where(ops.equal(weight, 0) & ops.equal(y, y), 0, value)


@functools.cache
def _weighted_inverse(power: int) -> Formula:
    """x / y**power, as in the derivatives of x log(y) for y. Where x is 0, all of those are 0."""

    def value(x: Node, y: Node) -> Node:
        quotient = functools.reduce(ops.divide, [ops.absolute(y)] * power, x)
        return _unless_weightless(x, nan_where(ops.less(y, 0), quotient), y)

    return with_partials(
        f"xlogy_slope{power}",
        value,
        lambda y: ops.fixed_power(log_slope(y), power),
        lambda x, y: -power * _weighted_inverse(power + 1)(x, y),
    )


def _weighted_pole(x: Node, y: Node) -> Node:
    return ops.where(ops.equal(x, 0), 1, y)


_weighted_slope = _weighted_inverse(1)
xlogy = with_partials(
    "xlogy",
    lambda x, y: _unless_weightless(x, x * ops.log(y), y),
    lambda y: ops.log(y),
    lambda x, y: _weighted_slope(x, y),
    poles=[lambda y: y, _weighted_pole],
)
xlog1py = with_partials(
    "xlog1py",
    lambda x, y: _unless_weightless(x, x * log1p(y), y),
    lambda y: log1p(y),
    lambda x, y: _weighted_slope(x, 1 + y),
    poles=[lambda y: 1 + y, lambda x, y: _weighted_pole(x, 1 + y)],
)
entr = with_partials(
    "entr",
    lambda x: ops.where(ops.less(x, 0), -math.inf, _unless_weightless(x, -x * ops.log(x), x)),
    lambda x: -1 - ops.log(x),
    poles=[lambda x: x],
)
weighted_exp = with_partials(
    "weighted_exp",
    lambda weight, y: ops.where(ops.equal(weight, 0), 0, weight * ops.exp(y)),
    lambda y: ops.exp(y),
    lambda out: out,
)


def _plain_log_ratio(x: Node, y: Node) -> Node:
    is_near = ops.less(0.5 * y, x) & ops.less(0.5 * x, y)
    return ops.where(is_near, log1p((x - y) / y), ops.log(x) - ops.log(y))


_log_ratio = with_partials("log_ratio", _plain_log_ratio, lambda x: log_slope(x), lambda y: -log_slope(y))


def _divergence(x: Node, y: Node, value: Node, at_zero: Node | float) -> Node:
    """`value` for positive operands, `at_zero` where x is 0, and infinity outside the domain."""
    value = ops.where(ops.less(x, 0) | ops.less_equal(y, 0), math.inf, value)
    value = ops.where(ops.equal(x, 0) & ops.less_equal(0, y), at_zero, value)
    return ops.where(ops.not_equal(x, x) | ops.not_equal(y, y), math.nan, value)


def _relative_slope(x: Node, y: Node) -> Node:
    return nan_where(ops.less(x, 0) | ops.less(y, 0), -_weighted_slope(x, y))


rel_entr = with_partials(
    "rel_entr",
    lambda x, y: _divergence(x, y, x * _plain_log_ratio(x, y), 0),
    lambda x, y: _log_ratio(x, y) + 1,
    _relative_slope,
    poles=[lambda x, y: ops.minimum(x, y), _weighted_pole],
)
kl_div = with_partials(
    "kl_div",
    lambda x, y: _divergence(x, y, x * _plain_log_ratio(x, y) - x + y, y),
    lambda x, y: _log_ratio(x, y),
    lambda x, y: 1 + _relative_slope(x, y),
    poles=[lambda x, y: ops.minimum(x, y), _weighted_pole],
)
