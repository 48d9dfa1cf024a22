"""Allocate and launch for the dense kernels. Arguments are already checked."""

import torch

from tritonops._dense.kernels import gemv_finish_kernel, gemv_kernel, outer_kernel
from tritonops._dense.tiling import gemv_tiling, is_row_major, outer_tiling
from tritonops.runtime.devices import ceil_div
from tritonops.runtime.launcher import launch


def gemv(A: torch.Tensor, x: torch.Tensor, y: torch.Tensor | None, alpha: float, beta: float) -> torch.Tensor:
    M, K = A.shape
    out = A.new_empty(M)
    if M == 0:
        return out
    if beta == 0:
        y = None
    y_stride = 0 if y is None else y.stride(0)
    tiling = gemv_tiling(A)
    splits = tiling.splits
    partials = A.new_empty(splits * M, dtype=_sum_dtype(A.dtype)) if splits > 1 else out
    launch(
        gemv_kernel, (tiling.row_blocks(M) * splits,),
        A, x, y if splits == 1 else None, partials, M, K, *A.stride(), x.stride(0), y_stride, splits,
        float(alpha), float(beta),
        SPLIT=splits > 1, PEEL=tiling.peel, STAGES=tiling.stages,
        BLOCK_M=tiling.rows, BLOCK_K=tiling.columns, num_warps=tiling.warps,
    )  # fmt: skip
    if splits > 1:
        block, depth = (2, 1024) if splits > 256 else (16, 128) if splits > 16 else (128, 16)
        launch(
            gemv_finish_kernel, (ceil_div(M, block),),
            partials, y, out, M, y_stride, splits, float(alpha), float(beta),
            BLOCK_M=block, BLOCK_S=depth,
        )  # fmt: skip
    return out


def outer(x: torch.Tensor, y: torch.Tensor, alpha: float) -> torch.Tensor:
    out = x.new_empty((x.shape[0], y.shape[0]))
    _rank_one(out, x, y, alpha, accumulate=False)
    return out


def ger_(A: torch.Tensor, x: torch.Tensor, y: torch.Tensor, alpha: float) -> None:
    _rank_one(A, x, y, alpha, accumulate=True)


def _rank_one(A: torch.Tensor, x: torch.Tensor, y: torch.Tensor, alpha: float, accumulate: bool) -> None:
    if not is_row_major(A):
        A, x, y = A.T, y, x
    M, N = A.shape
    tiling = outer_tiling(A)
    column_blocks = ceil_div(N, tiling.columns)
    # Without contraction, float32 and float64 give the very bits of NumPy's A + alpha * outer(x, y).
    launch(
        outer_kernel, (tiling.row_blocks(M) * column_blocks,),
        A, x, y, M, N, *A.stride(), x.stride(0), y.stride(0), column_blocks, float(alpha),
        ACCUMULATE=accumulate, PEEL=tiling.peel, BLOCK_M=tiling.rows, BLOCK_N=tiling.columns,
        num_warps=tiling.warps, enable_fp_fusion=False,
    )  # fmt: skip


def _sum_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32) if dtype.is_floating_point else torch.int64
