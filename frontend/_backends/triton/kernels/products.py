"""The product of a long row. Exponents are summed apart, so no grouping of the factors leaves the range."""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from tritonops.runtime.device_functions import for_any_size


@triton.jit
def _split(x):
    """A float64 as one from 1 to 2, and a power of two. Zeros, infinities and NaN stay as they are."""
    is_tiny = tl.abs(x) < 2.0**-126
    bits = tl.where(is_tiny, x * 2.0**100, x).to(tl.int64, bitcast=True)
    field = (bits >> 52).to(tl.int32) & 2047
    exponent = tl.where((field == 0) | (field == 2047), 0, field - 1023)
    fraction = (bits - (exponent.to(tl.int64) << 52)).to(tl.float64, bitcast=True)
    return fraction, exponent - tl.where(is_tiny, 100, 0)


@triton.jit
def _times(a, a_exponent, b, b_exponent):
    fraction, carry = _split(a * b)
    return fraction, a_exponent + b_exponent + carry


@for_any_size
def multiply(
    x, x_exponents, out, out_exponents, length: tl.int64, span: tl.int64,
    IS_FIRST: tl.constexpr, LANES: tl.constexpr, ITEMS: tl.constexpr,
):  # fmt: skip
    """The first launch gives each span's product in two parts, and the second each row's."""
    spans, program = tl.cdiv(length, span), tl.program_id(0).to(tl.int64)
    first = program % spans * span
    row, count = program // spans * length + first, tl.minimum(span, length - first).to(tl.int32)
    fractions, exponents = tl.full([LANES], 1.0, tl.float64), tl.zeros([LANES], tl.int64)
    for start in range(0, count, LANES * ITEMS):
        product, exponent = tl.full([LANES], 1.0, tl.float64), tl.zeros([LANES], tl.int32)
        for i in tl.static_range(ITEMS):
            column = start + i * LANES + tl.arange(0, LANES)
            factor, more = _split(tl.load(x + row + column, mask=column < count, other=1.0).to(tl.float64))
            product, exponent = product * factor, exponent + more
            if not IS_FIRST:
                exponents += tl.load(x_exponents + row + column, mask=column < count, other=0)
        fractions, exponents = _times(fractions, exponents, product, exponent)
    fraction, exponent = tl.reduce((fractions, exponents), 0, _times)
    if IS_FIRST:
        tl.store(out + program, fraction)
        tl.store(out_exponents + program, exponent)
    else:
        bounded = tl.minimum(tl.maximum(exponent, -4096), 4096).to(tl.int32)
        tl.store(out + program, libdevice.ldexp(fraction, bounded).to(out.dtype.element_ty))
