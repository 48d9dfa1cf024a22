"""NumPy's methods that reject some words. `judge` marks the attempts that succeed, and `keep` packs them.

METHOD is "lemire" or "masked" for integers of BITS bits, "polar", or the ziggurat "normal" or "exponential".
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from frontend._backends.triton.kernels import ziggurat
from tritonops.runtime.device_functions import for_any_size, multiple


@triton.jit
def _integer(words, place, inside, choices, limit, METHOD: tl.constexpr, BITS: tl.constexpr):
    """The value, and whether it is kept. `limit` is the least remainder, or the largest value."""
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
    pair = tl.load(units + 2 * place[:, None] + tl.arange(0, 2), mask=inside[:, None], other=0.0)
    x, y = tl.split(2.0 * pair - 1.0)
    return x, y, x * x + y * y


@for_any_size
def judge(
    words, table, lengths, totals, size: tl.int64, span: tl.int64, choices: tl.int64, limit: tl.int64,
    METHOD: tl.constexpr, BITS: tl.constexpr, IS_TWISTER: tl.constexpr, TILE: tl.constexpr,
    HALO: tl.constexpr,
):  # fmt: skip
    """`lengths` get how many places a successful attempt takes, or 0. A total is -1 if it is in doubt."""
    first = tl.program_id(0) * multiple(tl.cast(span, tl.int32), 32)
    end = multiple(tl.minimum(first + span, size).to(tl.int32), 32)
    lane = tl.arange(0, TILE)
    kept, doubts = tl.zeros([TILE], tl.int32), tl.zeros([TILE], tl.int1)
    for start in range(first, end, TILE - HALO):
        place = multiple(start, 32) - HALO + lane
        inside = (place >= 0) & (place < end)
        if HALO:
            length, doubt = ziggurat.judged(words, table, place, inside, METHOD, IS_TWISTER, TILE, HALO)
            doubts |= doubt
        elif METHOD == "polar":
            square = _point(words, place, inside)[2]
            length = ((square < 1.0) & (square != 0.0)).to(tl.int32)
        else:
            length = _integer(words, place, inside, choices, limit, METHOD, BITS)[1].to(tl.int32)
        is_own = inside & (lane >= HALO)
        tl.store(lengths + place, length.to(tl.int8), mask=is_own)
        kept += (is_own & (length > 0)).to(tl.int32)
    tl.store(totals + tl.program_id(0), tl.where(tl.max(doubts.to(tl.int32)) > 0, -1, tl.sum(kept)))


@for_any_size
def keep(
    words, table, lengths, totals, out, outcome, size: tl.int64, span: tl.int64, choices: tl.int64,
    limit: tl.int64, low: tl.int64, done: tl.int64, wanted: tl.int64,
    METHOD: tl.constexpr, BITS: tl.constexpr, IS_TWISTER: tl.constexpr, TILE: tl.constexpr,
    PROGRAMS: tl.constexpr,
):  # fmt: skip
    """Store up to `wanted` results after the `done` ones.

    `outcome` gets their number, or -1 for a doubt; and the place after the last of them.
    """
    program, programs = tl.program_id(0), tl.arange(0, PROGRAMS)
    counts = tl.load(totals + programs, mask=programs < tl.num_programs(0), other=0)
    before = tl.sum(tl.where((programs < program) & (counts > 0), counts, 0))
    found = tl.where(tl.min(counts) < 0, -1, tl.minimum(tl.sum(counts), wanted).to(tl.int32))
    tl.store(outcome, found, mask=program == 0)

    first = program * multiple(tl.cast(span, tl.int32), 32)
    end = multiple(tl.minimum(first + span, size).to(tl.int32), 32)
    for start in range(first, end, TILE):
        place = multiple(start, 32) + tl.arange(0, TILE)
        inside = place < end
        length = tl.load(lengths + place, mask=inside, other=0).to(tl.int32)
        count = (length > 0).to(tl.int32)
        rank = before + tl.cumsum(count, 0) - 1
        is_kept = (length > 0) & (rank < found)
        before += tl.sum(count)
        tl.store(outcome + 1 + rank * 0, place + length, mask=is_kept & (rank == found - 1))
        if METHOD == "polar":
            x, y, square = _point(words, place, inside)
            factor = tl.sqrt(-2.0 * libdevice.log(square) / square)
            pairs = out + 2 * (done + rank)[:, None] + tl.arange(0, 2)
            tl.store(pairs, tl.join(factor * y, factor * x), mask=is_kept[:, None])
        elif METHOD == "lemire" or METHOD == "masked":
            value = _integer(words, place, inside, choices, limit, METHOD, BITS)[0]
            value += tl.cast(low, tl.int64).to(tl.uint64)
            tl.store(out + done + rank, value.to(out.dtype.element_ty), mask=is_kept)
        else:
            value = ziggurat.value(words, table, place, inside, length, METHOD, IS_TWISTER)
            tl.store(out + done + rank, value, mask=is_kept)
