"""Kernels for gemv and the outer product. Each moves the matrix once, so memory bounds them all."""

import triton
import triton.language as tl

from tritonops.runtime.device_functions import widen


@triton.jit
def _scale(values, factor):
    return values * tl.full([], factor, tl.float64).to(values.dtype)


@triton.jit
def _store_result(out, total, rows, keep, y, y_stride, alpha, beta):
    total = _scale(total, alpha)
    if y is not None:
        total += _scale(widen(tl.load(y + rows * y_stride, mask=keep, other=0)), beta)
    tl.store(out + rows, total.to(out.dtype.element_ty), mask=keep)


@triton.jit(do_not_specialize=["y_stride", "splits"])
def gemv_kernel(
    A, x, y, out, M, K, row_stride, column_stride, x_stride, y_stride, splits,
    alpha: tl.float64, beta: tl.float64,
    SPLIT: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    """Dot BLOCK_M rows with x. With SPLIT, take every `splits`-th tile and store a partial sum."""
    program = tl.program_id(0)
    if SPLIT:
        row_blocks = tl.num_programs(0) // splits
        split = program // row_blocks
        program = program % row_blocks
        step = splits * BLOCK_K
    else:
        split = 0
        step = BLOCK_K
    rows = program.to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)
    keep = rows < M
    row_starts = A + rows[:, None] * row_stride
    lanes = tl.arange(0, BLOCK_K)[None, :]
    total = widen(tl.zeros([BLOCK_M, BLOCK_K], A.dtype.element_ty))
    for start in range(tl.cast(split, tl.int64) * BLOCK_K, tl.cast(K, tl.int64), tl.cast(step, tl.int64)):
        columns = tl.cast(start, tl.int64) + lanes
        inside = columns < K
        tile = tl.load(row_starts + columns * column_stride, mask=keep[:, None] & inside, other=0)
        total += widen(tile) * widen(tl.load(x + columns * x_stride, mask=inside, other=0))
    if SPLIT:
        tl.store(out + tl.cast(split, tl.int64) * M + rows, tl.sum(total, 1), mask=keep)
    else:
        _store_result(out, tl.sum(total, 1), rows, keep, y, y_stride, alpha, beta)


@triton.jit(do_not_specialize=["M", "y_stride", "splits"])
def gemv_finish_kernel(
    partials, y, out, M, y_stride, splits, alpha: tl.float64, beta: tl.float64,
    BLOCK_M: tl.constexpr, BLOCK_S: tl.constexpr,
):  # fmt: skip
    """Add the partial sums in a fixed order, so that results repeat bit for bit."""
    rows = tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)
    keep = rows < M
    total = tl.zeros([BLOCK_S, BLOCK_M], partials.dtype.element_ty)
    for start in range(0, splits, BLOCK_S):
        split = (start + tl.arange(0, BLOCK_S)[:, None]).to(tl.int64)
        total += tl.load(partials + split * M + rows[None, :], mask=(split < splits) & keep[None, :], other=0)
    _store_result(out, tl.sum(total, 0), rows, keep, y, y_stride, alpha, beta)


@triton.jit(do_not_specialize=["M", "x_stride"])
def outer_kernel(
    A, x, y, M, N, row_stride, column_stride, x_stride, y_stride, alpha: tl.float64,
    ACCUMULATE: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    """Store alpha * (x[i] * y[j]) in one tile of A, or add it to the tile."""
    column_blocks = tl.cdiv(tl.cast(N, tl.int64), BLOCK_N).to(tl.int32)
    program = tl.program_id(0)
    rows = (program // column_blocks).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    columns = (program % column_blocks).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    left = widen(tl.load(x + rows * x_stride, mask=rows < M, other=0))
    right = widen(tl.load(y + columns * y_stride, mask=columns < N, other=0))
    tile = A + rows * row_stride + columns * column_stride
    inside = (rows < M) & (columns < N)
    values = _scale(left * right, alpha)
    if ACCUMULATE:
        values += widen(tl.load(tile, mask=inside, other=0))
    tl.store(tile, values.to(A.dtype.element_ty), mask=inside)
