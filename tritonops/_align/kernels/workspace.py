"""The one float64 scratch buffer that the alignment kernels share.

A column is a label together with the blank before it: state 2c is column c's blank, and 2c + 1 its label.
With P the frames that a sweep may load, the buffer holds:

    statistics   (N, 3, P)  each frame's peak, its blank's score less that, and log(sum(exp(score - peak)))
    headers      (N, 6)     int64, with the fields below
    symbols      int32, each sequence's labels
    moves        int32, for each sequence (round of a stage, state of a window)
    checkpoints  for each sequence (checkpoint, blank or label, column): the states before a stage
"""

import triton
import triton.language as tl

from tritonops._align import tiling

ROUND = tl.constexpr(tiling.ROUND)
WARP_COLUMNS = tl.constexpr(tiling.WARP_COLUMNS)

# The path is known from END_FRAME on, and is in END_STATE just before it.
FRAMES, COUNT, FIRST_SYMBOL, STATUS, END_FRAME, END_STATE = map(tl.constexpr, range(6))
_FIELDS = tl.constexpr(6)
ALIGNED, NO_ALIGNMENT, BAD_INPUT = map(tl.constexpr, range(3))


def loaded_frames(T: int) -> int:
    return tiling.swept_frames(T) + tiling.ROUND


def layout(T: int, N: int, labels: int, columns: int, schedule: tiling.Schedule) -> tuple[int, int, int]:
    """Where the moves and the checkpoints start, and the size of the buffer."""
    moves = N * (3 * loaded_frames(T) + _FIELDS.value) + (labels + 1) // 2
    checkpoints = moves + N * schedule.moves_bytes // 8
    return moves, checkpoints, checkpoints + N * schedule.checkpoints * 2 * columns


@triton.jit
def statistics_of(workspace, sequence, P):
    peaks = workspace + sequence * 3 * P
    return peaks, peaks + P, peaks + 2 * P


@triton.jit
def header_and_symbols(workspace, sequence, N, P):
    headers = (workspace + N * 3 * P).to(tl.pointer_type(tl.int64))
    return headers + sequence * _FIELDS, (headers + N * _FIELDS).to(tl.pointer_type(tl.int32))


@triton.jit
def checkpoint_of(checkpoints, sequence, stage, stages, period, columns):
    lasting = tl.cdiv(stages, period)
    row = tl.where(stage % period == 0, stage // period, lasting + stage % period - 1)
    return checkpoints + (sequence * (lasting + period - 1) + row) * 2 * columns
