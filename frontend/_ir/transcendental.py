"""Exponential, trigonometric and hyperbolic primitives, whose derivatives keep their digits in the tails."""

import math
from collections.abc import Callable

import numpy as np

from frontend._core.node import Node
from frontend._core.primitive import per_operand
from frontend._ir import elementwise as ops
from frontend._ir.elementwise import AT_ZERO, Elementwise, holomorphic, is_complex, log_slope, partials
from frontend._ir.formulas import branch, polynomial, with_partials

_AT_ONES, _AT_IMAGINARY_ONES = per_operand(lambda x: 1 - x * x), per_operand(lambda x: 1 + x * x)


def _times_i(z: Node) -> Node:
    return ops.from_parts(-ops.imag(z), ops.real(z))


def _shifted_root(x: Node, shift: float) -> Node:
    """sqrt(x + shift). A complex sum would lose the sign of a zero, which picks the side of a branch cut."""
    return ops.sqrt(ops.from_parts(ops.real(x) + shift, ops.imag(x)) if is_complex(x) else x + shift)


exp2 = holomorphic("exp2", lambda out: out * math.log(2))
expm1 = holomorphic("expm1", lambda x: ops.exp(x))
log2 = holomorphic("log2", lambda x: log_slope(x) * (1 / math.log(2)), poles=AT_ZERO)
log10 = holomorphic("log10", lambda x: log_slope(x) * (1 / math.log(10)), poles=AT_ZERO)
log1p = holomorphic("log1p", lambda x: log_slope(1 + x), poles=per_operand(lambda x: 1 + x))


def _numpy_tanh_slope(params: tuple[()], x: np.ndarray) -> np.ndarray:
    small = np.exp(-2 * abs(x))
    return 4 * small / np.square(1 + small)


def _complex_tanh_slope(z: Node) -> Node:
    large = cosh(z)
    small = ops.where(ops.equal(ops.magnitude(large), math.inf), 0, 1 / large)
    return small * small


def _tanh_curvature(x: Node, out: Node) -> Node:
    return -2 * out * tanh(x)


_real_sech2 = Elementwise("tanh_slope", "fx.tanh_slope({0})", partials(_tanh_curvature), _numpy_tanh_slope)
_complex_sech2 = with_partials("complex_tanh_slope", _complex_tanh_slope, _tanh_curvature)


def _tanh_slope(x: Node) -> Node:
    """Computed from x: in float32, 1 - tanh(x)**2 has no correct digit for abs(x) above 8."""
    return _complex_sech2(x) if is_complex(x) else _real_sech2(x)


sinh: Elementwise = holomorphic("sinh", lambda x: cosh(x))
cosh: Elementwise = holomorphic("cosh", lambda x: sinh(x))
tanh: Elementwise = holomorphic("tanh", _tanh_slope, "fx.tanh({0})")
sin: Elementwise = holomorphic("sin", lambda x: cos(x))
cos: Elementwise = holomorphic("cos", lambda x: -sin(x))
tan = holomorphic("tan", lambda x, out: _tanh_slope(_times_i(x)) if is_complex(x) else 1 + out * out)

expit = Elementwise(
    "expit",
    "fx.expit({0})",
    partials(lambda x: 0.25 * _tanh_slope(0.5 * x)),
    lambda params, x: 1 / (1 + np.exp(-x)),
)


def _lead(x: Node, y: Node) -> Node:
    """x - y, and 0 for equal infinities."""
    return ops.where(ops.equal(x, y) & ops.equal(ops.absolute(x), math.inf), 0, x - y)


logaddexp = Elementwise(
    "logaddexp",
    "fx.logaddexp({0}, {1})",
    partials(lambda x, y: expit(_lead(x, y)), lambda x, y: expit(_lead(y, x))),
)
logaddexp2 = Elementwise(
    "logaddexp2",
    "fx.logaddexp2({0}, {1})",
    partials(lambda x, y: expit(_lead(x, y) * math.log(2)), lambda x, y: expit(_lead(y, x) * math.log(2))),
)

# These second derivatives multiply by x first, as a power of the first derivative could underflow.
_arcsin_slope = with_partials(
    "arcsin_slope",
    lambda x: (
        1 / (_shifted_root(-x, 1) * _shifted_root(x, 1) if is_complex(x) else ops.sqrt((1 - x) * (1 + x)))
    ),
    lambda x, out: x * out * out * out,
)
_arccosh_slope = with_partials(
    "arccosh_slope",
    lambda x: 1 / (_shifted_root(x, -1) * _shifted_root(x, 1)),
    lambda x, out: -x * out * out * out,
)
_arctan_slope = with_partials("arctan_slope", lambda x: 1 / (1 + x * x), lambda x, out: x * out * out * -2)
_arctanh_slope = with_partials(
    "arctanh_slope", lambda x: log_slope(1 - x) * log_slope(1 + x), lambda x, out: x * out * out * 2
)


def _arcsinh_slope(x: Node) -> Node:
    return _arcsin_slope(_times_i(x)) if is_complex(x) else 1 / ops.hypot(x, 1)


def _from_origin(x: Node, y: Node) -> Node:
    return ops.absolute(x) + ops.absolute(y)


arcsin = holomorphic("arcsin", lambda x: _arcsin_slope(x), poles=_AT_ONES)
arccos = holomorphic("arccos", lambda x: -_arcsin_slope(x), poles=_AT_ONES)
arctan = holomorphic(
    "arctan",
    lambda x: _arctanh_slope(_times_i(x)) if is_complex(x) else _arctan_slope(x),
    poles=_AT_IMAGINARY_ONES,
)
arcsinh = holomorphic("arcsinh", _arcsinh_slope, poles=_AT_IMAGINARY_ONES)
arccosh = holomorphic("arccosh", lambda x: _arccosh_slope(x), poles=_AT_ONES)
arctanh = holomorphic("arctanh", lambda x: _arctanh_slope(x), poles=_AT_ONES)
arctan2 = Elementwise(
    "arctan2",
    "libdevice.atan2({0}, {1})",
    partials(
        lambda x, y: y / (radius := ops.hypot(x, y)) / radius,
        lambda x, y: -x / (radius := ops.hypot(x, y)) / radius,
    ),
    poles=per_operand(_from_origin, _from_origin),
)


def _in_half_turns(x: Node, of_remainder: Callable[[Node], Node]) -> Node:
    """A function that changes sign with each step of 1, from its values between -0.5 and 0.5."""
    whole = ops.rint(ops.real(x))
    value = of_remainder(x - ops.cast(whole, x.dtype))
    return ops.where(ops.equal(whole, 2 * ops.rint(0.5 * whole)), value, -value)


def _central_cospi(x: Node) -> Node:
    return cos(math.pi * x) if is_complex(x) else sin(math.pi * (0.5 - ops.absolute(x)))


# sin(pi x) and cos(pi x), with exact zeros.
sinpi: Callable[..., Node] = with_partials(
    "sinpi", lambda x: _in_half_turns(x, lambda rest: sin(math.pi * rest)), lambda x: math.pi * _cospi(x)
)
_cospi: Callable[..., Node] = with_partials(
    "cospi", lambda x: _in_half_turns(x, _central_cospi), lambda x: -math.pi * sinpi(x)
)

_SINC_SLOPE = [2 * k * (-(math.pi**2)) ** k / math.factorial(2 * k + 1) for k in range(1, 13)]


def _sinc(x: Node) -> Node:
    angle = x * math.pi
    return ops.where(ops.equal(x, 0), 1, sin(angle) / angle)


def _sinc_slope(x: Node) -> Node:
    return branch(
        ops.less(ops.magnitude(x), 0.5),
        lambda x: x * polynomial(_SINC_SLOPE, x * x),
        lambda x: (_cospi(x) - sinpi(x) / x * (1 / math.pi)) / x,
        x,
    )


sinc = with_partials("sinc", _sinc, _sinc_slope)
