"""Add outer products to their blocks. A bad index could have meant any block, so it makes them all NaN.

A block's pairs are summed in their order and added once, so many small terms do not vanish one by one
against a large weight, and results repeat bit for bit.
"""

import triton
import triton.language as tl

from tritonops._blocksparse.kernels.addressing import block_sizes, elements, pair_rows, task, within_block
from tritonops.runtime.device_functions import widen

_NUMBERS = ["pairs", "nI", "nO", "rows", "columns", "P", "Q", "s0", "s1", "s2", "s3"]


@triton.jit
def _store_sum(places, old, total, alpha, scale, inside):
    factor = tl.full([], alpha, tl.float64)
    if scale is not None:
        factor *= tl.load(scale)
    if old.dtype == tl.float64:
        total = total.to(tl.float64)
    tl.store(places, (widen(old) + total * factor.to(total.dtype)).to(old.dtype), mask=inside)


@triton.jit
def _has_bad_index(groups, pairs, rows, columns):
    """A pair with a bad index has the largest key, so only the last sorted key need be read."""
    return tl.load(groups + 2 * tl.cast(pairs, tl.int64) - 1) >= rows * columns


@triton.jit
def _fill_with_nan(o, rows, columns, P, Q, strides, LAYOUT: tl.constexpr):
    """Fill this program's share of the blocks."""
    lanes = within_block(tl.arange(0, 128), LAYOUT)
    for block in range(tl.program_id(0).to(tl.int64), rows * columns, tl.num_programs(0)):
        row, column = block // columns, block % columns
        for p in range(0, P):
            for start in range(0, Q, 128):
                places = elements(o, row, column, within_block(p, LAYOUT), start + lanes, strides, LAYOUT)
                tl.store(places, tl.full([128], float("nan"), tl.float32), mask=start + lanes < Q)


@triton.jit(do_not_specialize=_NUMBERS, do_not_specialize_on_alignment=["scale"])
def blocks_kernel(
    o, x, y, groups, scale,
    pairs: tl.int64, nI: tl.int64, nO: tl.int64, rows: tl.int64, columns: tl.int64,
    P: tl.int64, Q: tl.int64, s0: tl.int64, s1: tl.int64, s2: tl.int64, s3: tl.int64, alpha: tl.float64,
    LAYOUT: tl.constexpr, TILING: tl.constexpr,
):  # fmt: skip
    """One tile of one block, plus the matrix product of its pairs' vectors."""
    P, Q = block_sizes(P, Q, LAYOUT)
    across = tl.cdiv(Q, TILING.q).to(tl.int32)
    tiles = tl.cdiv(P, TILING.p).to(tl.int32) * across
    key, first, count = task(groups, pairs, tl.program_id(0) // tiles)
    # A separate branch on bad indices would make the task's loads wait for that load.
    count = tl.where(_has_bad_index(groups, pairs, rows, columns), -1, count)
    if count < 0:
        _fill_with_nan(o, rows, columns, P, Q, (s0, s1, s2, s3), LAYOUT)
    elif count > 0:
        tile = tl.program_id(0) % tiles
        p = within_block(tile // across, LAYOUT) * TILING.p + tl.arange(0, TILING.p)[:, None]
        q = within_block(tile % across, LAYOUT) * TILING.q + tl.arange(0, TILING.q)[None, :]
        total = widen(tl.full([TILING.p, TILING.q], 0, y.dtype.element_ty))
        for start in tl.range(0, count, TILING.pairs, num_stages=TILING.stages):
            number = start + tl.arange(0, TILING.pairs)
            used = number < count
            x_rows, y_rows = pair_rows(tl.load(groups + first + number, mask=used, other=0), nI, nO)
            left = tl.load(x + x_rows[None, :] * P + p, mask=used[None, :] & (p < P), other=0.0)
            right = tl.load(y + y_rows[:, None] * Q + q, mask=used[:, None] & (q < Q), other=0.0)
            total = tl.dot(left, right, total, input_precision="ieee", out_dtype=total.dtype)
        places = elements(o, key // columns, key % columns, p, q, (s0, s1, s2, s3), LAYOUT)
        inside = (p < P) & (q < Q)
        _store_sum(places, tl.load(places, mask=inside), total, alpha, scale, inside)


@triton.jit
def _terms(x, y, order, place, used, p, q, nI, nO, P, Q):
    """What the sorted pairs at `place` add. With no x, y holds that itself."""
    pair = tl.load(order + place, mask=used, other=0)
    inside = used & (p < P) & (q < Q)
    if x is None:
        return widen(tl.load(y + (pair.to(tl.int64) * P + p) * Q + q, mask=inside, other=0.0))
    else:
        x_row, y_row = pair_rows(pair, nI, nO)
        left = widen(tl.load(x + x_row * P + p, mask=inside, other=0.0))
        return left * widen(tl.load(y + y_row * Q + q, mask=inside, other=0.0))


@triton.jit
def _add_within_runs(earlier_key, earlier, key, value):
    return key, tl.where(earlier_key == key, earlier + value, value)


@triton.jit(do_not_specialize=_NUMBERS, do_not_specialize_on_alignment=["scale"])
def runs_kernel(
    o, x, y, groups, scale,
    pairs: tl.int64, nI: tl.int64, nO: tl.int64, rows: tl.int64, columns: tl.int64,
    P: tl.int64, Q: tl.int64, s0: tl.int64, s1: tl.int64, s2: tl.int64, s3: tl.int64, alpha: tl.float64,
    LAYOUT: tl.constexpr, TILING: tl.constexpr,
):  # fmt: skip
    """For rows and small blocks: a stretch of sorted pairs, by some elements of a flattened block.

    A program adds the runs of equal keys that end in its stretch. Only the first can begin before it.
    """
    P, Q = block_sizes(P, Q, LAYOUT)
    across = tl.cdiv(P * Q, TILING.q).to(tl.int32)
    first = (tl.program_id(0) // across).to(tl.int64) * TILING.pairs
    lanes = tl.arange(0, TILING.pairs)[:, None]
    flat = within_block(tl.program_id(0) % across, LAYOUT) * TILING.q + tl.arange(0, TILING.q)[None, :]
    if TILING.p == 1:
        p, q = tl.zeros([1, 1], flat.dtype), flat
    else:
        p, q = flat // Q, flat % Q
    place, order, ordered = first + lanes, groups, groups + pairs
    key = tl.load(ordered + place, mask=place < pairs, other=-1)
    ends = key != tl.load(ordered + place + 1, mask=place + 1 < pairs, other=-1)
    is_spoilt = _has_bad_index(groups, pairs, rows, columns)
    if (tl.max(ends.to(tl.int32)) > 0) & ~is_spoilt:
        width = tl.cast(columns, key.dtype)
        places = elements(
            o, (key // width).to(tl.int64), (key % width).to(tl.int64), p, q, (s0, s1, s2, s3), LAYOUT
        )
        inside = ends & (p < P) & (q < Q)
        old = tl.load(places, mask=inside)
        total = _terms(x, y, order, place, place < pairs, p, q, nI, nO, P, Q)
        if tl.min(ends.to(tl.int32)) == 0:
            _, total = tl.associative_scan((tl.broadcast_to(key, total.shape), total), 0, _add_within_runs)
        first_key, back = tl.load(ordered + first), first
        if tl.load(ordered + back - 1, mask=back > 0, other=-1) == first_key:
            earlier = tl.zeros_like(total)
            while tl.load(ordered + back - 1, mask=back > 0, other=-1) == first_key:
                back -= TILING.pairs
                used = tl.load(ordered + back + lanes) == first_key
                earlier += _terms(x, y, order, back + lanes, used, p, q, nI, nO, P, Q)
            total = tl.where(key == first_key, total + tl.sum(earlier, 0, keep_dims=True), total)
        _store_sum(places, old, total, alpha, scale, inside)
    if is_spoilt:
        _fill_with_nan(o, rows, columns, P, Q, (s0, s1, s2, s3), LAYOUT)
