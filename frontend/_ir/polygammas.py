"""Derivatives of digamma, and their differences. Each is a library call: fused, it would be hundreds of ops.

`xp` and `special` are NumPy and `scipy.special`, or else torch and `torch.special`. Operands are float64.
"""

import functools
import math
from typing import Any

import numpy as np

from frontend._core.node import Node
from frontend._core.primitive import per_operand
from frontend._ir import elementwise as ops
from frontend._ir.elementwise import partials
from frontend._ir.formulas import Formula
from frontend._ir.special import called


def from_pole(x: Node) -> Node:
    """The distance to the nearest pole of gamma."""
    return ops.where(ops.less(0, x), x, ops.absolute(x - ops.rint(x)))


def hurwitz_zeta(xp: Any, special: Any, x: Any, q: Any) -> Any:
    """Asymptotic for a huge q, where the terms of torch's sum underflow long before their total does."""
    return xp.where((q > 1e10) & (x > 1), (1 / (x - 1) + 0.5 / q) * q ** (1 - x), special.zeta(x, q))


def _polygamma(order: int, xp: Any, special: Any, x: Any) -> Any:
    """By the reflection formula for a negative x, where zeta would sum about -x terms."""
    if order == 0:
        return special.digamma(x)
    positive = xp.where(x < 0, 1 - x, x)
    size = float(math.factorial(order)) * hurwitz_zeta(xp, special, xp.full_like(x, order + 1), positive)
    rest = x - xp.round(x)
    cotangent = xp.sin(math.pi * (0.5 - abs(rest))) / xp.sin(math.pi * rest)
    slope = np.polynomial.Polynomial([0, 1])  # a derivative of the cotangent, as a polynomial in it
    for _ in range(order):
        slope = slope.deriv() * [-1, 0, -1]
    poles = sum(factor * cotangent**power for power, factor in enumerate(slope.coef.tolist()) if factor)
    return xp.where(x < 0, -size - math.pi ** (order + 1) * poles, (-1) ** (order + 1) * size)


def _rise(order: int, xp: Any, special: Any, x: Any, step: Any) -> Any:
    at = functools.partial(_polygamma, order, xp, special)
    slope = functools.partial(_polygamma, order + 1, xp, special)
    # The reflection formula's periodic term, which has the poles, cancels over an integer step.
    mirrors = (x <= 0) & (x + step <= 0) & (step == xp.round(step))
    x, step = xp.where(mirrors, 1 - x, x), xp.where(mirrors, -step, step)

    growth = xp.log1p(step / x)
    leading = -math.factorial(order - 1) * xp.expm1(-order * growth) / x**order if order else growth
    second = -0.5 * math.factorial(order) * xp.expm1(-(order + 1) * growth) / x ** (order + 1)
    offset = math.sqrt(3) / 6
    by_gauss = 0.5 * step * (slope(x + (0.5 - offset) * step) + slope(x + (0.5 + offset) * step))
    is_short = abs(step) < 1e-3 * xp.where(x > 0, x, abs(x - xp.round(x)))

    rise = xp.where(is_short, by_gauss, at(x + step) - at(x))
    rise = xp.where((x > 1e8) & (x + step > 1e8), (-1) ** order * (leading + second), rise)
    return xp.where(mirrors, (-1) ** order * rise, rise)


@functools.cache
def polygamma(order: int) -> Formula:
    name = f"polygamma{order}" if order else "digamma"
    rule = partials(lambda x: polygamma(order + 1)(x))
    return called(name, rule, functools.partial(_polygamma, order), per_operand(from_pole))


@functools.cache
def rise(order: int) -> Formula:
    """`polygamma(x + step) - polygamma(x)`, computed without cancellation for a short step or a large x."""
    rule = partials(lambda x, y: rise(order + 1)(x, y), lambda x, y: polygamma(order + 1)(x + y))
    return called(f"polygamma{order}_rise", rule, functools.partial(_rise, order))
