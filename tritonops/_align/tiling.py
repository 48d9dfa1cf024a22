"""Block shapes for the alignment kernels, and how the frames are cut up to bound their memory."""

import math
from typing import NamedTuple

from tritonops.runtime.devices import ceil_div, ceil_pow2

# Frames that a warp advances without a barrier. It recomputes as many of its neighbour's columns for that.
ROUND = 8
WARP_COLUMNS = 2 * 32 - ROUND

# A sequence is swept once, by one program, if it fits these warps and the batch's moves fit these bytes.
MOST_WARPS = 8
MOVES_BYTES = 2**27
# Otherwise each launch advances a stage, in tiles that overlap by a column for each of its frames.
STAGE_FRAMES = 112
STAGE_WARPS = 4
# Every stage's checkpoint is kept if they fit. If not, most are computed twice.
CHECKPOINT_BYTES = 2**26

SPAN_FRAMES, SPAN_WARPS = 512, 8


class Schedule(NamedTuple):
    stage_frames: int
    stages: int
    period: int  # stages between two lasting checkpoints; those in between share their memory
    trace_warps: int

    @property
    def checkpoints(self) -> int:
        return 0 if self.stages == 1 else ceil_div(self.stages, self.period) + self.period - 1

    @property
    def moves_bytes(self) -> int:
        """For each sequence: an int32 for each round and state."""
        return self.stage_frames // ROUND * 2 * WARP_COLUMNS * self.trace_warps * 4


def swept_frames(T: int) -> int:
    """Whole rounds, with at least one frame past the end."""
    return (T // ROUND + 1) * ROUND


def schedule(T: int, N: int, columns: int) -> Schedule:
    whole = Schedule(swept_frames(T), 1, 1, _warps_for(columns))
    stages = ceil_div(whole.stage_frames, STAGE_FRAMES)
    if whole.trace_warps <= MOST_WARPS and (stages == 1 or N * whole.moves_bytes <= MOVES_BYTES):
        return whole
    period = stages if N * stages * columns * 16 <= CHECKPOINT_BYTES else math.isqrt(stages)
    return Schedule(STAGE_FRAMES, stages, period, _warps_for(STAGE_FRAMES))


def _warps_for(columns: int) -> int:
    """One warp would be no faster than two, which have a scheduler each."""
    return max(ceil_pow2(ceil_div(columns, WARP_COLUMNS)), 2)
