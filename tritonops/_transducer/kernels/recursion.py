"""The transducer's recursion along anti-diagonals: one program for each sequence and direction.

A warp takes a strip of 32 columns, a lane each, so a step costs one shuffle. A strip's first lane reads
its neighbour from the lattice in memory. Each strip runs far enough behind the one before for that to
be loaded ahead like the scores, and the warps meet only once in UNROLL steps.

States are float64, which needs no rescaling however long the sequence. Only the small term of a
log-sum, which is all the cost, is in the scores' precision.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from tritonops._transducer import arguments, tiling
from tritonops._transducer.kernels.lattice import moved, sections
from tritonops.runtime.device_functions import read_length, report
from tritonops.runtime.logarithms import LN_2, NEVER

_BAD_LOGIT_LENGTH = tl.constexpr(arguments.BAD_LOGIT_LENGTH)
_BAD_TARGET_LENGTH = tl.constexpr(arguments.BAD_TARGET_LENGTH)
_STRIP = tl.constexpr(tiling.STRIP)


@triton.jit
def _log_add(a, b, dtype: tl.constexpr):
    """log2(2**a + 2**b)."""
    gap = tl.minimum(tl.abs((a - b).to(dtype)) * -1.0, 0.0)  # the minimum drops the NaN of -inf minus -inf
    if dtype == tl.float32:
        excess = libdevice.fast_log2f(1.0 + tl.exp2(gap))
    else:
        excess = tl.log2(1.0 + tl.exp2(gap))
    # In float64, a maximum that keeps NaN takes three times the instructions of this.
    return tl.where((a > b) | (a != a), a, b) + excess.to(tl.float64)


@triton.jit
def _load_steps(lattice, scores, slot, frame, frames, column, forward, step, cells, UNROLL: tl.constexpr):
    """What the steps after `slot` need, and their last slot. Outside its frames, a lane keeps its state."""
    steps = ()
    for i in tl.static_range(UNROLL):
        before, slot = slot, moved(slot, step, cells)
        live = (frame + i >= 0) & (frame + i < frames)
        entered = live & (column > 0)
        # A move's score is with the cell that it leaves, which going forward is the earlier one.
        source = scores + 2 * tl.where(forward, before, slot)
        blank = tl.load(source, mask=live & ~(forward & (frame + i == 0)), other=0)
        label = tl.load(source + tl.where(forward, -1, 1), mask=entered, other=NEVER)
        edge = tl.load(
            lattice + tl.where(forward, -1, 1) + before, mask=entered & (column % _STRIP == 0), other=NEVER
        )
        steps = steps + ((blank, label, edge),)
    return steps, slot


@triton.jit
def _sweep(
    lattice, scores, first, frames, count, forward, T, W, STRIPS: tl.constexpr, UNROLL: tl.constexpr
):  # fmt: skip
    """Fill STRIPS strips from column `first` on. Frames and columns count in the direction of travel."""
    # An edge is stored in one round, fenced in the next, loaded in the third and used in the fourth.
    LAG: tl.constexpr = _STRIP + 3 * UNROLL
    strip, lane = tl.arange(0, STRIPS * _STRIP) // _STRIP, tl.arange(0, STRIPS * _STRIP) % _STRIP
    column, frame = first + strip * _STRIP + lane, -(strip * LAG + lane)
    last = tl.minimum(count - first, STRIPS * _STRIP - 1)
    duration = frames + last // _STRIP * LAG + last % _STRIP

    cells = T * W
    step = tl.where(forward, W, cells - W)
    diagonal = tl.where(forward, frame + column - 1, frames + count - frame - column)
    slot = (diagonal % T + T) % T * W + tl.where(forward, column, count - column)
    frames = tl.where(column <= count, frames, 0)
    state = tl.where(column == 0, 0.0, tl.full(column.shape, NEVER, tl.float64))
    previous = tl.maximum(lane - 1, 0).reshape(STRIPS, _STRIP)

    ahead, slot_ahead = _load_steps(
        lattice, scores, slot, frame, frames, column, forward, step, cells, UNROLL
    )
    for _ in range(0, duration, UNROLL):
        ready = ahead
        ahead, slot_ahead = _load_steps(
            lattice, scores, slot_ahead, frame + UNROLL, frames, column, forward, step, cells, UNROLL
        )
        tl.debug_barrier()  # here it also stops the compiler from putting off the loads
        for i in tl.static_range(UNROLL):
            blank, label, edge = ready[i]
            # Only the gather sees two axes: Triton would lay out a load of that shape across the strips.
            shuffled = tl.gather(state.reshape(STRIPS, _STRIP), previous, 1).reshape(STRIPS * _STRIP)
            neighbour = tl.where(lane == 0, edge, shuffled)
            state = _log_add(state + blank.to(tl.float64), neighbour + label.to(tl.float64), blank.dtype)
            slot = moved(slot, step, cells)
            tl.store(lattice + slot, state, mask=(frame + i >= 0) & (frame + i < frames))
        frame += UNROLL
    tl.debug_barrier()


@triton.jit(
    do_not_specialize=[
        "logit_lengths", "target_lengths", "T", "W", "logit_length_stride", "target_length_stride",
        "most_labels", "softmax",
    ]
)  # fmt: skip
def recursion_kernel(
    logit_lengths, target_lengths, workspace, losses, fault, T: tl.int32, W: tl.int32,
    logit_length_stride: tl.int64, target_length_stride: tl.int64, most_labels: tl.int32, softmax: tl.int32,
    STRIPS: tl.constexpr, UNROLL: tl.constexpr,
):  # fmt: skip
    """The grid is (N, 1) for the betas, which give the loss, and (N, 2) for the alphas too."""
    sequence, forward = tl.program_id(0).to(tl.int64), tl.program_id(1) == 1
    frames, bad_frames, given_frames = read_length(logit_lengths, logit_length_stride, sequence, T)
    count, bad_count, given_count = read_length(target_lengths, target_length_stride, sequence, most_labels)
    dtype: tl.constexpr = losses.dtype.element_ty
    betas, scores, alphas = sections(workspace, sequence, T * W, tl.num_programs(1) - 1, dtype)
    lattice = betas
    if forward:
        lattice = alphas
    if frames > 0:
        for first in range(0, count + 1, STRIPS * _STRIP):
            _sweep(lattice, scores, first, frames, count, forward, T, W, STRIPS, UNROLL)

    if ~forward:
        log_total = tl.load(betas, mask=frames > 0, other=0)
        loss = tl.where((frames == 0) & (count > 0), float("inf"), 0.0 - log_total)
        loss = tl.where((softmax != 0) & (loss < 0), 0.0, loss)  # rounding must not lift a probability past 1
        loss = tl.where(bad_frames | bad_count, float("nan"), loss * tl.full([], LN_2, tl.float64))
        tl.store(losses + sequence, loss.to(dtype))
        report(fault, bad_frames, _BAD_LOGIT_LENGTH, given_frames)
        report(fault, bad_count, _BAD_TARGET_LENGTH, given_count)
