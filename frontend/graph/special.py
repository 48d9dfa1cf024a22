"""Special functions as primitives: SciPy's on `cpu`, and on a GPU libdevice's or, unfused, torch's."""

import importlib
import math
from collections.abc import Callable, Sequence
from typing import Any

from frontend.graph import elementwise as ops
from frontend.graph.elementwise import Elementwise, Operand, partials
from frontend.graph.node import Node, apply
from frontend.graph.primitive import Call, Kind, Primitive, Reverse
from frontend.graph.types import broadcast_shapes
from frontend.graph.views import broadcast

_ROOT_PI = math.sqrt(math.pi)


def _scipy(name: str) -> Callable[..., Any]:
    return lambda params, *operands: getattr(importlib.import_module("scipy.special"), name)(*operands)


def _fused(name: str, partial: Callable[..., Operand], triton: str | None = None) -> Elementwise:
    return Elementwise(name, triton or f"libdevice.{name}({{0}})", partials(partial), _scipy(name))


def _called(name: str, reverse: Reverse) -> Callable[..., Node]:
    """Its operands are float32 or float64. It works in float64: torch's float32 forms lose digits."""

    def on_tensors(params: Any, *operands: Any) -> Any:
        import torch

        return (
            getattr(torch.special, name)(*(x.double() for x in operands)).to(operands[0].dtype).contiguous()
        )

    def record(*operands: Node) -> Node:
        shape = broadcast_shapes(name, *(x.shape for x in operands))
        return apply(op, tuple(broadcast(x, shape) for x in operands))

    op = Primitive(
        name, Kind.CALL, lambda params, x, *rest: x, _scipy(name), torch=on_tensors, reverse=reverse
    )
    op.batch = lambda params, operands, mapped: record(*operands)
    return record


def _for_last_operand(name: str, partial: Callable[..., Operand]) -> Reverse:
    rule = partials(None, partial)

    def gradients(g: Node, call: Call, wanted: Sequence[bool]) -> Sequence[Node | None]:
        if wanted[0]:
            raise NotImplementedError(f"{name} has no derivative for its first argument")
        return rule.gradients(g, call, wanted)

    return Reverse(rule.saves, gradients)


def _over(numerator: Node, x: Node, near_zero: Node) -> Node:
    """A quotient by x, with its series where the derivatives would cancel."""
    return ops.where(ops.less(ops.absolute(x), 1e-4), near_zero, numerator / x)


erf = _fused("erf", lambda x: (2 / _ROOT_PI) * ops.exp(-x * x))
erfc = _fused("erfc", lambda x: (-2 / _ROOT_PI) * ops.exp(-x * x))
erfcx = _fused("erfcx", lambda x, out: 2 * x * out - 2 / _ROOT_PI)
erfinv = _fused("erfinv", lambda out: (_ROOT_PI / 2) * ops.exp(out * out))
erfcinv = _fused("erfcinv", lambda out: (-_ROOT_PI / 2) * ops.exp(out * out))
ndtr = _fused("ndtr", lambda x: ops.exp(-0.5 * x * x) / math.sqrt(2 * math.pi), "libdevice.normcdf({0})")
ndtri = _fused(
    "ndtri", lambda out: math.sqrt(2 * math.pi) * ops.exp(0.5 * out * out), "libdevice.normcdfinv({0})"
)
gammaln = _fused("gammaln", lambda x: digamma(x), "libdevice.lgamma({0})")
gamma = _fused("gamma", lambda x, out: out * digamma(x), "libdevice.tgamma({0})")
i0: Elementwise = _fused("i0", lambda x: i1(x), "libdevice.cyl_bessel_i0({0})")
i1: Elementwise = _fused(
    "i1", lambda x, out: i0(x) - _over(out, x, 0.5 + x * x / 16), "libdevice.cyl_bessel_i1({0})"
)
j0: Elementwise = _fused("j0", lambda x: -j1(x))
j1: Elementwise = _fused("j1", lambda x, out: j0(x) - _over(out, x, 0.5 - x * x / 16))
y0: Elementwise = _fused("y0", lambda x: -y1(x))
y1: Elementwise = _fused("y1", lambda x, out: y0(x) - out / x)


def _gamma_density(a: Node, x: Node) -> Node:
    return ops.exp(ops.chain(a - 1, ops.log(x)) - x - gammaln(a))


digamma: Callable[..., Node] = _called("digamma", partials(lambda x: zeta(ops.constant(2, x), x)))
zeta: Callable[..., Node] = _called("zeta", _for_last_operand("zeta", lambda x, y: -x * zeta(x + 1, y)))
gammainc = _called("gammainc", _for_last_operand("gammainc", lambda x, y: _gamma_density(x, y)))
gammaincc = _called("gammaincc", _for_last_operand("gammaincc", lambda x, y: -_gamma_density(x, y)))
i0e: Callable[..., Node] = _called("i0e", partials(lambda x, out: i1e(x) - ops.sign(x) * out))
i1e: Callable[..., Node] = _called(
    "i1e",
    partials(
        lambda x, out: (
            i0e(x) - ops.sign(x) * out - _over(out, x, 0.5 * ops.exp(-ops.absolute(x)) * (1 + x * x / 8))
        )
    ),
)
