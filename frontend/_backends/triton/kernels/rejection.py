"""NumPy's methods that reject some words: mark the places, count the successes, and pack their results.

METHOD is "lemire" or "masked" for integers of BITS bits, "polar", or the ziggurat "normal" or "exponential".
`scratch` has a row for each name below, with an entry for every 32 places. `size` is a multiple of 128.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from frontend._backends.triton.kernels import marks, ziggurat
from tritonops.runtime.device_functions import for_any_size

# Marked places; those that succeed; those that start an attempt; and earlier successes in their group.
# A group is the places of one program of `count`. The last row has a total for each group, or -1 if rounding
# could have changed one of its decisions (a "doubt", see `ziggurat`).
_MARKED, _KEPT, _STARTS, _BEFORE, _TOTALS = (tl.constexpr(row) for row in range(5))
_LANES = tl.constexpr(64)
_GROUP = tl.constexpr(4 * (_LANES.value - 1))  # entries. The first lane repeats the last of the group before


@triton.jit
def _row(scratch, size, row: tl.constexpr):
    return scratch + row * (size // 32)


@triton.jit
def _integer(words, place, inside, choices, limit, METHOD: tl.constexpr, BITS: tl.constexpr):
    """An integer, and whether it is accepted. `limit` is Lemire's threshold, or the largest masked value."""
    choices, limit = tl.cast(choices, tl.int64).to(tl.uint64), tl.cast(limit, tl.int64).to(tl.uint64)
    if BITS < 32:
        word = tl.load(words + place // (32 // BITS), mask=inside, other=0)
        bits = (word >> (place % (32 // BITS) * BITS).to(tl.uint32) & (2**BITS - 1)).to(tl.uint64)
    else:
        bits = tl.load(words + place, mask=inside, other=0).to(tl.uint64)
    if METHOD == "masked":
        value = bits & (choices - 1)
        return value, value <= limit
    elif BITS == 64:
        return tl.umulhi(bits, choices), bits * choices >= limit
    else:
        product = bits * choices
        return product >> BITS, product << (64 - BITS) >> (64 - BITS) >= limit


@triton.jit
def _point(units, place, inside):
    x = 2.0 * tl.load(units + 2 * place, mask=inside, other=0.0) - 1.0
    y = 2.0 * tl.load(units + 2 * place + 1, mask=inside, other=0.0) - 1.0
    return x, y, x * x + y * y


@for_any_size
def mark(
    words, coarse_bounds, scratch, size: tl.int64, choices: tl.int64, limit: tl.int64,
    METHOD: tl.constexpr, BITS: tl.constexpr, THREADS: tl.constexpr, ITEMS: tl.constexpr,
):  # fmt: skip
    """Mark the attempts that succeed, or for a ziggurat, those that may miss the fast path."""
    first, found = tl.program_id(0) * THREADS * ITEMS + tl.arange(0, THREADS), ()
    for i in tl.static_range(ITEMS):
        place = first + i * THREADS
        if METHOD == "polar":
            square = _point(words, place, place < size)[2]
            found += ((square < 1.0) & (square != 0.0),)
        elif METHOD == "lemire" or METHOD == "masked":
            found += (_integer(words, place, place < size, choices, limit, METHOD, BITS)[1],)
        else:
            word = tl.load(words + place, mask=place < size, other=0)
            found += (marks.may_be_slow(word, coarse_bounds, METHOD),)
    for i in tl.static_range(ITEMS):
        place = first + i * THREADS
        marks.store(scratch + (place >> 5), place, found[i], place < size)


@triton.jit
def _in_pairs(row):
    return row.to(tl.pointer_type(tl.uint64))


@for_any_size
def count(words, table, scratch, size: tl.int64, METHOD: tl.constexpr, IS_TWISTER: tl.constexpr):
    """Count the successes, with 128 places to a lane.

    A ziggurat starts no attempt in the last 128 places, as earlier attempts may need those words.
    """
    lane = tl.arange(0, _LANES)
    part, parts = tl.program_id(0) * (_LANES - 1) - 1 + lane, (size // 128).to(tl.int32)
    inside, is_own = (part >= 0) & (part < parts), (lane > 0) & (part < parts)
    marked = _in_pairs(_row(scratch, size, _MARKED)) + 2 * part
    if METHOD == "normal" or METHOD == "exponential":
        tries = inside & (part < parts - 1)
        slow = (
            tl.load(marked - 1, mask=inside & (part > 0), other=0),
            tl.load(marked, mask=tries, other=0),
            tl.load(marked + 1, mask=tries, other=0),
        )
        starts, kept, doubt = ziggurat.walked(words + 128 * part, table, slow, METHOD, IS_TWISTER)
        kept = tl.where(tries, kept[0], 0), tl.where(tries, kept[1], 0)
        for half in tl.static_range(2):
            tl.store(_in_pairs(_row(scratch, size, _STARTS)) + 2 * part + half, starts[half], mask=is_own)
    else:
        kept = tl.load(marked, mask=inside, other=0), tl.load(marked + 1, mask=inside, other=0)
        doubt = lane < 0

    counts = ()
    for i in tl.static_range(4):
        bits = (kept[i // 2] >> 32 * (i % 2)).to(tl.int32)
        tl.store(_row(scratch, size, _KEPT) + 4 * part + i, bits, mask=is_own)
        counts += (tl.where(is_own, libdevice.popc(bits), 0),)
    total = counts[0] + counts[1] + counts[2] + counts[3]
    before = tl.cumsum(total, 0) - total
    for i in tl.static_range(4):
        tl.store(_row(scratch, size, _BEFORE) + 4 * part + i, before, mask=is_own)
        before += counts[i]
    total = tl.where(tl.max((doubt & is_own).to(tl.int32)) > 0, -1, tl.sum(total))
    tl.store(_row(scratch, size, _TOTALS) + tl.program_id(0), total)


@for_any_size
def conclude(
    scratch, outcome, size: tl.int64, wanted: tl.int64, IS_ZIGGURAT: tl.constexpr, GROUPS: tl.constexpr
):
    """Turn the groups' totals into exclusive prefix sums.

    `outcome` gets how many of the `wanted` results there are, or -1 for a doubt; and where the last ends.
    """
    group, totals, entries = tl.arange(0, GROUPS), _row(scratch, size, _TOTALS), (size // 32).to(tl.int32)
    own = tl.load(totals + group, mask=group * _GROUP < entries, other=0)
    has_doubt, own = tl.min(own) < 0, tl.maximum(own, 0)
    running, found = tl.cumsum(own, 0), tl.minimum(tl.sum(own), wanted).to(tl.int32)
    tl.store(totals + group, running - own, mask=group * _GROUP < entries)
    last_group, left = (
        tl.sum((running < found).to(tl.int32)),
        found - tl.sum(tl.where(running < found, own, 0)),
    )

    within = tl.arange(0, 4 * _LANES)
    is_entry = (within < _GROUP) & (last_group * _GROUP + within < entries)
    before = tl.load(_row(scratch, size, _BEFORE) + last_group * _GROUP + within, mask=is_entry, other=left)
    entry = last_group * _GROUP + tl.maximum(tl.sum((before < left).to(tl.int32)) - 1, 0)
    left -= tl.load(_row(scratch, size, _BEFORE) + entry)
    is_kept = tl.load(_row(scratch, size, _KEPT) + entry) >> tl.arange(0, 32) & 1
    place = 32 * entry + tl.sum((tl.cumsum(is_kept, 0) < left).to(tl.int32))
    tl.store(outcome, tl.where(has_doubt, -1, found))
    if IS_ZIGGURAT:
        tl.store(outcome + 1, place + ziggurat.length_at(_row(scratch, size, _STARTS), place, found > 0))
    else:
        tl.store(outcome + 1, place + 1)


@triton.jit
def _rank(scratch, size, place, wanted):
    """A place's index among the successes, and whether it is a success among the first `wanted`."""
    entry, inside = place >> 5, place < size
    bits = tl.load(_row(scratch, size, _KEPT) + entry, mask=inside, other=0)
    before = tl.load(_row(scratch, size, _BEFORE) + entry, mask=inside, other=0)
    before += tl.load(_row(scratch, size, _TOTALS) + entry // _GROUP, mask=inside, other=0)
    bits <<= 31 - (place & 31)
    rank = before + libdevice.popc(bits) - 1
    return rank, (bits < 0) & (rank < wanted)


@for_any_size
def keep(
    words, table, scratch, out, size: tl.int64, choices: tl.int64, limit: tl.int64, low: tl.int64,
    done: tl.int64, wanted: tl.int64, METHOD: tl.constexpr, BITS: tl.constexpr, IS_TWISTER: tl.constexpr,
    THREADS: tl.constexpr, ITEMS: tl.constexpr,
):  # fmt: skip
    """Store up to `wanted` results after the `done` ones. All loads come first, so that they overlap."""
    size, wanted = tl.cast(size, tl.int32), tl.cast(wanted, tl.int32)
    program = tl.num_programs(0) - 1 - tl.program_id(0)  # the last words are still in the cache
    first, ranks, values = program * THREADS * ITEMS + tl.arange(0, THREADS), (), ()
    for i in tl.static_range(ITEMS):
        place = first + i * THREADS
        if METHOD == "polar":
            values += (_point(words, place, place < size),)
        elif METHOD == "lemire" or METHOD == "masked":
            value = _integer(words, place, place < size, choices, limit, METHOD, BITS)[0]
            values += (value + tl.cast(low, tl.int64).to(tl.uint64),)
        else:
            values += (ziggurat.value(tl.load(words + place, mask=place < size, other=0), table, METHOD),)
        ranks += (_rank(scratch, size, place, wanted),)

    tails = tl.zeros([THREADS], tl.int32)
    for i in tl.static_range(ITEMS):
        rank, is_kept = ranks[i]
        if METHOD == "polar":
            x, y, square = values[i]
            factor = tl.sqrt(-2.0 * libdevice.log(square) / square)
            tl.store(out + 2 * (done + rank), factor * y, mask=is_kept)
            tl.store(out + 2 * (done + rank) + 1, factor * x, mask=is_kept)
        elif METHOD == "lemire" or METHOD == "masked":
            tl.store(out + done + rank, values[i].to(out.dtype.element_ty), mask=is_kept)
        else:
            tl.store(out + done + rank, values[i][0], mask=is_kept & ~values[i][1])
            tails |= (is_kept & values[i][1]).to(tl.int32) << i

    if METHOD == "normal" or METHOD == "exponential":
        for _ in range(tl.max(libdevice.popc(tails))):
            at, in_tail = first + libdevice.popc((tails & -tails) - 1) * THREADS, tails != 0
            beyond = ziggurat.tail_value(
                words, table, _row(scratch, size, _STARTS), at, in_tail, METHOD, IS_TWISTER
            )
            tl.store(out + done + _rank(scratch, size, at, wanted)[0], beyond, mask=in_tail)
            tails &= tails - 1
