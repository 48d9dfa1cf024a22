"""The one scan that every kernel is built on, hand-written or generated.

A lane is one sequence to scan. A tile holds several runs of consecutive steps for each of several lanes.
Its axes are the runs and the lanes, whichever is closer in memory first, and then the steps of a run.
Triton spreads threads over them in that order, so a run lies in one thread's registers, or is one vector
load. Runs are scanned by themselves, and only their totals cross threads.

The caller supplies three functions:
  load(context, y, x, yin, xin, OPTIONS) gives the state at lane y and position x, where both are inside;
  combine(*earlier, *later) gives a state, and need not commute or have an identity;
  store(context, y, x, yin, xin, state, OPTIONS) takes the inclusive results.

A recurrence supplies a fourth. Its `load` gives zeros outside, and its `store` returns `in_order.extremes`.
  mend(load, store, context, y, yin, length, REVERSE, OPTIONS) computes the unsound lanes again.
"""

import triton
import triton.language as tl

from tritonops._scan.kernels.in_order import UNSOUND, either, marks_of, worse
from tritonops._scan.kernels.lookback import look_back
from tritonops._scan.kernels.states import (
    after,
    blank,
    flipped,
    kept,
    pick,
    previous,
    running,
    spread,
    transposed,
    with_axis,
)
from tritonops.runtime.device_functions import select


@triton.jit
def _along(values, AXIS: tl.constexpr):
    return values[None, :, None] if AXIS else values[:, None, None]


@triton.jit
def _runs(tile, TILING: tl.constexpr):
    return _along(tile * TILING.runs + tl.arange(0, TILING.runs), TILING.runs_axis) * TILING.run


@triton.jit
def _positions(tile, length, TILING: tl.constexpr):
    """Where a tile's steps lie along the axis, and which exist. Those that do not come last in the scan."""
    run, place = _runs(tile, TILING), tl.arange(0, TILING.run)[None, None, :]
    inside = run + place < length if TILING.across or TILING.vector < TILING.run else run < length
    if TILING.flips:  # a vector is loaded forwards
        return length - TILING.run - run + place, inside
    elif TILING.reverse:
        return length - 1 - run - place, inside
    else:
        return run + place, inside


@triton.jit
def _edge_positions(tile, length, TILING: tl.constexpr):
    """`_positions` for a ragged length. Vectors start at position 0, so in reverse the first is short."""
    run, place = _runs(tile, TILING), tl.arange(0, TILING.run)[None, None, :]
    if TILING.reverse:
        missing, place = (0 - length) & (TILING.run - 1), TILING.run - 1 - place
        step = tl.where(run == 0, place, run + place - missing)
        return length - 1 - step, (step < length) & (place + missing < run + TILING.run)
    else:
        return run + place, run + place < length


@triton.jit
def _last_places(tile, length, TILING: tl.constexpr):
    """Where each run ends."""
    if TILING.ragged and TILING.reverse:
        return tl.where(_runs(tile, TILING) == 0, (length - 1) % TILING.run, TILING.run - 1)
    else:
        return TILING.run - 1


@triton.jit
def _scan_tile(state, tile, length, combine: tl.constexpr, TILING: tl.constexpr):
    """Each run scanned by itself; the total of the runs before each; and the tile's total."""
    state = spread(state, TILING)
    if TILING.flips:
        state = flipped(state, TILING.run)
    state = running(state, 2, combine)
    totals = pick(state, tl.arange(0, TILING.run)[None, None, :] == _last_places(tile, length, TILING), 2)
    if TILING.runs == 1:
        return state, totals, pick(totals, True, TILING.runs_axis)
    else:  # turned to Triton's default layout, the totals stay in the threads that made them
        AXIS: tl.constexpr = 1 - TILING.runs_axis
        totals = running(transposed(totals), AXIS, combine)
        is_last = tl.expand_dims(tl.arange(0, TILING.runs) == TILING.runs - 1, TILING.runs_axis)
        return state, transposed(previous(totals, AXIS)), pick(totals, is_last, AXIS)


@triton.jit
def _complete(
    state, earlier, carry, carries, combine: tl.constexpr, CHECKED: tl.constexpr, TILING: tl.constexpr
):
    """Add in the earlier runs and, if it `carries`, the earlier tiles."""
    later = tl.expand_dims(tl.arange(0, TILING.runs) > 0, 1 - TILING.runs_axis)
    carry = with_axis(carry, TILING.runs_axis)
    earlier = select(later, after(carry, carries, earlier, combine), carry)
    if CHECKED:  # a recurrence starts from zeros, which spares a choice for each element
        state = combine(*(with_axis(kept(later | carries, earlier), 2) + state))
    else:
        state = after(with_axis(earlier, 2), (later | carries)[:, :, None], state, combine)
    if TILING.flips:
        state = flipped(state, TILING.run)
    return state


@triton.jit
def _stored(
    store: tl.constexpr, context, y, x, yin, xin, state, CHECKED: tl.constexpr, OPTIONS: tl.constexpr
):
    """Store a tile, and return the marks of each run."""
    if CHECKED:
        return marks_of(*tl.reduce(store(context, y, x, yin, xin, state, OPTIONS), 2, worse))
    else:
        store(context, y, x, yin, xin, state, OPTIONS)
        return tl.zeros([state[0].shape[0], state[0].shape[1]], tl.int32)


@triton.jit
def _scan_tiles(
    load: tl.constexpr, combine: tl.constexpr, store: tl.constexpr, context, y, yin, length, tile, board,
    plane, CHECKED: tl.constexpr, TILING: tl.constexpr, OPTIONS: tl.constexpr,
):  # fmt: skip
    """Scan one tile, or walk them all. Returns the marks of each run."""
    tiles = tl.cdiv(length, TILING.run * TILING.runs)
    x, xin = _positions(tile, tl.cdiv(length, TILING.run) * TILING.run if TILING.ragged else length, TILING)
    if TILING.walks:
        carry = blank(load(context, y, x, yin, xin, OPTIONS), TILING.lanes)  # the load itself is dropped
        marks = tl.zeros([tl.constexpr(TILING.shape[0]), tl.constexpr(TILING.shape[1])], tl.int32)
        for turn in tl.range(tiles, num_stages=TILING.stages):
            x, xin = _positions(tl.cast(turn, length.dtype), length, TILING)
            state = load(context, y, x, yin, xin, OPTIONS)
            state, earlier, total = _scan_tile(state, 0, length, combine, TILING)
            state = _complete(state, earlier, carry, turn > 0, combine, CHECKED, TILING)
            marks |= _stored(store, context, y, x, yin, xin, state, CHECKED, OPTIONS)
            carry = after(carry, turn > 0, total, combine)
    else:
        # A mask that cuts a vector makes every access scalar, so only the tiles at the ends get one.
        if TILING.ragged and ((tile == 0) | (tile == tiles - 1)):
            edge_x, edge_xin = _edge_positions(tile, length, TILING)
            state = spread(load(context, y, edge_x, yin, edge_xin, OPTIONS), TILING)
        else:
            state = spread(load(context, y, x, yin, xin, OPTIONS), TILING)
        state, earlier, total = _scan_tile(state, tile, length, combine, TILING)
        if TILING.window:
            carry = look_back(board, plane, total, tile, tiles, combine, TILING.lanes, TILING.window)
            state = _complete(state, earlier, carry, tile > 0, combine, CHECKED, TILING)
        else:
            state = _complete(state, earlier, total, False, combine, CHECKED, TILING)
        if TILING.ragged and ((tile == 0) | (tile == tiles - 1)):
            edge_x, edge_xin = _edge_positions(tile, length, TILING)
            marks = _stored(store, context, y, edge_x, yin, edge_xin, state, CHECKED, OPTIONS)
        else:
            marks = _stored(store, context, y, x, yin, xin, state, CHECKED, OPTIONS)
    return marks


@triton.jit
def scan(
    load: tl.constexpr, combine: tl.constexpr, store: tl.constexpr, mend: tl.constexpr, context, lanes,
    length, board, TILING: tl.constexpr, OPTIONS: tl.constexpr,
):  # fmt: skip
    """`lanes` and `length` have the dtype of every index. `mend` may be None.

    `board` is for a TILING with a window. It holds a ticket counter, each lane's marks, and the totals.
    """
    CHECKED: tl.constexpr = mend is not None
    blocks = tl.cdiv(lanes, TILING.lanes)
    if TILING.window:
        # Tiles are numbered in the order that they start, so each waits only for those already running.
        ticket = tl.atomic_add(board, 1, sem="relaxed").to(length.dtype)
        block, tile = ticket % blocks, ticket // blocks
        # Room on the board for every level of the look-back's tree.
        room = (2 * tl.cdiv(length, TILING.run * TILING.runs) + 32) * TILING.lanes
        totals, plane = board + 2 + blocks * TILING.lanes + block * room, blocks * room
    else:
        block, tile = tl.program_id(0).to(length.dtype), tl.cast(0, length.dtype)
        totals, plane = 0, 0
    lane = block * TILING.lanes + tl.arange(0, TILING.lanes)
    y = _along(lane, 1 - TILING.runs_axis)
    yin = y < lanes

    if TILING.mends:
        marks = tl.load(board + 2 + lane)
    else:
        marks = _scan_tiles(
            load, combine, store, context, y, yin, length, tile, totals, plane, CHECKED, TILING, OPTIONS
        )
        if CHECKED:
            marks = tl.reduce(marks, TILING.runs_axis, either)
            if TILING.window:
                tl.atomic_or(board + 2 + lane, marks.to(tl.int64), mask=marks != 0, sem="relaxed")
    if CHECKED and not TILING.window:
        if tl.max(marks) == UNSOUND:
            tl.debug_barrier()  # other threads stored to the same places
            unsound = _along(marks == UNSOUND, 1 - TILING.runs_axis)
            mend(load, store, context, y, yin & unsound, length, TILING.reverse, OPTIONS)
