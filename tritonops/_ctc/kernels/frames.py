"""Pieces of the passes over every score, where a program takes a block of one sequence's frames."""

import triton
import triton.language as tl

from tritonops.runtime.device_functions import widen
from tritonops.runtime.logarithms import NEVER, finite_or_zero, to_base_2


@triton.jit
def block_of_frames(N, BLOCK: tl.constexpr):
    """This program's sequence and frames."""
    sequence = (tl.program_id(0) % N).to(tl.int64)
    return sequence, (tl.program_id(0) // N).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)


@triton.jit
def is_live(frame, input_lengths, length_stride, sequence, T):
    """Whether the sequence has each frame. A later kernel reports a bad length."""
    live = frame < T
    if input_lengths is not None:
        live &= frame < tl.load(input_lengths + sequence * length_stride).to(tl.int64)
    return live


@triton.jit
def load_scores(rows, live, symbols, A, symbol_stride):
    pointers = rows[:, None] + symbols.to(tl.int64) * symbol_stride
    return widen(tl.load(pointers, mask=live[:, None] & (symbols < A), other=NEVER))


@triton.jit
def running_softmax(rows, live, A, symbol_stride, BLOCK_A: tl.constexpr):
    """Each frame's peak, and log2(sum(exp(score - peak))), which is NaN if a score is NaN or +inf."""
    peak = widen(tl.full(live.shape, NEVER, tl.float32).to(rows.dtype.element_ty))
    total = tl.zeros_like(peak)
    for start in range(0, A, BLOCK_A):
        scores = load_scores(rows, live, start + tl.arange(0, BLOCK_A)[None, :], A, symbol_stride)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        shift = finite_or_zero(new_peak)
        total *= tl.exp2(to_base_2(peak - shift))
        total += tl.sum(tl.exp2(to_base_2(scores - shift[:, None])), 1)
        peak = new_peak
    return peak, tl.log2(total)
