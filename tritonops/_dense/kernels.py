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


@triton.jit
def _row_block(A, block, row_stride, width, BLOCK_M: tl.constexpr, PEEL: tl.constexpr):
    """A block's rows, and the first column and length of the part of them that tiles cover.

    PEEL is 0, or the elements in 16 bytes when rows are contiguous but do not start on such a boundary.
    Rows that lie PEEL apart are equally misaligned, so a block takes such rows, and its tiles
    begin at their first aligned column.
    """
    block = block.to(tl.int64)
    if PEEL:
        rows = (block // PEEL * BLOCK_M + tl.arange(0, BLOCK_M)) * PEEL + block % PEEL
        offset = A.to(tl.int64) // (16 // PEEL) + block % PEEL * row_stride
        head = (PEEL - offset % PEEL) % PEEL
        return rows, head, (width - head) // PEEL * PEEL
    else:
        return block * BLOCK_M + tl.arange(0, BLOCK_M), tl.zeros([], tl.int64), tl.cast(width, tl.int64)


@triton.jit
def _peeled_columns(head, body, width, PEEL: tl.constexpr):
    """The few columns before and after the tiles, and which lanes hold one."""
    lanes = tl.arange(0, 2 * PEEL)[None, :]
    columns = tl.where(lanes < PEEL, lanes, head + body + lanes - PEEL)
    return columns, tl.where(lanes < PEEL, lanes < head, columns < width)


@triton.jit(do_not_specialize=["y_stride", "splits"])
def gemv_kernel(
    A, x, y, out, M, K, row_stride, column_stride, x_stride, y_stride, splits,
    alpha: tl.float64, beta: tl.float64,
    SPLIT: tl.constexpr, PEEL: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_K: tl.constexpr,
    STAGES: tl.constexpr,
):  # fmt: skip
    """Dot BLOCK_M rows with x. With SPLIT, take every `splits`-th tile and store a partial sum."""
    block = tl.program_id(0)
    split = tl.zeros([], tl.int64)
    step = tl.full([], BLOCK_K, tl.int64)
    if SPLIT:
        blocks = tl.num_programs(0) // splits
        split += block // blocks
        block %= blocks
        step *= splits
    rows, head, body = _row_block(A, block, row_stride, K, BLOCK_M, PEEL)
    keep = rows < M
    row_starts = A + rows[:, None] * row_stride
    products = widen(tl.zeros([BLOCK_M, BLOCK_K], A.dtype.element_ty))
    policy: tl.constexpr = "evict_first" if STAGES == 1 else ""
    for start in tl.range(split * BLOCK_K, body, step, num_stages=STAGES):
        places = tl.cast(start, tl.int64) + tl.arange(0, BLOCK_K)[None, :]
        inside = places < body
        tile = row_starts + (head + places) * column_stride
        if PEEL:
            tile = tl.multiple_of(tile, [1, 16])
        # A is read once; x is read by every block and should stay cached.
        values = tl.load(tile, mask=keep[:, None] & inside, other=0, eviction_policy=policy)
        products += widen(values) * widen(tl.load(x + (head + places) * x_stride, mask=inside, other=0))
    total = tl.sum(products, 1)
    if PEEL:
        columns, used = _peeled_columns(head, body, K, PEEL)
        used &= split == 0
        edges = widen(tl.load(row_starts + columns, mask=keep[:, None] & used, other=0))
        total += tl.sum(edges * widen(tl.load(x + columns * x_stride, mask=used, other=0)), 1)
    if SPLIT:
        tl.store(out + split * M + rows, total, mask=keep)
    else:
        _store_result(out, total, rows, keep, y, y_stride, alpha, beta)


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


@triton.jit
def _store_products(tile, left, y_pointers, keep, used, alpha, ACCUMULATE: tl.constexpr):
    values = _scale(left * widen(tl.load(y_pointers, mask=used, other=0)), alpha)
    if ACCUMULATE:
        values += widen(tl.load(tile, mask=keep & used, other=0))
    tl.store(tile, values.to(tile.dtype.element_ty), mask=keep & used)


@triton.jit(do_not_specialize=["M", "x_stride", "column_blocks"])
def outer_kernel(
    A, x, y, M, N, row_stride, column_stride, x_stride, y_stride, column_blocks, alpha: tl.float64,
    ACCUMULATE: tl.constexpr, PEEL: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    """Store alpha * (x[i] * y[j]) in one tile of A, or add it to the tile."""
    rows, head, body = _row_block(A, tl.program_id(0) // column_blocks, row_stride, N, BLOCK_M, PEEL)
    start = (tl.program_id(0) % column_blocks).to(tl.int64) * BLOCK_N
    places = start + tl.arange(0, BLOCK_N)[None, :]
    keep = rows[:, None] < M
    left = widen(tl.load(x + rows[:, None] * x_stride, mask=keep, other=0))
    row_starts = A + rows[:, None] * row_stride
    tile = row_starts + (head + places) * column_stride
    if PEEL:
        tile = tl.multiple_of(tile, [1, 16])
    _store_products(tile, left, y + (head + places) * y_stride, keep, places < body, alpha, ACCUMULATE)
    if PEEL:
        if start == 0:
            columns, used = _peeled_columns(head, body, N, PEEL)
            _store_products(row_starts + columns, left, y + columns * y_stride, keep, used, alpha, ACCUMULATE)
