"""CTC in plain torch, with the recursion in float64.

A sequence of L labels has 2L + 1 states: a blank before, between and after the labels.
"""

import math

import numpy as np
import torch
from torch import Tensor

from tritonops._ctc.arguments import Options, check_frames, check_labels, labels_in_use
from tritonops.runtime.declaring import Needed
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.losses import divisor, reduced
from tritonops.runtime.operands import host_integers


def losses(
    scores: Tensor,
    labels: Tensor,
    frames: Tensor | None,
    counts: Tensor | None,
    options: Options,
    needed: Needed,
) -> tuple[Tensor, Tensor | None]:
    """The workspace that this keeps is the gradient of each loss."""
    (T, N, A), device = scores.shape, scores.device
    integers = *_states(options, labels, counts, A), fetched_frames(options.op, scores, frames)
    states, counts, lengths = (torch.from_numpy(array).to(device) for array in integers)
    times, positions = torch.arange(T, device=device), torch.arange(states.shape[1], device=device)
    in_time = (times[:, None] < lengths)[..., None]
    last = 2 * counts[:, None]

    log_probs = scores.detach().double()
    if options.softmax:
        log_probs = log_probs.log_softmax(2)
    symbols = states.expand(T, -1, -1)
    emissions = log_probs.gather(2, symbols).masked_fill(~in_time | (positions > last), -math.inf)

    arrivals = _arrivals(emissions, states)
    total = arrivals[lengths, torch.arange(N, device=device), last[:, 0]]
    feasible = total != -math.inf
    scale = 1 / counts.clamp(min=1).double() if options.per_label else total.new_ones(N)
    loss = (-total).clamp(min=0) if options.softmax else -total
    if options.zero_infinity:
        loss = torch.where(feasible, loss, 0)
    dtype = working_dtype(scores.dtype)
    loss = reduced((loss * scale + 0.0).to(dtype), options.reduction)
    if not needed[1]:
        return loss, None

    # The backward variables are the forward ones of the problem reversed in time and in state.
    mirrored_states = torch.where(positions <= last, last - positions, positions)
    mirrored_frames = torch.where(in_time[..., 0], lengths - 1 - times[:, None], times[:, None])

    def mirror(lattice: Tensor) -> Tensor:
        lattice = lattice.gather(2, mirrored_states.expand_as(lattice))
        return lattice.gather(0, mirrored_frames[..., None].expand_as(lattice))

    departures = mirror(_arrivals(mirror(emissions), states.gather(1, mirrored_states))[:T])
    occupancy = (arrivals[:T] + emissions + departures - total[:, None]).exp()
    slopes = log_probs.exp() if options.softmax else torch.zeros_like(log_probs)
    slopes.scatter_add_(2, symbols, -occupancy)
    slopes = torch.where(in_time & feasible[:, None], slopes * scale[:, None], 0)
    return loss, slopes.to(dtype).transpose(0, 1).reshape(N, T * A)


def gradient(scores: Tensor, kept: Tensor, g: Tensor, options: Options) -> Tensor:
    T, N, A = scores.shape
    g = g.expand(N)[:, None] / divisor(options.reduction, N)
    slopes = kept.reshape(N, T, A).transpose(0, 1)
    return torch.where((g == 0) | (slopes == 0), 0, slopes * g).to(scores.dtype)


def greedy_decode(scores: Tensor, frames: Tensor | None, blank: int) -> tuple[Tensor, Tensor]:
    lengths = torch.from_numpy(fetched_frames("ctc_greedy_decode", scores, frames)).to(scores.device)
    best, times = scores.argmax(2).T, torch.arange(len(scores), device=scores.device)
    emits = (best != blank) & (times < lengths[:, None])
    emits[:, 1:] &= best[:, 1:] != best[:, :-1]
    counts = emits.sum(1)
    tokens = best.new_full(best.shape, -1)
    tokens[times < counts[:, None]] = best[emits]
    return tokens, counts


def fetched_frames(op: str, scores: Tensor, frames: Tensor | None) -> np.ndarray:
    """Each sequence's frame count on the host, and checked."""
    T, N, _ = scores.shape
    lengths = np.full(N, T) if frames is None else _fetched(op, frames)
    check_frames(op, lengths, T)
    return lengths


def fetched_labels(
    op: str, given: Tensor, lengths: Tensor | None, A: int, blank: int, wildcard: int = -1
) -> tuple[np.ndarray, np.ndarray]:
    """The labels on the host, checked and flat, and each sequence's count."""
    labels, counts = _fetched(op, given), None if lengths is None else _fetched(op, lengths)
    check_labels(op, labels, counts, A, blank, wildcard)
    if counts is None or labels.ndim == 2:
        used = labels_in_use(labels, counts)
        labels, counts = labels[used], used.sum(1)
    return labels, counts


def _fetched(op: str, integers: Tensor) -> np.ndarray:
    return host_integers(op, "labels and lengths", integers.cpu().numpy()).copy()


def _states(options: Options, given: Tensor, lengths: Tensor | None, A: int) -> tuple[np.ndarray, np.ndarray]:
    """The symbol of each state (N, 2 * longest + 1), and the label counts."""
    labels, counts = fetched_labels(options.op, given, lengths, A, options.blank)
    return state_symbols(labels, counts, options.blank), counts


def state_symbols(labels: np.ndarray, counts: np.ndarray, blank: int) -> np.ndarray:
    """The symbol of each state (N, 2 * longest + 1), from flat labels."""
    longest = counts.max(initial=0)
    states = np.full((len(counts), 2 * longest + 1), blank)
    states[:, 1::2][np.arange(longest) < counts[:, None]] = labels
    return states


def _arrivals(emissions: Tensor, states: Tensor) -> Tensor:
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
