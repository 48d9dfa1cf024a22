"""What lets the segments of a long sequence run side by side, in either direction.

Each segment is summed up by what it would leave from a state of zero, and by the decay across it. A short
pass over those gives every segment the state, or the gradient, that enters it.
"""

import triton.language as tl

from tritonops._selective.kernels import tiles
from tritonops._selective.kernels.recurrence import advance, load_inputs, spread, unless_reset
from tritonops.runtime.device_functions import widen

_CUT = tl.constexpr(-1.0)  # in place of the decay across a reset


@tiles.for_any_layout
def summary_kernel(
    u, delta, A, B, resets, leftovers, decays,
    T: tl.int64, channels: tl.int64, N: tl.int32, segment_steps: tl.int64,
    u_batch: tl.int64, u_step: tl.int64, u_column: tl.int64,
    delta_batch: tl.int64, delta_step: tl.int64, delta_column: tl.int64,
    B_batch: tl.int64, B_step: tl.int64, B_column: tl.int64,
    REVERSE: tl.constexpr, STEPS: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    """With REVERSE, pass y's gradient as u, and C as B. The segment taken last needs no summary."""
    sequence, row, start, steps, first, width = tiles.locate(
        T, channels, segment_steps, TILE, REVERSE, 1 - REVERSE
    )
    us = tiles.window(u, u_batch, u_step, u_column, sequence, start, first, width)
    deltas = tiles.window(delta, delta_batch, delta_step, delta_column, sequence, start, first, width)
    if resets is not None:
        resets += sequence * T + start
    last = (steps - 1) // STEPS * STEPS
    for low in range(0, N, 4 * TILE[1]):
        windows = us, deltas, tiles.window(B, B_batch, B_step, B_column, sequence, start, low, N - low)
        offsets, inside = tiles.state_places(first, width, low, N, TILE)
        rates = tiles.load_rates(A + offsets, inside, TILE)
        state, across, any_bits = tl.zeros_like(rates), tl.zeros_like(rates) + 1, 0
        ahead = load_inputs(windows, resets, last if REVERSE else 0, steps, STEPS, TILE)
        for done in range(STEPS, steps + STEPS, STEPS):
            inputs, t = ahead, tl.maximum(last - done, 0) if REVERSE else done
            ahead = load_inputs(windows, resets, t, steps, STEPS, TILE)
            like_u = (widen(inputs[0]),) if REVERSE else ()
            own, shared, bits = spread(inputs, like_u, (), resets, STEPS, TILE)
            each, _, states = advance(state, rates, own, shared, resets, bits)
            if REVERSE:
                for i in tl.static_range(STEPS - 1, -1, -1):
                    state = unless_reset(resets, bits, i, each[i] * tl.fma(own[2][i], shared[0][i], state))
            else:
                state = states[STEPS - 1]
            for i in tl.static_range(STEPS):
                across *= each[i]
            any_bits |= bits
        offsets += row * channels * N
        tiles.store_state(leftovers + offsets, state, inside)
        tiles.store_state(decays + offsets, tl.where(any_bits != 0, _CUT, across), inside)


@tiles.for_any_layout
def carry_kernel(
    given, leftovers, decays, entering, plane: tl.int64, segments: tl.int32, has_given: tl.int32,
    reverse: tl.int32, BLOCK: tl.constexpr, UNROLL: tl.constexpr,
):  # fmt: skip
    """`given` is (batch, plane) and enters the first segment taken. The rest are (batch, segments, plane)."""
    program, blocks = tl.program_id(0).to(tl.int64), tl.cdiv(plane, BLOCK)
    sequence, place = program // blocks, program % blocks * BLOCK + tl.arange(0, BLOCK)
    state = tl.load(given + sequence * plane + place, mask=(place < plane) & (has_given != 0), other=0)
    for done in range(0, segments, UNROLL):
        loaded = ()
        for i in tl.static_range(UNROLL):
            segment = tl.where(reverse != 0, segments - 1 - done - i, done + i)
            at = (sequence * segments + segment) * plane + place
            inside = (place < plane) & (done + i < segments)
            leftover, decay = tl.load(leftovers + at, inside, 0), tl.load(decays + at, inside, 0)
            loaded = loaded + ((at, inside, leftover, decay),)
        for i in tl.static_range(UNROLL):
            at, inside, leftover, decay = loaded[i]
            tl.store(entering + at, state, mask=inside)
            # Zero stays zero even if a growth overflows, as it does step by step.
            state = tl.where((decay == _CUT) | (state == 0), leftover, tl.fma(decay, state, leftover))
