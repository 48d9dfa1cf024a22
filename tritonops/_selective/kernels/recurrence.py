"""A chunk of the recurrence, as every kernel takes it. `resets` is a pointer, or None if there are none."""

import triton
import triton.language as tl

from tritonops._selective.kernels import exchange, tiles
from tritonops.runtime.device_functions import widen


@triton.jit
def load_inputs(windows, resets, t, steps, STEPS: tl.constexpr, TILE: tl.constexpr):
    """Load a chunk of u, delta, B and the resets. They stay raw, as any use would stall on the loads."""
    places, step = tiles.channel_places(STEPS, TILE), tl.arange(0, STEPS)
    return (
        tiles.load_chunk(windows[0], places, t, steps),
        tiles.load_chunk(windows[1], places, t, steps),
        tiles.load_chunk(windows[2], tiles.shared_places(STEPS, TILE), t, steps),
        0 if resets is None else tl.load(resets + t + step, mask=step < steps - t, other=0),
    )


@triton.jit
def spread(inputs, like_u, like_B, resets, STEPS: tl.constexpr, TILE: tl.constexpr):
    """Each step's state tiles of delta, delta * u and `like_u`; of B and `like_B`; and its reset, a bit."""
    u, delta = widen(inputs[0]), widen(inputs[1])
    bits = 0 if resets is None else tl.sum((inputs[3] != 0).to(tl.int32) << tl.arange(0, STEPS), 0)
    own = exchange.spread_channels((delta, delta * u) + like_u, STEPS, TILE)
    return own, exchange.spread_shared((widen(inputs[2]),) + like_B, STEPS, TILE), bits


@triton.jit
def unless_reset(resets, bits, STEP: tl.constexpr, value):
    return value if resets is None else tl.where(bits & (1 << STEP) != 0, 0.0, value)


@triton.jit
def advance(state, rates, own, shared, resets, bits):
    """For each step that was spread: its decay, what is left of the state before it, and its own state."""
    deltas, drives, Bs = own[0], own[1], shared[0]
    decays, remains, states = (), (), ()
    for i in tl.static_range(len(Bs)):
        decay = tl.exp2(deltas[i] * rates)
        remain = unless_reset(resets, bits, i, decay * state)
        state = tl.fma(drives[i], Bs[i], remain)
        decays, remains, states = decays + (decay,), remains + (remain,), states + (state,)
    return decays, remains, states
