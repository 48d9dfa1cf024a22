"""Error and Bessel functions as primitives. They run in SciPy on `cpu`, and in libdevice or torch on a GPU.

A derivative whose textbook form cancels is taken in float64, or from a series where that would not do.
"""

import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._core.dtypes import FLOAT64
from frontend._core.node import Node, apply
from frontend._core.primitive import Kind, Primitive, Reverse, per_operand
from frontend._core.types import broadcast_shapes
from frontend._ir import elementwise as ops
from frontend._ir.elementwise import Elementwise, Operand, partials
from frontend._ir.formulas import Formula, branch, in_float64, polynomial, with_partials
from frontend._ir.transcendental import log1p
from frontend._ir.views import broadcast

_ROOT_PI = math.sqrt(math.pi)


def _scipy(name: str) -> Callable[..., Any]:
    return lambda params, *operands: getattr(importlib.import_module("scipy.special"), name)(*operands)


def fused(
    name: str, partial: Callable[..., Operand], triton: str | None = None, pole: Formula | None = None
) -> Elementwise:
    """A libdevice function, which fuses. `pole(x)` is zero where the derivative is not finite."""
    triton = triton or f"libdevice.{name}({{0}})"
    return Elementwise(name, triton, partials(partial), _scipy(name), poles=pole and per_operand(pole))


def called(
    name: str, reverse: Reverse, formula: Callable[..., Any] | None = None, poles: Reverse | None = None
) -> Formula:
    """An unfused call of `name` in `scipy.special` or `torch.special`, or of `formula(xp, special, ...)`.

    Operands are float32 or float64. It computes in float64, as torch's float32 forms lose digits.
    """
    function = formula or (lambda xp, special, *operands: getattr(special, name)(*operands))

    def on_arrays(params: Any, *operands: np.ndarray) -> np.ndarray:
        return function(np, importlib.import_module("scipy.special"), *(x.astype(FLOAT64) for x in operands))

    def on_tensors(params: Any, *operands: Any) -> Any:
        import torch

        return (
            function(torch, torch.special, *(x.double() for x in operands)).to(operands[0].dtype).contiguous()
        )

    def record(*operands: Node) -> Node:
        shape = broadcast_shapes(name, *(x.shape for x in operands))
        return apply(op, tuple(broadcast(x, shape) for x in operands))

    op = Primitive(
        name, Kind.CALL, lambda params, x, *rest: x, on_arrays, torch=on_tensors, reverse=reverse, poles=poles
    )
    op.batch = lambda params, operands, mapped: record(*operands)
    return record


# (1 - sqrt(pi) x erfcx(x)) / u, in powers of u = 1 / (2 x**2).
_ERFCX_DEFICIT = [(-1.0) ** k * math.prod(range(1, 2 * k + 2, 2)) for k in range(18)]
_ERFCX_SERIES_FROM = 8


def _erfcx_slope(x: Node) -> Node:
    def far(x: Node) -> Node:
        u = 0.5 / x / x
        return (-2 / _ROOT_PI) * u * polynomial(_ERFCX_DEFICIT, u)

    return branch(ops.less(_ERFCX_SERIES_FROM, x), far, lambda x: 2 * x * erfcx(x) - 2 / _ROOT_PI, x)


erf = fused("erf", lambda x: (2 / _ROOT_PI) * ops.exp(-x * x))
erfc = fused("erfc", lambda x: (-2 / _ROOT_PI) * ops.exp(-x * x))
erfcx: Elementwise = fused("erfcx", lambda x: in_float64(_erfcx_slope, x))
erfinv = fused("erfinv", lambda out: (_ROOT_PI / 2) * ops.exp(out * out), pole=lambda x: 1 - x * x)
erfcinv = fused("erfcinv", lambda out: (-_ROOT_PI / 2) * ops.exp(out * out), pole=lambda x: x * (2 - x))
ndtr = fused("ndtr", lambda x: ops.exp(-0.5 * x * x) / math.sqrt(2 * math.pi), "libdevice.normcdf({0})")
ndtri = fused(
    "ndtri",
    lambda out: math.sqrt(2 * math.pi) * ops.exp(0.5 * out * out),
    "libdevice.normcdfinv({0})",
    lambda x: x * (1 - x),
)


def _log_ndtr(x: Node) -> Node:
    tail = ops.log(erfcx(-x * math.sqrt(0.5)) / 2) - 0.5 * x * x
    return ops.where(ops.less(x, -1), tail, log1p(-ndtr(-x)))


def _log_ndtr_curvature(x: Node) -> Node:
    def far(x: Node) -> Node:
        u = 1 / x / x
        deficit = polynomial(_ERFCX_DEFICIT, u)
        rest = 1 - u * deficit
        return -deficit / (rest * rest)

    def near(x: Node) -> Node:
        slope = _log_ndtr_slope(x)
        return -slope * (x + slope)

    return branch(ops.less(x, -_ERFCX_SERIES_FROM * math.sqrt(2)), far, near, x)


_log_ndtr_slope: Formula = with_partials(
    "log_ndtr_slope",
    lambda x: math.sqrt(2 / math.pi) / erfcx(-x * math.sqrt(0.5)),
    lambda x: in_float64(_log_ndtr_curvature, x),
)
log_ndtr = with_partials("log_ndtr", _log_ndtr, lambda x: _log_ndtr_slope(x))

# The series of i1's derivative, in powers of x**2. That of j1's derivative is the same in -x**2.
_I1_SLOPE = [(k + 0.5) / (4**k * math.factorial(k) * math.factorial(k + 1)) for k in range(10)]


def _i1_slope(x: Node) -> Node:
    is_near = ops.less(ops.absolute(x), 1)
    return branch(is_near, lambda x: polynomial(_I1_SLOPE, x * x), lambda x: i0(x) - i1(x) / x, x)


def _j1_slope(x: Node) -> Node:
    is_near = ops.less(ops.absolute(x), 1)
    return branch(is_near, lambda x: polynomial(_I1_SLOPE, -x * x), lambda x: j0(x) - j1(x) / x, x)


i0: Elementwise = fused("i0", lambda x: i1(x), "libdevice.cyl_bessel_i0({0})")
i1: Elementwise = fused("i1", _i1_slope, "libdevice.cyl_bessel_i1({0})")
j0: Elementwise = fused("j0", lambda x: -j1(x))
j1: Elementwise = fused("j1", _j1_slope)
y0: Elementwise = fused("y0", lambda x: -y1(x), pole=lambda x: x)
y1: Elementwise = fused("y1", lambda x, out: y0(x) - out / x, pole=lambda x: x)


def _scaled_slope(order: int, difference: Formula, x: Node) -> Node:
    """The derivative of exp(-x) I(x) at abs(x), from `difference`, I' - I. Past 30, by Hankel's expansion."""
    series = [
        -(k + 0.5) * math.prod(((2 * j + 1) ** 2 - 4 * order**2) / (8 * j + 8) for j in range(k))
        for k in range(17)
    ]

    def far(x: Node) -> Node:
        return polynomial(series, 1 / x) * ops.fixed_power(x, -1.5) / math.sqrt(2 * math.pi)

    def slope(x: Node) -> Node:
        return branch(ops.less(30, x), far, lambda x: ops.exp(-x) * difference(x), x)

    return in_float64(slope, ops.absolute(x))


i0e = called("i0e", partials(lambda x: ops.kink(x) * _scaled_slope(0, lambda x: i1(x) - i0(x), x)))
i1e = called("i1e", partials(lambda x: _scaled_slope(1, lambda x: _i1_slope(x) - i1(x), x)))
