"""Greedy decoding: the best symbol of every frame, then one pass along each sequence."""

import triton
import triton.language as tl

from tritonops._ctc.kernels.frames import block_of_frames, load_scores
from tritonops._ctc.kernels.labels import frames_of
from tritonops.runtime.device_functions import widen
from tritonops.runtime.logarithms import NEVER


@triton.jit(do_not_specialize=["T", "N"])
def best_symbol_kernel(
    scores,
    best,
    T,
    N,
    A,
    frame_stride,
    batch_stride,
    symbol_stride,
    BLOCK_R: tl.constexpr,
    BLOCK_A: tl.constexpr,
):
    """As NumPy's argmax: the first NaN if there is one, else the first maximum."""
    sequence, frame = block_of_frames(N, BLOCK_R)
    rows = scores + (frame * frame_stride + sequence * batch_stride)
    peaks = widen(tl.full([BLOCK_R, BLOCK_A], NEVER, tl.float32).to(scores.dtype.element_ty))
    places = tl.zeros([BLOCK_R, BLOCK_A], tl.int32)
    for start in range(0, A, BLOCK_A):
        symbols = start + tl.arange(0, BLOCK_A)[None, :]
        values = load_scores(rows, frame < T, symbols, A, symbol_stride)
        better = (values > peaks) | ((values != values) & (peaks == peaks))
        peaks = tl.where(better, values, peaks)
        places = tl.where(better, symbols, places)
    first_nan = tl.min(tl.where(peaks != peaks, places, A), 1)
    first_peak = tl.min(tl.where(peaks == tl.max(peaks, 1)[:, None], places, A), 1)
    tl.store(best + sequence * T + frame, tl.where(first_nan < A, first_nan, first_peak), mask=frame < T)


@triton.jit(do_not_specialize=["input_lengths", "T", "length_stride", "blank"])
def collapse_kernel(best, input_lengths, tokens, counts, fault, T, length_stride, blank, BLOCK: tl.constexpr):
    sequence = tl.program_id(0).to(tl.int64)
    best += sequence * T
    tokens += sequence * T
    frames, bad = frames_of(input_lengths, length_stride, sequence, T, fault)
    count = tl.zeros([], tl.int32)
    for start in range(0, frames, BLOCK):
        frame = start + tl.arange(0, BLOCK)
        symbols = tl.load(best + frame, mask=frame < frames, other=blank)
        earlier = tl.load(best + frame - 1, mask=(frame > 0) & (frame < frames), other=blank)
        emits = ((symbols != blank) & (symbols != earlier)).to(tl.int32)
        tl.store(tokens + count + tl.cumsum(emits, 0) - 1, symbols.to(tl.int64), mask=emits != 0)
        count += tl.sum(emits)
    for start in range(count, T, BLOCK):
        places = start + tl.arange(0, BLOCK)
        tl.store(tokens + places, -1, mask=places < T)
    tl.store(counts + sequence, tl.where(bad, -1, count).to(tl.int64))
