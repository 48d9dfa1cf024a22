"""The public dense products, and their gradients.

Each backward pass is written with the same products, so they differentiate to any order.
"""

from types import ModuleType
from typing import Any

import torch

from tritonops._dense import reference
from tritonops._dense.arguments import check_gemv, check_ger, check_outer
from tritonops.runtime.families import engine_chooser
from tritonops.runtime.gradients import apply, needs_autograd
from tritonops.runtime.operands import apart_from

_engine_for = engine_chooser("_dense", reference)


def gemv(
    A: torch.Tensor, x: torch.Tensor, y: torch.Tensor | None = None, *, alpha: float = 1, beta: float = 1
) -> torch.Tensor:
    """`alpha * A @ x + beta * y` as a new tensor, for A (M, K) with any strides, x (K,) and y (M,).

    With `beta=0` the values of y are not read.
    """
    check_gemv(A, x, y, alpha, beta)
    engine = _engine_for("gemv", A)
    if engine is reference:
        return reference.gemv(A, x, y, alpha=alpha, beta=beta)
    if needs_autograd(A, x, y):
        return apply(_Gemv, A, x, y, alpha, beta, engine)
    return engine.gemv(A, x, y, alpha, beta)


def outer(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """The matrix `x[i] * y[j]`."""
    check_outer(x, y)
    engine = _engine_for("outer", x)
    if engine is reference:
        return reference.outer(x, y)
    return apply(_Outer, x, y, 1, engine) if needs_autograd(x, y) else engine.outer(x, y, 1)


def ger_(A: torch.Tensor, x: torch.Tensor, y: torch.Tensor, *, alpha: float = 1) -> torch.Tensor:
    """`A += alpha * outer(x, y)` in one pass. Returns A. x and y may be views of A."""
    check_ger(A, x, y, alpha)
    engine = _engine_for("ger_", A)
    if engine is reference:
        return reference.ger_(A, x, y, alpha=alpha)
    x, y = apart_from(A, x), apart_from(A, y)
    if needs_autograd(A, x, y):
        return apply(_Ger, A, x, y, alpha, engine)
    torch.autograd.graph.increment_version(A)  # so that a graph that saved A notices
    engine.ger_(A, x, y, alpha)
    return A


class _Gemv(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, A: torch.Tensor, x: torch.Tensor, y: torch.Tensor | None, alpha: float, beta: float,
        engine: ModuleType,
    ) -> torch.Tensor:  # fmt: skip
        wants_A, wants_x = ctx.needs_input_grad[:2]
        ctx.save_for_backward(A if wants_x else None, x if wants_A else None)
        ctx.call = alpha, beta, engine
        return engine.gemv(A, x, y, alpha, beta)

    @staticmethod
    def backward(ctx: Any, g: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (A, x), g = ctx.saved_tensors, g.resolve_neg()
        alpha, beta, engine = ctx.call
        return (
            None if x is None else apply(_Outer, g, x, alpha, engine),
            None if A is None else gemv(A.T, g, alpha=alpha),
            (beta * g if beta else torch.zeros_like(g)) if ctx.needs_input_grad[2] else None,
            None,
            None,
            None,
        )


def _save_factors(ctx: Any, x: torch.Tensor, y: torch.Tensor, alpha: float) -> None:
    wants_x, wants_y = ctx.needs_input_grad[-4:-2]
    ctx.save_for_backward(x if wants_y else None, y if wants_x else None)
    ctx.alpha = alpha


def _factor_gradients(ctx: Any, g: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    (x, y), g = ctx.saved_tensors, g.resolve_neg()
    return (
        None if y is None else gemv(g, y, alpha=ctx.alpha),
        None if x is None else gemv(g.T, x, alpha=ctx.alpha),
    )


class _Outer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, y: torch.Tensor, alpha: float, engine: ModuleType) -> torch.Tensor:
        _save_factors(ctx, x, y, alpha)
        return engine.outer(x, y, alpha)

    @staticmethod
    def backward(ctx: Any, g: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return *_factor_gradients(ctx, g), None, None


class _Ger(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, A: torch.Tensor, x: torch.Tensor, y: torch.Tensor, alpha: float, engine: ModuleType
    ) -> torch.Tensor:
        _save_factors(ctx, x, y, alpha)
        ctx.mark_dirty(A)
        engine.ger_(A, x, y, alpha)
        return A

    @staticmethod
    def backward(ctx: Any, g: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return g, *_factor_gradients(ctx, g), None, None
