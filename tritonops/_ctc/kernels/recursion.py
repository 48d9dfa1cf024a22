"""The CTC recursion: one program for each sequence and direction, running side by side.

The backward direction is the forward one on the problem reversed in time and in label order.
Values are base-2 logarithms. They are shifted back to zero every few frames, with the shifts summed
in float64, so that float32 keeps its precision over thousands of frames. The gradient normalises
each frame by itself, and never needs the shifts.
"""

import triton
import triton.language as tl

from tritonops._ctc.kernels.labels import frames_of, locate_labels, pack_labels
from tritonops._ctc.kernels.softmax import softmax_of_sequence
from tritonops._ctc.kernels.workspace import (
    ALIGNED,
    LN_2,
    NEVER,
    NO_ALIGNMENT,
    UNDEFINED,
    finite_or_zero,
    frame_statistics,
    log_add,
    sections,
    to_base_2,
)
from tritonops.runtime.device_functions import widen


@triton.jit
def _column_symbols(symbols, columns, count, backward):
    """Each column's label, and whether a path may come to it straight from the label before."""
    places = tl.where(backward, count - 1 - columns, columns)
    labels = tl.load(symbols + places, mask=columns < count, other=0)
    earlier = tl.load(
        symbols + places + tl.where(backward, 1, -1), mask=(columns > 0) & (columns < count), other=0
    )
    return labels, labels != earlier


@triton.jit
def _load_frame(cursor, has_label, SOFTMAX: tl.constexpr):
    """Raw scores. Past the end comes a frame that is surely blank, which changes no total."""
    label_scores, blank_score, peak, frames_left = cursor
    live = frames_left > 0
    if SOFTMAX:
        shift = tl.load(peak, mask=live, other=0)
    else:
        shift = tl.zeros([], peak.dtype.element_ty)
    return (
        tl.load(label_scores, mask=has_label & live, other=NEVER),
        tl.load(blank_score, mask=live, other=0),
        shift,
    )


@triton.jit
def _cursor(source, label_offsets):
    """Pointers to the first frame's scores and peak, and the number of frames."""
    row, peak, blank_offset, frames = source[:4]
    return row + label_offsets, row + blank_offset, peak, frames


@triton.jit
def _move(cursor, source, steps):
    label_scores, blank_score, peak, frames_left = cursor
    row_step, peak_step = source[4:]
    distance = row_step * steps
    return label_scores + distance, blank_score + distance, peak + peak_step * steps, frames_left - steps


@triton.jit
def _advance(blanks, labels, earlier_labels, may_skip, frame, backward):
    """One frame on. Returns the new states, then the values to keep."""
    label_scores, blank_score, peak = frame
    into_blanks = log_add(blanks, earlier_labels)
    into_labels = log_add(labels, tl.where(may_skip, into_blanks, blanks))
    blanks = into_blanks + to_base_2(widen(blank_score) - peak)
    labels = into_labels + to_base_2(widen(label_scores) - peak)
    # Only one direction may count a frame's own score.
    return blanks, labels, tl.where(backward, into_blanks, blanks), tl.where(backward, into_labels, labels)


@triton.jit
def _keep(row, columns, count, wanted, blanks, labels):
    tl.store(row, blanks, mask=wanted & (columns <= count))
    tl.store(row + (count + 1), labels, mask=wanted & (columns < count))


@triton.jit
def _run_in_registers(
    source, symbols, symbol_stride, count, frames, backward, lattice, kept_frames,
    SOFTMAX: tl.constexpr, BLOCK: tl.constexpr, UNROLL: tl.constexpr,
):  # fmt: skip
    """Log2 of the summed scores of all paths. Frames are loaded UNROLL ahead to hide their latency."""
    columns = tl.arange(0, BLOCK)
    has_label = columns < count
    column_labels, may_skip = _column_symbols(symbols, columns, count, backward)
    cursor = _cursor(source, column_labels.to(tl.int64) * symbol_stride)
    row = lattice + columns
    previous = tl.maximum(columns - 1, 0)
    labels = tl.full([BLOCK], NEVER, lattice.dtype.element_ty)
    blanks = tl.where(columns == 0, 0.0, labels)
    shifted = tl.zeros([], tl.float64)

    ahead = ()
    for _ in tl.static_range(UNROLL):
        ahead = ahead + (_load_frame(cursor, has_label, SOFTMAX),)
        cursor = _move(cursor, source, 1)
    # One frame past the end brings every finished path into the last blank.
    for start in range(0, frames + 1, UNROLL):
        ready = ahead
        ahead = ()
        for _ in tl.static_range(UNROLL):
            ahead = ahead + (_load_frame(cursor, has_label, SOFTMAX),)
            cursor = _move(cursor, source, 1)
        for i in tl.static_range(UNROLL):
            earlier = tl.where(columns == 0, NEVER, tl.gather(labels, previous, 0))
            blanks, labels, kept_blanks, kept_labels = _advance(
                blanks, labels, earlier, may_skip, ready[i], backward
            )
            _keep(row, columns, count, start + i < kept_frames, kept_blanks, kept_labels)
            row += 2 * (count + 1)
        shift = finite_or_zero(tl.max(tl.maximum(blanks, labels)))
        blanks -= shift
        labels -= shift
        shifted += shift.to(tl.float64)
    return shifted + tl.sum(tl.where(columns == count, blanks, 0.0)).to(tl.float64)


@triton.jit
def _run_through_memory(
    source, symbols, symbol_stride, count, frames, backward, lattice, kept_frames, ring,
    SOFTMAX: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """The same for any number of labels: two frames of states take turns in `ring`."""
    pitch = count + 1
    shift = tl.zeros([], ring.dtype.element_ty)
    shifted = tl.zeros([], tl.float64)
    for step in range(0, frames + 1):
        old, new = ring + (step % 2) * 2 * pitch, ring + ((step + 1) % 2) * 2 * pitch
        highest = tl.full([BLOCK], NEVER, ring.dtype.element_ty)
        shifted += shift.to(tl.float64)
        for start in range(0, pitch, BLOCK):
            columns = start + tl.arange(0, BLOCK)
            column_labels, may_skip = _column_symbols(symbols, columns, count, backward)
            cursor = _cursor(source, column_labels.to(tl.int64) * symbol_stride)
            frame = _load_frame(_move(cursor, source, step), columns < count, SOFTMAX)
            known = (columns < pitch) & (step > 0)
            blanks = tl.load(old + columns, mask=known, other=NEVER) - shift
            blanks = tl.where(columns + step == 0, 0.0, blanks)
            labels = tl.load(old + pitch + columns, mask=known, other=NEVER) - shift
            earlier = tl.load(old + pitch + columns - 1, mask=known & (columns > 0), other=NEVER) - shift
            blanks, labels, kept_blanks, kept_labels = _advance(
                blanks, labels, earlier, may_skip, frame, backward
            )
            _keep(lattice + columns, columns, count, step < kept_frames, kept_blanks, kept_labels)
            tl.store(new + columns, blanks, mask=columns < pitch)
            tl.store(new + pitch + columns, labels, mask=columns < pitch)
            highest = tl.maximum(highest, tl.maximum(blanks, labels))
        shift = finite_or_zero(tl.max(highest))
        lattice += 2 * pitch
        tl.debug_barrier()
    return shifted + tl.load(ring + ((frames + 1) % 2) * 2 * pitch + count).to(tl.float64)


@triton.jit
def _sum_in_float64(values, size, BLOCK: tl.constexpr):
    total = tl.zeros([BLOCK], tl.float64)
    for start in range(0, size, BLOCK):
        entries = start + tl.arange(0, BLOCK)
        total += tl.load(values + entries, mask=entries < size, other=0).to(tl.float64)
    return tl.sum(total)


@triton.jit(
    do_not_specialize=[
        "scores", "labels", "input_lengths", "label_lengths", "T", "N", "A", "frame_stride", "batch_stride",
        "label_row_stride", "label_stride", "width", "longest", "columns", "input_length_stride",
        "label_length_stride", "blank", "flat", "zero_infinity", "per_label", "softmax_inside",
    ]
)  # fmt: skip
def recursion_kernel(
    scores, labels, input_lengths, label_lengths, workspace, losses, fault, T: tl.int32, N: tl.int32,
    A: tl.int32, frame_stride: tl.int64, batch_stride: tl.int64, symbol_stride, label_row_stride: tl.int64,
    label_stride: tl.int64, width: tl.int64, longest: tl.int64, columns: tl.int64,
    input_length_stride: tl.int64, label_length_stride: tl.int64, blank: tl.int32, flat: tl.int32,
    zero_infinity: tl.int32, per_label: tl.int32,
    softmax_inside: tl.int32, SOFTMAX: tl.constexpr, BLOCK: tl.constexpr,
    UNROLL: tl.constexpr, IN_REGISTERS: tl.constexpr,
):  # fmt: skip
    """The grid is (N, 2) to keep both lattices for the gradient, else (N, 1)."""
    sequence = tl.program_id(0).to(tl.int64)
    direction = tl.program_id(1)
    backward = direction == 1
    headers, symbols, rings, lattices = sections(workspace, T, N, columns)
    peaks, log_sums = frame_statistics(workspace, T, N, sequence)

    frames, bad_frames = frames_of(input_lengths, input_length_stride, sequence, T, fault)
    before, span, bad_span = locate_labels(
        label_lengths, label_length_stride, sequence, N, width, flat, fault, BLOCK
    )
    first_column = sequence + tl.where(flat != 0, before, sequence * longest)
    symbols += first_column
    # Both directions write the same labels, and the same softmax, to the same place.
    labels += sequence * label_row_stride + before * label_stride
    count, bad_label = pack_labels(
        labels, label_stride, span, symbols, A, blank, fault, label_lengths is None, BLOCK
    )
    tl.store(symbols + count, blank, mask=~bad_span)
    if SOFTMAX:
        if softmax_inside != 0:
            first_row = scores + sequence * batch_stride
            softmax_of_sequence(first_row, frame_stride, symbol_stride, frames, A, peaks, log_sums, BLOCK)
    tl.debug_barrier()
    bad = bad_frames | bad_span | bad_label

    log_total = tl.full([], NEVER, tl.float64)
    if ~bad & (count <= frames):
        first_frame = tl.where(backward, frames - 1, 0).to(tl.int64)
        heading = tl.where(backward, -1, 1).to(tl.int64)
        source = (
            scores + sequence * batch_stride + first_frame * frame_stride, peaks + first_frame,
            tl.cast(blank, tl.int64) * symbol_stride, frames, heading * frame_stride, heading,
        )  # fmt: skip
        lattice = lattices + (first_column * 4 + tl.cast(direction * 2, tl.int64) * (count + 1)) * T
        kept_frames = tl.where(tl.num_programs(1) == 2, frames, 0)
        if IN_REGISTERS:
            log_total = _run_in_registers(
                source, symbols, symbol_stride, count, frames, backward, lattice, kept_frames,
                SOFTMAX, BLOCK, UNROLL,
            )  # fmt: skip
        else:
            ring = rings + first_column * 8 + direction * 4 * (count + 1)
            log_total = _run_through_memory(
                source, symbols, symbol_stride, count, frames, backward, lattice, kept_frames, ring,
                SOFTMAX, BLOCK,
            )  # fmt: skip

    if direction == 0:
        loss = 0.0 - log_total
        if SOFTMAX:
            loss += _sum_in_float64(log_sums, frames, BLOCK)
            loss = tl.where(loss < 0, 0.0, loss)  # rounding must not make a probability exceed 1
        loss *= tl.full([], LN_2, tl.float64)
        loss /= tl.where(per_label != 0, tl.maximum(count, 1), 1).to(tl.float64)
        loss = tl.where(bad, float("nan"), loss).to(losses.dtype.element_ty)
        status = tl.where(loss != loss, UNDEFINED, tl.where(loss == float("inf"), NO_ALIGNMENT, ALIGNED))
        tl.store(losses + sequence, tl.where((status == NO_ALIGNMENT) & (zero_infinity != 0), 0.0, loss))
        header = headers + sequence * 4
        tl.store(header, tl.where(bad, T, frames))
        tl.store(header + 1, count)
        tl.store(header + 2, first_column.to(tl.int32))
        tl.store(header + 3, status)
