"""Split a cell's logits into a body of aligned 16-byte vectors, and the few symbols at either end."""

import triton
import triton.language as tl

from tritonops.runtime.device_functions import multiple


@triton.jit
def body_of(start, A, VECTOR: tl.constexpr, RAGGED: tl.constexpr):
    """The body's first symbol and its length, for rows that begin `start` elements into a tensor."""
    if RAGGED:
        head = tl.minimum((-start & (VECTOR - 1)).to(tl.int32), A)
    else:
        head = 0
    return head, multiple(A - head, VECTOR)


@triton.jit
def ends_of(head, length, A, VECTOR: tl.constexpr):
    """The symbols outside the body, and which of them exist."""
    symbols = tl.arange(0, 2 * VECTOR)[None, :]
    symbols = tl.where(symbols < head, symbols, symbols + length)
    return symbols, symbols < A
