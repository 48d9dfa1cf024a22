"""Sort the pairs by their blocks, and cut them into tasks. Nothing here grows with the number of blocks.

The result, `groups`, holds the pairs in the order of their keys, then those keys, and then the tasks.
"""

import triton
import triton.language as tl

from tritonops._blocksparse.kernels.addressing import block_index, pair_rows

_NUMBERS = [
    "pairs",
    "nI",
    "nO",
    "rows",
    "columns",
    "copies",
    "count",
    "longest",
    "full",
    "by_key",
    "first_step",
]


@triton.jit
def _keys(pair, iIdx, oIdx, fault, pairs, nI, nO, rows, columns, copies):
    """With several `copies` of each block, its pairs are dealt out among them."""
    input_row, output_row = pair_rows(pair, nI, nO)
    row, good_row = block_index(iIdx, input_row, pair < pairs, rows, fault)
    column, good_column = block_index(oIdx, output_row, pair < pairs, columns, fault)
    key = (row * columns + column) * copies + pair % tl.cast(copies, pair.dtype)
    return tl.where(good_row & good_column, key, rows * columns * copies).to(pair.dtype)


@triton.jit
def _earlier_ties(pair, key):
    return tl.sum(((key[:, None] == key[None, :]) & (pair[:, None] > pair[None, :])).to(tl.int32), 1)


@triton.jit
def _store_task(groups, pairs, number, key, first, length, inside):
    places = groups + 2 * tl.cast(pairs, tl.int64) + number.to(tl.int64) * 3
    tl.store(places, key, mask=inside)
    tl.store(places + 1, first, mask=inside)
    tl.store(places + 2, length, mask=inside)


@triton.jit(do_not_specialize=_NUMBERS, do_not_specialize_on_alignment=["iIdx", "oIdx"])
def few_pairs_kernel(
    groups, iIdx, oIdx, fault,
    pairs: tl.int32, nI: tl.int32, nO: tl.int32, rows: tl.int64, columns: tl.int64, copies: tl.int32,
    longest: tl.int32, ROWS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """The three kernels below in one, with a task for each pair. Every program computes all the keys."""
    first = tl.program_id(0) * ROWS
    pair = first + tl.arange(0, ROWS)
    mine = _keys(pair, iIdx, oIdx, fault, pairs, nI, nO, rows, columns, copies)
    smaller, equal = tl.zeros([ROWS, BLOCK], tl.int32), tl.zeros([ROWS, BLOCK], tl.int32)
    for start in range(0, pairs, BLOCK):
        place = start + tl.arange(0, BLOCK)[None, :]
        other = tl.where(
            place < pairs, _keys(place, iIdx, oIdx, None, pairs, nI, nO, rows, columns, copies), 2**31 - 1
        )
        smaller -= (other - mine[:, None]) >> 31
        # The low half counts all that are equal, and the high half those of earlier programs.
        equal += tl.where(other == mine[:, None], tl.where(place < first, 2**16 + 1, 1), 0)
    counts = tl.sum(equal, 1)
    within = (counts >> 16) + _earlier_ties(pair, mine)
    rank, inside = tl.sum(smaller, 1) + within, pair < pairs
    tl.store(groups + rank, pair, mask=inside)
    tl.store(groups + pairs + rank, mine, mask=inside)
    length = tl.where(within % longest == 0, tl.minimum((counts & 0xFFFF) - within, longest), 0)
    _store_task(groups, pairs, rank, mine, rank, length, inside)


@triton.jit(do_not_specialize=_NUMBERS, do_not_specialize_on_alignment=["iIdx", "oIdx"])
def keys_kernel(
    keys, iIdx, oIdx, fault,
    pairs: tl.int64, nI: tl.int64, nO: tl.int64, rows: tl.int64, columns: tl.int64, copies: tl.int64,
    BLOCK: tl.constexpr,
):  # fmt: skip
    pair = tl.program_id(0).to(keys.dtype.element_ty) * BLOCK + tl.arange(0, BLOCK)
    tl.store(
        keys + pair, _keys(pair, iIdx, oIdx, fault, pairs, nI, nO, rows, columns, copies), mask=pair < pairs
    )


@triton.jit(do_not_specialize=_NUMBERS)
def rank_kernel(groups, keys, pairs: tl.int32, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    """A stable sort in one launch: a key's place is the number of keys that must come before it."""
    first = tl.program_id(0) * ROWS
    pair = first + tl.arange(0, ROWS)
    mine = tl.load(keys + pair, mask=pair < pairs, other=0)
    before = tl.zeros([ROWS, BLOCK], tl.int32)
    for start in tl.range(0, pairs, BLOCK, loop_unroll_factor=2):
        place = start + tl.arange(0, BLOCK)[None, :]
        # Subtracting 1 makes the equal keys of earlier programs count as smaller.
        other = tl.load(keys + place, mask=place < pairs, other=2**31 - 1) - (place < first).to(tl.int32)
        before -= (other - mine[:, None]) >> 31
    rank = tl.sum(before, 1) + _earlier_ties(pair, mine)
    tl.store(groups + rank, pair, mask=pair < pairs)
    tl.store(groups + pairs + rank, mine, mask=pair < pairs)


@triton.jit
def _count_below(ordered, bound, pairs, first_step):
    count, step = tl.zeros_like(bound), tl.cast(first_step, bound.dtype)
    while step > 0:
        exists = count + step <= pairs
        count += tl.where(exists & (tl.load(ordered + count + step - 1, mask=exists) < bound), step, 0)
        step //= 2
    return count


@triton.jit(do_not_specialize=_NUMBERS)
def tasks_kernel(
    groups,
    count: tl.int64, pairs: tl.int64, longest: tl.int64, full: tl.int64, by_key: tl.int64,
    first_step: tl.int64, BLOCK: tl.constexpr,
):  # fmt: skip
    """Runs of at most `longest` pairs with one key. Their number is not known, so some tasks are empty.

    There is a task for each sorted pair, which is empty unless a run starts there. Or, `by_key`, each of
    the first `full` tasks takes the full run that holds a multiple of `longest`, and then one for each
    key takes what is left of it.
    """
    dtype: tl.constexpr = groups.dtype.element_ty
    ordered = groups + pairs
    number = tl.program_id(0).to(dtype) * BLOCK + tl.arange(0, BLOCK)[:, None]
    inside, longest = number < count, tl.cast(longest, dtype)
    is_rest = (by_key != 0) & (number >= full)
    place = tl.where((by_key != 0) & ~is_rest, number * longest, number)
    key = tl.load(ordered + place, mask=inside & ~is_rest, other=0)
    key = tl.where(is_rest, number - tl.cast(full, dtype), key)
    side = tl.arange(0, 2)[None, :]
    bounds = _count_below(ordered, key + side, pairs, first_step)
    start, end = tl.min(bounds, 1, keep_dims=True), tl.max(bounds, 1, keep_dims=True)

    first = start + (tl.where(is_rest, end, place) - start) // longest * longest
    length = tl.minimum(end - first, longest)
    wanted = tl.where(by_key != 0, is_rest | (length == longest), first == place)
    _store_task(groups, pairs, number, key, first, tl.where(wanted, length, 0), inside)
