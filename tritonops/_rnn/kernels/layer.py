"""All the steps of one layer, forwards and backwards. The grid's second axis is the direction.

Arrays are dense. Most are (places, directions, ...), where a place is one example at one step: padded
sequences have `batch` places a step, and packed ones those up to `ends[t]`. `carried` is (h and c,
directions, batch, n), in the working dtype. Each loop has one more turn than there are steps. In the turn
that lies outside the sequence no example is live, so it only hands the state over.
"""

import triton
import triton.language as tl

from tritonops._rnn.arguments import BAD_BATCH_SIZE, BAD_LENGTH, BAD_TOTAL
from tritonops._rnn.kernels.cells import gru_slopes, gru_step, lstm_slopes, lstm_step
from tritonops._rnn.kernels.skeleton import arrive, by_gate, count_tiles, held, own, product, tile, wait
from tritonops.runtime.device_functions import for_any_size, multiple, report

_BAD_BATCH_SIZE, _BAD_LENGTH, _BAD_TOTAL = map(tl.constexpr, (BAD_BATCH_SIZE, BAD_LENGTH, BAD_TOTAL))


@triton.jit
def _sizes(steps, batch, n, TILING: tl.constexpr):
    return tl.cast(steps, tl.int64), tl.cast(batch, tl.int64), multiple(tl.cast(n, tl.int32), TILING.vector)


@triton.jit
def _span(t, ends, steps):
    """The first place of a packed step, and how many it has."""
    within = (t >= 0) & (t < steps)
    first = tl.load(ends + t - 1, mask=within & (t > 0), other=0)
    return first, tl.load(ends + t, mask=within, other=0) - first


@triton.jit
def _frame(t, rows, lengths, ends, steps, batch, total):
    """The places of examples at a step, which of them exist, and which are no padding."""
    places, exists = t * batch + rows, (t >= 0) & (t < steps) & (rows < batch)
    if ends is not None:
        first, count = _span(t, ends, steps)
        places = first + rows
        exists &= (rows < count) & (places >= 0) & (places < total)
    live = exists
    if lengths is not None:
        live &= t < tl.load(lengths + rows, mask=rows < batch, other=0)
    return places, exists, live


@triton.jit
def _kept(resets, t, now, following):
    """Where no reset cuts the state between two steps. The flag is that of the later step in time, if any."""
    is_reversed = tl.program_id(1) == 1
    places = tl.where(is_reversed, now[0], following[0])
    matters = tl.where(is_reversed, now[2] & (t > 0), following[2])
    return (tl.load(resets + places, mask=matters, other=0) == 0)[:, None]


@triton.jit
def _spoilt(fault, t, rows, lengths, ends, steps, batch, total):
    """Which examples have a bad length or batch size. It also reports the fault."""
    if lengths is not None:
        given = tl.load(lengths + rows, mask=rows < batch, other=0)
        bad = (given < 0) | (given > steps)
        report(fault, bad, _BAD_LENGTH, given)
    else:
        count, end = _span(t, ends, steps)[1], tl.load(ends + steps - 1, mask=steps > 0, other=0)
        report(fault, (count < 0) | (count > batch), _BAD_BATCH_SIZE, count)
        report(fault, end != total, _BAD_TOTAL, end)
        bad = (rows < batch) & ((count < 0) | (count > batch) | (end != total))
    return bad[:, None]


@triton.jit
def _elements(places, units, n, COUNT: tl.constexpr):
    """The offsets of the first gate, in an array of (places, directions, COUNT, n)."""
    return ((places * tl.num_programs(1) + tl.program_id(1)) * (COUNT * n))[:, None] + units


@triton.jit
def _load_gates(pointer, inside, n, COUNT: tl.constexpr, dtype: tl.constexpr):
    first, second = tl.load(pointer, inside, 0.0).to(dtype), tl.load(pointer + n, inside, 0.0).to(dtype)
    third = tl.load(pointer + 2 * n, inside, 0.0).to(dtype)
    return first, second, third, tl.load(pointer + 3 * n, inside, 0.0).to(dtype) if COUNT == 4 else third


@triton.jit
def _store_gates(pointer, gates, live, inside, n):
    for gate in tl.static_range(len(gates)):
        tl.store(pointer + gate * n, tl.where(live, gates[gate], 0.0), mask=inside)


@for_any_size
def forward_kernel(
    projected, weights, biases, lengths, ends, resets, carried, output, before, sums, cells, fault, counters,
    batch: tl.int64, n: tl.int64, steps: tl.int64, total: tl.int64, GATES: tl.constexpr, TILING: tl.constexpr,
):  # fmt: skip
    """`before` and `cells` get the state that enters each step. Without `sums`, `before` holds two steps."""
    dtype: tl.constexpr = carried.dtype.element_ty
    direction, directions = tl.program_id(1), tl.num_programs(1)
    steps, batch, n = _sizes(steps, batch, n, TILING)
    tiles = count_tiles(batch, n, TILING)
    slab = held(weights + tl.cast(direction * GATES * n, tl.int64) * n, n, n, GATES, TILING)
    for number_of_turn in range(steps + 1):
        turn = tl.cast(number_of_turn, tl.int64)
        t = tl.where(direction == 1, steps - turn, turn - 1)
        for number in range(tl.program_id(0), tiles, tl.num_programs(0)):
            counter, rows, first, units = tile(number, counters, n, TILING)
            now = _frame(t, rows, lengths, ends, steps, batch, total)
            following = _frame(t + 1 - 2 * direction, rows, lengths, ends, steps, batch, total)
            live, mine = now[2][:, None] & (units < n), (rows < batch)[:, None] & (units < n)
            state = carried + (direction * batch + rows)[:, None] * n + units
            h, c = own(state, mine), own(state + directions * batch * n, mine & (GATES == 4))
            if fault is not None:
                bad = _spoilt(fault, t, rows, lengths, ends, steps, batch, total)
                h, c = tl.where(bad, float("nan"), h), tl.where(bad, float("nan"), c)
            x = _load_gates(projected + _elements(now[0], units, n, GATES), live, n, GATES, dtype)
            if biases is not None:
                bias = biases + direction * GATES * n + units + 0 * rows[:, None]
                b = _load_gates(bias, mine, n, GATES, dtype)
                d = _load_gates(bias + directions * GATES * n, mine, n, GATES, dtype)
                if GATES == 4:
                    x = x[0] + b[0] + d[0], x[1] + b[1] + d[1], x[2] + b[2] + d[2], x[3] + b[3] + d[3]
                else:
                    x = x[0] + b[0] + d[0], x[1] + b[1] + d[1], x[2] + b[2], d[2]
            if resets is not None:
                kept = _kept(resets, t, now, following)
            source, target = now[0], following[0]
            if sums is None:
                source, target = turn % 2 * batch + rows, (turn + 1) % 2 * batch + rows

            wait(counter, turn, n, TILING)
            starts = before + (source * directions + direction) * n
            y = by_gate(product(slab, starts, now[2], first, n, n, GATES, TILING))
            if GATES == 4:
                z = x[0] + y[0], x[1] + y[1], x[2] + y[2], x[3] + y[3]
                new_h, new_c = lstm_step(z, c)
            else:
                z = x[0] + y[0], x[1] + y[1], x[2], y[2] if biases is None else x[3] + y[2]
                new_h, new_c = gru_step(z, h), c
            next_h, next_c = tl.where(live, new_h, h), tl.where(live, new_c, c)
            if resets is not None:
                next_h, next_c = tl.where(kept, next_h, 0.0), tl.where(kept, next_c, 0.0)
            handed = tl.where(following[2][:, None], next_h, 0.0)
            tl.store(before + _elements(target, units, n, 1), handed, mask=following[1][:, None] & mine)
            tl.store(state, next_h, mask=mine)
            if GATES == 4:
                tl.store(state + directions * batch * n, next_c, mask=mine)
            arrive(counter)

            # No other program waits for these stores, so they come after `arrive`.
            exists = now[1][:, None] & mine
            tl.store(output + _elements(now[0], units, n, 1), tl.where(live, new_h, 0.0), mask=exists)
            if sums is not None:
                _store_gates(sums + _elements(now[0], units, n, 4), z, live, exists, n)
                if GATES == 4:
                    tl.store(cells + _elements(now[0], units, n, 1), tl.where(live, c, 0.0), mask=exists)


@for_any_size
def backward_kernel(
    incoming, weights, lengths, ends, resets, before, sums, cells, carried, for_inputs, for_products,
    counters, batch: tl.int64, n: tl.int64, steps: tl.int64, total: tl.int64,
    GATES: tl.constexpr, TILING: tl.constexpr,
):  # fmt: skip
    """The weights are transposed. `carried` goes from the final state's gradient to the initial state's.

    It writes the gradients for `projected` and for the state's products, which in an LSTM are the same.
    """
    dtype: tl.constexpr = carried.dtype.element_ty
    direction, directions = tl.program_id(1), tl.num_programs(1)
    steps, batch, n = _sizes(steps, batch, n, TILING)
    tiles = count_tiles(batch, n, TILING)
    slab = held(weights + tl.cast(direction * GATES * n, tl.int64) * n, n, GATES * n, 1, TILING)
    for number_of_turn in range(steps + 1):
        turn = tl.cast(number_of_turn, tl.int64)
        t = tl.where(direction == 1, turn, steps - 1 - turn)
        for number in range(tl.program_id(0), tiles, tl.num_programs(0)):
            counter, rows, first, units = tile(number, counters, n, TILING)
            now = _frame(t, rows, lengths, ends, steps, batch, total)
            following = _frame(t + 1 - 2 * direction, rows, lengths, ends, steps, batch, total)
            live, mine = now[2][:, None] & (units < n), (rows < batch)[:, None] & (units < n)
            state, here = (
                carried + (direction * batch + rows)[:, None] * n + units,
                _elements(now[0], units, n, 1),
            )
            for_h, for_c = own(state, mine), own(state + directions * batch * n, mine & (GATES == 4))
            z = _load_gates(sums + _elements(now[0], units, n, 4), live, n, 4, dtype)
            if GATES == 4:
                slopes = lstm_slopes(z, tl.load(cells + here, live, 0.0))
            else:
                slopes = gru_slopes(z, tl.load(before + here, live, 0.0).to(dtype))
            if incoming is not None:
                for_output = tl.load(incoming + here, live, 0.0).to(dtype)
            if resets is not None:
                kept = _kept(resets, t, now, following)

            wait(counter, turn, n, TILING)
            starts = for_products + (following[0] * directions + direction) * (GATES * n)
            passed = product(slab, starts, following[2], first, n, GATES * n, 1, TILING)
            for_h += tl.where(following[2][:, None], passed, 0.0)
            if resets is not None:
                for_h, for_c = tl.where(kept, for_h, 0.0), tl.where(kept, for_c, 0.0)
            if incoming is not None:
                for_h += for_output
            gates, exists = _elements(now[0], units, n, GATES), now[1][:, None] & mine
            if GATES == 4:
                g = for_c + for_h * slopes[5]
                made = g * slopes[0], g * slopes[1], g * slopes[2], for_h * slopes[4]
                tl.store(state, tl.where(live, 0.0, for_h), mask=mine)
                tl.store(state + directions * batch * n, tl.where(live, g * slopes[3], for_c), mask=mine)
            else:
                made = for_h * slopes[0], for_h * slopes[1], for_h * slopes[3]
                tl.store(state, tl.where(live, for_h * slopes[4], for_h), mask=mine)
            _store_gates(for_products + gates, made, live, exists, n)
            arrive(counter)
            if GATES == 3:
                _store_gates(for_inputs + gates, (made[0], made[1], for_h * slopes[2]), live, exists, n)
