"""The two signatures of the loss and their autograd, over either the kernels or the reference."""

import operator
from collections.abc import Callable
from typing import Any, Protocol

import torch

from tritonops._ctc.arguments import Options
from tritonops.runtime.gradients import apply, final, needs_autograd
from tritonops.runtime.operands import Integers


class Plan(Protocol):
    op: str

    def forward(self, scores: torch.Tensor, integers: Any, keep: bool) -> tuple[torch.Tensor, torch.Tensor]:
        """The losses and, if `keep`, what `backward` needs."""

    def backward(self, scores: torch.Tensor, kept: torch.Tensor, g: torch.Tensor) -> torch.Tensor:
        """The gradient for the scores."""

    def align(self, scores: torch.Tensor, integers: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """The symbols and the log-probabilities along the best paths."""


# Checks the scores, labels, input lengths and label lengths. Gives a plan, and the integers for it.
Planner = Callable[[torch.Tensor, Integers, Integers, Integers | None, Options], tuple[Plan, Any]]


def from_logits(
    planner: Planner,
    activations: torch.Tensor,
    labels: Integers,
    input_lengths: Integers,
    label_lengths: Integers | None,
    blank: int,
    zero_infinity: bool,
) -> torch.Tensor:
    options = "ctc", operator.index(blank), bool(zero_infinity), True, False
    return _solve(activations, planner(activations, labels, input_lengths, label_lengths, options))


def from_log_probs(
    planner: Planner,
    log_probs: torch.Tensor,
    targets: Integers,
    input_lengths: Integers,
    target_lengths: Integers,
    blank: int,
    reduction: str,
    zero_infinity: bool,
) -> torch.Tensor:
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"ctc_loss: reduction must be 'none', 'mean' or 'sum', got {reduction!r}")
    unbatched = isinstance(log_probs, torch.Tensor) and log_probs.ndim == 2
    if unbatched:
        log_probs = log_probs[:, None]
        targets = torch.atleast_2d(torch.as_tensor(targets))
        input_lengths = torch.as_tensor(input_lengths).reshape(-1)
        target_lengths = torch.as_tensor(target_lengths).reshape(-1)
    options = "ctc_loss", operator.index(blank), bool(zero_infinity), False, reduction == "mean"
    losses = _solve(log_probs, planner(log_probs, targets, input_lengths, target_lengths, options))
    if reduction == "none":
        return losses[0] if unbatched else losses
    return losses.mean() if reduction == "mean" else losses.sum()


def _solve(scores: torch.Tensor, planned: tuple[Plan, Any]) -> torch.Tensor:
    if needs_autograd(scores):
        return apply(_Loss, scores, planned)
    plan, integers = planned
    return plan.forward(scores, integers, False)[0]


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: torch.Tensor, planned: tuple[Plan, Any]) -> torch.Tensor:
        ctx.plan, integers = planned
        losses, kept = ctx.plan.forward(scores, integers, True)
        ctx.save_for_backward(scores, kept)
        return losses

    @staticmethod
    def backward(ctx: Any, g: torch.Tensor) -> tuple[torch.Tensor, None]:
        return final(ctx.plan.op, ctx.plan.backward, *ctx.saved_tensors, g), None
