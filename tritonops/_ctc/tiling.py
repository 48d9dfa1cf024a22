"""Block shapes for the CTC kernels. Few buckets, so that batches of any size share few kernels."""

from typing import NamedTuple

from tritonops.runtime.devices import ceil_pow2

# The most labels, plus one, whose states stay in registers. Longer ones go through memory.
WIDEST_IN_REGISTERS = 2048


class RecursionTiling(NamedTuple):
    block: int
    warps: int
    unroll: int  # frames loaded ahead, and frames between two rescalings
    in_registers: bool


class GradientTiling(NamedTuple):
    frames: int
    states: int
    slots: int
    symbols: int
    warps: int


def recursion_tiling(longest: int, double: bool) -> RecursionTiling:
    block = max(ceil_pow2(longest + 1), 32)
    if block > WIDEST_IN_REGISTERS:
        return RecursionTiling(WIDEST_IN_REGISTERS, 16, 1, False)
    return RecursionTiling(block, min(block // 32, 16), 2 if double else 8, True)


def frame_tiling(alphabet: int) -> tuple[int, int, int]:
    """Frames and symbols in a tile, and warps, for the passes that reduce each frame."""
    return (32, 32, 4) if alphabet <= 32 else (8, 128, 4) if alphabet <= 128 else (1, 512, 1)


def gradient_tiling(alphabet: int) -> GradientTiling:
    if alphabet <= 128:
        return GradientTiling(16, 64, 32 if alphabet <= 32 else 128, 0, 4)
    return GradientTiling(16, 64, 128, 256, 4)
