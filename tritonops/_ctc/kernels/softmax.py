"""The softmax of each frame, kept as two numbers so that log-probabilities are never stored."""

import triton
import triton.language as tl

from tritonops._ctc import tiling
from tritonops._ctc.kernels.frames import block_of_frames, is_live, running_softmax
from tritonops._ctc.kernels.workspace import frame_statistics
from tritonops.runtime.device_functions import widen
from tritonops.runtime.logarithms import NEVER, to_base_2

_SMALL_ALPHABET = tl.constexpr(tiling.SMALL_ALPHABET)


@triton.jit(noinline=True)  # Triton takes quadratic time over the loads of one function
def softmax_of_sequence(scores, frame_stride, symbol_stride, frames, A, peaks, log_sums, BLOCK: tl.constexpr):
    """For a small alphabet, inside one program. Each thread takes a frame, so none waits for another."""
    for start in range(0, frames, BLOCK):
        frame = start + tl.arange(0, BLOCK)
        row = scores + frame.to(tl.int64) * frame_stride
        peak = tl.full([BLOCK], NEVER, peaks.dtype.element_ty)
        logits = ()
        for symbol in tl.static_range(_SMALL_ALPHABET):
            logits = logits + (widen(tl.load(row, mask=(frame < frames) & (symbol < A), other=NEVER)),)
            peak = tl.maximum(peak, logits[symbol])
            row += symbol_stride
        total = tl.zeros_like(peak)
        for symbol in tl.static_range(_SMALL_ALPHABET):
            total += tl.exp2(to_base_2(logits[symbol] - peak))
        tl.store(peaks + frame, peak, mask=frame < frames)
        tl.store(log_sums + frame, tl.log2(total), mask=frame < frames)


@triton.jit(
    do_not_specialize=["input_lengths", "T", "N", "A", "frame_stride", "batch_stride", "length_stride"]
)
def softmax_kernel(
    scores, input_lengths, workspace, T: tl.int32, N: tl.int32, A: tl.int32, frame_stride: tl.int64,
    batch_stride: tl.int64, symbol_stride, length_stride: tl.int64, VECTOR: tl.constexpr,
    BLOCK_R: tl.constexpr, BLOCK_A: tl.constexpr,
):  # fmt: skip
    """A and the first two strides come divided by VECTOR, which proves to Triton that loads align."""
    sequence, frame = block_of_frames(N, BLOCK_R)
    live = is_live(frame, input_lengths, length_stride, sequence, T)
    rows = scores + (frame * frame_stride + sequence * batch_stride) * VECTOR
    peak, log_sum = running_softmax(rows, live, A * VECTOR, symbol_stride, BLOCK_A)
    peaks, log_sums = frame_statistics(workspace, T, N, sequence)
    tl.store(peaks + frame, peak, mask=live)
    tl.store(log_sums + frame, log_sum, mask=live)
