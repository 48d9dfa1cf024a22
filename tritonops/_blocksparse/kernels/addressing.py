"""From indices to blocks, and from a block to its elements."""

import triton
import triton.language as tl

from tritonops.runtime.device_functions import report


@triton.jit
def block_index(indices, places, inside, size, fault):
    """Indices within [0, size), and which of them were good. With no `indices`, there is one block."""
    if indices is None:
        return tl.zeros_like(places).to(tl.int64), inside
    else:
        given = tl.load(indices + places, mask=inside, other=0).to(tl.int64)
        good = (given >= -size) & (given < size)
        if fault is not None:
            report(fault, inside & ~good, 1, given)
        return tl.where(good, tl.where(given < 0, given + size, given), 0), good & inside


@triton.jit
def block_sizes(P, Q, LAYOUT: tl.constexpr):
    """P and Q in elements. They are passed in vectors, so the compiler knows that they are divisible."""
    return within_block(P, LAYOUT) * LAYOUT.p_vector, within_block(Q, LAYOUT) * LAYOUT.q_vector


@triton.jit
def within_block(number, LAYOUT: tl.constexpr):
    return tl.cast(number, tl.int64 if LAYOUT.is_wide else tl.int32)


@triton.jit
def elements(blocks, row, column, p, q, strides, LAYOUT: tl.constexpr):
    """Pointers to the elements (p, q) of a block. The strides are in vectors too."""
    block = blocks + (row * strides[0] + column * strides[1]) * LAYOUT.vector
    if LAYOUT.unit_axis != 2:
        p *= within_block(strides[2], LAYOUT) * LAYOUT.vector
    if LAYOUT.unit_axis != 3:
        q *= within_block(strides[3], LAYOUT) * LAYOUT.vector
    return block + (p + q)


@triton.jit
def pair_rows(pair, nI, nO):
    """A pair's rows among all the input vectors, and among all the output vectors."""
    nI, nO = tl.cast(nI, pair.dtype), tl.cast(nO, pair.dtype)
    input_row = pair // nO
    return input_row.to(tl.int64), (input_row // nI * nO + pair % nO).to(tl.int64)


@triton.jit
def task(groups, pairs, number):
    """A key, and the start and length of a run of sorted pairs that have it."""
    place = groups + 2 * tl.cast(pairs, tl.int64) + tl.cast(number, tl.int64) * 3
    return tl.load(place).to(tl.int64), tl.load(place + 1), tl.load(place + 2)
