"""STDP in two steps: find the spike that each tap of each map follows, then look up the history there."""

import triton
import triton.language as tl

from tritonops.runtime.device_functions import for_any_size, multiple, widen


@triton.jit
def _spikes_at(rows, stride, columns, mask):
    values = tl.load(rows + columns * stride, mask=mask, other=0)
    if values.dtype == tl.int1:
        return values
    else:
        return widen(values) == 1


@for_any_size
def search_kernel(
    spikes, found, F: tl.int64, H: tl.int64, W: tl.int64, kh: tl.int64, kw: tl.int64, splits: tl.int64,
    batch_stride: tl.int64, map_stride: tl.int64, row_stride: tl.int64, column_stride,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, UNROLL: tl.constexpr, TAPS: tl.constexpr,
    VECTOR: tl.constexpr, WIDE: tl.constexpr,
):  # fmt: skip
    """found[map, split, i, j] is the pixel that tap (i, j) sees from the last usable spike of a split, or -1.

    A program goes up its rows from the last, and stops once each of its TAPS x TAPS taps has a spike.
    """
    INDEX: tl.constexpr = tl.int64 if WIDE else tl.int32
    F, H, kh, kw = tl.cast(F, INDEX), tl.cast(H, INDEX), tl.cast(kh, INDEX), tl.cast(kw, INDEX)
    W, row_stride = multiple(tl.cast(W, INDEX), VECTOR), multiple(tl.cast(row_stride, INDEX), VECTOR)
    splits, column_stride = tl.cast(splits, INDEX), tl.cast(column_stride, INDEX)
    down_blocks, right_blocks = tl.cdiv(kh, TAPS), tl.cdiv(kw, TAPS)
    task = tl.program_id(0) // (down_blocks * right_blocks)
    i = tl.program_id(0) // right_blocks % down_blocks * TAPS + tl.arange(0, TAPS)
    first_j = tl.program_id(0) % right_blocks * TAPS
    j = first_j + tl.arange(0, TAPS)
    down, right = i - kh // 2, j - kw // 2
    exists = (i < kh)[:, None] & (j < kw)[None, :]
    example, feature = (task // splits // F).to(tl.int64), (task // splits % F).to(tl.int64)
    spikes += multiple(example * batch_stride + feature * map_stride, VECTOR)

    # Left of `safe`, no tap of this program looks past the right edge.
    safe = tl.maximum(tl.minimum(W, W + kw // 2 + 1 - tl.minimum(first_j + TAPS, kw)), 0)
    rows_a_split = tl.cdiv(H, splits)
    start = task % splits * rows_a_split
    end = tl.minimum(start + rows_a_split, H)
    best = tl.full([TAPS, TAPS], -1, INDEX)
    while end > start:
        end -= ROWS
        y = end + tl.arange(0, ROWS)
        rows, live = spikes + (y * row_stride)[:, None], (y >= start)[:, None]
        spiking = tl.zeros([ROWS, COLUMNS], tl.int1)
        for first in tl.range(0, W, COLUMNS, loop_unroll_factor=UNROLL):
            x = first + tl.arange(0, COLUMNS)[None, :]
            spiking |= _spikes_at(rows, column_stride, x, live & (x < W))
        if tl.max(spiking.to(tl.int32)) != 0:
            marks = tl.full([ROWS], -1, INDEX)
            for first in range(0, W, COLUMNS):
                x = first + tl.arange(0, COLUMNS)[None, :]
                spiking = _spikes_at(rows, column_stride, x, live & (x < W)) & (x < safe)
                marks = tl.maximum(marks, tl.max(tl.where(spiking, x, -1), 1))
            x = safe + tl.arange(0, TAPS)[None, :]
            edge = tl.where(_spikes_at(rows, column_stride, x, live & (x < W)), x, -1)[:, :, None]
            last = tl.max(tl.where(edge + right[None, None, :] < W, edge, -1), 1)
            last = tl.maximum(last, marks[:, None])
            usable = (last >= 0) & (last + right[None, :] >= 0)
            seen_row = y[None, :, None] + down[:, None, None]
            pixel = seen_row * W + (last + right[None, :])[None, :, :]
            usable = usable[None, :, :] & (seen_row >= 0) & (seen_row < H)
            best = tl.maximum(best, tl.max(tl.where(usable, pixel, -1), 1))
            if tl.min(tl.where(exists, best, 0)) >= 0:
                end = start
    tl.store(found + (task.to(tl.int64) * kh + i[:, None]) * kw + j[None, :], best, mask=exists)


@for_any_size
def change_kernel(
    found, history, weights, changes, size: tl.int64, F: tl.int64, C: tl.int64, W: tl.int64, taps: tl.int64,
    splits: tl.int64, batch_stride: tl.int64, channel_stride: tl.int64, row_stride: tl.int64,
    column_stride: tl.int64, BLOCK: tl.constexpr, WIDE: tl.constexpr,
):  # fmt: skip
    """`weights` and `changes` are dense."""
    INDEX: tl.constexpr = tl.int64 if WIDE else tl.int32
    F, C, W, taps = tl.cast(F, INDEX), tl.cast(C, INDEX), tl.cast(W, INDEX), tl.cast(taps, INDEX)
    place = tl.program_id(0).to(INDEX) * BLOCK + tl.arange(0, BLOCK)
    live = place < size
    feature_map, channel = place // taps // C, place // taps % C
    candidates = found + feature_map.to(tl.int64) * splits * taps + place % taps
    pixel = tl.full([BLOCK], -1, INDEX)
    for split in range(splits):
        pixel = tl.maximum(pixel, tl.load(candidates + split * taps, mask=live, other=-1))
    history += (feature_map // F).to(tl.int64) * batch_stride + channel.to(tl.int64) * channel_stride
    history += (pixel // W).to(tl.int64) * row_stride + (pixel % W).to(tl.int64) * column_stride
    fired = widen(tl.load(history, mask=pixel >= 0, other=0)) != 0
    w = widen(tl.load(weights + place % (F * C * taps), mask=live, other=0))
    step = w * (1 - w)
    change = tl.where(pixel >= 0, tl.where(fired, step, -step), 0.0)
    tl.store(changes + place, change.to(changes.dtype.element_ty), mask=live)
