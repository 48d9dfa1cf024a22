"""Numbers as tuples of their parts: one for a real number, and two for a complex one.

In memory a complex64 is one int64, so that neighbours form vectors. A complex128 is two float64.
"""

import triton
import triton.language as tl

from tritonops.runtime.device_functions import widen


@triton.jit
def working(values):
    """`values` in the dtype that they are scanned in."""
    if values.dtype == tl.uint64:
        return values
    else:
        return widen(values)


@triton.jit
def read(places, mask, PARTS: tl.constexpr):
    first = tl.load(places, mask=mask, other=0)
    if PARTS == 1:
        return (working(first),)
    elif first.dtype == tl.int64:
        low, high = first.to(tl.int32), (first >> 32).to(tl.int32)
        return low.to(tl.float32, bitcast=True), high.to(tl.float32, bitcast=True)
    else:
        return first, tl.load(places + 1, mask=mask, other=0)


@triton.jit
def write(places, z, mask):
    if len(z) == 1:
        tl.store(places, z[0].to(places.dtype.element_ty), mask=mask)
    elif places.dtype.element_ty == tl.int64:
        low, high = z[0].to(tl.uint32, bitcast=True), z[1].to(tl.uint32, bitcast=True)
        tl.store(places, low.to(tl.int64) | (high.to(tl.int64) << 32), mask=mask)
    else:
        tl.store(places, z[0], mask=mask)
        tl.store(places + 1, z[1], mask=mask)


@triton.jit
def chain(g, factor):
    """The product of two real numbers, but zero wherever g is."""
    return tl.where(g == 0, g, g * factor)


@triton.jit
def times(z, factor):
    """`chain` for numbers in parts: the product, but zero wherever z is."""
    if len(z) == 1:
        return (chain(z[0], factor[0]),)
    else:
        product = z[0] * factor[0] - z[1] * factor[1], z[0] * factor[1] + z[1] * factor[0]
        is_zero = (z[0] == 0) & (z[1] == 0)
        return tl.where(is_zero, z[0], product[0]), tl.where(is_zero, z[1], product[1])


@triton.jit
def plus(z, w):
    if len(z) == 1:
        return (z[0] + w[0],)
    else:
        return z[0] + w[0], z[1] + w[1]


@triton.jit
def conjugate(z):
    if len(z) == 1:
        return z
    else:
        return z[0], z[1] * -1.0
