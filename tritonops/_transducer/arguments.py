"""Check the transducer's arguments as far as the host can see them. The kernels check the rest."""

from typing import NamedTuple

import numpy as np

from tritonops.runtime.faults import Messages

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


def check_values(
    shape: tuple[int, ...],
    width: int,
    blank: int,
    targets: np.ndarray | None,
    frames: np.ndarray | None,
    counts: np.ndarray | None,
) -> None:
    """For logits of `shape` and targets `width` wide. None stands for what the host cannot see."""
    _, T, W, A = shape
    if frames is not None:
        _refuse(BAD_LOGIT_LENGTH, frames[(frames < 0) | (frames > T)], f"T = {T}")
    if counts is not None:
        bad = (counts < 0) | (counts > min(width, W - 1))
        _refuse(BAD_TARGET_LENGTH, counts[bad], f"{width} given, U = {W - 1}")
    if counts is not None and targets is not None:
        labels = targets[np.arange(width) < counts[:, None]]
        _refuse(BAD_LABEL, labels[(labels < 0) | (labels >= A)], f"A = {A}")
        _refuse(BLANK_LABEL, labels[labels == blank], f"blank = {blank}")


def _refuse(kind: int, values: np.ndarray, bound: str) -> None:
    if values.size:
        exception, message = FAULTS[kind]
        raise exception(f"{OP}: {message.format(value=values[0])} ({bound})")
