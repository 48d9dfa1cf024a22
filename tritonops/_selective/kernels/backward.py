"""The gradients: one program for each segment of a sequence and block of channels, from its last step back.

States are found again from the checkpoints, never by dividing. For each span between two checkpoints, a
program first saves the state before each chunk (a note) in scratch memory that stays in the cache. It then
takes the chunks last first, each forward and backward in registers.

Sums over channels and over time leave as one part for each program, to be added in a fixed order.
"""

import triton
import triton.language as tl

from tritonops._selective.kernels import exchange, tiles
from tritonops._selective.kernels.recurrence import advance, load_inputs, spread, unless_reset
from tritonops._selective.kernels.tiles import SPAN
from tritonops.runtime.device_functions import widen
from tritonops.runtime.logarithms import LN_2


@triton.jit
def _note_places(scratch, count, TILE: tl.constexpr):
    """Pointers to the program's first note. A thread's states are adjacent, and move 16 bytes at a time."""
    BYTES: tl.constexpr = scratch.dtype.element_ty.primitive_bitwidth // 8
    VECTOR: tl.constexpr = min(TILE[1], 16 // BYTES)
    SIZE: tl.constexpr = TILE[0] * TILE[1] * TILE[2]
    first = tl.multiple_of(scratch + tl.program_id(0).to(tl.int64) * count * SIZE, VECTOR * BYTES)
    return first + (tl.arange(0, SIZE // VECTOR)[:, None] * VECTOR + tl.arange(0, VECTOR)[None, :])


@triton.jit
def _note(notes, state, mask):
    THREADS: tl.constexpr = state.shape[2]
    vectors = state.reshape(notes.shape[0] // THREADS, notes.shape[1], THREADS).permute(0, 2, 1)
    tl.store(notes, vectors.reshape(notes.shape), mask=mask)


@triton.jit
def _noted_state(note, TILE: tl.constexpr):
    vectors = note.reshape(note.shape[0] // TILE[2], TILE[2], note.shape[1])
    return vectors.permute(0, 2, 1).reshape(TILE[0], TILE[1], TILE[2])


@triton.jit
def _note_states(
    notes, state, rates, windows, resets, span, last,
    STEPS: tl.constexpr, STRIDE: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    """Store the states before the chunks from `span` to `last`. STRIDE steps are loaded at once."""
    tl.debug_barrier()
    _note(notes, state, None)
    ahead = load_inputs(windows, resets, span, last, STRIDE, TILE)
    for t in range(span, last, STRIDE):
        inputs, ahead = ahead, load_inputs(windows, resets, t + STRIDE, last, STRIDE, TILE)
        own, shared, bits = spread(inputs, (), (), resets, STRIDE, TILE)
        states = advance(state, rates, own, shared, resets, bits)[2]
        for i in tl.static_range(STEPS, STRIDE + 1, STEPS):
            _note(notes + (t + i - span) // STEPS * state.numel, states[i - 1], t + i <= last)
        state = states[STRIDE - 1]
    tl.debug_barrier()


@triton.jit
def _load_outputs(gs, Cs, t, steps, STEPS: tl.constexpr, TILE: tl.constexpr):
    g = tiles.load_chunk(gs, tiles.channel_places(STEPS, TILE), t, steps)
    return g, tiles.load_chunk(Cs, tiles.shared_places(STEPS, TILE), t, steps)


@triton.jit
def _retreat(state, carried, for_A, rates, inputs, outputs, resets, STEPS: tl.constexpr, TILE: tl.constexpr):
    """Go back through a chunk. `carried` goes from the gradient for the state after it to that before."""
    own, shared, bits = spread(inputs, (widen(outputs[0]),), (widen(outputs[1]),), resets, STEPS, TILE)
    deltas, drives, gs = own
    Bs, Cs = shared
    decays, remains, states = advance(state, rates, own, shared, resets, bits)
    for_C, for_B, for_drive, for_exponent = (), (), (), ()
    for i in tl.static_range(STEPS):
        for_C = for_C + (tl.sum(gs[i] * states[i], 0),)
    for i in tl.static_range(STEPS - 1, -1, -1):
        for_state = tl.fma(gs[i], Cs[i], carried)
        carried = unless_reset(resets, bits, i, decays[i] * for_state)
        slope = for_state * remains[i]
        for_A = tl.fma(slope, deltas[i], for_A)
        for_exponent = (tl.sum(slope * rates, 1),) + for_exponent
        for_drive = (tl.sum(for_state * Bs[i], 1),) + for_drive
        for_B = (tl.sum(for_state * drives[i], 0),) + for_B
    for_drive, for_exponent = exchange.sum_over_states(for_drive), exchange.sum_over_states(for_exponent)
    return carried, for_A, for_drive, for_exponent, exchange.sum_over_channels(for_B, for_C)


@tiles.for_any_layout
def backward_kernel(
    u, delta, A, B, C, D, resets, checkpoints, g, ends, scratch,
    for_u, for_delta, for_A, for_BC, for_D, for_initial,
    T: tl.int64, channels: tl.int64, N: tl.int32, segment_steps: tl.int64,
    has_D: tl.int32, has_ends: tl.int32, note_count: tl.int32,
    u_batch: tl.int64, u_step: tl.int64, u_column: tl.int64,
    delta_batch: tl.int64, delta_step: tl.int64, delta_column: tl.int64,
    B_batch: tl.int64, B_step: tl.int64, B_column: tl.int64,
    C_batch: tl.int64, C_step: tl.int64, C_column: tl.int64,
    g_batch: tl.int64, g_step: tl.int64, g_column: tl.int64,
    ADDS: tl.constexpr, STEPS: tl.constexpr, STRIDE: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    """`ends` has the gradient for each segment's last state. `for_BC` is (batch, blocks, 2, T, N)."""
    BLOCK: tl.constexpr = TILE[0] * TILE[2] // 4
    sequence, row, start, steps, first, width = tiles.locate(T, channels, segment_steps, TILE)
    plane, places = tl.cast(channels, tl.int64) * N, tiles.channel_places(STEPS, TILE)
    us = tiles.window(u, u_batch, u_step, u_column, sequence, start, first, width)
    deltas = tiles.window(delta, delta_batch, delta_step, delta_column, sequence, start, first, width)
    gs = tiles.window(g, g_batch, g_step, g_column, sequence, start, first, width)
    for_us = tiles.dense_window(for_u, T, channels, sequence, start, first, width)
    for_deltas = tiles.dense_window(for_delta, T, channels, sequence, start, first, width)
    checkpoints += (sequence * tl.cdiv(T, SPAN) + start // SPAN) * plane
    notes = _note_places(scratch, note_count, TILE)
    if resets is not None:
        resets += sequence * T + start
    BC_places, is_C = exchange.sum_places(STEPS, TILE)
    part = (sequence * tl.cdiv(channels, BLOCK) + first // BLOCK) * 2 + is_C

    for low in range(0, N if ADDS else 1, 4 * TILE[1]):
        windows = us, deltas, tiles.window(B, B_batch, B_step, B_column, sequence, start, low, N - low)
        Cs = tiles.window(C, C_batch, C_step, C_column, sequence, start, low, N - low)
        for_BCs = tiles.dense_window(for_BC, T, N, part, start, low, N - low)
        offsets, inside = tiles.state_places(first, width, low, N, TILE)
        rates = tiles.load_rates(A + offsets, inside, TILE)
        carried = tiles.load_state(ends + row * plane + offsets, inside & (has_ends != 0), TILE)
        skips = (has_D != 0) & (low == 0)
        skip = tl.load(D + first + places[1], mask=(places[1] < width) & skips, other=0)
        A_sums, D_sums = tl.zeros_like(rates), tl.zeros_like(skip)

        last = (steps - 1) // STEPS * STEPS
        inputs_ahead = load_inputs(windows, resets, last, steps, STEPS, TILE)
        outputs_ahead = _load_outputs(gs, Cs, last, steps, STEPS, TILE)
        for span in range(last // SPAN * SPAN, -1, -SPAN):
            state = tiles.load_state(checkpoints + span // SPAN * plane + offsets, inside, TILE)
            _note_states(notes, state, rates, windows, resets, span, last, STEPS, STRIDE, TILE)
            state_ahead = tl.load(notes + (last - span) // STEPS * notes.numel)
            for t in range(last, span - 1, -STEPS):
                inputs, outputs, state = inputs_ahead, outputs_ahead, _noted_state(state_ahead, TILE)
                limit = tl.where(t > 0, steps, -STEPS)  # nothing is loaded before the first chunk
                inputs_ahead = load_inputs(windows, resets, t - STEPS, limit, STEPS, TILE)
                outputs_ahead = _load_outputs(gs, Cs, t - STEPS, limit, STEPS, TILE)
                state_ahead = tl.load(notes + tl.maximum(t - STEPS - span, 0) // STEPS * notes.numel)
                if ADDS:
                    earlier_u = tiles.load_chunk(for_us, places, t, tl.where(low > 0, steps, 0))
                    earlier_delta = tiles.load_chunk(for_deltas, places, t, tl.where(low > 0, steps, 0))
                carried, A_sums, for_drive, for_exponent, BC_sums = _retreat(
                    state, carried, A_sums, rates, inputs, outputs, resets, STEPS, TILE
                )
                u_chunk, g_chunk = widen(inputs[0]), widen(outputs[0])
                D_sums += g_chunk * u_chunk
                u_sums = for_drive * widen(inputs[1])
                u_sums = tl.where(skips, tl.fma(skip, g_chunk, u_sums), u_sums)
                delta_sums = for_drive * u_chunk + for_exponent * tl.full([], LN_2, rates.dtype)
                if ADDS:
                    u_sums, delta_sums = u_sums + earlier_u, delta_sums + earlier_delta
                tiles.store_chunk(for_us, places, t, steps, u_sums)
                tiles.store_chunk(for_deltas, places, t, steps, delta_sums)
                tiles.store_chunk(for_BCs, BC_places, t, steps, BC_sums)
            last = span - STEPS

        tiles.store_state(for_A + row * plane + offsets, A_sums, inside)
        tiles.store_state(for_initial + sequence * plane + offsets, carried, inside & (start == 0))
        channel, D_total = tl.arange(0, BLOCK), exchange.sum_over_steps(D_sums, TILE)
        tl.store(for_D + row * channels + first + channel, D_total, mask=(channel < width) & (low == 0))
