"""Block shapes for the selective scan's kernels, and the segments that a long sequence is cut into."""

from typing import NamedTuple

from tritonops.runtime.devices import ceil_div, ceil_pow2

SPAN = 64  # steps from one checkpoint to the next
CARRY_BLOCK, CARRY_UNROLL = 128, 16
SHORTEST_SEGMENT = 256  # a shorter one saves less than its launches cost, and its scratch would not be small


class Tiling(NamedTuple):
    steps: int  # in a chunk, which is loaded ahead and unrolled
    width: int  # channels of a thread
    warps: int

    @property
    def channels(self) -> int:
        return 8 * self.warps * self.width


def states_at_once(N: int) -> int:
    """The states of a channel that a program holds, a quarter in each thread. It loops over the rest."""
    return min(max(ceil_pow2(N), 4), 16)


def forward_tiling(double: bool) -> Tiling:
    return Tiling(4, 1, 4) if double else Tiling(16, 1, 4)


def backward_tiling(double: bool) -> Tiling:
    """A chunk's states and decays are all in registers at once."""
    return Tiling(4, 1, 4) if double else Tiling(4, 2, 4)


def noting_steps(double: bool) -> int:
    return 4 if double else 8


def segment_steps(T: int, programs: int, multiprocessors: int, backward: bool) -> int:
    """The steps in a segment. `programs` counts those for uncut sequences.

    A multiprocessor needs two programs to hide their stalls. Cutting adds a pass that costs most of a forward
    one, but little beside a backward one.
    """
    segments = min(2 * multiprocessors // programs, (T - 1) // SHORTEST_SEGMENT)
    if segments < (2 if backward else 3):
        segments = 1
    return ceil_div(T, segments * SPAN) * SPAN
