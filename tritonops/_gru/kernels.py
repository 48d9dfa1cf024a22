"""The recurrence of the GRU, forwards and backwards.

A step has two phases, each a product with a whole row of what the phase before it made. A tile is ROWS
examples by COLUMNS units, and the tiles of one block of examples meet at a counter after every phase.
Programs take their tiles phase by phase, so any number of them will do, if all are resident at once.

Arrays that the kernels write are dense, in the working dtype. `pitch` is the distance between their
steps: zero for those of which only the latest is kept.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice

_NUMBERS = ["steps", "batch", "n", "pitch", "state_pitch", *(f"{x}{i}" for x in "surg" for i in range(3))]


@triton.jit
def _tile(number, batch, n, TILING: tl.constexpr):
    """Its block of examples, their rows, its columns, and where its elements lie within one step."""
    across = tl.cdiv(n, TILING.columns)
    block = number // across
    rows = block * TILING.rows + tl.arange(0, TILING.rows).to(tl.int64)
    columns = number % across * TILING.columns + tl.arange(0, TILING.columns)
    return block, rows, columns, rows[:, None] * n + columns, (rows < batch)[:, None] & (columns < n)


@triton.jit
def _wait(counter, phase, n, TILING: tl.constexpr):
    """Until every tile of the block has finished all earlier phases."""
    while tl.atomic_add(counter, 0, sem="acquire") < phase * tl.cdiv(n, TILING.columns):
        pass


@triton.jit
def _arrive(counter):
    tl.debug_barrier()  # every thread's stores come before the release
    tl.atomic_add(counter, 1, sem="release")


@triton.jit
def _inner(start, TILING: tl.constexpr):
    """A stretch of the products' inner axis, as [splits, depth]."""
    return start + tl.arange(0, TILING.splits)[:, None] * TILING.depth + tl.arange(0, TILING.depth)


@triton.jit
def _slab(weights, start, columns, n, TILING: tl.constexpr):
    inner = _inner(start, TILING)[:, :, None]
    return tl.load(weights + inner.to(tl.int64) * n + columns, mask=(inner < n) & (columns < n), other=0.0)


@triton.jit
def _add_product(total, vectors, slab, start, rows, batch, n, TILING: tl.constexpr):
    inner = _inner(start, TILING)[:, None, :]
    inside = (rows < batch)[:, None] & (inner < n)
    part = tl.load(vectors + rows[:, None] * n + inner, mask=inside, other=0.0, cache_modifier=".cg")
    return tl.dot(part, slab, total, input_precision="ieee", out_dtype=total.dtype)


@triton.jit
def _product(vectors, weights, first_slab, rows, columns, batch, n, TILING: tl.constexpr):
    """If one slab holds all its weights, that was loaded before the wait, to hide its latency."""
    total = tl.full([TILING.splits, TILING.rows, TILING.columns], 0, first_slab.dtype)
    if TILING.loops:
        for start in tl.range(0, n, TILING.splits * TILING.depth, num_stages=3):
            slab = _slab(weights, start, columns, n, TILING)
            total = _add_product(total, vectors, slab, start, rows, batch, n, TILING)
    else:
        total = _add_product(total, vectors, first_slab, 0, rows, batch, n, TILING)
    return tl.sum(total, 0)


@triton.jit
def _strided(pointer, t, rows, columns, strides, inside, dtype: tl.constexpr):
    places = t * strides[0] + rows[:, None] * strides[1] + columns.to(tl.int64) * strides[2]
    return tl.load(pointer + places, mask=inside).to(dtype)


@triton.jit
def _own(places, inside):
    """Values that this program stored in an earlier phase, perhaps from other threads."""
    return tl.load(places, mask=inside, cache_modifier=".cg")


@triton.jit
def _sigmoid(x):
    return 1 / (1 + libdevice.exp(0 - x))


@triton.jit(do_not_specialize=_NUMBERS)
def gru_forward_kernel(
    xs, xu, xr, Ws, Wu, Wr, states, updates, resets, candidates, gated, counters,
    steps: tl.int64, batch: tl.int32, n: tl.int32, pitch: tl.int64, state_pitch: tl.int64,
    s0: tl.int64, s1: tl.int64, s2: tl.int64, u0: tl.int64, u1: tl.int64, u2: tl.int64,
    r0: tl.int64, r1: tl.int64, r2: tl.int64, TILING: tl.constexpr,
):  # fmt: skip
    """`states` starts with the initial one. `gated` is the state times the reset gate."""
    dtype: tl.constexpr = states.dtype.element_ty
    n = tl.cast(n, tl.int32) * TILING.vector
    pitch, state_pitch = (
        tl.cast(pitch, tl.int64) * TILING.vector,
        tl.cast(state_pitch, tl.int64) * TILING.vector,
    )
    tiles = tl.cdiv(batch, TILING.rows) * tl.cdiv(n, TILING.columns)
    for step in range(steps):
        t = tl.cast(step, tl.int64)
        state, now = states + t * state_pitch, t * pitch
        for number in range(tl.program_id(0), tiles, tl.num_programs(0)):
            block, rows, columns, mine, inside = _tile(number, batch, n, TILING)
            u = _strided(xu, t, rows, columns, (u0, u1, u2), inside, dtype)
            r = _strided(xr, t, rows, columns, (r0, r1, r2), inside, dtype)
            update_slab, reset_slab = _slab(Wu, 0, columns, n, TILING), _slab(Wr, 0, columns, n, TILING)
            h = _own(state + mine, inside)
            _wait(counters + block * 16, 2 * t, n, TILING)
            r = _sigmoid(r + _product(state, Wr, reset_slab, rows, columns, batch, n, TILING))
            u = _sigmoid(u + _product(state, Wu, update_slab, rows, columns, batch, n, TILING))
            tl.store(gated + now + mine, h * r, mask=inside)
            tl.store(resets + now + mine, r, mask=inside)
            tl.store(updates + now + mine, u, mask=inside)
            _arrive(counters + block * 16)
        for number in range(tl.program_id(0), tiles, tl.num_programs(0)):
            block, rows, columns, mine, inside = _tile(number, batch, n, TILING)
            c = _strided(xs, t, rows, columns, (s0, s1, s2), inside, dtype)
            slab = _slab(Ws, 0, columns, n, TILING)
            h, u = _own(state + mine, inside), _own(updates + now + mine, inside)
            _wait(counters + block * 16, 2 * t + 1, n, TILING)
            c = libdevice.tanh(c + _product(gated + now, Ws, slab, rows, columns, batch, n, TILING))
            tl.store(state + state_pitch + mine, u * c + (1 - u) * h, mask=inside)
            tl.store(candidates + now + mine, c, mask=inside)
            _arrive(counters + block * 16)


@triton.jit(do_not_specialize=_NUMBERS)
def gru_backward_kernel(
    incoming, Ws, Wu, Wr, states, updates, resets, candidates, carried, gxs, gxu, gxr, counters,
    steps: tl.int64, batch: tl.int32, n: tl.int32, g0: tl.int64, g1: tl.int64, g2: tl.int64,
    TILING: tl.constexpr,
):  # fmt: skip
    """The weights are transposed. `incoming` is the gradient for every state, or None.

    `carried` starts as the gradient for the last state alone, and ends as that for the initial one.
    """
    dtype: tl.constexpr = states.dtype.element_ty
    n = tl.cast(n, tl.int32) * TILING.vector
    pitch = tl.cast(batch, tl.int64) * n
    tiles = tl.cdiv(batch, TILING.rows) * tl.cdiv(n, TILING.columns)
    for step in range(steps + 1):
        done = tl.cast(step, tl.int64)
        t = steps - 1 - done
        now = t * pitch
        for number in range(tl.program_id(0), tiles, tl.num_programs(0)):
            block, rows, columns, mine, inside = _tile(number, batch, n, TILING)
            g, exists = _own(carried + mine, inside), inside & (t >= 0)
            if incoming is not None:
                g += tl.where(exists, _strided(incoming, t, rows, columns, (g0, g1, g2), exists, dtype), 0.0)
            h, u = tl.load(states + now + mine, mask=exists), tl.load(updates + now + mine, mask=exists)
            c = tl.load(candidates + now + mine, mask=exists)
            if done > 0:
                update_slab, reset_slab = _slab(Wu, 0, columns, n, TILING), _slab(Wr, 0, columns, n, TILING)
                _wait(counters + block * 16, 2 * done, n, TILING)
                g += _product(gxu + now + pitch, Wu, update_slab, rows, columns, batch, n, TILING)
                g += _product(gxr + now + pitch, Wr, reset_slab, rows, columns, batch, n, TILING)
            tl.debug_barrier()  # threads that share an element have all read it
            tl.store(gxs + now + mine, g * u * (1 - c * c), mask=exists)
            tl.store(gxu + now + mine, g * (c - h) * u * (1 - u), mask=exists)
            tl.store(carried + mine, tl.where(exists, g * (1 - u), g), mask=inside)
            _arrive(counters + block * 16)
        for number in range(tl.program_id(0), tl.where(t >= 0, tiles, 0), tl.num_programs(0)):
            block, rows, columns, mine, inside = _tile(number, batch, n, TILING)
            h, r = tl.load(states + now + mine, mask=inside), tl.load(resets + now + mine, mask=inside)
            g, slab = _own(carried + mine, inside), _slab(Ws, 0, columns, n, TILING)
            _wait(counters + block * 16, 2 * done + 1, n, TILING)
            e = _product(gxs + now, Ws, slab, rows, columns, batch, n, TILING)
            tl.store(gxr + now + mine, e * h * r * (1 - r), mask=inside)
            tl.store(carried + mine, g + e * r, mask=inside)
            _arrive(counters + block * 16)
