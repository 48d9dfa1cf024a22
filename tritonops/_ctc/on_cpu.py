"""`ctc_loss` on torch's own recursion for the CPU, in the precision of the scores and not in float64."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from tritonops._ctc.arguments import check_labels, labels_in_use
from tritonops._ctc.reference import state_symbols
from tritonops.runtime.devices import runs_kernels
from tritonops.runtime.gradients import apply, needs_autograd, refused
from tritonops.runtime.losses import divisor
from tritonops.runtime.operands import FLOATS, INDICES, host_integers
from tritonops.runtime.tracing import is_transformed, is_watched

_OP = "ctc_loss"


def takes(log_probs: Any, targets: Any, frames: Any, counts: Any, reduction: str) -> bool:
    """Whether this path can serve: CPU tensors in the usual forms, and no tracer or transform."""
    if not (type(log_probs) is Tensor and log_probs.is_cpu and type(targets) is Tensor and targets.is_cpu):
        return False
    if runs_kernels(_OP, log_probs) or is_watched() or is_transformed() or forward_ad._current_level >= 0:
        return False
    return (
        log_probs.dtype in FLOATS and log_probs.ndim in (2, 3) and targets.dtype in INDICES
        and targets.ndim in (1, 2) and reduction in ("none", "mean", "sum")
        and getattr(frames, "is_cpu", True) and getattr(counts, "is_cpu", True)
    )  # fmt: skip


def ctc_loss(log_probs: Tensor, targets: Tensor, frames: Any, counts: Any, *options: Any) -> Tensor:
    if log_probs.ndim == 2:
        return ctc_loss(log_probs[:, None], targets.reshape(1, -1), frames, counts, *options).reshape(())
    targets = targets.contiguous()  # torch misreads flat labels that have a stride
    frames, counts = _lengths(frames), _lengths(counts)
    check_labels(_OP, targets.numpy(), counts, log_probs.shape[2], options[0])
    scores = log_probs.float() if log_probs.element_size() == 2 else log_probs
    if needs_autograd(scores):
        return apply(_Loss, scores, targets, frames, counts, *options)
    return _losses(scores, targets, frames, counts, *options)[0]


def _lengths(values: Any) -> np.ndarray:
    return host_integers(_OP, "lengths", values.numpy() if isinstance(values, Tensor) else values).flatten()


def _losses(
    scores: Tensor, targets: Tensor, frames: np.ndarray, counts: np.ndarray, blank: int, reduction: str,
    zero_infinity: bool,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """The result, each sequence's loss, and the forward variables (N, T, states)."""
    losses, alphas = torch._ctc_loss(scores, targets, frames.tolist(), counts.tolist(), blank)
    shown = losses.numpy().copy()  # NumPy has less overhead for each call than torch
    if zero_infinity:
        shown[shown == math.inf] = 0
    if reduction == "mean":
        shown /= _divisors(counts, reduction)
    return torch.from_numpy(shown if reduction == "none" else np.array(shown.sum())), losses, alphas


def _divisors(counts: np.ndarray, reduction: str) -> np.ndarray:
    return np.maximum(counts * (reduction == "mean"), 1) * divisor(reduction, len(counts))


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, targets: Tensor, *options: Any) -> Tensor:
        result, losses, alphas = _losses(scores, targets, *options)
        ctx.save_for_backward(scores, targets, losses, alphas)
        ctx.options = options[:-1]
        return result

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> Any:
        scores, *saved = ctx.saved_tensors
        if torch._C._has_storage(g):
            slopes = _gradient(g, scores.detach(), *saved, *ctx.options)
        else:  # mapped, as in a vectorized Jacobian, so NumPy cannot read it
            slopes = _gradient(scores.new_ones(()), scores.detach(), *saved, *ctx.options)
            slopes = torch.where((g[..., None] == 0) | (slopes == 0), 0, slopes * g[..., None])
        return refused(f"{_OP}: the second derivative is not implemented", slopes, scores, g), *[None] * 6


def _gradient(
    g: Tensor, scores: Tensor, targets: Tensor, losses: Tensor, alphas: Tensor, frames: np.ndarray,
    counts: np.ndarray, blank: int, reduction: str,
) -> Tensor:  # fmt: skip
    """The true gradient, from the forward variables and `_betas`.

    torch's own adds `exp(scores)`, and takes twice as long as a forward pass on the reversed problem.
    """
    (N, T, S), labels = alphas.shape, targets.numpy()
    if labels.ndim == 2:
        labels = labels[labels_in_use(labels, counts)]
    states = state_symbols(labels, counts, blank)
    symbols = torch.from_numpy(states[:, None]).expand(N, T, S)
    # Both recursions count a state's emission. Where that is -inf, so are they.
    emissions = scores.transpose(0, 1).gather(2, symbols).clamp_(min=torch.finfo(scores.dtype).min)
    shares = _betas(scores, states, frames, counts, blank).sub_(emissions).add_(alphas)
    weights = (-g.numpy(force=True) / _divisors(counts, reduction)).astype(losses.numpy().dtype)
    # `exp2`, as most shares underflow, and `exp` is several times slower on those.
    shares.add_(losses.view(N, 1, 1)).mul_(math.log2(math.e)).exp2_()
    shares.mul_(torch.from_numpy(weights[:, None, None]))

    frames = frames * ((weights != 0) & (losses.numpy() != math.inf))
    ends = np.where(np.arange(T) < frames[:, None], 2 * counts[:, None] + 1, 0)
    shares.masked_fill_(torch.arange(S) >= torch.from_numpy(ends[..., None]), 0)
    slopes = torch.zeros_like(scores)
    slopes.transpose(0, 1).scatter_add_(2, symbols, shares)
    return slopes


def _betas(scores: Tensor, states: np.ndarray, frames: np.ndarray, counts: np.ndarray, blank: int) -> Tensor:
    """The forward variables of the problem reversed in time and state. Past the lengths they are garbage."""
    (T, N, A), S = scores.shape, states.shape[1]
    sequences, last = np.arange(N), np.maximum(frames - 1, 0)
    rows = np.maximum(last - np.arange(T)[:, None], 0) * N + sequences
    mirrored = scores.reshape(T * N, A).index_select(0, torch.from_numpy(rows.ravel())).view(T, N, A)
    labels = states[sequences[:, None], np.maximum(2 * counts[:, None] - np.arange(1, S, 2), 0)]
    lattices = torch._ctc_loss(mirrored, torch.from_numpy(labels), frames.tolist(), counts.tolist(), blank)[1]
    # Flipping the flat lattices restores both orders. An extra copy of the first keeps its window in bounds.
    backwards = torch.cat([lattices[:1], lattices]).view(-1).flip(0)
    starts = ((N - sequences) * T - last) * S - 2 * counts - 1
    return backwards.unfold(0, T * S, 1).index_select(0, torch.from_numpy(starts)).view(N, T, S)
