"""The CTC gradient: each frame's softmax, minus the share of paths that emit each symbol there.

A label may stand in several columns. Their shares are added by a product with a one-hot matrix,
which needs no atomics, so the result repeats bit for bit.
"""

import triton
import triton.language as tl

from tritonops._ctc.kernels.workspace import (
    ALIGNED,
    NEVER,
    UNDEFINED,
    finite_or_zero,
    frame_statistics,
    sections,
    to_base_2,
)
from tritonops.runtime.device_functions import widen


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
def _shares(rows, live, symbols, count, slots, blank, BLOCK_T: tl.constexpr, BLOCK_L: tl.constexpr):
    """For each frame, the share of all paths that emit each of the symbols `slots`."""
    forward, backward = rows
    peak = tl.full([BLOCK_T], NEVER, forward.dtype.element_ty)
    on_blank = tl.zeros_like(peak)
    on_labels = tl.zeros_like(peak)
    by_symbol = tl.zeros([BLOCK_T, slots.shape[0]], peak.dtype)
    for start in range(0, count + 1, BLOCK_L):
        columns = start + tl.arange(0, BLOCK_L)
        across = columns[None, :]
        has_blank, has_label = live & (across <= count), live & (across < count)
        blanks = tl.load(forward + across, mask=has_blank, other=NEVER)
        blanks += tl.load(backward + count - across, mask=has_blank, other=0)
        labels = tl.load(forward + (count + 1) + across, mask=has_label, other=NEVER)
        labels += tl.load(backward + 2 * count - across, mask=has_label, other=0)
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
def _store_gradient(source, target, symbols, inside, shares, SOFTMAX: tl.constexpr):
    starts, symbol_stride, peak, log_sum, live = source
    out_starts, out_stride, in_batch, scale, otherwise = target
    symbols = symbols.to(tl.int64)[None, :]
    if SOFTMAX:
        logits = widen(tl.load(starts + symbols * symbol_stride, mask=live & inside[None, :], other=0))
        gradient = tl.exp2(to_base_2(logits - peak) - log_sum) - shares
    else:
        gradient = tl.zeros_like(peak) - shares
    gradient = tl.where(live, gradient * scale, otherwise).to(out_starts.dtype.element_ty)
    tl.store(out_starts + symbols * out_stride, gradient, mask=in_batch & inside[None, :])


@triton.jit(
    do_not_specialize=[
        "upstream", "T", "N", "A", "frame_stride", "batch_stride", "out_frame_stride", "out_batch_stride",
        "upstream_stride", "columns", "blank", "per_label",
    ]
)  # fmt: skip
def gradient_kernel(
    scores, workspace, upstream, out, T, N, A, frame_stride, batch_stride, symbol_stride,
    out_frame_stride, out_batch_stride, out_symbol_stride, upstream_stride, columns, blank, per_label,
    SOFTMAX: tl.constexpr, VECTOR: tl.constexpr, BLOCK_T: tl.constexpr, BLOCK_L: tl.constexpr,
    BLOCK_S: tl.constexpr, BLOCK_A: tl.constexpr,
):  # fmt: skip
    """BLOCK_T frames of one sequence. BLOCK_A is 0 if the alphabet fits in BLOCK_S slots.

    A and the frame and batch strides come divided by VECTOR.
    """
    sequence = (tl.program_id(0) % N).to(tl.int64)
    frame = (tl.program_id(0) // N).to(tl.int64) * BLOCK_T + tl.arange(0, BLOCK_T)[:, None]
    headers, symbols, _, lattices = sections(workspace, T, N, columns)
    header = headers + sequence * 4
    frames, count, status = tl.load(header), tl.load(header + 1), tl.load(header + 3)
    first_column = tl.load(header + 2).to(tl.int64)
    symbols += first_column

    scale = tl.load(upstream + sequence * upstream_stride).to(workspace.dtype.element_ty)
    scale /= tl.where(per_label != 0, tl.maximum(count, 1), 1).to(scale.dtype)
    wanted = (frame < frames) & (scale != 0)
    live = wanted & (status == ALIGNED)
    otherwise = tl.where(wanted & (status == UNDEFINED), float("nan"), 0.0).to(scale.dtype)
    peaks, log_sums = frame_statistics(workspace, T, N, sequence)
    source = (
        scores + (frame * frame_stride + sequence * batch_stride) * VECTOR, symbol_stride,
        tl.load(peaks + frame, mask=live & SOFTMAX, other=0), tl.load(log_sums + frame, mask=live & SOFTMAX, other=0),
        live,
    )  # fmt: skip
    target = (
        out + (frame * out_frame_stride + sequence * out_batch_stride) * VECTOR, out_symbol_stride,
        frame < T, scale, otherwise,
    )  # fmt: skip
    lattice, pitch = lattices + first_column * 4 * T, 2 * (count + 1)
    rows = (lattice + frame * pitch, lattice + (frames - 1 - frame + T) * pitch)
    # With nothing live, the loops over columns make no turn.
    count = tl.where((status == ALIGNED) & ((tl.program_id(0) // N) * BLOCK_T < frames), count, -1)

    if BLOCK_A == 0:
        slots = tl.arange(0, BLOCK_S)
        shares = _shares(rows, live, symbols, count, slots, blank, BLOCK_T, BLOCK_L)
        _store_gradient(source, target, slots, slots < A, shares, SOFTMAX)
    else:
        for start in range(0, A * VECTOR, BLOCK_A):
            alphabet = start + tl.arange(0, BLOCK_A)
            _store_gradient(source, target, alphabet, alphabet < A * VECTOR, 0.0, SOFTMAX)
        tl.debug_barrier()
        # Overwrite the few symbols that paths use. Columns with the same label store the same value.
        for start in range(0, count + 1, BLOCK_S):
            places = start + tl.arange(0, BLOCK_S)
            slots = tl.load(symbols + places, mask=places <= count, other=0)
            shares = _shares(rows, live, symbols, count, slots, blank, BLOCK_T, BLOCK_L)
            _store_gradient(source, target, slots, places <= count, shares, SOFTMAX)
