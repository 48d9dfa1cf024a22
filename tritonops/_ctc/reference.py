"""CTC in plain torch, with the recursion in float64.

A sequence of L labels has 2L + 1 states: a blank before, between and after the labels.
"""

import math

import numpy as np
import torch

from tritonops._ctc import alignment, losses
from tritonops._ctc.arguments import (
    Options,
    Problem,
    check_input_lengths,
    check_scores,
    describe,
    labels_in_use,
)
from tritonops._ctc.viterbi import best_paths
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.operands import Integers


def ctc(
    activations: torch.Tensor,
    labels: Integers,
    input_lengths: Integers,
    label_lengths: Integers | None = None,
    *,
    blank: int = 0,
    zero_infinity: bool = False,
) -> torch.Tensor:
    """See `tritonops.ctc`."""
    return losses.from_logits(
        plan_for, activations, labels, input_lengths, label_lengths, blank, zero_infinity
    )


def ctc_loss(
    log_probs: torch.Tensor,
    targets: Integers,
    input_lengths: Integers,
    target_lengths: Integers,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> torch.Tensor:
    """See `tritonops.ctc_loss`."""
    return losses.from_log_probs(
        plan_for, log_probs, targets, input_lengths, target_lengths, blank, reduction, zero_infinity
    )


def ctc_align(
    activations: torch.Tensor,
    labels: Integers,
    input_lengths: Integers,
    label_lengths: Integers | None = None,
    *,
    blank: int = 0,
) -> tuple[torch.Tensor, torch.Tensor]:
    """See `tritonops.ctc_align`."""
    return alignment.align(plan_for, activations, labels, input_lengths, label_lengths, blank)


def ctc_greedy_decode(
    activations: torch.Tensor, input_lengths: Integers | None = None, *, blank: int = 0
) -> tuple[torch.Tensor, torch.Tensor]:
    """See `tritonops.ctc_greedy_decode`."""
    blank = check_scores("ctc_greedy_decode", activations, blank)
    best = activations.argmax(2).T
    emits = best != blank
    emits[:, 1:] &= best[:, 1:] != best[:, :-1]
    frames = torch.arange(best.shape[1], device=best.device)
    if input_lengths is not None:
        lengths = check_input_lengths("ctc_greedy_decode", activations, input_lengths, on_host=True)
        emits &= frames < torch.tensor(lengths.tolist(), device=best.device)[:, None]
    counts = emits.sum(1)
    tokens = best.new_full(best.shape, -1)
    tokens[frames < counts[:, None]] = best[emits]
    return tokens, counts


class _Plan:
    def __init__(self, options: Options) -> None:
        self.op, self._blank, self._zero_infinity, self._softmax, self._per_label = options

    def forward(
        self, scores: torch.Tensor, problem: Problem, keep: bool
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The losses and, if `keep`, their gradient."""
        T, N, _ = scores.shape
        device = scores.device
        states, counts, lengths = integer_tensors(scores, problem, self._blank)
        frames, positions = torch.arange(T, device=device), torch.arange(states.shape[1], device=device)
        in_time = (frames[:, None] < lengths)[..., None]
        last = 2 * counts[:, None]

        log_probs = scores.detach().double()
        if self._softmax:
            log_probs = log_probs.log_softmax(2)
        symbols = states.expand(T, -1, -1)
        emissions = log_probs.gather(2, symbols).masked_fill(~in_time | (positions > last), -math.inf)

        arrivals = _arrivals(emissions, states)
        total = arrivals[lengths, torch.arange(N, device=device), last[:, 0]]
        feasible = total != -math.inf
        scale = 1 / counts.clamp(min=1).double() if self._per_label else total.new_ones(N)
        loss = (-total).clamp(min=0) if self._softmax else -total
        if self._zero_infinity:
            loss = torch.where(feasible, loss, 0)
        dtype = working_dtype(scores.dtype)
        loss = (loss * scale + 0.0).to(dtype)
        if not keep:
            return loss, loss.new_empty(0)

        # The backward variables are the forward ones of the problem reversed in time and in state.
        mirrored_states = torch.where(positions <= last, last - positions, positions)
        mirrored_frames = torch.where(in_time[..., 0], lengths - 1 - frames[:, None], frames[:, None])

        def mirror(lattice: torch.Tensor) -> torch.Tensor:
            lattice = lattice.gather(2, mirrored_states.expand_as(lattice))
            return lattice.gather(0, mirrored_frames[..., None].expand_as(lattice))

        departures = mirror(_arrivals(mirror(emissions), states.gather(1, mirrored_states))[:T])
        occupancy = (arrivals[:T] + emissions + departures - total[:, None]).exp()
        gradient = log_probs.exp() if self._softmax else torch.zeros_like(log_probs)
        gradient.scatter_add_(2, symbols, -occupancy)
        return loss, torch.where(in_time & feasible[:, None], gradient * scale[:, None], 0).to(dtype)

    def align(self, scores: torch.Tensor, problem: Problem) -> tuple[torch.Tensor, torch.Tensor]:
        return best_paths(scores.detach(), *integer_tensors(scores, problem, self._blank))

    def backward(self, scores: torch.Tensor, kept: torch.Tensor, g: torch.Tensor) -> torch.Tensor:
        g = g[:, None]
        return torch.where((g == 0) | (kept == 0), 0, kept * g).to(scores.dtype)


def plan_for(
    scores: torch.Tensor, labels: Integers, frames: Integers, counts: Integers | None, options: Options
) -> tuple[_Plan, Problem]:
    return _Plan(options), describe(scores, labels, frames, counts, options, on_host=True)


def integer_tensors(scores: torch.Tensor, problem: Problem, blank: int) -> list[torch.Tensor]:
    """The states' symbols, the label counts and the input lengths, beside the scores."""
    arrays = *_states(problem, scores.shape[1], blank), np.array(problem.input_lengths)
    return [torch.from_numpy(array).to(scores.device) for array in arrays]


def _states(problem: Problem, N: int, blank: int) -> tuple[np.ndarray, np.ndarray]:
    """The symbol of each state (N, 2 * longest + 1), and the label counts."""
    labels = np.asarray(problem.labels)
    if labels.ndim == 1:
        counts = np.array(problem.label_lengths)
    else:
        used = labels_in_use(labels, problem.label_lengths)
        labels, counts = labels[used], used.sum(1)
    longest = counts.max(initial=0)
    states = np.full((N, 2 * longest + 1), blank)
    states[:, 1::2][np.arange(longest) < counts[:, None]] = labels
    return states, counts


def _arrivals(emissions: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
    """Entry [t, n, s]: the log-probability of the paths of t frames that may go on to state s."""
    T, N, S = emissions.shape
    no_skip = emissions.new_zeros(N, S)
    no_skip[:, 2:].masked_fill_(states[:, 2:] == states[:, :-2], -math.inf)
    arrivals = emissions.new_full((T + 1, N, S), -math.inf)
    arrivals[0, :, :2] = 0
    padded = emissions.new_full((N, S + 2), -math.inf)
    stay, advance, skip = padded[:, 2:], padded[:, 1:-1], padded[:, :-2]
    for t in range(T):
        torch.add(arrivals[t], emissions[t], out=stay)
        torch.logaddexp(torch.logaddexp(stay, advance), skip + no_skip, out=arrivals[t + 1])
    return arrivals
