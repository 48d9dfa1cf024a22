"""Sort the pairs by their blocks, and cut them into tasks. Nothing here grows with the number of blocks."""

import triton
import triton.language as tl

from tritonops._blocksparse.kernels.addressing import block_index, pair_rows


@triton.jit(
    do_not_specialize=["pairs", "nI", "nO", "rows", "columns", "copies"],
    do_not_specialize_on_alignment=["iIdx", "oIdx"],
)
def keys_kernel(
    keys, iIdx, oIdx, fault,
    pairs: tl.int64, nI: tl.int64, nO: tl.int64, rows: tl.int64, columns: tl.int64, copies: tl.int64,
    BLOCK: tl.constexpr,
):  # fmt: skip
    """Each pair's key. With several `copies` of each block, its pairs are dealt out among them."""
    pair = tl.program_id(0).to(keys.dtype.element_ty) * BLOCK + tl.arange(0, BLOCK)
    inside = pair < pairs
    input_row, output_row = pair_rows(pair, nI, nO)
    row, good_row = block_index(iIdx, input_row, inside, rows, fault)
    column, good_column = block_index(oIdx, output_row, inside, columns, fault)
    key = (row * columns + column) * copies + pair % tl.cast(copies, pair.dtype)
    tl.store(keys + pair, tl.where(good_row & good_column, key, rows * columns * copies), mask=inside)


@triton.jit(do_not_specialize=["pairs"])
def rank_kernel(keys, ordered, order, pairs: tl.int32, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    """A stable sort in one launch: a key's place is the number of keys that must come before it."""
    first = tl.program_id(0) * ROWS
    pair = first + tl.arange(0, ROWS)
    mine = tl.load(keys + pair, mask=pair < pairs, other=0)
    before = tl.zeros([ROWS, BLOCK], tl.int32)
    for start in tl.range(0, pairs, BLOCK, loop_unroll_factor=2):
        place = start + tl.arange(0, BLOCK)[None, :]
        # Less one, the equal keys of earlier programs count as smaller.
        other = tl.load(keys + place, mask=place < pairs, other=2**31 - 1) - (place < first).to(tl.int32)
        before -= (other - mine[:, None]) >> 31
    ties = (mine[:, None] == mine[None, :]) & (pair[:, None] > pair[None, :])
    rank = tl.sum(before, 1) + tl.sum(ties.to(tl.int32), 1)
    tl.store(ordered + rank, mine, mask=pair < pairs)
    tl.store(order + rank, pair, mask=pair < pairs)


@triton.jit
def _count_below(ordered, bound, pairs, first_step):
    count, step = tl.zeros_like(bound), tl.cast(first_step, bound.dtype)
    while step > 0:
        exists = count + step <= pairs
        count += tl.where(exists & (tl.load(ordered + count + step - 1, mask=exists) < bound), step, 0)
        step //= 2
    return count


@triton.jit(do_not_specialize=["count", "pairs", "longest", "full", "by_key", "first_step"])
def tasks_kernel(
    ordered, tasks,
    count: tl.int64, pairs: tl.int64, longest: tl.int64, full: tl.int64, by_key: tl.int64,
    first_step: tl.int64, BLOCK: tl.constexpr,
):  # fmt: skip
    """Runs of at most `longest` pairs with one key. Their number is not known, so some tasks are empty.

    There is a task for each sorted pair, which is empty unless a run starts there. Or, `by_key`, each of
    the first `full` tasks takes the full run that holds a multiple of `longest`, and then one for each
    key takes what is left of it.
    """
    dtype: tl.constexpr = ordered.dtype.element_ty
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
    places = tasks + number.to(tl.int64) * 3
    tl.store(places, key, mask=inside)
    tl.store(places + 1, first, mask=inside)
    tl.store(places + 2, tl.where(wanted, length, 0), mask=inside)
