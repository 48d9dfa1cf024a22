"""Allocate and launch for the dense kernels. Arguments are already checked."""

from typing import Any

import torch

from _tritonops.caches import remember
from tritonops._dense.kernels import gemv_finish_kernel, gemv_kernel, outer_kernel
from tritonops._dense.tiling import gemv_tiling, is_row_major, outer_tiling
from tritonops.runtime.devices import allocator, ceil_div
from tritonops.runtime.dtypes import partial_sum_dtype
from tritonops.runtime.repeated import RepeatedLaunch
from tritonops.runtime.shapes import Shape

_gemv_plans: dict[Any, "_GemvPlan"] = {}
_outer_plans: dict[Any, tuple[RepeatedLaunch, Shape]] = {}


def gemv(A: torch.Tensor, x: torch.Tensor, y: torch.Tensor | None, alpha: float, beta: float) -> torch.Tensor:
    if A.shape[0] == 0:
        return A.new_empty(0)
    if beta == 0:
        y = None
    layout = (
        A.shape, A.stride(), A.dtype, A.get_device(), A.data_ptr() & 15, x.stride(), x.data_ptr() & 15,
        y is None or (y.stride(), y.data_ptr() & 15),
    )  # fmt: skip
    plan = _gemv_plans.get(layout) or remember(_gemv_plans, layout, _GemvPlan(A, x, y))
    return plan(A, x, y, (float(alpha), float(beta)))


class _GemvPlan:
    def __init__(self, A: torch.Tensor, x: torch.Tensor, y: torch.Tensor | None) -> None:
        M, K = A.shape
        tiling = gemv_tiling(A)
        splits, y_stride = tiling.splits, 0 if y is None else y.stride(0)
        self._splits, self._new_result = splits, allocator((M,), A.dtype, A.device)
        self._new_partials = allocator((splits * M,), partial_sum_dtype(A.dtype), A.device)
        self._sizes = M, K, *A.stride(), x.stride(0), y_stride, splits
        self._products = RepeatedLaunch(
            gemv_kernel, (tiling.row_blocks(M) * splits,), SPLIT=splits > 1, PEEL=tiling.peel,
            STAGES=tiling.stages, BLOCK_M=tiling.rows, BLOCK_K=tiling.columns, num_warps=tiling.warps,
        )  # fmt: skip
        block, depth = (2, 1024) if splits > 256 else (16, 128) if splits > 16 else (128, 16)
        self._finish_sizes = M, y_stride, splits
        self._finish = RepeatedLaunch(gemv_finish_kernel, (ceil_div(M, block),), BLOCK_M=block, BLOCK_S=depth)

    def __call__(
        self, A: torch.Tensor, x: torch.Tensor, y: torch.Tensor | None, scales: tuple[float, float]
    ) -> torch.Tensor:
        out = self._new_result()
        if self._splits == 1:
            self._products(A, x, y, out, numbers=self._sizes + scales)
        else:
            partials = self._new_partials()
            self._products(A, x, None, partials, numbers=self._sizes + scales)
            self._finish(partials, y, out, numbers=self._finish_sizes + scales)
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
    layout = (
        accumulate, A.shape, A.stride(), A.dtype, A.get_device(), A.data_ptr() & 15,
        x.stride(), x.data_ptr() & 15, y.stride(), y.data_ptr() & 15,
    )  # fmt: skip
    launch, sizes = _outer_plans.get(layout) or remember(
        _outer_plans, layout, _outer_plan(A, x, y, accumulate)
    )
    launch(A, x, y, numbers=(*sizes, float(alpha)))


def _outer_plan(
    A: torch.Tensor, x: torch.Tensor, y: torch.Tensor, accumulate: bool
) -> tuple[RepeatedLaunch, Shape]:
    (M, N), tiling = A.shape, outer_tiling(A)
    column_blocks = ceil_div(N, tiling.columns)
    # With no fused multiply-add, float32 and float64 equal NumPy's A + alpha * outer(x, y) bit for bit.
    launch = RepeatedLaunch(
        outer_kernel, (tiling.row_blocks(M) * column_blocks,),
        ACCUMULATE=accumulate, PEEL=tiling.peel, BLOCK_M=tiling.rows, BLOCK_N=tiling.columns,
        num_warps=tiling.warps, enable_fp_fusion=False,
    )  # fmt: skip
    return launch, (M, N, *A.stride(), x.stride(0), y.stride(0), column_blocks)
