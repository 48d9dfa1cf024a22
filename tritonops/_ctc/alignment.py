"""`ctc_align` and the gradient of its scores, over either the kernels or the reference."""

import operator
from typing import Any

import torch
from torch import Tensor

from tritonops._ctc.losses import Planner
from tritonops.runtime.gradients import apply, needs_autograd
from tritonops.runtime.operands import Integers


def align(
    planner: Planner,
    activations: Tensor,
    labels: Integers,
    frames: Integers,
    counts: Integers | None,
    blank: int,
) -> tuple[Tensor, Tensor]:
    options = "ctc_align", operator.index(blank), False, True, False
    plan, integers = planned = planner(activations, labels, frames, counts, options)
    if needs_autograd(activations):
        return apply(_Alignment, activations, planned)
    return plan.align(activations, integers)


class _Alignment(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, activations: Tensor, planned: Any) -> tuple[Tensor, Tensor]:
        plan, integers = planned
        symbols, log_probs = plan.align(activations, integers)
        ctx.save_for_backward(activations, symbols.clone())  # the caller's may be edited in place
        return symbols, log_probs

    @staticmethod
    def backward(ctx: Any, _: Tensor, g: Tensor) -> tuple[Tensor, None]:
        """With the path held fixed, this is the gradient of a log-softmax."""
        activations, symbols = ctx.saved_tensors
        symbols, g = symbols.T[..., None], g.T[..., None]
        on_path = symbols >= 0
        # Frames that are not on a path may hold anything.
        shares = torch.where(on_path, activations, 0).softmax(2, g.dtype)
        g = torch.where(on_path, g, 0)
        return (shares * -g).scatter_add_(2, symbols.clamp(min=0), g), None
