"""The backward pass over the logits. Cells that no path visits, the padding among them, are not read."""

import triton
import triton.language as tl

from tritonops._transducer.kernels.lattice import block_of_cells, planes
from tritonops._transducer.kernels.rows import body_of, ends_of
from tritonops.runtime.device_functions import multiple, widen
from tritonops.runtime.logarithms import NEVER, to_base_2


@triton.jit
def _read(logits, mask, SOFTMAX: tl.constexpr):
    if SOFTMAX:
        return tl.load(logits, mask=mask, other=NEVER)
    else:
        return tl.zeros(mask.shape, logits.dtype.element_ty)


@triton.jit
def _gradient(logits, share, row, SOFTMAX: tl.constexpr, CLAMP: tl.constexpr):
    """The gradient for logits whose symbol is emitted from its cell by `share` of all paths."""
    peak, log_sum, visits, limit, upstream = row
    values = tl.zeros(logits.shape, peak.dtype)
    if SOFTMAX:
        values = visits * tl.exp2(to_base_2(widen(logits) - peak) - log_sum)
    values -= share
    if CLAMP:
        values = tl.clamp(values, -limit, limit, propagate_nan=tl.PropagateNan.ALL)
    return (values * upstream).to(logits.dtype)


@triton.jit(
    do_not_specialize=[
        "targets", "kept", "g", "T", "W", "A", "batch_stride", "frame_stride", "column_stride",
        "out_batch_stride", "out_frame_stride", "out_column_stride", "target_row_stride", "target_stride",
        "g_stride", "divisor", "most_labels", "blank",
    ]
)  # fmt: skip
def gradient_kernel(
    logits, targets, kept, g, out, T: tl.int32, W: tl.int32, A: tl.int32, batch_stride: tl.int64,
    frame_stride: tl.int64, column_stride: tl.int64, symbol_stride, out_batch_stride: tl.int64,
    out_frame_stride: tl.int64, out_column_stride: tl.int64, out_symbol_stride, target_row_stride: tl.int64,
    target_stride: tl.int64, g_stride: tl.int64, divisor: tl.int32, most_labels: tl.int32, blank: tl.int32,
    clamp: tl.float64, SOFTMAX: tl.constexpr, CLAMP: tl.constexpr, VECTOR: tl.constexpr,
    RAGGED: tl.constexpr, ROWS: tl.constexpr, LANES: tl.constexpr, CHUNKS: tl.constexpr,
):  # fmt: skip
    """Each row of `out` must be as far from a multiple of VECTOR as its row of `logits`."""
    WIDTH: tl.constexpr = LANES * VECTOR
    dtype: tl.constexpr = kept.dtype.element_ty
    cells = T * W
    sequence, cell = block_of_cells(cells, ROWS)
    cell = cell[:, None]
    inside = cell < cells
    frame, column = (cell // W).to(tl.int64), (cell % W).to(tl.int64)
    peaks, log_sums, blank_shares, label_shares = planes(kept, sequence, cells)
    blank_share = tl.load(blank_shares + cell, mask=inside, other=0)
    label_share = tl.load(label_shares + cell, mask=inside, other=0)
    peak = tl.load(peaks + cell, mask=inside, other=0)
    log_sum = tl.load(log_sums + cell, mask=inside, other=0)
    targets += sequence * target_row_stride + column * target_stride
    label = tl.load(targets, mask=column < most_labels, other=0).to(tl.int64)
    visits = blank_share + label_share
    visited = visits != 0
    # With `visited` as this condition too, Triton 3.6 fails to compile some float64 tilings.
    upstream = tl.where(
        visits == 0, 0.0, tl.load(g + sequence * g_stride).to(dtype) / tl.cast(divisor, dtype)
    )
    row = peak, log_sum, visits, tl.full([], clamp, tl.float64).to(dtype), upstream

    start = sequence * batch_stride + frame * frame_stride + column * column_stride
    out_start = sequence * out_batch_stride + frame * out_frame_stride + column * out_column_stride
    blank = tl.cast(blank, tl.int64)
    has_label = (label_share != 0) & (label >= 0) & (label < A) & (label != blank)
    blank_logit = _read(logits + start + blank * symbol_stride, visited, SOFTMAX)
    label_logit = _read(logits + start + label * symbol_stride, has_label, SOFTMAX)
    head, length = body_of(start, A, VECTOR, RAGGED)

    places = tl.arange(0, WIDTH)[None, :]
    source = logits + multiple(start + head, VECTOR) + places.to(tl.int64) * symbol_stride
    target = out + multiple(out_start + head, VECTOR) + places.to(tl.int64) * out_symbol_stride
    for first in range(0, A - (VECTOR - 1), CHUNKS * WIDTH):
        chunks = ()  # all are loaded before any is stored, as the compiler moves no load past a store
        for i in tl.static_range(CHUNKS):
            chunks = chunks + (_read(source, visited & (places < length - first - i * WIDTH), SOFTMAX),)
            source += tl.cast(symbol_stride, tl.int64) * WIDTH
        for i in tl.static_range(CHUNKS):
            values = _gradient(chunks[i], 0.0, row, SOFTMAX, CLAMP)
            tl.store(target, values, mask=inside & (places < length - first - i * WIDTH))
            target += tl.cast(out_symbol_stride, tl.int64) * WIDTH
    out += out_start
    if RAGGED:
        symbols, exists = ends_of(head, length, A, VECTOR)
        ends = _read(logits + start + symbols, visited & exists, SOFTMAX)
        tl.store(out + symbols, _gradient(ends, 0.0, row, SOFTMAX, CLAMP), mask=inside & exists)

    # Writing two symbols again costs far less than comparing every symbol with them.
    tl.debug_barrier()
    blank_value = _gradient(blank_logit, blank_share, row, SOFTMAX, CLAMP)
    tl.store(out + blank * out_symbol_stride, blank_value, mask=visited)
    label_value = _gradient(label_logit, label_share, row, SOFTMAX, CLAMP)
    tl.store(out + label * out_symbol_stride, label_value, mask=has_label)
