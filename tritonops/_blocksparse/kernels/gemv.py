"""Vectors times their blocks. An output with a bad index is NaN."""

import triton
import triton.language as tl

from tritonops._blocksparse.kernels.addressing import block_index, block_sizes, elements, task, within_block
from tritonops.runtime.device_functions import widen

_NUMBERS = ["outputs", "pairs", "nI", "nO", "rows", "columns", "P", "Q", "s0", "s1", "s2", "s3"]


@triton.jit
def _finish(out, o, places, total, inside):
    if o is not None:
        total += widen(tl.load(o + places, mask=inside))
    tl.store(out + places, total.to(out.dtype.element_ty), mask=inside)


@triton.jit(do_not_specialize=_NUMBERS, do_not_specialize_on_alignment=["iIdx", "oIdx"])
def direct_kernel(
    out, o, W, h, iIdx, oIdx, fault,
    outputs: tl.int64, nI: tl.int32, nO: tl.int64, rows: tl.int64, columns: tl.int64,
    P: tl.int64, Q: tl.int64, s0: tl.int64, s1: tl.int64, s2: tl.int64, s3: tl.int64,
    LAYOUT: tl.constexpr, TILING: tl.constexpr,
):  # fmt: skip
    """Each output vector reads its own blocks.

    Programs advance through their blocks in step, so those that share a block mostly find it in the cache.
    """
    P, Q = block_sizes(P, Q, LAYOUT)
    across = tl.cdiv(Q, TILING.q).to(tl.int32)
    output = (tl.program_id(0) // across).to(tl.int64) * TILING.pairs
    if TILING.pairs > 1:
        output += tl.arange(0, TILING.pairs)[:, None, None]
    q = within_block(tl.program_id(0) % across, LAYOUT) * TILING.q + tl.arange(0, TILING.q)[None, None, :]
    inside, first_input = output < outputs, output // nO * nI
    column, good = block_index(oIdx, output, inside, columns, fault)
    for i in range(nI):
        good &= block_index(iIdx, first_input + i, inside, rows, fault)[1]

    total = widen(tl.full([TILING.pairs, TILING.p, TILING.q], 0, h.dtype.element_ty))
    for start in range(0, P, TILING.p):
        p = within_block(start, LAYOUT) + tl.arange(0, TILING.p)[None, :, None]
        for i in range(nI):
            row, _ = block_index(iIdx, first_input + i, inside, rows, None)
            places = elements(W, row, column, p, q, (s0, s1, s2, s3), LAYOUT)
            block = widen(tl.load(places, mask=(p < P) & (q < Q), other=0.0))
            total += block * widen(tl.load(h + (first_input + i) * P + p, mask=inside & (p < P), other=0.0))
    total = tl.where(good, tl.sum(total, 1, keep_dims=True), float("nan"))
    _finish(out, o, output * Q + q, total, inside & (q < Q))


@triton.jit(do_not_specialize=_NUMBERS)
def grouped_kernel(
    out, o, W, h, groups,
    pairs: tl.int64, nO: tl.int64, rows: tl.int64, columns: tl.int64,
    P: tl.int64, Q: tl.int64, s0: tl.int64, s1: tl.int64, s2: tl.int64, s3: tl.int64,
    LAYOUT: tl.constexpr, TILING: tl.constexpr,
):  # fmt: skip
    """The vectors of pairs that share a block, times that block. `out` has a row for each pair."""
    P, Q = block_sizes(P, Q, LAYOUT)
    across = tl.cdiv(Q, TILING.q).to(tl.int32)
    key, first, count = task(groups, pairs, tl.program_id(0) // across)
    if count > 0:
        good = key < rows * columns
        key = tl.where(good, key, 0)
        inside = tl.arange(0, TILING.pairs) < count
        pair = tl.load(groups + first + tl.arange(0, TILING.pairs), mask=inside, other=0)
        vectors = h + (pair // tl.cast(nO, pair.dtype)).to(tl.int64) * P
        q = within_block(tl.program_id(0) % across, LAYOUT) * TILING.q + tl.arange(0, TILING.q)
        row, column = key // columns, key % columns
        dtype: tl.constexpr = tl.float64 if TILING.in_float64 else h.dtype.element_ty
        total = widen(tl.full([TILING.pairs, TILING.q], 0, dtype))
        for start in tl.range(0, P, TILING.p, num_stages=TILING.stages):
            p = within_block(start, LAYOUT) + tl.arange(0, TILING.p)
            left = tl.load(vectors[:, None] + p, mask=inside[:, None] & (p < P), other=0.0)
            places = elements(W, row, column, p[:, None], q[None, :], (s0, s1, s2, s3), LAYOUT)
            right = tl.load(places, mask=(p < P)[:, None] & (q < Q), other=0.0)
            total = tl.dot(
                left.to(dtype), right.to(dtype), total, input_precision="ieee", out_dtype=total.dtype
            )
        total = tl.where(good, total, float("nan"))
        _finish(out, o, pair.to(tl.int64)[:, None] * Q + q, total, inside[:, None] & (q < Q))


@triton.jit(do_not_specialize=["size", "nI", "width"])
def sum_inputs_kernel(
    out, o, products, size: tl.int64, nI: tl.int32, width: tl.int64, VECTOR: tl.constexpr, BLOCK: tl.constexpr
):  # fmt: skip
    """Sum `products` (B, nI, width) over its middle axis, in a fixed order. Sizes are in vectors."""
    vector = tl.program_id(0).to(tl.int64) * (BLOCK // VECTOR) + tl.arange(0, BLOCK // VECTOR)[:, None]
    inside, lanes = vector < size, tl.arange(0, VECTOR)[None, :]
    first = vector // width * nI * width + vector % width
    total = tl.zeros([BLOCK // VECTOR, VECTOR], products.dtype.element_ty)
    for i in range(nI):
        total += tl.load(products + (first + tl.cast(i, tl.int64) * width) * VECTOR + lanes, mask=inside)
    _finish(out, o, vector * VECTOR + lanes, total, inside)
