"""Advance the states from checkpoint to checkpoint, and trace the best path back through them.

Only the cone of states that can lead to the known end of the path matters. Outside that cone a checkpoint
holds arbitrary values, which never affect those inside.
"""

import triton
import triton.language as tl

from tritonops._align.kernels.sweep import ONE_CLIMB, sweep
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
    WARP_COLUMNS,
    checkpoint_of,
    header_and_symbols,
    statistics_of,
)
from tritonops._ctc.kernels.windows import window_places
from tritonops.runtime.device_functions import for_any_size, widen
from tritonops.runtime.logarithms import NEVER


@triton.jit
def _field(header, FIELD: tl.constexpr):
    return tl.load(header + FIELD).to(tl.int32)


@triton.jit
def _open(scores, workspace, sequence, N, P, strides, wildcard, penalty):
    """A sequence's header, and the source and the transcript that `sweep` takes."""
    header, symbols = header_and_symbols(workspace, sequence, tl.cast(N, tl.int64), P)
    peaks, blanks, _ = statistics_of(workspace, sequence, P)
    source = scores + sequence * strides[1], strides[0], strides[2], peaks, blanks, _field(header, FRAMES)
    symbols += tl.load(header + FIRST_SYMBOL)
    return header, source, (symbols, _field(header, COUNT), tl.cast(wildcard, tl.int32), penalty)


@for_any_size
def advance_kernel(
    scores, workspace, stage: tl.int64, N: tl.int64, P: tl.int64, frame_stride: tl.int64,
    batch_stride: tl.int64, symbol_stride: tl.int64, wildcard: tl.int64, penalty: tl.float64,
    stage_frames: tl.int64, stages: tl.int64, period: tl.int64, columns: tl.int64, checkpoints_at: tl.int64,
    WARPS: tl.constexpr,
):  # fmt: skip
    """One stage. Each program stores the columns of its window that stay exact. Tile 0 has the highest."""
    sequence, tile = (tl.program_id(0) % N).to(tl.int64), (tl.program_id(0) // N).to(tl.int32)
    header, source, transcript = _open(
        scores, workspace, sequence, N, P, (frame_stride, batch_stride, symbol_stride), wildcard,
        tl.full([], penalty, tl.float64),
    )  # fmt: skip
    end_frame, end_column = _field(header, END_FRAME), _field(header, END_STATE) // 2
    length = tl.cast(stage_frames, tl.int32)
    start = tl.cast(stage, tl.int32) * length
    stop = start + length
    top = tl.minimum(end_column, stop) - tile * (WARPS * WARP_COLUMNS - length)
    if (stop < end_frame) & (top >= tl.maximum(end_column - (end_frame - stop), 0)):
        old = checkpoint_of(workspace + checkpoints_at, sequence, stage, stages, period, columns)
        new = checkpoint_of(workspace + checkpoints_at, sequence, stage + 1, stages, period, columns)
        states = sweep(source, transcript, old, columns, top, start, stop, None, WARPS)
        places, owned = window_places(WARPS, 2, ROUND)
        for i in tl.static_range(2):
            column = top + 1 - WARPS * WARP_COLUMNS + places + i
            exact = owned & (places + i >= length) & (column >= 0)
            tl.store(new + column, states[i][0], mask=exact)
            tl.store(new + columns + column, states[i][1], mask=exact)


@triton.jit
def _walk_back(moves, path, state, start, stop, frames, WARPS: tl.constexpr):
    """Write the states of frames `start` to `stop` to `path`, and return the state before them."""
    lowest = 2 * (state // 2 + 1 - WARPS * WARP_COLUMNS)
    offsets = tl.arange(0, ROUND)
    moves += tl.cast((stop - start) // ROUND, tl.int64) * (2 * WARPS * WARP_COLUMNS) - lowest
    for first in range(stop - ROUND, start - ROUND, -ROUND):
        moves -= 2 * WARPS * WARP_COLUMNS
        climbs = tl.load(moves + state)
        later = (climbs & (ONE_CLIMB - 1)) >> (2 * offsets + 2)
        climbed_later = (((later & 0x3333) + ((later >> 2) & 0x3333)) * 0x1111 >> 12) & 15  # sums the fields
        tl.store(path + first + offsets, (state - climbed_later).to(tl.int64), mask=first + offsets < frames)
        state -= climbs // ONE_CLIMB
    return state


@triton.jit
def _write_results(
    source, transcript, log_sums, status, path, log_probs, T, blank, normalize, BLOCK: tl.constexpr
):
    """Turn the states in `path` into symbols, and score them."""
    scores, frame_stride, symbol_stride, peaks, _, frames = source
    symbols, _, wildcard, penalty = transcript
    totals = tl.zeros([BLOCK], tl.float64)
    for start in range(0, frames, BLOCK):
        frame = start + tl.arange(0, BLOCK)
        totals += tl.load(log_sums + frame, mask=frame < frames, other=0)
    total = tl.sum(totals)  # -inf if some frame has no possible symbol, and so no softmax
    undefined = (total != total) | ((total == NEVER) & (normalize != 0))
    for start in range(0, T, BLOCK):
        frame = start + tl.arange(0, BLOCK)
        on_path = (frame < frames) & (status == ALIGNED) & (total > NEVER)
        state = tl.load(path + frame, mask=on_path, other=0)
        peak = tl.load(peaks + frame, mask=on_path, other=0)
        log_sum = tl.load(log_sums + frame, mask=on_path, other=0)
        is_label = (state & 1) != 0
        symbol = tl.where(is_label, tl.load(symbols + (state >> 1), mask=is_label, other=0), blank)
        is_wildcard = symbol == wildcard
        chosen = scores + frame.to(tl.int64) * frame_stride + symbol.to(tl.int64) * symbol_stride
        score = widen(tl.load(chosen, mask=on_path & ~is_wildcard, other=0)).to(tl.float64)
        score = tl.where(is_wildcard, peak, score)
        score = tl.where(normalize != 0, (score - peak) - log_sum, score) - tl.where(
            is_wildcard, penalty, 0.0
        )
        missing = tl.where((status == BAD_INPUT) | (undefined & (frame < frames)), float("nan"), NEVER)
        tl.debug_barrier()  # the thread that overwrites a state need not be the one that read it
        tl.store(path + frame, tl.where(on_path, symbol, -1), mask=frame < T)
        tl.store(log_probs + frame, tl.where(on_path, score, missing), mask=frame < T)


@for_any_size
def trace_kernel(
    scores, workspace, path, log_probs, first_stage: tl.int64, N: tl.int64, P: tl.int64,
    frame_stride: tl.int64, batch_stride: tl.int64, symbol_stride: tl.int64, wildcard: tl.int64,
    penalty: tl.float64, stage_frames: tl.int64, stages: tl.int64, period: tl.int64, columns: tl.int64,
    checkpoints_at: tl.int64, moves_at: tl.int64, T: tl.int64, blank: tl.int64, normalize: tl.int64,
    WARPS: tl.constexpr,
):  # fmt: skip
    """Follow each path back to the start of `first_stage`: sweep each stage's cone, and walk its moves."""
    sequence = tl.program_id(0).to(tl.int64)
    header, source, transcript = _open(
        scores, workspace, sequence, N, P, (frame_stride, batch_stride, symbol_stride), wildcard,
        tl.full([], penalty, tl.float64),
    )  # fmt: skip
    stop, state, status = _field(header, END_FRAME), _field(header, END_STATE), _field(header, STATUS)
    frames, length = source[5], tl.cast(stage_frames, tl.int32)
    moves = (workspace + moves_at).to(tl.pointer_type(tl.int32))
    moves += sequence * (length // ROUND) * (2 * WARPS * WARP_COLUMNS)
    path += sequence * T
    while stop > first_stage * length:
        stage = (stop - 1) // length
        start = stage * length
        checkpoint = checkpoint_of(workspace + checkpoints_at, sequence, stage, stages, period, columns)
        _, upper = sweep(source, transcript, checkpoint, columns, state // 2, start, stop, moves, WARPS)
        if stop > frames:
            last_blank = tl.sum(tl.where(tl.arange(0, 32 * WARPS) == 32 * WARPS - 1, upper[0], 0.0))
            status = tl.where(last_blank > NEVER, status, NO_ALIGNMENT)
        tl.debug_barrier()
        state = _walk_back(moves, path, state, start, stop, frames, WARPS)
        stop = tl.where(status == ALIGNED, start, 0)
        tl.debug_barrier()
    if first_stage > 0:
        tl.debug_barrier()
        tl.store(header + END_FRAME, stop)
        tl.store(header + END_STATE, state)
        tl.store(header + STATUS, status)
    else:
        _write_results(
            source, transcript, statistics_of(workspace, sequence, P)[2], status, path,
            log_probs + sequence * T, T, blank, normalize, 256 * WARPS,
        )  # fmt: skip
