"""The passes over every score: what a sweep needs to know of each frame, and the greedy path."""

import triton
import triton.language as tl

from tritonops._align.kernels.workspace import (
    ALIGNED,
    BAD_INPUT,
    COUNT,
    END_FRAME,
    END_STATE,
    FIRST_SYMBOL,
    FRAMES,
    NO_ALIGNMENT,
    ROUND,
    STATUS,
    header_and_symbols,
    statistics_of,
)
from tritonops._ctc.kernels.frames import block_of_frames, load_scores, running_softmax
from tritonops._ctc.kernels.labels import frames_of, locate_labels, pack_labels
from tritonops.runtime.device_functions import widen
from tritonops.runtime.logarithms import LN_2, NEVER, finite_or_zero

_LABELS = tl.constexpr(128)


@triton.jit
def _softmax(rows, live, A, symbol_stride, BLOCK_A: tl.constexpr):
    """As `running_softmax`, with a natural logarithm."""
    peak, log_sum = running_softmax(rows, live, A, symbol_stride, BLOCK_A)
    return peak, log_sum * tl.full([], LN_2, log_sum.dtype)


@triton.jit(
    do_not_specialize=[
        "labels", "input_lengths", "label_lengths", "T", "N", "A", "P", "frame_stride", "batch_stride",
        "label_row_stride", "label_stride", "width", "input_length_stride", "label_length_stride", "flat",
        "blank", "wildcard",
    ]
)  # fmt: skip
def prepare_kernel(
    scores, labels, input_lengths, label_lengths, workspace, fault, T: tl.int32, N: tl.int32, A: tl.int32,
    P: tl.int64, frame_stride: tl.int64, batch_stride: tl.int64, symbol_stride, label_row_stride: tl.int64,
    label_stride: tl.int64, width: tl.int64, input_length_stride: tl.int64, label_length_stride: tl.int64,
    flat: tl.int32, blank: tl.int32, wildcard: tl.int32, VECTOR: tl.constexpr, BLOCK_R: tl.constexpr,
    BLOCK_A: tl.constexpr,
):  # fmt: skip
    """Each sequence's first program packs its labels. The others compute the statistics of its frames.

    A and the first two strides come divided by VECTOR, which proves to Triton that loads align.
    """
    sequence, block = (tl.program_id(0) % N).to(tl.int64), tl.program_id(0) // N - 1
    frames, bad_frames = frames_of(input_lengths, input_length_stride, sequence, T, fault)
    if block < 0:
        header, symbols = header_and_symbols(workspace, sequence, tl.cast(N, tl.int64), P)
        before, span, bad_span = locate_labels(
            label_lengths, label_length_stride, sequence, N, width, flat, fault, _LABELS
        )
        first_symbol = tl.where(flat != 0, before, sequence * width)
        count, bad_label = pack_labels(
            labels + sequence * label_row_stride + before * label_stride, label_stride, span,
            symbols + first_symbol, A * VECTOR, blank, fault, label_lengths is None, _LABELS, wildcard,
        )  # fmt: skip
        bad = bad_frames | bad_span | bad_label
        status = tl.where(bad, BAD_INPUT, tl.where(count > frames, NO_ALIGNMENT, ALIGNED))
        tl.store(header + FRAMES, tl.where(bad, 0, frames))
        tl.store(header + COUNT, count)
        tl.store(header + FIRST_SYMBOL, first_symbol)
        tl.store(header + STATUS, status)
        tl.store(header + END_FRAME, tl.where(status == ALIGNED, (frames // ROUND + 1) * ROUND, 0))
        tl.store(header + END_STATE, 2 * count)
    else:
        frame = block.to(tl.int64) * BLOCK_R + tl.arange(0, BLOCK_R)
        live = frame < frames
        rows = scores + (frame * frame_stride + sequence * batch_stride) * VECTOR
        blank_score = widen(tl.load(rows + tl.cast(blank, tl.int64) * symbol_stride, mask=live, other=0))
        to_read = tl.where(block * BLOCK_R < frames, A, 0) * VECTOR
        peak, log_sum = _softmax(rows, live, to_read, symbol_stride, BLOCK_A)
        peak = finite_or_zero(peak).to(tl.float64)
        peaks, blanks, log_sums = statistics_of(workspace, sequence, P)
        tl.store(peaks + frame, peak, mask=frame < P)
        tl.store(blanks + frame, blank_score.to(tl.float64) - peak, mask=frame < P)
        tl.store(log_sums + frame, log_sum.to(tl.float64), mask=live)


@triton.jit(
    do_not_specialize=[
        "input_lengths", "T", "N", "A", "frame_stride", "batch_stride", "length_stride", "normalize"
    ]
)  # fmt: skip
def greedy_kernel(
    scores, input_lengths, path, log_probs, fault, T: tl.int32, N: tl.int32, A: tl.int32,
    frame_stride: tl.int64, batch_stride: tl.int64, symbol_stride, length_stride: tl.int64,
    normalize: tl.int32, VECTOR: tl.constexpr, BLOCK_R: tl.constexpr, BLOCK_A: tl.constexpr,
):  # fmt: skip
    """As NumPy's argmax: the first NaN if there is one, else the first maximum."""
    sequence, frame = block_of_frames(N, BLOCK_R)
    frames, bad = frames_of(input_lengths, length_stride, sequence, T, fault)
    live, alphabet = frame < frames, A * VECTOR
    rows = scores + (frame * frame_stride + sequence * batch_stride) * VECTOR
    peak, log_sum = _softmax(rows, live, alphabet, symbol_stride, BLOCK_A)
    ranks = tl.zeros([BLOCK_R, BLOCK_A], tl.int32) + alphabet  # a NaN's is negative
    for start in range(0, alphabet, BLOCK_A):
        symbols = start + tl.arange(0, BLOCK_A)[None, :]
        values = load_scores(rows, live, symbols, alphabet, symbol_stride)
        rank = tl.where(values == peak[:, None], symbols, alphabet)
        ranks = tl.minimum(ranks, tl.where(values != values, symbols - alphabet, rank))
    best = tl.min(ranks, 1)
    log_prob = tl.where(normalize != 0, (peak - peak) - log_sum, tl.where(best < 0, float("nan"), peak))
    best = tl.where(best < 0, best + alphabet, best)
    missing = tl.where(bad, float("nan"), NEVER)
    tl.store(path + sequence * T + frame, tl.where(live, best, -1).to(tl.int64), mask=frame < T)
    tl.store(log_probs + sequence * T + frame, tl.where(live, log_prob, missing), mask=frame < T)
