"""Alignment on the CPU, in float64."""

import math

import numpy as np
import torch
from torch import Tensor

from tritonops._align.arguments import Scoring
from tritonops._align.viterbi import best_states
from tritonops._ctc.reference import fetched_frames, fetched_labels
from tritonops.runtime.dtypes import working_dtype

_SCORES_A_STEP = 2**18  # scores that are held in float64 at once


def forced_path(
    scores: Tensor,
    labels: Tensor,
    frames: Tensor | None,
    counts: Tensor | None,
    longest: int,
    scoring: Scoring,
) -> tuple[Tensor, Tensor]:
    T, N, A = scores.shape
    blank, normalize, wildcard, penalty = scoring
    symbols, label_counts = _padded(labels, counts, A, scoring)
    scores, in_time = scores.detach(), _in_time(scores, frames)
    peaks, log_sums = _softmax(scores)
    totals = log_sums.where(in_time, 0).sum(1, keepdim=True)  # -inf if a frame has no possible symbol
    undefined = ~totals.isfinite() if normalize else totals.isnan()
    # Of a large alphabet only the symbols in use are read: the labels, or all of a small one.
    used, places = symbols, np.broadcast_to(np.arange(symbols.shape[1]), symbols.shape)
    if A < symbols.shape[1]:
        used, places = np.broadcast_to(np.arange(A), (N, A)), symbols
    places = np.where(symbols == wildcard, used.shape[1], places)
    used = np.concatenate([used.clip(max=A - 1), np.full((N, 2), blank)], 1)
    columns = torch.from_numpy(used).to(scores.device)
    live = (in_time & totals.isfinite()).T.cpu().numpy()

    def emissions(start: int, stop: int) -> np.ndarray:
        """Past its end, a sequence has frames that are surely blank."""
        chosen = scores[start:stop].gather(2, columns.expand(len(live[start:stop]), -1, -1))
        given = (chosen - peaks.T[start:stop, :, None]).cpu().numpy()
        given[..., -2] = -penalty
        table = np.full((min(stop, T + 1) - start, *used.shape), -np.inf)
        table[..., -1] = 0
        np.copyto(table[: len(given)], given, where=live[start:stop, :, None])
        return table

    repeats = symbols == np.roll(symbols, 1, 1)
    states, possible = best_states(emissions, places, repeats, label_counts, T + 1)
    visited = np.where(states % 2, np.take_along_axis(symbols, states // 2, 1), blank)[:, :T]
    path = torch.from_numpy(visited).to(scores.device)
    on_path = in_time & totals.isfinite() & torch.from_numpy(possible[:, None]).to(scores.device)
    is_wildcard = path == wildcard
    along = scores.transpose(0, 1).gather(2, path.clamp(max=A - 1)[..., None])[..., 0]
    along = torch.where(is_wildcard, peaks, along)
    along = (along - peaks - log_sums if normalize else along) - is_wildcard.double() * penalty
    missing = torch.where(in_time & undefined, math.nan, -math.inf)
    return _results(scores, path.where(on_path, -1), along.where(on_path, missing))


def greedy_path(scores: Tensor, frames: Tensor | None, scoring: Scoring) -> tuple[Tensor, Tensor]:
    scores, in_time = scores.detach(), _in_time(scores, frames)
    peaks, log_sums = _softmax(scores)
    along = peaks - peaks - log_sums if scoring.normalize else peaks
    return _results(scores, scores.argmax(2).T.where(in_time, -1), along.where(in_time, -math.inf))


def spans(path: Tensor, log_probs: Tensor, blank: int, delimiter: int) -> tuple[Tensor, ...]:
    N, T = path.shape
    symbols = path.cpu().numpy().astype(np.int64)
    is_token = (symbols >= 0) & (symbols != blank)
    changes = np.diff(symbols, prepend=-1) != 0
    is_new = is_token & changes
    token_ends = is_new.cumsum(1)
    rows, frames = np.nonzero(is_token & (symbols != delimiter))
    segments = (changes if delimiter < 0 else symbols == delimiter).cumsum(1)[rows, frames] + rows * (T + 1)
    _, first, sizes = np.unique(segments, return_index=True, return_counts=True)
    masses = np.add.reduceat(log_probs.detach().cpu().double().exp().numpy()[rows, frames], first)
    rows, starts, lasts = rows[first], frames[first], frames[first + sizes - 1]
    counts = np.bincount(rows, minlength=N)

    def padded(values: np.ndarray, lengths: np.ndarray = counts, padding: float = -1) -> Tensor:
        result = np.full((N, T), padding, values.dtype)
        result[np.arange(T) < lengths[:, None]] = values
        return torch.from_numpy(result).to(path.device)

    return (
        padded(symbols[is_new], is_new.sum(1)),
        padded(starts),
        padded(lasts + 1),
        padded(masses / sizes, padding=0).to(working_dtype(log_probs.dtype)),
        torch.from_numpy(counts).to(path.device),
        padded(token_ends[rows, starts] - 1),
        padded(token_ends[rows, lasts]),
    )


def _padded(labels: Tensor, counts: Tensor | None, A: int, scoring: Scoring) -> tuple[np.ndarray, np.ndarray]:
    """The labels, checked, with at least one blank after each sequence's, and their counts."""
    given, lengths = fetched_labels("ctc_align", labels, counts, A, scoring.blank, scoring.wildcard)
    symbols = np.full((len(lengths), lengths.max(initial=0) + 1), scoring.blank)
    symbols[np.arange(symbols.shape[1]) < lengths[:, None]] = given
    return symbols, lengths


def _in_time(scores: Tensor, frames: Tensor | None) -> Tensor:
    lengths = fetched_frames("ctc_align", scores, frames)
    return torch.from_numpy(np.arange(len(scores)) < lengths[:, None]).to(scores.device)


def _softmax(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Each frame's peak, and log(sum(exp(score - peak))), both (N, T)."""
    _, N, A = scores.shape
    peaks = scores.amax(2).double()
    step = max(_SCORES_A_STEP // max(N * A, 1), 1)
    shifts = peaks.where(peaks != -math.inf, 0)[..., None]
    sums = [(part - shift).exp_().sum(2) for part, shift in zip(scores.split(step), shifts.split(step))]
    return peaks.T, torch.cat(sums).log_().T


def _results(scores: Tensor, path: Tensor, log_probs: Tensor) -> tuple[Tensor, Tensor]:
    return path.contiguous(), log_probs.to(working_dtype(scores.dtype)).contiguous()
