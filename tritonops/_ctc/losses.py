"""The two signatures of the loss and their autograd, over either the kernels or the reference."""

from typing import Any, Protocol

import torch

from tritonops._ctc.arguments import Integers, Problem, describe
from tritonops.runtime.gradients import apply, needs_autograd


class Solver(Protocol):
    ON_HOST: bool  # it reads labels and lengths on the host

    def forward(
        self, scores: torch.Tensor, problem: Problem, keep: bool
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The losses and, if `keep`, what `backward` needs."""

    def backward(
        self, scores: torch.Tensor, problem: Problem, kept: torch.Tensor, g: torch.Tensor
    ) -> torch.Tensor:
        """The gradient for the scores."""


def from_logits(
    solver: Solver,
    activations: torch.Tensor,
    labels: Integers,
    input_lengths: Integers,
    label_lengths: Integers | None,
    blank: int,
    zero_infinity: bool,
) -> torch.Tensor:
    problem = describe(
        "ctc", activations, labels, input_lengths, label_lengths, blank, zero_infinity,
        softmax=True, per_label=False, on_host=solver.ON_HOST,
    )  # fmt: skip
    return _solve(solver, activations, problem)


def from_log_probs(
    solver: Solver,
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
    problem = describe(
        "ctc_loss", log_probs, targets, input_lengths, target_lengths, blank, zero_infinity,
        softmax=False, per_label=reduction == "mean", on_host=solver.ON_HOST,
    )  # fmt: skip
    losses = _solve(solver, log_probs, problem)
    if reduction == "none":
        return losses[0] if unbatched else losses
    return losses.mean() if reduction == "mean" else losses.sum()


def _solve(solver: Solver, scores: torch.Tensor, problem: Problem) -> torch.Tensor:
    if needs_autograd(scores):
        return apply(_Loss, scores, (solver, problem))
    return solver.forward(scores, problem, False)[0]


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: torch.Tensor, call: tuple[Solver, Problem]) -> torch.Tensor:
        solver, problem = ctx.call = call
        losses, kept = solver.forward(scores, problem, True)
        ctx.save_for_backward(scores, kept)
        return losses

    @staticmethod
    def backward(ctx: Any, g: torch.Tensor) -> tuple[torch.Tensor, None]:
        solver, problem = ctx.call
        scores, kept = ctx.saved_tensors
        if torch.is_grad_enabled():
            return _Gradient.apply(scores, kept, g, ctx.call), None
        return solver.backward(scores, problem, kept, g), None


class _Gradient(torch.autograd.Function):
    """Ties the gradient to the scores, so that a second derivative is refused and not taken for zero."""

    @staticmethod
    def forward(
        ctx: Any, scores: torch.Tensor, kept: torch.Tensor, g: torch.Tensor, call: tuple[Solver, Problem]
    ) -> torch.Tensor:
        solver, problem = call
        ctx.op = problem.op
        return solver.backward(scores, problem, kept, g)

    @staticmethod
    def backward(ctx: Any, g: torch.Tensor) -> None:
        raise NotImplementedError(f"{ctx.op}: the second derivative is not implemented")
