"""Find the element that a stable sort would put at a rank, among signed integers, by its leading bits.

A query is a row and one of its ranks. A long row is cut into spans, and gives up to 11 bits a pass.
Short rows stay in registers, and give one bit at a time.
"""

import triton
import triton.language as tl

from tritonops.runtime import shared_memory
from tritonops.runtime.device_functions import for_any_size

BINS, RANKS = tl.constexpr(2048), tl.constexpr(4)  # a program's histograms


@triton.jit
def _keys(pointer, mask):
    """Load signed integers as unsigned keys that sort in the same order."""
    x = tl.load(pointer, mask=mask, other=0)
    unsigned: tl.constexpr = tl.uint64 if x.dtype == tl.int64 else tl.uint32
    return x.to(unsigned, bitcast=True) ^ tl.full([], 2 ** (x.dtype.primitive_bitwidth - 1), unsigned)


@triton.jit
def _pivot(pivots, query, like):
    return tl.load(pivots + query).to(like.dtype)


@triton.jit
def _work(length, span, ranks):
    """This program's row, span and queries. Programs that read one span are neighbours."""
    groups, spans = tl.cdiv(ranks, RANKS).to(tl.int32), tl.cdiv(length, span).to(tl.int32)
    group, rest = tl.program_id(0) % groups, tl.program_id(0) // groups
    row, place = (rest // spans).to(tl.int64), rest % spans
    first = (place * span).to(tl.int32)
    end, queries = tl.minimum(first + span, length).to(tl.int32), tl.minimum(ranks - group * RANKS, RANKS)
    return row, place, spans, first, end, row * ranks + group * RANKS, queries.to(tl.int32)


@for_any_size
def count_digits(
    x, pivots, counts, length: tl.int64, span: tl.int64, ranks: tl.int64, shift: tl.int64, bits: tl.int64,
    first_count: tl.int64, TILE: tl.constexpr, THREADS: tl.constexpr,
):  # fmt: skip
    """Histogram the next digit of the keys whose leading bits are a query's pivot.

    `pivots` and `counts` start as zeros.
    """
    row, _, _, first, end, query, queries = _work(length, span, ranks)
    bins, size = shared_memory.allocate(4 * BINS * RANKS), 1 << tl.cast(bits, tl.int32)
    thread = tl.arange(0, THREADS)
    for start in range(0, queries * size, THREADS):
        shared_memory.store(bins + 4 * (start + thread), thread * 0)
    tl.debug_barrier()
    for start in range(first, end, TILE):
        column = start + tl.arange(0, TILE)
        keys = _keys(x + row * length + column, column < end)
        keys >>= tl.cast(shift, keys.dtype)
        digit, leading = keys.to(tl.int32) & (size - 1), keys >> tl.cast(bits, keys.dtype)
        for one in range(queries):
            has_them = (column < end) & (leading == _pivot(pivots, query + one, keys))
            shared_memory.count(bins + 4 * (one * size + digit), has_them)
    tl.debug_barrier()
    for start in range(0, queries * size, THREADS):
        count = shared_memory.load(bins + 4 * (start + thread), tl.int32)
        tl.atomic_add(counts + first_count + query * size + start + thread, count, count > 0, sem="relaxed")


@for_any_size
def choose_digit(wanted, left, pivots, counts, bits: tl.int64, first_count: tl.int64):
    """Append to each pivot the digit that holds its rank. `left` gets the rank among those of that digit."""
    query, digit, size = tl.program_id(0).to(tl.int64), tl.arange(0, BINS), 1 << tl.cast(bits, tl.int32)
    own = tl.load(counts + first_count + query * size + digit, mask=digit < size, other=0)
    rank, pivot = tl.load(wanted + query), tl.load(pivots + query)
    is_below = tl.cumsum(own, 0) <= rank
    tl.debug_barrier()
    tl.store(left + query, rank - tl.sum(tl.where(is_below, own, 0)))
    tl.store(pivots + query, pivot << bits | tl.sum(is_below.to(tl.int32)))


@for_any_size
def count_sides(x, pivots, sides, length: tl.int64, span: tl.int64, ranks: tl.int64, TILE: tl.constexpr):
    """By query and span, how many are less than the pivot, and in the high half how many equal it."""
    row, place, spans, first, end, query, queries = _work(length, span, ranks)
    totals = tl.zeros([RANKS], tl.int64)
    for start in range(first, end, TILE):
        column = start + tl.arange(0, TILE)
        keys = _keys(x + row * length + column, column < end)
        for one in range(queries):
            both = tl.sum(_sides(keys, _pivot(pivots, query + one, keys), column < end)).to(tl.int64)
            totals += tl.where(tl.arange(0, RANKS) == one, (both & 0xFFFF) + (both >> 16 << 32), 0)
    one = tl.arange(0, RANKS)
    tl.store(sides + (query + one) * spans + place, totals, mask=one < queries)


@triton.jit
def _sides(keys, pivot, inside):
    """1 for less and 2**16 for equal, so that one sum counts both."""
    return tl.where(inside & (keys < pivot), 1, tl.where(inside & (keys == pivot), 2**16, 0))


@for_any_size
def locate(
    x, pivots, left, sides, out, length: tl.int64, span: tl.int64, ranks: tl.int64,
    TILE: tl.constexpr, SPANS: tl.constexpr,
):  # fmt: skip
    """Store the column of the element that equals the pivot, and has `left` equal ones before it."""
    query, spans, place = tl.program_id(0).to(tl.int64), tl.cdiv(length, span), tl.arange(0, SPANS)
    equal = (tl.load(sides + query * spans + place, mask=place < spans, other=0) >> 32).to(tl.int32)
    before = tl.load(left + query).to(tl.int32)
    is_earlier = tl.cumsum(equal, 0) <= before
    before -= tl.sum(tl.where(is_earlier, equal, 0))
    first = (tl.sum(is_earlier.to(tl.int32)) * span).to(tl.int32)
    end = tl.minimum(first + span, length).to(tl.int32)
    for start in range(first, end, TILE):
        column = start + tl.arange(0, TILE)
        keys = _keys(x + query // ranks * length + column, column < end)
        is_equal = ((keys == _pivot(pivots, query, keys)) & (column < end)).to(tl.int32)
        tl.store(
            out + query + column * 0, column, mask=(is_equal > 0) & (tl.cumsum(is_equal, 0) == before + 1)
        )
        before -= tl.sum(is_equal)


@triton.jit
def _partitioned(column, side, running, less_before, equal_before, less, equal):
    """An element's position in the partition. `running` is the tile's inclusive prefix sum of `_sides`."""
    less_before, equal_before = less_before + (running & 0xFFFF), equal_before + (running >> 16)
    greater = less + equal + column - less_before - equal_before
    return tl.where(side == 1, less_before - 1, tl.where(side > 1, less + equal_before - 1, greater))


@for_any_size
def partition(
    x, pivots, sides, out, length: tl.int64, span: tl.int64, TILE: tl.constexpr, SPANS: tl.constexpr
):
    """The columns of the lesser elements, then of the equal and of the greater ones, each in their order."""
    row, place, spans, first, end, _, _ = _work(length, span, tl.full([], 1, tl.int32))
    other = tl.arange(0, SPANS)
    counts = tl.load(sides + row * spans + other, mask=other < spans, other=0)
    total, before = tl.sum(counts), tl.sum(tl.where(other < place, counts, 0))
    less_before, equal_before = before.to(tl.int32), (before >> 32).to(tl.int32)
    for start in range(first, end, TILE):
        column = start + tl.arange(0, TILE)
        keys = _keys(x + row * length + column, column < end)
        side = _sides(keys, _pivot(pivots, row, keys), column < end)
        target = _partitioned(
            column, side, tl.cumsum(side, 0), less_before, equal_before,
            total.to(tl.int32), (total >> 32).to(tl.int32),
        )  # fmt: skip
        tl.store(out + row * length + target, column, mask=column < end)
        both = tl.sum(side)
        less_before, equal_before = less_before + (both & 0xFFFF), equal_before + (both >> 16)


@for_any_size
def in_registers(
    x, wanted, out, rows: tl.int64, length: tl.int64, ranks: tl.int64,
    PARTITIONS: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """The whole selection for short rows. It stores what `locate` does, or what `partition` does."""
    row, column = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS), tl.arange(0, COLUMNS)[None, :]
    inside = (row < rows)[:, None] & (column < tl.cast(length, tl.int32))
    keys = _keys(x + row[:, None] * length + column, inside)
    top = tl.full([], 2 ** (keys.dtype.primitive_bitwidth - 1), keys.dtype)
    keys = tl.where(inside, keys, top + (top - 1))
    for one in range(tl.cast(ranks, tl.int32)):
        rank = tl.load(wanted + row * ranks + one, mask=row < rows, other=0).to(tl.int32)
        # The pivot has the leading bits, and `low` up to `high` are the ranks that share them.
        pivot, bit = tl.zeros([ROWS], keys.dtype), top
        low, high = tl.zeros([ROWS], tl.int32), tl.where(row < rows, length, 1).to(tl.int32)
        for _ in range(keys.dtype.primitive_bitwidth // 4):
            if tl.max(high - low) > 1:
                for _bit in tl.static_range(4):
                    below = tl.sum((keys < (pivot | bit)[:, None]).to(tl.int32), 1)
                    is_set = below <= rank
                    pivot = tl.where(is_set, pivot | bit, pivot)
                    low, high = tl.where(is_set, below, low), tl.where(is_set, high, below)
                    bit >>= 1
        side = _sides(keys & (0 - tl.where(bit == 0, 1, bit << 1)), pivot[:, None], inside)
        target = _partitioned(column, side, tl.cumsum(side, 1), 0, 0, low[:, None], (high - low)[:, None])
        if PARTITIONS:
            tl.store(out + row[:, None] * length + target, column, mask=inside)
        else:
            chosen = tl.sum(tl.where(inside & (target == rank[:, None]), column, 0), 1)
            tl.store(out + row * ranks + one, chosen, mask=row < rows)
