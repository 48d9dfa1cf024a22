"""Which kernel takes a problem, and with what tiles. Measured on an H200."""

from dataclasses import dataclass
from typing import NamedTuple

import torch

from tritonops.runtime.devices import LARGEST_NARROW_INDEX, ceil_div, has_fast_float64, multiprocessors

# Up to this many pairs, comparing every key with every other is quicker than torch's radix sort.
MOST_RANKED = 16384
# Up to this many, it pays to compute the keys again in every program, and save two launches.
MOST_IN_ONE_LAUNCH = 2048
# The grouped gemv stores a product for each pair, so a larger batch goes in parts.
MOST_PRODUCT_BYTES = 2**28


class Problem(NamedTuple):
    blocks: int
    P: int
    Q: int
    pairs: int
    outputs: int  # vectors of Q
    itemsize: int  # of the vectors
    block_itemsize: int
    device: torch.device


@dataclass(frozen=True)
class Layout:
    """What the compiler may assume of the blocks, and of the dense vectors of P and Q elements."""

    unit_axis: int  # 2 or 3 if the blocks have stride 1 there, else 0
    vector: int  # the blocks' other strides are multiples of this
    p_vector: int  # P is a multiple of this, and Q of the next
    q_vector: int
    is_wide: bool  # offsets within a block need 64 bits

    def numbers(self, blocks: torch.Tensor) -> tuple[int, ...]:
        """P, Q and the strides, as the kernels take them."""
        P, Q = blocks.shape[2:]
        return P // self.p_vector, Q // self.q_vector, *(step // self.vector for step in blocks.stride())


@dataclass(frozen=True)
class Tiling:
    pairs: int
    p: int
    q: int
    warps: int = 4
    stages: int = 3
    in_float64: bool = False


def layout_of(blocks: torch.Tensor) -> Layout:
    shape, strides, wide = blocks.shape, blocks.stride(), max(16 // blocks.element_size(), 4)
    unit = 3 if strides[3] == 1 and shape[3] > 1 else 2 if strides[2] == 1 and shape[2] > 1 else 0
    others = [strides[axis] for axis in range(4) if axis != unit and shape[axis] > 1]
    P, Q = shape[2:]
    is_wide = max(P * Q, P * strides[2] + Q * strides[3]) > LARGEST_NARROW_INDEX
    if not unit or any(size % wide for size in (shape[unit], *others)):
        return Layout(unit, 1, 1, 1, is_wide)
    return Layout(unit, wide, 1 if P % wide else wide, 1 if Q % wide else wide, is_wide)


def should_group(problem: Problem, layout: Layout) -> bool:
    """Whether reading shared blocks once saves more than finding them costs.

    With fewer pairs than blocks, some are still shared if the indices are skewed, as words are. And only the
    grouped kernel loads ahead, which unaligned rows need: it takes 104 microseconds against 143.
    """
    if (problem.block_itemsize, problem.itemsize) == (2, 8):
        return False  # Triton 3.6 cannot compile a float64 product of 16-bit loads
    is_ragged = layout.unit_axis == 3 and layout.vector == 1
    least = 2**27 if is_ragged or problem.pairs >= 2 * problem.blocks else 2**29
    return (
        min(problem.P, problem.Q) >= 16
        and problem.pairs * problem.P * problem.Q * problem.block_itemsize >= least
    )


def direct_tiling(problem: Problem, layout: Layout) -> Tiling:
    P, Q = problem.P, problem.Q
    if P >= 512 and problem.outputs * ceil_div(Q, 128) < multiprocessors(problem.device):
        # Few outputs: narrow tiles make more programs.
        return Tiling(1, *((512, 8) if layout.unit_axis == 2 else (128, 32)), warps=8)
    if layout.unit_axis == 2:
        p, q = _bucket(P, 8, 32, 64), _bucket(Q, 8, 32 if layout.vector > 1 else 16)
    else:
        q = _bucket(Q, 8, 32, 128)
        p = min(_bucket(P, 8, 32), 2048 // q)
    return Tiling(max(1, 1024 // (p * q)), p, q)


def grouped_tiling(problem: Problem, layout: Layout) -> Tiling:
    sharing = problem.pairs / problem.blocks
    pairs = _bucket(sharing + 2 * sharing**0.5, 8, 16, 64 if problem.itemsize == 2 else 32)
    # Triton's IEEE float32 product takes twice as long with a transposed block, for its bank conflicts.
    # The tensor cores' float64 product has none, and is no slower otherwise.
    in_float64 = problem.itemsize == problem.block_itemsize == 4 and has_fast_float64(problem.device)
    depth = 32 if layout.vector > 1 and (in_float64 or problem.itemsize == 2) else 16
    return Tiling(pairs, depth, _bucket(problem.Q, 32, 128), in_float64=in_float64)


def has_small_blocks(problem: Problem) -> bool:
    return min(problem.P, problem.Q) < 8 or problem.P * problem.Q <= 256


def blocks_tiling(problem: Problem) -> Tiling:
    if problem.pairs >= 16 * problem.blocks and min(problem.P, problem.Q) > 32:  # bound by arithmetic
        return Tiling(16, 64, 64)
    return Tiling(16, 32, _bucket(problem.Q, 32, 128), stages=1)


def runs_tiling(problem: Problem) -> Tiling:
    """For `runs_kernel`: `q` runs along the flattened block, and `p` only tells whether P is 1."""
    width = _bucket(problem.P * problem.Q, 4, 32, 128)
    return Tiling(min(2048 // width, 128), min(problem.P, 2), width)


def copies_for(problem: Problem, programs_a_block: int) -> int:
    """Few blocks would leave processors idle, so each is summed in several copies, which are then added."""
    idle = 4 * multiprocessors(problem.device) // (problem.blocks * programs_a_block)
    copies = min(idle, problem.pairs // (256 * problem.blocks))
    return copies if copies >= 4 else 1


def _bucket(size: float, *choices: int) -> int:
    return next((choice for choice in choices if size <= choice), choices[-1])
