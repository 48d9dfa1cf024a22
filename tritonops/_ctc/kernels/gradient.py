"""The CTC gradient: each frame's softmax, minus the share of paths that emit each symbol there.

A label may stand in several columns. Their shares are added by a product with a one-hot matrix,
which needs no atomics, so the result repeats bit for bit.
"""

import triton
import triton.language as tl

from tritonops._ctc.kernels.frames import block_of_frames
from tritonops._ctc.kernels.workspace import (
    ALIGNED,
    UNDEFINED,
    frame_statistics,
    row_pitch,
    sections,
    share_sections,
)
from tritonops.runtime.device_functions import widen
from tritonops.runtime.logarithms import NEVER, finite_or_zero, to_base_2


@triton.jit
def _add_by_symbol(weights, one_hot, totals):
    if weights.dtype == tl.float64:
        return totals + tl.sum(tl.where(one_hot[None, :, :], weights[:, :, None], 0.0), 1)
    else:
        # Tensor cores keep 11 bits of a float32, so they get the leading bits and the rest in turn.
        leading = (weights.to(tl.int32, bitcast=True) & -8192).to(tl.float32, bitcast=True)
        ones = one_hot.to(tl.float32)
        totals = tl.dot(weights - leading, ones, totals, input_precision="tf32")
        return tl.dot(leading, ones, totals, input_precision="tf32")


@triton.jit
def _shares(lattice, T, frame, header, symbols, slots, blank, BLOCK_T: tl.constexpr, BLOCK_L: tl.constexpr):
    """For each frame, the share of all paths that emit each of the symbols `slots`."""
    frames, count, _, status = header
    live = frame < frames
    forward = lattice + frame * row_pitch(count)
    backward = lattice + (frames - 1 - frame + T) * row_pitch(count) + 2 * count
    any_live = (status == ALIGNED) & (tl.min(frame) < frames)
    peak = tl.full([BLOCK_T], NEVER, forward.dtype.element_ty)
    on_blank = tl.zeros_like(peak)
    on_labels = tl.zeros_like(peak)
    by_symbol = tl.zeros([BLOCK_T, slots.shape[0]], peak.dtype)
    for start in range(0, tl.where(any_live, count + 1, 0), BLOCK_L):
        columns = start + tl.arange(0, BLOCK_L)
        # The backward lattice is stored reversed, so its states are counted from the last.
        across = columns[None, :]
        has_blank, has_label = live & (across <= count), live & (across < count)
        blanks = tl.load(forward + 2 * across, mask=has_blank, other=NEVER)
        blanks += tl.load(backward - 2 * across, mask=has_blank, other=0)
        labels = tl.load(forward + 2 * across + 1, mask=has_label, other=NEVER)
        labels += tl.load(backward - 2 * across - 1, mask=has_label, other=0)
        new_peak = tl.maximum(peak, tl.max(tl.maximum(blanks, labels), 1))
        shift = finite_or_zero(new_peak)
        decay = tl.exp2(peak - shift)
        peak = new_peak
        weights = tl.exp2(labels - shift[:, None])
        on_blank = on_blank * decay + tl.sum(tl.exp2(blanks - shift[:, None]), 1)
        on_labels = on_labels * decay + tl.sum(weights, 1)
        one_hot = tl.load(symbols + columns, mask=columns < count, other=-1)[:, None] == slots[None, :]
        by_symbol = _add_by_symbol(weights, one_hot, by_symbol * decay[:, None])
    return tl.where(slots[None, :] == blank, on_blank[:, None], by_symbol) / (on_blank + on_labels)[:, None]


@triton.jit
def _frames_of_program(workspace, T, N, columns, BLOCK_T: tl.constexpr):
    """The sequence, the frames as a column, the header, and pointers to the symbols and lattices."""
    sequence, frame = block_of_frames(N, BLOCK_T)
    frame = frame[:, None]
    headers, symbols, _, lattices = sections(workspace, T, N, columns)
    header = headers + sequence * 4
    first_column = tl.load(header + 2).to(tl.int64)
    header = tl.load(header), tl.load(header + 1), first_column, tl.load(header + 3)
    return sequence, frame, header, symbols + first_column, lattices + first_column * 4 * T


@triton.jit(do_not_specialize=["T", "N", "A", "columns", "blank"])
def shares_kernel(
    workspace, T: tl.int32, N: tl.int32, A: tl.int32, columns: tl.int64, blank: tl.int32,
    BLOCK_T: tl.constexpr, BLOCK_L: tl.constexpr, BLOCK_S: tl.constexpr,
):  # fmt: skip
    """For a large alphabet: the shares of only the symbols that the labels use, and a column for each."""
    shares, places = share_sections(workspace, T, N, columns)
    sequence, frame, header, symbols, lattice = _frames_of_program(workspace, T, N, columns, BLOCK_T)
    frames, count, first_column, status = header
    first_frame = (tl.program_id(0) // N) * BLOCK_T
    if (status == ALIGNED) & (first_frame < frames):
        rows = shares + first_column * T + frame * (count + 1)
        for start in range(0, count + 1, BLOCK_S):
            column = start + tl.arange(0, BLOCK_S)
            slots = tl.load(symbols + column, mask=column <= count, other=0)
            values = _shares(lattice, T, frame, header, symbols, slots, blank, BLOCK_T, BLOCK_L)
            tl.store(rows + column[None, :], values, mask=(frame < frames) & (column <= count)[None, :])
        if first_frame == 0:
            places += sequence * A
            for start in range(0, A, 1024):
                alphabet = start + tl.arange(0, 1024)
                tl.store(places + alphabet, -1, mask=alphabet < A)
            tl.debug_barrier()
            # Columns with the same label hold the same shares, so any of them may win.
            for start in range(0, count + 1, BLOCK_S):
                column = start + tl.arange(0, BLOCK_S)
                slots = tl.load(symbols + column, mask=column <= count, other=0)
                tl.store(places + slots, column, mask=column <= count)


@triton.jit(
    do_not_specialize=[
        "upstream", "T", "N", "A", "frame_stride", "batch_stride", "out_frame_stride", "out_batch_stride",
        "upstream_stride", "divisor", "columns", "blank", "per_label",
    ]
)  # fmt: skip
def gradient_kernel(
    scores, workspace, upstream, out, T: tl.int32, N: tl.int32, A: tl.int32,
    frame_stride: tl.int64, batch_stride: tl.int64, symbol_stride, out_frame_stride: tl.int64,
    out_batch_stride: tl.int64, out_symbol_stride, upstream_stride: tl.int64, divisor: tl.int32,
    columns: tl.int64, blank: tl.int32, per_label: tl.int32, SOFTMAX: tl.constexpr, VECTOR: tl.constexpr,
    BLOCK_T: tl.constexpr, BLOCK_L: tl.constexpr, BLOCK_A: tl.constexpr, ONE_HOT: tl.constexpr,
):  # fmt: skip
    """BLOCK_T frames of one sequence. With ONE_HOT the alphabet fits in BLOCK_A; else shares_kernel has run.

    A and the frame and batch strides come divided by VECTOR.
    """
    sequence, frame, header, symbols, lattice = _frames_of_program(workspace, T, N, columns, BLOCK_T)
    frames, count, first_column, status = header
    scale = tl.load(upstream + sequence * upstream_stride).to(workspace.dtype.element_ty)
    scale /= tl.where(per_label != 0, tl.maximum(count, 1), 1).to(scale.dtype) * tl.cast(divisor, scale.dtype)
    wanted = (frame < frames) & (scale != 0)
    live = wanted & (status == ALIGNED)
    otherwise = tl.where(wanted & (status == UNDEFINED), float("nan"), 0.0).to(scale.dtype)
    if SOFTMAX:
        peaks, log_sums = frame_statistics(workspace, T, N, sequence)
        peak = tl.load(peaks + frame, mask=live, other=0)
        log_sum = tl.load(log_sums + frame, mask=live, other=0)
    scores += (frame * frame_stride + sequence * batch_stride) * VECTOR
    out += (frame * out_frame_stride + sequence * out_batch_stride) * VECTOR

    if ONE_HOT:
        share = _shares(lattice, T, frame, header, symbols, tl.arange(0, BLOCK_A), blank, BLOCK_T, BLOCK_L)
    else:
        shares, places = share_sections(workspace, T, N, columns)
    for start in range(0, A * VECTOR, BLOCK_A):
        alphabet = (start + tl.arange(0, BLOCK_A)[None, :]).to(tl.int64)
        inside = start + tl.arange(0, BLOCK_A)[None, :] < A * VECTOR
        if SOFTMAX:
            logits = widen(tl.load(scores + alphabet * symbol_stride, mask=live & inside, other=0))
        if not ONE_HOT:
            column = tl.load(places + sequence * A * VECTOR + alphabet, mask=inside, other=-1)
            row = shares + first_column * T + frame * (count + 1)
            gradient = 0.0 - tl.load(row + column, mask=live & (column >= 0), other=0)
        else:
            gradient = 0.0 - share
        if SOFTMAX:
            gradient += tl.exp2(to_base_2(logits - peak) - log_sum)
        gradient = tl.where(live, gradient * scale, otherwise).to(out.dtype.element_ty)
        tl.store(out + alphabet * out_symbol_stride, gradient, mask=(frame < T) & inside)
