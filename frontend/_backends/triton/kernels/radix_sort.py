"""A stable sort of rows, by 8 bits a pass, in which a tile looks back at the counts of earlier ones.

One kernel counts all the digits, and notes in `varying` which bits differ at all. Then a pass is one launch,
in which a program has a tile, and a thread for each digit. A pass over none of the varying bits does nothing.
"""

import triton
import triton.language as tl

from tritonops.runtime import shared_memory
from tritonops.runtime.device_functions import for_any_size

DIGITS, _WARPS = tl.constexpr(256), tl.constexpr(8)
# A tile's status is 0 until it has its own count. The top bit says that it includes all earlier ones.
_IS_READY, _IS_TOTAL = tl.constexpr(2**30), tl.constexpr(-(2**31))
_LOOK_BACK = tl.constexpr(
    "/* look back */ { .reg .pred p; .reg .b32 status, count; .reg .b64 at; mov.b64 at, $1; mov.b32 $0, 0; "
    "AGAIN: ld.relaxed.gpu.global.b32 status, [at]; setp.eq.b32 p, status, 0; @p bra AGAIN; "
    "and.b32 count, status, 1073741823; add.s32 $0, $0, count; sub.s64 at, at, 1024; "
    "setp.gt.s32 p, status, 0; @p bra AGAIN; }"
)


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
def _passes(varying, shift):
    """Whether this pass runs, and how many later ones do. The first always does. The last writes `out`."""
    left, later = (tl.load(varying).to(tl.uint64) | 1) >> tl.cast(shift, tl.uint64), 0
    for octet in tl.static_range(1, 8):
        later += ((left >> 8 * octet & 255) != 0).to(tl.int32)
    return (left & 255) != 0, later


@triton.jit
def _either(a, b):
    return a | b


@for_any_size
def count_digits(x, scratch, length: tl.int64, span: tl.int64, TILE: tl.constexpr):
    """`scratch` starts as zeros: 2 for `varying`, a ticket for each pass, then from 256 on the totals."""
    passes: tl.constexpr = x.dtype.element_ty.primitive_bitwidth // 8
    spans, digits = tl.cdiv(length, span).to(tl.int32), tl.arange(0, DIGITS)
    row, first = (tl.program_id(0) // spans).to(tl.int64), (tl.program_id(0) % spans * span).to(tl.int32)
    end, bins = tl.minimum(first + span, length).to(tl.int32), shared_memory.allocate(4 * DIGITS * passes)
    for i in tl.static_range(passes):
        shared_memory.store(bins + 4 * (i * DIGITS + digits), digits * 0)
    tl.debug_barrier()
    model = _key(tl.load(x))
    differences = tl.zeros([TILE], model.dtype)
    for start in range(first, end, TILE):
        column = start + tl.arange(0, TILE)
        keys = _key(tl.load(x + row * length + column, mask=column < end, other=0))
        for i in tl.static_range(passes):
            shared_memory.count(bins + 4 * (i * DIGITS + (keys >> 8 * i & 255).to(tl.int32)), column < end)
        differences |= tl.where(column < end, keys ^ model, 0)
    tl.debug_barrier()
    for i in tl.static_range(passes):
        count = shared_memory.load(bins + 4 * (i * DIGITS + digits), tl.int32)
        tl.atomic_add(scratch + (1 + row * passes + i) * DIGITS + digits, count, count > 0, sem="relaxed")
    varying = scratch.to(tl.pointer_type(tl.int64))
    tl.atomic_or(varying, tl.reduce(differences, 0, _either).to(tl.int64), sem="relaxed")


@triton.jit
def _last_in_order(dtype: tl.constexpr):
    if dtype.is_floating():
        return tl.full([], float("nan"), dtype)
    else:
        return tl.full([], dtype.get_int_max_value(), dtype)


@for_any_size
def move(
    x, out, spare, places, spare_places, scratch, rows: tl.int64, length: tl.int64, turn: tl.int64,
    ITEMS: tl.constexpr, WITH_PLACES: tl.constexpr,
):  # fmt: skip
    """A tile is put in order in shared memory, so that each digit's values are stored side by side.

    After the totals, `scratch` has each pass's statuses. `places` gets the columns the values came from.
    """
    dtype: tl.constexpr = x.dtype.element_ty
    size: tl.constexpr = dtype.primitive_bitwidth // 8
    shift, thread = 8 * tl.cast(turn, tl.int32), tl.arange(0, DIGITS)
    runs, later = _passes(scratch.to(tl.pointer_type(tl.int64)), shift)
    tile = shared_memory.allocate(DIGITS * (size * ITEMS + 4 * _WARPS + 4))
    counters = tile + DIGITS * size * ITEMS  # by warp and digit
    offsets = counters + 4 * _WARPS * DIGITS  # by digit: from a slot of the tile to a column of the row
    if runs:
        # Tiles go by ticket, not by program id, so that any tile that this one waits for has started.
        ticket, tiles = (
            tl.atomic_add(scratch + 2 + turn, 1, sem="relaxed"),
            tl.cdiv(length, DIGITS * ITEMS).to(tl.int32),
        )
        row, start = (ticket // tiles).to(tl.int64), ticket % tiles * DIGITS * ITEMS
        left, lead = (length - start).to(tl.int32), thread // 32 * 32 * ITEMS + thread % 32
        source = tl.where(shift == 0, x, tl.where(later % 2 == 0, spare, out)) + row * length + start
        values = ()
        for i in tl.static_range(ITEMS):
            values += (
                tl.load(source + lead + 32 * i, mask=lead + 32 * i < left, other=_last_in_order(dtype)),
            )
        own_counters = counters + thread // 32 * 4 * DIGITS
        for warp in tl.static_range(_WARPS):
            shared_memory.store(counters + 4 * (warp * DIGITS + thread), thread * 0)
        tl.debug_barrier()

        ranks = ()  # among the warp's values of that digit, and the digit
        for i in tl.static_range(ITEMS):
            digit = _digit(values[i], shift)
            ranks += (shared_memory.rank(own_counters + 4 * digit, digit) * DIGITS + digit,)
        tl.debug_barrier()

        in_tile, before = thread * 0, ()
        for warp in tl.static_range(_WARPS):
            before += (in_tile,)
            in_tile += shared_memory.load(counters + 4 * (warp * DIGITS + thread), tl.int32)
        status = scratch + (1 + rows * size + (turn * rows * tiles + ticket)) * DIGITS + thread
        tl.store(status, in_tile | _IS_READY, mask=start > 0, cache_modifier=".cg")
        begins = tl.cumsum(in_tile, 0) - in_tile
        for warp in tl.static_range(_WARPS):
            shared_memory.store(counters + 4 * (warp * DIGITS + thread), begins + before[warp])
        tl.debug_barrier()

        slots = ()
        for i in tl.static_range(ITEMS):
            slots += (
                (ranks[i] >> 8) + shared_memory.load(own_counters + 4 * (ranks[i] & (DIGITS - 1)), tl.int32),
            )
            shared_memory.store(tile + size * slots[i], values[i])
        if start == 0:
            total = tl.load(scratch + (1 + row * size + turn) * DIGITS + thread)
            cursor = tl.cumsum(total, 0) - total
        else:
            cursor = tl.inline_asm_elementwise(
                _LOOK_BACK, "=r,l", [(status - DIGITS).to(tl.int64)], tl.int32, False, 1
            )
        tl.store(status, (cursor + in_tile) | _IS_TOTAL, cache_modifier=".cg")
        shared_memory.store(offsets + 4 * thread, cursor - begins)
        tl.debug_barrier()

        target, columns = tl.where(later % 2 == 0, out, spare) + row * length, ()
        for i in tl.static_range(ITEMS):
            slot = i * DIGITS + thread
            value = shared_memory.load(tile + size * slot, dtype)
            columns += (slot + shared_memory.load(offsets + 4 * _digit(value, shift), tl.int32),)
            tl.store(target + columns[i], value, mask=slot < left)

        if WITH_PLACES:
            tl.debug_barrier()
            earlier = tl.where(later % 2 == 0, spare_places, places) + row * length + start
            values = ()
            for i in tl.static_range(ITEMS):
                at = lead + 32 * i
                values += (tl.load(earlier + at, mask=(at < left) & (shift > 0), other=start + at),)
            for i in tl.static_range(ITEMS):
                shared_memory.store(tile + 4 * slots[i], values[i])
            tl.debug_barrier()
            moved = tl.where(later % 2 == 0, places, spare_places) + row * length
            for i in tl.static_range(ITEMS):
                slot = i * DIGITS + thread
                tl.store(moved + columns[i], shared_memory.load(tile + 4 * slot, tl.int32), mask=slot < left)
