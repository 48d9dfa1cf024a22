"""The CTC recursion: one program for each sequence and direction, running side by side.

The backward direction is the forward one on the problem reversed in time and in label order.
Values are base-2 logarithms. They are shifted back to zero every few frames, with the shifts summed
in float64, so that float32 keeps its precision over thousands of frames. The gradient normalises
each frame by itself, and never needs the shifts.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from tritonops._ctc.kernels.labels import frames_of, locate_labels, pack_labels
from tritonops._ctc.kernels.softmax import softmax_of_sequence
from tritonops._ctc.kernels.windows import from_lane_below, side_by_side, window_places, with_fresh_halos
from tritonops._ctc.kernels.workspace import (
    ALIGNED,
    NO_ALIGNMENT,
    UNDEFINED,
    frame_statistics,
    row_pitch,
    sections,
)
from tritonops.runtime.device_functions import key_of, score_of, widen
from tritonops.runtime.logarithms import LN_2, NEVER, finite_or_zero, to_base_2


@triton.jit
def _column_labels(symbols, symbol_stride, columns, count, backward):
    """Whether a column has a label, where its score is, and whether it may follow the last with no blank."""
    exists = (columns >= 0) & (columns < count)
    places = tl.where(backward, count - 1 - columns, columns)
    labels = tl.load(symbols + places, mask=exists, other=0)
    earlier = tl.load(symbols + places + tl.where(backward, 1, -1), mask=exists & (columns > 0), other=0)
    return exists, labels.to(tl.int64) * symbol_stride, labels != earlier


@triton.jit
def _load_frames(source, slots, first, SOFTMAX: tl.constexpr, FRAMES: tl.constexpr):
    """Raw scores. Past the end come frames that are surely blank, which change no total."""
    row, peaks, blank_offset, frames, row_step, peak_step = source
    row += tl.cast(first, tl.int64) * row_step
    peaks += tl.cast(first, tl.int64) * peak_step
    pointers = ()
    for slot in tl.static_range(len(slots)):
        pointers = pointers + (row + slots[slot][1],)
    loaded = ()
    for i in tl.static_range(FRAMES):
        live, label_scores = i < frames - first, ()
        for slot in tl.static_range(len(slots)):
            score = tl.load(pointers[slot] + i * row_step, mask=slots[slot][0] & live, other=NEVER)
            label_scores = label_scores + (score,)
        if SOFTMAX:
            peak = tl.load(peaks + i * peak_step, mask=live, other=0)
        else:
            peak = tl.zeros([], peaks.dtype.element_ty)
        loaded = loaded + (
            (label_scores, tl.load(row + blank_offset + i * row_step, mask=live, other=0), peak),
        )
    return loaded


@triton.jit
def _emissions(loaded):
    """For each frame, the blank's score and then each label's, in base 2 and less the frame's peak."""
    emissions = ()
    for i in tl.static_range(len(loaded)):
        label_scores, blank_score, peak = loaded[i]
        frame = (to_base_2(widen(blank_score) - peak),)
        for slot in tl.static_range(len(label_scores)):
            frame = frame + (to_base_2(widen(label_scores[slot]) - peak),)
        emissions = emissions + (frame,)
    return emissions


@triton.jit
def _log_add(a, b):
    """log2(2**a + 2**b)."""
    high = tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)
    gap = tl.minimum(tl.abs(a - b) * -1.0, 0.0)  # the minimum drops the NaN of -inf minus -inf
    if a.dtype == tl.float32:
        # One instruction, and within 2**-22 on arguments from 1 to 2.
        return high + libdevice.fast_log2f(1.0 + tl.exp2(gap))
    else:
        return high + tl.log2(1.0 + tl.exp2(gap))


@triton.jit
def _advance(states, below, may_skip, blank_score, label_score, backward):
    """Advance a column by a frame: its new states, and those to store. `below` is the previous label's."""
    blanks, labels = states
    into_blanks = _log_add(blanks, below)
    into_labels = _log_add(labels, tl.where(may_skip, into_blanks, blanks))
    blanks, labels = into_blanks + blank_score, into_labels + label_score
    # Only one direction may count a frame's own score.
    return (blanks, labels), (
        tl.where(backward, into_blanks, blanks),
        tl.where(backward, into_labels, labels),
    )


@triton.jit
def _highest(values):
    if values.dtype == tl.float64:
        return tl.max(values)
    else:
        return score_of(tl.max(key_of(tl.maximum(values, NEVER))))  # `tl.maximum` drops a NaN


@triton.jit
def _new_round(states, owned, HALO_LANES: tl.constexpr):
    """The states with fresh halos and shifted back to zero, and the shift."""
    highest = tl.maximum(states[0][0], states[0][1])
    for slot in tl.static_range(1, len(states)):
        highest = tl.maximum(highest, tl.maximum(states[slot][0], states[slot][1]))
    shift, shifted = finite_or_zero(_highest(tl.where(owned, highest, NEVER))), ()
    for slot in tl.static_range(0, len(states), 2):
        lower, upper = with_fresh_halos(states[slot], states[slot + 1], HALO_LANES)
        shifted = shifted + ((lower[0] - shift, lower[1] - shift), (upper[0] - shift, upper[1] - shift))
    return shifted, shift


@triton.jit
def _run_in_registers(
    source, symbols, symbol_stride, count, frames, backward, lattice, kept_frames,
    SOFTMAX: tl.constexpr, WARPS: tl.constexpr, SLOTS: tl.constexpr, ROUND: tl.constexpr,
):  # fmt: skip
    """Log2 of the summed scores of all paths. Frames are loaded a round ahead to hide their latency."""
    lowest, owned = window_places(WARPS, SLOTS, ROUND)
    nowhere = tl.full(lowest.shape, NEVER, lattice.dtype.element_ty)
    slots, states = (), ()
    for slot in tl.static_range(SLOTS):
        slots = slots + (_column_labels(symbols, symbol_stride, lowest + slot, count, backward),)
        states = states + ((tl.where(lowest + slot == 0, 0.0, nowhere), nowhere),)
    row = lattice - ROUND * row_pitch(count) + ((lowest // 2 * 4)[:, None] + tl.arange(0, 4)[None, :])
    shifted = tl.zeros([], tl.float64)

    # The first round is of blank frames, while the real ones load: more loads here would be slow to compile.
    no_label, zero = nowhere.to(source[0].dtype.element_ty), tl.zeros([], source[0].dtype.element_ty)
    ahead = (((no_label,) * SLOTS, zero, zero.to(nowhere.dtype)),) * ROUND
    # One frame past the end brings every finished path into the last blank.
    for start in range(-ROUND, frames + 1, ROUND):
        emissions = _emissions(ahead)
        ahead = _load_frames(source, slots, start + ROUND, SOFTMAX, ROUND)
        # The barrier in here stops ptxas from deferring the loads above to the end of the round.
        states, shift = _new_round(states, owned, ROUND // SLOTS)
        shifted += shift.to(tl.float64)
        for i in tl.static_range(ROUND):
            below, advanced, kept = from_lane_below(states[SLOTS - 1][1]), (), ()
            for slot in tl.static_range(SLOTS):
                new, to_keep = _advance(
                    states[slot], below, slots[slot][2], emissions[i][0], emissions[i][1 + slot], backward
                )
                below, advanced, kept = states[slot][1], advanced + (new,), kept + (to_keep,)
            states = advanced
            for slot in tl.static_range(0, SLOTS, 2):
                wanted = owned & (lowest + slot <= count) & (start >= 0) & (start + i < kept_frames)
                tl.store(row + 2 * slot, side_by_side(kept[slot], kept[slot + 1]), mask=wanted[:, None])
            row += row_pitch(count)
    last = tl.zeros_like(nowhere)
    for slot in tl.static_range(SLOTS):
        last = tl.where(owned & (lowest + slot == count), states[slot][0], last)
    return shifted + tl.sum(last).to(tl.float64)


@triton.jit
def _run_through_memory(
    source, symbols, symbol_stride, count, frames, backward, lattice, kept_frames, ring,
    SOFTMAX: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """As `_run_in_registers`, for any number of labels. The states are double-buffered in `ring`."""
    pitch = count + 1
    shift = tl.zeros([], ring.dtype.element_ty)
    shifted = tl.zeros([], tl.float64)
    for step in range(0, frames + 1):
        old, new = ring + (step % 2) * 2 * pitch, ring + ((step + 1) % 2) * 2 * pitch
        highest = tl.full([BLOCK], NEVER, ring.dtype.element_ty)
        shifted += shift.to(tl.float64)
        for start in range(0, pitch, BLOCK):
            columns = start + tl.arange(0, BLOCK)
            slot = _column_labels(symbols, symbol_stride, columns, count, backward)
            blank_score, label_score = _emissions(_load_frames(source, (slot,), step, SOFTMAX, 1))[0]
            known = (columns < pitch) & (step > 0)
            blanks = tl.load(old + columns, mask=known, other=NEVER) - shift
            blanks = tl.where(columns + step == 0, 0.0, blanks)
            labels = tl.load(old + pitch + columns, mask=known, other=NEVER) - shift
            earlier = tl.load(old + pitch + columns - 1, mask=known & (columns > 0), other=NEVER) - shift
            states, kept = _advance((blanks, labels), earlier, slot[2], blank_score, label_score, backward)
            blanks, labels = states
            tl.store(lattice + 2 * columns, kept[0], mask=(columns < pitch) & (step < kept_frames))
            tl.store(lattice + 2 * columns + 1, kept[1], mask=(columns < pitch) & (step < kept_frames))
            tl.store(new + columns, blanks, mask=columns < pitch)
            tl.store(new + pitch + columns, labels, mask=columns < pitch)
            highest = tl.maximum(highest, tl.maximum(blanks, labels))
        shift = finite_or_zero(tl.max(highest))
        lattice += row_pitch(count)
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
    softmax_inside: tl.int32, SOFTMAX: tl.constexpr, WARPS: tl.constexpr, SLOTS: tl.constexpr,
    ROUND: tl.constexpr,
):  # fmt: skip
    """The grid is (N, 2) to keep both lattices for the gradient, else (N, 1).

    With a ROUND of 1, the states go through memory.
    """
    BLOCK: tl.constexpr = 32 * WARPS
    sequence = tl.program_id(0).to(tl.int64)
    direction = tl.program_id(1)
    backward = direction == 1
    headers, symbols, rings, lattices = sections(workspace, T, N, columns)
    peaks, log_sums = frame_statistics(workspace, T, N, sequence)

    frames, bad_frames = frames_of(input_lengths, input_length_stride, sequence, T, fault)
    before, span, bad_span = locate_labels(
        label_lengths, label_length_stride, sequence, N, width, flat, fault, BLOCK
    )
    first_column = 2 * sequence + tl.where(flat != 0, before, sequence * longest)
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
        lattice = lattices + (first_column * 4 + direction.to(tl.int64) * row_pitch(count)) * T
        kept_frames = tl.where(tl.num_programs(1) == 2, frames, 0)
        if ROUND > 1:
            log_total = _run_in_registers(
                source, symbols, symbol_stride, count, frames, backward, lattice, kept_frames,
                SOFTMAX, WARPS, SLOTS, ROUND,
            )  # fmt: skip
        else:
            ring = rings + first_column * 8 + direction * 4 * (count + 1)
            log_total = _run_through_memory(
                source, symbols, symbol_stride, count, frames, backward, lattice, kept_frames, ring,
                SOFTMAX, BLOCK * SLOTS,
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
