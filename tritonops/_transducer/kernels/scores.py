"""The forward pass over the logits: each cell's softmax, and the two log-probabilities that paths use."""

import triton
import triton.language as tl

from tritonops._transducer import arguments
from tritonops._transducer.kernels.lattice import block_of_cells, planes, sections, skewed
from tritonops._transducer.kernels.rows import body_of, ends_of
from tritonops.runtime.device_functions import multiple, read_length, report, widen
from tritonops.runtime.logarithms import NEVER, finite_or_zero, to_base_2

_BAD_LABEL = tl.constexpr(arguments.BAD_LABEL)
_BLANK_LABEL = tl.constexpr(arguments.BLANK_LABEL)


@triton.jit
def _softmax(
    logits, start, live, A, symbol_stride, dtype: tl.constexpr, VECTOR: tl.constexpr, RAGGED: tl.constexpr,
    LANES: tl.constexpr, CHUNKS: tl.constexpr,
):  # fmt: skip
    """Each row's peak and log-sum. A chunk is narrower than a warp, so no warp waits for another."""
    WIDTH: tl.constexpr = LANES * VECTOR
    head, length = body_of(start, A, VECTOR, RAGGED)
    if RAGGED:
        symbols, exists = ends_of(head, length, A, VECTOR)
        ends = widen(tl.load(logits + start + symbols, mask=live & exists, other=NEVER))
    places = tl.arange(0, WIDTH)[None, :]
    source = logits + multiple(start + head, VECTOR) + places.to(tl.int64) * symbol_stride
    length = tl.where(live, length, 0)
    peak = tl.full(start.shape, NEVER, dtype)
    totals = tl.zeros([start.shape[0], WIDTH], dtype)
    for first in range(0, A - (VECTOR - 1), CHUNKS * WIDTH):
        chunks = ()
        highest = tl.full(totals.shape, NEVER, dtype)
        for i in tl.static_range(CHUNKS):
            chunks = chunks + (widen(tl.load(source, mask=places < length - first - i * WIDTH, other=NEVER)),)
            source += tl.cast(symbol_stride, tl.int64) * WIDTH
            highest = tl.maximum(highest, chunks[i])
        new_peak = tl.maximum(peak, tl.max(highest, 1, keep_dims=True))
        shift = finite_or_zero(new_peak)
        totals *= tl.exp2(to_base_2(peak - shift))
        for i in tl.static_range(CHUNKS):
            totals += tl.exp2(to_base_2(chunks[i] - shift))
        peak = new_peak
    total = tl.sum(totals, 1, keep_dims=True)
    if RAGGED:
        new_peak = tl.maximum(peak, tl.max(ends, 1, keep_dims=True))
        total *= tl.exp2(to_base_2(peak - new_peak))
        total += tl.sum(tl.exp2(to_base_2(ends - new_peak)), 1, keep_dims=True)
        peak = new_peak
    return tl.where(live, peak, 0.0), tl.where(live, tl.log2(total), 0.0)


@triton.jit(
    do_not_specialize=[
        "targets", "logit_lengths", "target_lengths", "T", "W", "A", "batch_stride", "frame_stride",
        "column_stride", "target_row_stride", "target_stride", "logit_length_stride", "target_length_stride",
        "most_labels", "blank", "keep",
    ]
)  # fmt: skip
def scores_kernel(
    logits, targets, logit_lengths, target_lengths, workspace, kept, fault, T: tl.int32, W: tl.int32,
    A: tl.int32, batch_stride: tl.int64, frame_stride: tl.int64, column_stride: tl.int64, symbol_stride,
    target_row_stride: tl.int64, target_stride: tl.int64, logit_length_stride: tl.int64,
    target_length_stride: tl.int64, most_labels: tl.int32, blank: tl.int32, keep: tl.int32,
    SOFTMAX: tl.constexpr, VECTOR: tl.constexpr, RAGGED: tl.constexpr, ROWS: tl.constexpr,
    LANES: tl.constexpr, CHUNKS: tl.constexpr,
):  # fmt: skip
    dtype: tl.constexpr = kept.dtype.element_ty
    cells = T * W
    sequence, cell = block_of_cells(cells, ROWS)
    cell = cell[:, None]
    frame, column = cell // W, cell % W
    targets += sequence * target_row_stride + column.to(tl.int64) * target_stride
    label = tl.load(targets, mask=column < most_labels, other=0).to(tl.int64)
    frames = read_length(logit_lengths, logit_length_stride, sequence, T)[0]
    count = read_length(target_lengths, target_length_stride, sequence, most_labels)[0]
    live, has_label = (frame < frames) & (column <= count), column < count
    bad = has_label & ((label < 0) | (label >= A) | (label == blank))

    start = sequence * batch_stride + frame.to(tl.int64) * frame_stride + column.to(tl.int64) * column_stride
    # In the last frame, only a path that has emitted all its labels may take the blank.
    has_blank = live & ((frame < frames - 1) | ~has_label)
    blank_score = tl.load(
        logits + start + tl.cast(blank, tl.int64) * symbol_stride, mask=has_blank, other=NEVER
    )
    label_score = tl.load(logits + start + label * symbol_stride, mask=live & has_label & ~bad, other=NEVER)
    if SOFTMAX:
        peak, log_sum = _softmax(logits, start, live, A, symbol_stride, dtype, VECTOR, RAGGED, LANES, CHUNKS)
    else:
        peak = tl.zeros([ROWS, 1], dtype)
        log_sum = peak

    scores = sections(workspace, sequence, cells, keep, dtype)[1] + 2 * skewed(frame, column, T, W)
    tl.store(scores, to_base_2(widen(blank_score) - peak) - log_sum, mask=live)
    label_score = to_base_2(widen(label_score) - peak) - log_sum
    tl.store(scores + 1, tl.where(bad, float("nan"), label_score), mask=live)
    peaks, log_sums, _, _ = planes(kept, sequence, cells)
    tl.store(peaks + cell, peak, mask=(cell < cells) & (keep != 0))
    tl.store(log_sums + cell, log_sum, mask=(cell < cells) & (keep != 0))
    report(fault, bad & (frame == 0), tl.where(label == blank, _BLANK_LABEL, _BAD_LABEL), label)
