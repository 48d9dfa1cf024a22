"""Where the transducer's kernels keep their numbers.

A cell is a frame t together with a column u, the number of labels emitted so far. A sequence has
T * W cells, where W = U + 1. Logarithms are in base 2. The workspace holds, for each sequence:

    betas    (cells,)    float64: log-probability of going from the cell to the end
    scores   (cells, 2)  log-probabilities of the cell's blank and of its label
    alphas   (cells,)    float64: log-probability of reaching the cell; only for a gradient

These are skewed: cell (t, u) is in row (t + u) % T, so the cells of an anti-diagonal are adjacent.
The planes that `operations.losses` keeps for the gradient are not.
"""

import triton
import triton.language as tl


def workspace_size(cells: int, itemsize: int, keep: bool) -> int:
    """A sequence's part, in float64s. `itemsize` is that of a score."""
    return cells * (1 + itemsize // 4 + keep)


@triton.jit
def sections(workspace, sequence, cells, keep, dtype: tl.constexpr):
    """Pointers to the sequence's betas, scores and alphas."""
    before_alphas = tl.cast(cells, tl.int64) * (1 + dtype.primitive_bitwidth // 32)
    betas = workspace + sequence * (before_alphas + keep * cells)
    return betas, (betas + cells).to(tl.pointer_type(dtype)), betas + before_alphas


@triton.jit
def planes(kept, sequence, cells):
    """Pointers to the sequence's peaks, log-sums, blank shares and label shares."""
    peaks = kept + sequence * 4 * cells
    return peaks, peaks + cells, peaks + cells + cells, peaks + cells + cells + cells


@triton.jit
def block_of_cells(cells, BLOCK: tl.constexpr):
    """This program's sequence and cells."""
    blocks = tl.cdiv(cells, BLOCK)
    return (tl.program_id(0) // blocks).to(tl.int64), tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def skewed(frame, column, T, W):
    return (frame + column) % T * W + column


@triton.jit
def moved(slot, step, cells):
    """`step` is W for the next anti-diagonal, and `cells - W` for the one before."""
    slot += step
    return tl.where(slot >= cells, slot - cells, slot)
