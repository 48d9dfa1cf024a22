"""Check the transducer's arguments as far as the host can see them. The kernels check the rest."""

import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from tritonops.runtime.declaring import Library
from tritonops.runtime.faults import Messages, fault_error
from tritonops.runtime.operands import Integers, Labels, Placed, padded

OP = "rnnt_loss"
MOST_CELLS = 2**30  # in one sequence, so that the kernels can count them in 32 bits

BAD_LOGIT_LENGTH, BAD_TARGET_LENGTH, BAD_LABEL, BLANK_LABEL = range(1, 5)
FAULTS: Messages = {
    BAD_LOGIT_LENGTH: (ValueError, "logit length {value} is negative or exceeds the number of frames"),
    BAD_TARGET_LENGTH: (
        ValueError,
        "target length {value} is negative, or exceeds the targets given or the U of logits (N, T, U + 1, A)",
    ),
    BAD_LABEL: (ValueError, "label {value} is outside the alphabet"),
    BLANK_LABEL: (ValueError, "label {value} is the blank"),
}


class Options(NamedTuple):
    blank: int  # not negative
    clamp: float  # 0 for none
    softmax: bool
    reduction: str


def checked_options(shape: Sequence[int], blank: int, clamp: float, softmax: bool, reduction: str) -> Options:
    """For logits of `shape`."""
    if len(shape) != 4 or shape[2] == 0:
        raise ValueError(f"{OP}: logits must be (N, T, U + 1, A), got shape {tuple(shape)}")
    _, T, W, A = shape
    if T * W > MOST_CELLS:
        raise ValueError(f"{OP}: T * (U + 1) may be at most 2**30, got logits of shape {tuple(shape)}")
    blank = operator.index(blank)
    if not -A <= blank < A:
        raise ValueError(f"{OP}: blank {blank} is outside the alphabet of {A} symbols")
    if math.isnan(clamp):
        raise ValueError(f"{OP}: clamp is NaN")
    return Options(blank + A if blank < 0 else blank, float(max(clamp, 0)), bool(softmax), reduction)


def checked_integers(
    lib: Library, logits: Tensor, targets: Labels, frames: Integers, counts: Integers, blank: int
) -> Sequence[Tensor]:
    """The targets and both lengths, on the logits' device."""
    labels, (N, T, W, _) = lib.integers(OP, "targets", padded(targets), logits), logits.shape
    if labels.ndim != 2 or labels.shape[0] != N:
        raise ValueError(f"{OP}: targets must be (N, U) with N = {N}, got shape {tuple(labels.shape)}")
    limits = N, T, min(labels.shape[1], W - 1)
    if not isinstance(labels, np.ndarray) and (placed := lib.lengths(logits, frames, counts, limits)):
        return labels, *placed[:2]
    lengths = _lengths(lib, "logit_lengths", frames, logits), _lengths(lib, "target_lengths", counts, logits)
    check_values(logits.shape, blank, labels, *lengths)
    return lib.placed(logits, labels, *lengths)


def check_values(shape: Sequence[int], blank: int, targets: Placed, frames: Placed, counts: Placed) -> None:
    """Check the targets and lengths that are on the host, for logits of `shape`."""
    _, T, W, A = shape
    if isinstance(frames, np.ndarray):
        _refuse(BAD_LOGIT_LENGTH, frames[(frames < 0) | (frames > T)], f"T = {T}")
    if isinstance(counts, np.ndarray):
        width = targets.shape[1]
        bad = (counts < 0) | (counts > min(width, W - 1))
        _refuse(BAD_TARGET_LENGTH, counts[bad], f"{width} given, U = {W - 1}")
        if isinstance(targets, np.ndarray):
            labels = targets[np.arange(width) < counts[:, None]]
            _refuse(BAD_LABEL, labels[(labels < 0) | (labels >= A)], f"A = {A}")
            _refuse(BLANK_LABEL, labels[labels == blank], f"blank = {blank}")


def _lengths(lib: Library, name: str, values: Integers, logits: Tensor) -> Placed:
    lengths, N = lib.integers(OP, name, values, logits), logits.shape[0]
    if lengths.shape != (N,):
        raise ValueError(f"{OP}: {name} must be ({N},), got shape {tuple(lengths.shape)}")
    return lengths


def _refuse(kind: int, values: np.ndarray, bound: str) -> None:
    if values.size:
        raise fault_error(OP, FAULTS, kind, values[0], bound)
