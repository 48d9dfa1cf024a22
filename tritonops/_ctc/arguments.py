"""Check CTC's arguments as far as the host can see them. The kernels check the rest."""

import operator
from typing import Any, NamedTuple

import numpy as np
import torch

from tritonops.runtime.faults import Messages
from tritonops.runtime.operands import FLOATS, Integers, Placed, placed_integers

BAD_INPUT_LENGTH, BAD_LABEL_LENGTH, BAD_TOTAL, BAD_LABEL, BLANK_LABEL = range(1, 6)
FAULTS: Messages = {
    BAD_INPUT_LENGTH: (ValueError, "input length {value} is negative or exceeds the number of frames"),
    BAD_LABEL_LENGTH: (ValueError, "label length {value} is negative or exceeds the labels given"),
    BAD_TOTAL: (ValueError, "label lengths add up to {value}, which is not the number of flat labels"),
    BAD_LABEL: (ValueError, "label {value} is outside the alphabet"),
    BLANK_LABEL: (ValueError, "label {value} is the blank"),
}


# The op's name, the blank, zero_infinity, whether the scores are logits and not log-probabilities, and
# whether each loss is divided by its label count. A plain tuple, as one is made at every call.
Options = tuple[str, int, bool, bool, bool]


class Problem(NamedTuple):
    labels: Placed
    input_lengths: Placed
    label_lengths: Placed | None
    longest: int  # no sequence has more labels


def check_scores(op: str, scores: torch.Tensor, blank: int) -> int:
    """Returns the blank as an int."""
    if not isinstance(scores, torch.Tensor):
        raise TypeError(f"{op}: the activations must be a tensor, not {type(scores).__name__}")
    if scores.dtype not in FLOATS:
        raise TypeError(f"{op}: the activations must be floating point, not {scores.dtype}")
    if scores.is_neg():
        raise ValueError(f"{op}: the activations are negated lazily; call resolve_neg()")
    if scores.ndim != 3:
        raise ValueError(f"{op}: the activations must be (T, N, A), got shape {tuple(scores.shape)}")
    blank = operator.index(blank)
    if not 0 <= blank < scores.shape[2]:
        raise ValueError(f"{op}: blank {blank} is outside the alphabet of {scores.shape[2]} symbols")
    return blank


def check_input_lengths(op: str, scores: torch.Tensor, lengths: Integers, on_host: bool) -> Placed:
    T = scores.shape[0]
    placed = _lengths(op, "input lengths", lengths, scores, on_host)
    if isinstance(placed, np.ndarray):
        _largest(op, placed, T, BAD_INPUT_LENGTH, f"T = {T}")
    return placed


def describe(
    scores: torch.Tensor,
    labels: Integers,
    input_lengths: Integers,
    label_lengths: Integers | None,
    options: Options,
    *,
    on_host: bool,
) -> Problem:
    """With `on_host`, integers on the device are fetched, and so checked at once."""
    op, blank = options[:2]
    check_scores(op, scores, blank)
    _, N, A = scores.shape
    frames = check_input_lengths(op, scores, input_lengths, on_host)
    symbols = placed_integers(op, "labels", labels, scores, on_host)
    flat = symbols.ndim == 1
    if not flat and (symbols.ndim != 2 or symbols.shape[0] != N):
        raise ValueError(
            f"{op}: labels must be flat or (N, L) with N = {N}, got shape {tuple(symbols.shape)}"
        )
    if flat and label_lengths is None:
        raise ValueError(f"{op}: flat labels, of shape {tuple(symbols.shape)}, need label_lengths")

    longest = width = symbols.shape[-1]
    counts = None if label_lengths is None else _lengths(op, "label lengths", label_lengths, scores, on_host)
    if isinstance(counts, np.ndarray):
        longest = _largest(op, counts, width, BAD_LABEL_LENGTH, str(width))
        if flat and counts.sum() != width:
            raise _fault(op, BAD_TOTAL, counts.sum(), str(width))
    if isinstance(symbols, np.ndarray) and (flat or not isinstance(counts, torch.Tensor)):
        used = symbols if flat else symbols[labels_in_use(symbols, counts)]
        _largest(op, used, A - 1, BAD_LABEL, f"A = {A}")
        if (used == blank).any():
            raise _fault(op, BLANK_LABEL, blank, f"blank = {blank}")
    return Problem(symbols, frames, counts, longest)


def labels_in_use(padded: np.ndarray, counts: Any) -> np.ndarray:
    return padded >= 0 if counts is None else np.arange(padded.shape[1]) < counts[:, None]


def _fault(op: str, kind: int, value: int, bound: str) -> Exception:
    exception, message = FAULTS[kind]
    return exception(f"{op}: {message.format(value=value)} ({bound})")


def _largest(op: str, values: np.ndarray, limit: int, kind: int, bound: str) -> int:
    """The largest of `values`, which must all lie from 0 to `limit`."""
    # Seen as unsigned, a negative value is huge, so one pass checks both ends.
    largest = int(values.view(np.uint64).max(initial=0))
    if largest > limit:
        raise _fault(op, kind, values[(values < 0) | (values > limit)][0], bound)
    return largest


def _lengths(op: str, name: str, values: Integers, scores: torch.Tensor, on_host: bool) -> Placed:
    lengths = placed_integers(op, name, values, scores, on_host)
    if lengths.shape != (scores.shape[1],):
        raise ValueError(f"{op}: {name} must be ({scores.shape[1]},), got shape {tuple(lengths.shape)}")
    return lengths
