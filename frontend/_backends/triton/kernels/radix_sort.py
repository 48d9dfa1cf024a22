"""A stable sort of rows, by 8 bits a pass. A program has one span of a row, and a thread for each digit.

A pass counts the digits of each span, sums the counts, and moves the values. The first also notes in
`varying` which bits differ at all, and a pass over none of those does nothing.
"""

import triton
import triton.language as tl

from tritonops.runtime import shared_memory
from tritonops.runtime.device_functions import for_any_size

DIGITS, _WARPS = tl.constexpr(256), tl.constexpr(8)


@triton.jit
def _key(x):
    """Unsigned integers in NumPy's order, in which the zeros are equal, and so are the NaNs."""
    width: tl.constexpr = x.dtype.primitive_bitwidth
    unsigned: tl.constexpr = tl.uint64 if width == 64 else tl.uint32
    bits, sign = x.to(unsigned, bitcast=True), tl.full([], 2 ** (width - 1), unsigned)
    if x.dtype.is_floating():
        return tl.where(x != x, sign + (sign - 1), tl.where(bits >= sign, 0 - bits, bits + sign))
    elif x.dtype.is_int_signed():
        return bits ^ sign
    else:
        return bits


@triton.jit
def _digit(x, shift):
    key = _key(x)
    return (key >> tl.cast(shift, key.dtype)).to(tl.int32) & (DIGITS - 1)


@triton.jit
def _ends(x, out, spare, varying, shift):
    """Whether this pass runs, and what it reads and writes. The last one that runs writes `out`."""
    left = (tl.load(varying).to(tl.uint64) | 1) >> tl.cast(shift, tl.uint64)
    later = 0
    for octet in tl.static_range(1, 8):
        later += ((left >> 8 * octet & 255) != 0).to(tl.int32)
    is_last = later % 2 == 0
    source = tl.where(shift == 0, x, tl.where(is_last, spare, out))
    return (left & 255) != 0, source, tl.where(is_last, out, spare)


@triton.jit
def _span(length, span):
    """This program's row, its place among that row's spans, and where its span starts and ends."""
    spans = tl.cdiv(length, span).to(tl.int32)
    row, place = tl.program_id(0) // spans, tl.program_id(0) % spans
    first = (place * span).to(tl.int32)
    return row.to(tl.int64), place, spans, first, tl.minimum(first + span, length).to(tl.int32)


@for_any_size
def count_digits(
    x, out, spare, varying, counts, length: tl.int64, span: tl.int64, shift: tl.int64, TILE: tl.constexpr
):
    """`counts` is by row, digit and span."""
    runs, source, _ = _ends(x, out, spare, varying, shift)
    bins, digits = shared_memory.allocate(4 * DIGITS), tl.arange(0, DIGITS)
    if runs:
        row, place, spans, first, end = _span(length, span)
        shared_memory.store(bins + 4 * digits, digits * 0)
        tl.debug_barrier()
        model = _key(tl.load(x))
        differences = tl.zeros([TILE], model.dtype)
        for start in range(first, end, TILE):
            column = start + tl.arange(0, TILE)
            values = tl.load(source + row * length + column, mask=column < end, other=0)
            shared_memory.count(bins + 4 * _digit(values, shift), column < end)
            differences |= tl.where(column < end, _key(values) ^ model, 0)
        tl.debug_barrier()
        tl.store(
            counts + (row * DIGITS + digits) * spans + place, shared_memory.load(bins + 4 * digits, tl.int32)
        )
        if shift == 0:
            tl.atomic_or(varying, tl.reduce(differences, 0, _either).to(tl.int64), sem="relaxed")


@triton.jit
def _either(a, b):
    return a | b


@for_any_size
def sum_counts(counts, totals, spans: tl.int64, DIGITS_A_PROGRAM: tl.constexpr, SPANS: tl.constexpr):
    """Each count becomes the sum of the earlier spans'."""
    digit = tl.program_id(0).to(tl.int64) * DIGITS_A_PROGRAM + tl.arange(0, DIGITS_A_PROGRAM)
    place = tl.arange(0, SPANS)[None, :]
    own = tl.load(counts + digit[:, None] * spans + place, mask=place < spans, other=0)
    tl.store(counts + digit[:, None] * spans + place, tl.cumsum(own, 1) - own, mask=place < spans)
    tl.store(totals + digit, tl.sum(own, 1))


@for_any_size
def move(
    x, out, spare, varying, counts, totals, length: tl.int64, span: tl.int64, shift: tl.int64,
    ITEMS: tl.constexpr,
):  # fmt: skip
    """A tile is put in order in shared memory, so that each digit's values are stored side by side."""
    dtype: tl.constexpr = x.dtype.element_ty
    size: tl.constexpr = dtype.primitive_bitwidth // 8
    runs, source, target = _ends(x, out, spare, varying, shift)
    tile = shared_memory.allocate(DIGITS * (size * ITEMS + 4 * _WARPS + 4))
    counters = tile + DIGITS * size * ITEMS  # by warp and digit
    offsets = counters + 4 * _WARPS * DIGITS  # by digit: from a place in the tile to one in the row
    if runs:
        row, place, spans, first, end = _span(length, span)
        source, target, thread = source + row * length, target + row * length, tl.arange(0, DIGITS)
        total = tl.load(totals + row * DIGITS + thread)
        cursor = tl.cumsum(total, 0) - total + tl.load(counts + (row * DIGITS + thread) * spans + place)
        own_counters, lead = counters + thread // 32 * 4 * DIGITS, thread // 32 * 32 * ITEMS + thread % 32
        for start in range(first, end, DIGITS * ITEMS):
            values = ()
            for i in tl.static_range(ITEMS):
                values += (tl.load(source + start + lead + 32 * i, mask=lead + 32 * i < end - start),)
            for warp in tl.static_range(_WARPS):
                shared_memory.store(counters + 4 * (warp * DIGITS + thread), thread * 0)
            tl.debug_barrier()

            ranks = ()  # among the warp's values of that digit, and the digit
            for i in tl.static_range(ITEMS):
                digit = tl.where(lead + 32 * i < end - start, _digit(values[i], shift), DIGITS - 1)
                ranks += (shared_memory.rank(own_counters + 4 * digit, digit) * DIGITS + digit,)
            tl.debug_barrier()

            in_tile, before = thread * 0, ()
            for warp in tl.static_range(_WARPS):
                before += (in_tile,)
                in_tile += shared_memory.load(counters + 4 * (warp * DIGITS + thread), tl.int32)
            begins = tl.cumsum(in_tile, 0) - in_tile
            for warp in tl.static_range(_WARPS):
                shared_memory.store(counters + 4 * (warp * DIGITS + thread), begins + before[warp])
            shared_memory.store(offsets + 4 * thread, cursor - begins)
            cursor += in_tile
            tl.debug_barrier()

            for i in tl.static_range(ITEMS):
                begin = shared_memory.load(own_counters + 4 * (ranks[i] & (DIGITS - 1)), tl.int32)
                shared_memory.store(tile + size * (begin + (ranks[i] >> 8)), values[i])
            tl.debug_barrier()

            for i in tl.static_range(ITEMS):
                slot = i * DIGITS + thread
                value = shared_memory.load(tile + size * slot, dtype)
                offset = shared_memory.load(offsets + 4 * _digit(value, shift), tl.int32)
                tl.store(target + (offset + slot), value, mask=slot < end - start)
