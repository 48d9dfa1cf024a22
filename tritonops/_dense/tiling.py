"""Tile shapes for the dense kernels.

They come from a sweep on an H100 over square, tall, wide and odd-sized matrices, in float32 and
bfloat16. docs/performance.md has the times that they reach.
"""

from typing import NamedTuple

import torch

from tritonops.runtime.devices import ceil_div, ceil_pow2, multiprocessors


class Tiling(NamedTuple):
    rows: int
    columns: int
    warps: int = 4
    peel: int = 0  # see kernels._row_block
    stages: int = 1
    splits: int = 1

    def row_blocks(self, M: int) -> int:
        return ceil_div(M, self.rows * self.peel) * self.peel if self.peel else ceil_div(M, self.rows)


def is_row_major(A: torch.Tensor) -> bool:
    rows, columns = A.shape
    return rows == 1 or (columns > 1 and A.stride(1) <= A.stride(0))


def gemv_tiling(A: torch.Tensor) -> Tiling:
    M, K = A.shape
    if is_row_major(A):
        columns = min(ceil_pow2(K), 1024)
        tiling, programs_a_processor = Tiling(2048 // columns, columns, peel=_peel(A)), 8
    else:
        tiling, programs_a_processor = _column_major_tiling(A)
    # Few rows leave processors idle, so several programs share each of them.
    wanted = programs_a_processor * multiprocessors(A.device) // tiling.row_blocks(M)
    return tiling._replace(splits=max(1, min(wanted, K // (2 * tiling.columns))))


def outer_tiling(A: torch.Tensor) -> Tiling:
    """For a row-major A."""
    peel = _peel(A)
    if peel:
        return Tiling(4, 1024, peel=peel)
    columns = min(ceil_pow2(A.shape[1]), 256)
    return Tiling(2048 // columns, columns)


def _column_major_tiling(A: torch.Tensor) -> tuple[Tiling, int]:
    M, K = A.shape
    # Each element of a tile has its own running sum, and 64-bit sums take two registers.
    tile = 8192 if A.is_floating_point() and A.element_size() < 8 else 4096
    if M <= 64:
        rows = ceil_pow2(M)
        return Tiling(rows, tile // 2 // rows, stages=3), 4
    if M >= 1024 and K <= 256:
        return Tiling(1024, 2), 1
    if M >= 1024 and not _is_aligned(A.T):
        if A.element_size() == 2:
            return Tiling(1024, tile // 1024, warps=8, stages=3), 2
        return Tiling(512, tile // 512), 4
    return Tiling(128, tile // 128), 4


def _is_aligned(A: torch.Tensor) -> bool:
    """Whether Triton can prove that the rows of A may be moved 16 bytes at a time."""
    return A.stride(1) == 1 and (A.data_ptr() | A.stride(0) | A.shape[1]) % 16 == 0


def _peel(A: torch.Tensor) -> int:
    # An odd-sized bfloat16 outer product takes 1.04 times the bandwidth bound with peeling, and 1.5 without.
    worthwhile = A.shape[1] >= 512 and A.stride(1) == 1 and not _is_aligned(A)
    return 16 // A.element_size() if worthwhile else 0
