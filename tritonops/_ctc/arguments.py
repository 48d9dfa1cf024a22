"""Check CTC's arguments as far as the host can see them. The kernels check the rest."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from tritonops.runtime.declaring import Library
from tritonops.runtime.faults import Messages, fault_error
from tritonops.runtime.operands import Integers, Labels, Placed, padded

BAD_INPUT_LENGTH, BAD_LABEL_LENGTH, BAD_TOTAL, BAD_LABEL, BLANK_LABEL = range(1, 6)
FAULTS: Messages = {
    BAD_INPUT_LENGTH: (ValueError, "input length {value} is negative or exceeds the number of frames"),
    BAD_LABEL_LENGTH: (ValueError, "label length {value} is negative or exceeds the labels given"),
    BAD_TOTAL: (ValueError, "label lengths add up to {value}, which is not the number of flat labels"),
    BAD_LABEL: (ValueError, "label {value} is outside the alphabet"),
    BLANK_LABEL: (ValueError, "label {value} is the blank"),
}


class Options(NamedTuple):
    op: str
    blank: int
    zero_infinity: bool
    softmax: bool  # the scores are logits, and not log-probabilities
    per_label: bool  # each loss is divided by its label count
    reduction: str
    is_flat: bool
    longest: int  # no sequence has more labels
    room: int  # a bound on the mean number of labels, which sizes the workspace
    is_reference: bool


def checked_scores(lib: Library, op: str, activations: Tensor, blank: int) -> tuple[Tensor, int]:
    (scores,) = lib.alike(op, {"the activations": activations})
    shape, blank = scores.shape, operator.index(blank)
    if len(shape) != 3:
        raise ValueError(f"{op}: the activations must be (T, N, A), got shape {tuple(shape)}")
    if not 0 <= blank < shape[2]:
        raise ValueError(f"{op}: blank {blank} is outside the alphabet of {shape[2]} symbols")
    return scores, blank


def checked_frames(lib: Library, op: str, scores: Tensor, lengths: Integers | None) -> Placed | None:
    frames = _lengths(lib, op, "input lengths", lengths, scores)
    if isinstance(frames, np.ndarray):
        check_frames(op, frames, scores.shape[0])
    return frames


def describe(
    lib: Library, op: str, scores: Tensor, labels: Labels, input_lengths: Integers | None,
    label_lengths: Integers | None, blank: int, wildcard: int = -1,
) -> tuple[Tensor, Tensor | None, Tensor | None, int]:  # fmt: skip
    """The labels and both lengths on the scores' device, and a bound on any sequence's label count."""
    symbols = lib.integers(op, "labels", labels if type(labels) is Tensor else padded(labels), scores)
    shape, (T, N, A) = symbols.shape, scores.shape
    # The fast path leaves the total of flat labels to the kernel, so it needs their lengths on the GPU.
    fits = shape[0] == N if len(shape) == 2 else len(shape) == 1 and getattr(label_lengths, "is_cuda", False)
    if fits and not isinstance(symbols, np.ndarray):
        if lengths := lib.lengths(scores, input_lengths, label_lengths, (N, T, shape[-1])):
            return symbols, *lengths
    frames = checked_frames(lib, op, scores, input_lengths)
    if len(shape) != 1 and (len(shape) != 2 or shape[0] != N):
        raise ValueError(f"{op}: labels must be flat or (N, L) with N = {N}, got shape {tuple(shape)}")
    if len(shape) == 1 and label_lengths is None:
        raise ValueError(f"{op}: flat labels, of shape {tuple(shape)}, need label_lengths")
    counts = _lengths(lib, op, "label lengths", label_lengths, scores)
    longest = check_labels(op, symbols, counts, A, blank, wildcard)
    placed = lib.placed(scores, symbols, frames, counts)
    return placed[0], placed[1], placed[2], longest


def check_frames(op: str, frames: np.ndarray, T: int) -> None:
    _largest(op, frames, T, BAD_INPUT_LENGTH, "T = ")


def check_labels(
    op: str, labels: Placed, counts: Placed | None, A: int, blank: int, wildcard: int = -1
) -> int:
    """Check the labels and counts that are on the host. Returns a bound on any sequence's label count."""
    longest = width = labels.shape[-1]
    if isinstance(counts, np.ndarray):
        longest = _largest(op, counts, width, BAD_LABEL_LENGTH, "")
        if labels.ndim == 1 and counts.sum() != width:
            raise fault_error(op, FAULTS, BAD_TOTAL, counts.sum(), str(width))
    if isinstance(labels, np.ndarray) and (labels.ndim == 1 or isinstance(counts, np.ndarray | None)):
        bad = (labels < 0) | (labels >= A) | (labels == blank)
        if labels.ndim == 2 and bad.any():
            bad &= labels_in_use(labels, counts)
        if wildcard >= A:
            bad &= labels != wildcard
        if bad.any():
            first = labels[bad][0]
            kind, bound = (BLANK_LABEL, f"blank = {blank}") if first == blank else (BAD_LABEL, f"A = {A}")
            raise fault_error(op, FAULTS, kind, first, bound)
    return longest


def labels_in_use(padded: np.ndarray, counts: Any) -> np.ndarray:
    return padded >= 0 if counts is None else np.arange(padded.shape[1]) < counts[:, None]


def _largest(op: str, values: np.ndarray, limit: int, kind: int, of_limit: str) -> int:
    """The largest of `values`, which must all lie from 0 to `limit`."""
    # `min` and `max` take thrice as long to start.
    least, largest = (values.item(values.argmin()), values.item(values.argmax())) if values.size else (0, 0)
    if least < 0 or largest > limit:
        raise fault_error(op, FAULTS, kind, values[(values < 0) | (values > limit)][0], f"{of_limit}{limit}")
    return largest


def _lengths(lib: Library, op: str, name: str, values: Integers | None, scores: Tensor) -> Placed | None:
    if values is None:
        return None
    lengths, N = lib.integers(op, name, values, scores), scores.shape[1]
    if lengths.shape == (N,):
        return lengths
    if math.prod(lengths.shape) != N:  # torch takes any shape of that size
        raise ValueError(f"{op}: {name} must be ({N},), got shape {tuple(lengths.shape)}")
    return lengths.reshape(N)
