"""The two signatures of row selection and their autograd, over either the kernels or the reference."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from tritonops._rows.arguments import check_shapes
from tritonops.runtime.families import EngineChooser, exported
from tritonops.runtime.gradients import apply, needs_autograd
from tritonops.runtime.operands import REALS, Reals, beside, check_alike, real_tensor, resolved


def row_functions(module: str, engine_for: EngineChooser) -> list[Callable[..., Any]]:
    def prepared(op: str, cond: Any, ift: Tensor, iff: Tensor) -> tuple[ModuleType, Tensor]:
        check_alike(op, {"ift": ift, "iff": iff}, REALS, resolves_neg=True)
        cond = beside(op, "cond", real_tensor(op, "cond", cond), ift)
        check_shapes(op, cond.shape, ift.shape, iff.shape)
        cond = cond.detach().resolve_neg()
        return engine_for(op, ift), cond if cond.ndim == 1 else cond.reshape(-1)

    def row_switch(cond: Reals, ift: Tensor, iff: Tensor) -> Tensor:
        """Row b of `ift` where `cond[b]` is not 0, else row b of `iff`."""
        return _selected(*prepared("row_switch", cond, ift, iff), False, ift, iff)

    def masked_careduce(cond: Reals, ift: Tensor, iff: Tensor) -> Tensor:
        """`row_switch(cond, ift, iff).sum(0)`, with nothing stored in between."""
        return _selected(*prepared("masked_careduce", cond, ift, iff), True, ift, iff)

    return exported(module, row_switch, masked_careduce)


def _selected(engine: ModuleType, cond: Tensor, summed: bool, *sides: Tensor | None) -> Tensor:
    if needs_autograd(*sides):
        return apply(_Selection, engine, cond, summed, *sides)
    return _run(engine, cond, summed, *sides)


def _run(engine: ModuleType, cond: Tensor, summed: bool, *sides: Tensor | None) -> Tensor:
    ift, iff = resolved(*sides)
    return (
        engine.total(cond, ift, iff) if summed else engine.switch(cond, ift, iff, iff if ift is None else ift)
    )


class _Selection(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, engine: ModuleType, cond: Tensor, summed: bool, *sides: Tensor | None) -> Tensor:
        ctx.call = engine, summed
        ctx.save_for_backward(cond)
        return _run(engine, cond, summed, *sides)

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        (engine, summed), (cond,) = ctx.call, ctx.saved_tensors
        g = g.contiguous().expand(cond.shape[0], *g.shape) if summed else g
        for_ift = _selected(engine, cond, False, g, None) if ctx.needs_input_grad[3] else None
        for_iff = _selected(engine, cond, False, None, g) if ctx.needs_input_grad[4] else None
        return None, None, None, for_ift, for_iff
