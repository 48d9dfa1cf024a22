"""The recurrence of the GRU, forwards and backwards.

A step has two phases, as the candidate's product needs the reset gates of all units. Weights have a row for
each output.

Arrays that the kernels write are dense, in the working dtype. `pitch` is the distance between their
steps: zero for those of which only the latest is kept.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from tritonops._rnn.kernels.skeleton import arrive, count_tiles, held, own, product, sigmoid, tile, wait
from tritonops.runtime.device_functions import for_any_size, multiple


@triton.jit
def _tile(number, counters, batch, n, TILING: tl.constexpr):
    """The results of `tile`, and the offsets and the mask of its elements within one step."""
    counter, rows, first, columns = tile(number, counters, n, TILING)
    return counter, rows, first, columns, rows[:, None] * n + columns, (rows < batch)[:, None] & (columns < n)


@triton.jit
def _product(vectors, weights, rows, first, batch, n, TILING: tl.constexpr):
    return product(weights, vectors + rows * n, rows < batch, first, n, n, 1, TILING)


@triton.jit
def _strided(pointer, t, rows, columns, strides, inside, dtype: tl.constexpr):
    places = t * strides[0] + rows[:, None] * strides[1] + columns.to(tl.int64) * strides[2]
    return tl.load(pointer + places, mask=inside).to(dtype)


@for_any_size
def gru_forward_kernel(
    xs, xu, xr, Ws, Wu, Wr, states, updates, resets, candidates, gated, counters,
    batch: tl.int64, n: tl.int64, steps: tl.int64, pitch: tl.int64, state_pitch: tl.int64,
    s0: tl.int64, s1: tl.int64, s2: tl.int64, u0: tl.int64, u1: tl.int64, u2: tl.int64,
    r0: tl.int64, r1: tl.int64, r2: tl.int64, TILING: tl.constexpr,
):  # fmt: skip
    """`states` starts with the initial one. `gated` is the state times the reset gate."""
    dtype: tl.constexpr = states.dtype.element_ty
    n = multiple(tl.cast(n, tl.int32), TILING.vector)
    pitch = multiple(tl.cast(pitch, tl.int64), TILING.vector)
    state_pitch = multiple(tl.cast(state_pitch, tl.int64), TILING.vector)
    tiles = count_tiles(batch, n, TILING)
    Ws, Wu, Wr = held(Ws, n, n, 1, TILING), held(Wu, n, n, 1, TILING), held(Wr, n, n, 1, TILING)
    for step in range(steps):
        t = tl.cast(step, tl.int64)
        state, now = states + t * state_pitch, t * pitch
        for number in range(tl.program_id(0), tiles, tl.num_programs(0)):
            counter, rows, first, columns, mine, inside = _tile(number, counters, batch, n, TILING)
            u = _strided(xu, t, rows, columns, (u0, u1, u2), inside, dtype)
            r = _strided(xr, t, rows, columns, (r0, r1, r2), inside, dtype)
            h = own(state + mine, inside)
            wait(counter, 2 * t, n, TILING)
            r = sigmoid(r + _product(state, Wr, rows, first, batch, n, TILING))
            u = sigmoid(u + _product(state, Wu, rows, first, batch, n, TILING))
            tl.store(gated + now + mine, h * r, mask=inside)
            tl.store(resets + now + mine, r, mask=inside)
            tl.store(updates + now + mine, u, mask=inside)
            arrive(counter)
        for number in range(tl.program_id(0), tiles, tl.num_programs(0)):
            counter, rows, first, columns, mine, inside = _tile(number, counters, batch, n, TILING)
            c = _strided(xs, t, rows, columns, (s0, s1, s2), inside, dtype)
            h, u = own(state + mine, inside), own(updates + now + mine, inside)
            wait(counter, 2 * t + 1, n, TILING)
            c = libdevice.tanh(c + _product(gated + now, Ws, rows, first, batch, n, TILING))
            tl.store(state + state_pitch + mine, u * c + (1 - u) * h, mask=inside)
            tl.store(candidates + now + mine, c, mask=inside)
            arrive(counter)


@for_any_size
def gru_backward_kernel(
    incoming, Ws, Wu, Wr, states, updates, resets, candidates, carried, gxs, gxu, gxr, counters,
    batch: tl.int64, n: tl.int64, steps: tl.int64, g0: tl.int64, g1: tl.int64, g2: tl.int64,
    TILING: tl.constexpr,
):  # fmt: skip
    """`incoming` is the gradient for every state, or None.

    `carried` starts as the gradient for the last state alone, and ends as that for the initial one.
    """
    dtype: tl.constexpr = states.dtype.element_ty
    n = multiple(tl.cast(n, tl.int32), TILING.vector)
    pitch = tl.cast(batch, tl.int64) * n
    tiles = count_tiles(batch, n, TILING)
    Ws, Wu, Wr = held(Ws, n, n, 1, TILING), held(Wu, n, n, 1, TILING), held(Wr, n, n, 1, TILING)
    for step in range(steps + 1):
        done = tl.cast(step, tl.int64)
        t = steps - 1 - done
        now = t * pitch
        for number in range(tl.program_id(0), tiles, tl.num_programs(0)):
            counter, rows, first, columns, mine, inside = _tile(number, counters, batch, n, TILING)
            g, exists = own(carried + mine, inside), inside & (t >= 0)
            if incoming is not None:
                g += tl.where(exists, _strided(incoming, t, rows, columns, (g0, g1, g2), exists, dtype), 0.0)
            h, u = tl.load(states + now + mine, mask=exists), tl.load(updates + now + mine, mask=exists)
            c = tl.load(candidates + now + mine, mask=exists)
            if done > 0:
                wait(counter, 2 * done, n, TILING)
                g += _product(gxu + now + pitch, Wu, rows, first, batch, n, TILING)
                g += _product(gxr + now + pitch, Wr, rows, first, batch, n, TILING)
            tl.debug_barrier()  # threads that share an element have all read it
            tl.store(gxs + now + mine, g * u * (1 - c * c), mask=exists)
            tl.store(gxu + now + mine, g * (c - h) * u * (1 - u), mask=exists)
            tl.store(carried + mine, tl.where(exists, g * (1 - u), g), mask=inside)
            arrive(counter)
        for number in range(tl.program_id(0), tl.where(t >= 0, tiles, 0), tl.num_programs(0)):
            counter, rows, first, columns, mine, inside = _tile(number, counters, batch, n, TILING)
            h, r = tl.load(states + now + mine, mask=inside), tl.load(resets + now + mine, mask=inside)
            g = own(carried + mine, inside)
            wait(counter, 2 * done + 1, n, TILING)
            e = _product(gxs + now, Ws, rows, first, batch, n, TILING)
            tl.store(gxr + now + mine, e * h * r * (1 - r), mask=inside)
            tl.store(carried + mine, g + e * r, mask=inside)
            arrive(counter)
