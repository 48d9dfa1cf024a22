"""Helpers that kernels of every family call."""

import triton
import triton.language as tl


@triton.jit
def report(word, bad, kind, value):
    """Tell the host, through a word from `faults.fault_word`, about a `value` where `bad` holds."""
    limit = tl.full([], 2**54, tl.int64)
    value = tl.minimum(tl.maximum(tl.cast(value, tl.int64), -limit), limit)
    tl.store(word + value * 0, value * 256 + kind, mask=bad)


@triton.jit
def same(x, y):
    """Equal, or both NaN."""
    return (x == y) | ((x != x) & (y != y))


@triton.jit
def widen(values):
    """16-bit floats as float32 and integers as int64: the types that sums are kept in."""
    if values.dtype == tl.float64:
        return values
    elif values.dtype.is_floating():
        return values.to(tl.float32)
    else:
        return values.to(tl.int64)
