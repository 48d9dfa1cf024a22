"""The recurrence and its outputs: one program for each segment of a sequence and block of channels."""

import triton.language as tl

from tritonops._selective.kernels import exchange, tiles
from tritonops._selective.kernels.recurrence import advance, load_inputs, spread
from tritonops._selective.kernels.tiles import SPAN
from tritonops.runtime.device_functions import widen


@tiles.for_any_layout
def forward_kernel(
    u, delta, A, B, C, D, resets, starts, y, final, checkpoints,
    T: tl.int64, channels: tl.int64, N: tl.int32, segment_steps: tl.int64,
    has_D: tl.int32, has_starts: tl.int32, keeps_final: tl.int32, keeps_checkpoints: tl.int32,
    u_batch: tl.int64, u_step: tl.int64, u_column: tl.int64,
    delta_batch: tl.int64, delta_step: tl.int64, delta_column: tl.int64,
    B_batch: tl.int64, B_step: tl.int64, B_column: tl.int64,
    C_batch: tl.int64, C_step: tl.int64, C_column: tl.int64,
    ADDS: tl.constexpr, STEPS: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    """`starts` has the state before each segment. With ADDS, further blocks of states add to y."""
    sequence, row, start, steps, first, width = tiles.locate(T, channels, segment_steps, TILE)
    plane = tl.cast(channels, tl.int64) * N
    places, C_places = tiles.channel_places(STEPS, TILE), tiles.shared_places(STEPS, TILE)
    us = tiles.window(u, u_batch, u_step, u_column, sequence, start, first, width)
    deltas = tiles.window(delta, delta_batch, delta_step, delta_column, sequence, start, first, width)
    ys = tiles.dense_window(y, T, channels, sequence, start, first, width)
    checkpoints += (sequence * tl.cdiv(T, SPAN) + start // SPAN) * plane
    if resets is not None:
        resets += sequence * T + start
    for low in range(0, N if ADDS else 1, 4 * TILE[1]):
        windows = us, deltas, tiles.window(B, B_batch, B_step, B_column, sequence, start, low, N - low)
        Cs = tiles.window(C, C_batch, C_step, C_column, sequence, start, low, N - low)
        offsets, inside = tiles.state_places(first, width, low, N, TILE)
        rates = tiles.load_rates(A + offsets, inside, TILE)
        state = tiles.load_state(starts + row * plane + offsets, inside & (has_starts != 0), TILE)
        skips = (has_D != 0) & (low == 0)
        skip = tl.load(D + first + places[1], mask=(places[1] < width) & skips, other=0)

        ahead = load_inputs(windows, resets, 0, steps, STEPS, TILE)
        C_ahead = tiles.load_chunk(Cs, C_places, 0, steps)
        for span in range(0, steps, SPAN):
            if keeps_checkpoints:
                tiles.store_state(checkpoints + span // SPAN * plane + offsets, state, inside)
            for t in range(span, tl.minimum(span + SPAN, steps), STEPS):
                inputs, C_chunk = ahead, C_ahead
                ahead = load_inputs(windows, resets, t + STEPS, steps, STEPS, TILE)
                C_ahead = tiles.load_chunk(Cs, C_places, t + STEPS, steps)
                if ADDS:
                    earlier = tiles.load_chunk(ys, places, t, tl.where(low > 0, steps, 0))
                own, shared, bits = spread(inputs, (), (widen(C_chunk),), resets, STEPS, TILE)
                states, terms = advance(state, rates, own, shared, resets, bits)[2], ()
                for i in tl.static_range(STEPS):
                    terms = terms + (tl.sum(states[i] * shared[1][i], 1),)
                state, out = states[STEPS - 1], exchange.sum_over_states(terms)
                out = tl.where(skips, tl.fma(skip, widen(inputs[0]), out), out)
                if ADDS:
                    out += earlier
                tiles.store_chunk(ys, places, t, steps, out)
        if (keeps_final != 0) & (start + steps == T):
            tiles.store_state(final + sequence * plane + offsets, state, inside)
        tl.debug_barrier()
