"""Reductions: a step that each lane of a tile takes by itself, and a finish across the lanes of each row."""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from tritonops.runtime.device_functions import same


@triton.jit
def sum_step(total, value):
    return total + value


@triton.jit
def sum_finish(total):
    return tl.sum(total, 1) + 0  # as in NumPy, a sum is never -0.0


@triton.jit
def prod_step(total, value):
    return total * value


@triton.jit
def prod_finish(total):
    return tl.reduce(total, 1, prod_step)


@triton.jit
def _normalised(x):
    """Split a normal float64 into a fraction from 1 to 2 and an exponent. 0, inf and NaN stay as they are."""
    bits = x.to(tl.int64, bitcast=True)
    field = (bits >> 52).to(tl.int32) & 2047
    exponent = tl.where((field == 0) | (field == 2047), 0, field - 1023)
    return (bits - (exponent.to(tl.int64) << 52)).to(tl.float64, bitcast=True), exponent


@triton.jit
def scaled(x):
    """A float as a float64 and a power of two, whose products cannot leave the range."""
    if x.dtype == tl.float64:
        is_tiny = tl.abs(x) < 2.0**-126
        fraction, exponent = _normalised(tl.where(is_tiny, x * 2.0**100, x))
        return fraction, exponent - tl.where(is_tiny, 100, 0)
    else:
        return x.to(tl.float64), 0


@triton.jit
def scaled_step(total, exponent, factor, more):
    fraction, carry = _normalised(total * factor)
    return fraction, exponent + (more + carry)


@triton.jit
def scaled_finish(total, exponent):
    return tl.reduce((total, exponent.to(tl.float64)), 1, scaled_step)


@triton.jit
def unscaled(fraction, exponent):
    return libdevice.ldexp(fraction, tl.minimum(tl.maximum(exponent, -4096.0), 4096.0).to(tl.int32))


@triton.jit
def max_step(total, value):
    if total.dtype == tl.float64:  # the GPU has no instruction for it, and Triton's emulation takes 30
        is_negative = total.to(tl.int64, bitcast=True) < 0
        return tl.where((value > total) | (value != value) | ((value == total) & is_negative), value, total)
    else:
        return tl.maximum(total, value, tl.PropagateNan.ALL)


@triton.jit
def min_step(total, value):
    if total.dtype == tl.float64:
        is_positive = total.to(tl.int64, bitcast=True) >= 0
        return tl.where((value < total) | (value != value) | ((value == total) & is_positive), value, total)
    else:
        return tl.minimum(total, value, tl.PropagateNan.ALL)


@triton.jit
def max_finish(total):
    return tl.reduce(total, 1, max_step)  # Triton's own skips NaN


@triton.jit
def min_finish(total):
    return tl.reduce(total, 1, min_step)


@triton.jit
def pick_step(best, place, value, position, inside, LARGEST: tl.constexpr):
    """A step of argmax or argmin. A NaN beats every number, and of equal values the first wins."""
    beats = value > best if LARGEST else value < best
    wins = inside & (beats | ((value != value) & (best == best)) | (same(value, best) & (position < place)))
    return tl.where(wins, value, best), tl.where(wins, position, place)


@triton.jit
def pick_finish(best, place, NOWHERE: tl.constexpr, LARGEST: tl.constexpr):
    result = max_finish(best) if LARGEST else min_finish(best)
    return tl.min(tl.where(same(best, result[:, None]), place, NOWHERE), 1)
