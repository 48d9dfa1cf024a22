"""Allocate and launch for the dense kernels. Arguments are already checked."""

import torch

from tritonops._dense.kernels import gemv_finish_kernel, gemv_kernel, outer_kernel
from tritonops._dense.tiling import gemv_tiling, outer_tiling
from tritonops.runtime.devices import ceil_div, multiprocessors
from tritonops.runtime.launcher import launch


def gemv(A: torch.Tensor, x: torch.Tensor, y: torch.Tensor | None, alpha: float, beta: float) -> torch.Tensor:
    M, K = A.shape
    out = A.new_empty(M)
    if M == 0:
        return out
    if beta == 0:
        y = None
    y_stride = 0 if y is None else y.stride(0)
    row_major = _is_row_major(A)
    tiling = gemv_tiling(
        M, K, row_major, A.element_size(), _is_aligned(A if row_major else A.T), multiprocessors(A.device)
    )
    splits = tiling.splits
    partials = A.new_empty(splits * M, dtype=_sum_dtype(A.dtype)) if splits > 1 else out
    launch(
        gemv_kernel, (ceil_div(M, tiling.rows) * splits,),
        A, x, y if splits == 1 else None, partials, M, K, *A.stride(), x.stride(0), y_stride, splits,
        float(alpha), float(beta),
        SPLIT=splits > 1, BLOCK_M=tiling.rows, BLOCK_K=tiling.columns, num_warps=tiling.warps,
    )  # fmt: skip
    if splits > 1:
        block = 8 if splits > 32 else 128
        launch(
            gemv_finish_kernel, (ceil_div(M, block),),
            partials, y, out, M, y_stride, splits, float(alpha), float(beta),
            BLOCK_M=block, BLOCK_S=2048 // block,
        )  # fmt: skip
    return out


def outer(x: torch.Tensor, y: torch.Tensor, alpha: float) -> torch.Tensor:
    out = x.new_empty((x.shape[0], y.shape[0]))
    _rank_one(out, x, y, alpha, accumulate=False)
    return out


def ger_(A: torch.Tensor, x: torch.Tensor, y: torch.Tensor, alpha: float) -> None:
    _rank_one(A, x, y, alpha, accumulate=True)


def _rank_one(A: torch.Tensor, x: torch.Tensor, y: torch.Tensor, alpha: float, accumulate: bool) -> None:
    if not _is_row_major(A):
        A, x, y = A.T, y, x
    M, N = A.shape
    tiling = outer_tiling(N, A.element_size(), _is_aligned(A), accumulate)
    # Without contraction, float32 and float64 give the very bits of NumPy's A + alpha * outer(x, y).
    launch(
        outer_kernel, (ceil_div(M, tiling.rows) * ceil_div(N, tiling.columns),),
        A, x, y, M, N, *A.stride(), x.stride(0), y.stride(0), float(alpha),
        ACCUMULATE=accumulate, BLOCK_M=tiling.rows, BLOCK_N=tiling.columns,
        num_warps=tiling.warps, enable_fp_fusion=False,
    )  # fmt: skip


def _is_row_major(A: torch.Tensor) -> bool:
    rows, columns = A.shape
    return rows == 1 or (columns > 1 and A.stride(1) <= A.stride(0))


def _is_aligned(A: torch.Tensor) -> bool:
    """Whether Triton can prove that the rows of A may be moved 16 bytes at a time."""
    return A.stride(1) == 1 and (A.data_ptr() | A.stride(0) | A.shape[1]) % 16 == 0


def _sum_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32) if dtype.is_floating_point else torch.int64
