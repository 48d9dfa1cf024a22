"""Block shapes for the CTC kernels, from a sweep on an H200.

There are few buckets, so that batches of any size share few kernels.
"""

from typing import NamedTuple

from torch import Tensor

from tritonops.runtime.devices import ceil_div, ceil_pow2

# The most warps of a recursion. The states of more labels than they hold go through memory.
MOST_WARPS = 16
# The largest alphabet whose gradient is one kernel, with a one-hot matrix over all its symbols.
WIDEST_ONE_HOT = 128
SMALL_ALPHABET = 32


class RecursionTiling(NamedTuple):
    warps: int
    slots: int  # columns for each thread
    round: int  # frames loaded ahead, and frames between two barriers


class GradientTiling(NamedTuple):
    frames: int
    columns: int
    symbols: int
    warps: int


SHARES_TILING = GradientTiling(16, 16, 128, 2)


def kept_size(T: int, A: int, room: int) -> int:
    """A sequence's workspace size when a gradient follows. `kernels.workspace` has the layout."""
    size = scratch_size(T, room) + 3 + 4 * T * (room + 2)
    return size if A <= WIDEST_ONE_HOT else size + T * (room + 2) + 3 + A


def scratch_size(T: int, room: int) -> int:
    """A sequence's workspace size when no gradient follows."""
    return 2 * T + 4 + 9 * (room + 2)


def recursion_tiling(longest: int, double: bool) -> RecursionTiling:
    # With 16 warps a thread has 128 registers, too few to load more frames ahead. At least two warps run, to
    # share the work before the loop.
    for slots, round in ((2, 2),) if double else ((2, 8), (4, 4)):
        warps = max(ceil_pow2(ceil_div(longest + 1, 32 * slots - round)), 2)
        if warps <= MOST_WARPS:
            return RecursionTiling(warps, slots, round)
    return RecursionTiling(MOST_WARPS, 4, 1)


def is_softmax_inside(frames: int, alphabet: int) -> bool:
    """Whether the recursion finds the softmax itself. For so little work, that beats a launch of its own."""
    return frames <= 256 and alphabet <= SMALL_ALPHABET


def frame_tiling(alphabet: int) -> tuple[int, int, int]:
    """Frames and symbols in a tile, and warps, for the passes that reduce each frame."""
    return (32, 32, 4) if alphabet <= SMALL_ALPHABET else (8, 128, 4) if alphabet <= 128 else (1, 1024, 4)


def frame_pass(scores: Tensor) -> tuple[int, tuple[int, ...], dict[str, int]]:
    """For a kernel that reduces each frame: the frames in a tile, A and the strides, and its options."""
    A, (frame_stride, batch_stride, symbol_stride) = scores.shape[2], scores.stride()
    rows, symbols, warps = frame_tiling(A)
    vector = vector_width(scores) if rows == 1 else 1
    numbers = A // vector, frame_stride // vector, batch_stride // vector, symbol_stride
    return rows, numbers, {"VECTOR": vector, "BLOCK_R": rows, "BLOCK_A": symbols, "num_warps": warps}


def gradient_tiling(alphabet: int) -> GradientTiling:
    if alphabet <= SMALL_ALPHABET:
        return GradientTiling(16, 32, 32, 2)
    return SHARES_TILING if alphabet <= WIDEST_ONE_HOT else GradientTiling(1, 0, 1024, 4)


def vector_width(tensor: Tensor) -> int:
    """The elements in 16 bytes if every frame is made of aligned runs of that many, else 1."""
    width = 16 // tensor.element_size()
    frame_stride, batch_stride, symbol_stride = tensor.stride()
    return width if symbol_stride == 1 and (tensor.shape[2] | frame_stride | batch_stride) % width == 0 else 1


def length_stride(lengths: Tensor | None) -> int:
    return 0 if lengths is None else lengths.stride(0)
