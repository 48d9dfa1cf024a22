"""The built-in kinds of scan: how values become a state, how states combine, and what a state stands for."""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from tritonops.runtime.device_functions import same, widen


@triton.jit
def working(values):
    """In the dtype that they are scanned in."""
    if values.dtype == tl.uint64:
        return values
    else:
        return widen(values)


@triton.jit
def chain(g, factor):
    """The product, but zero wherever g is."""
    return tl.where(g == 0, g, g * factor)


@triton.jit
def absorbing(g, factor):
    """As `chain`, and a zero factor absorbs an overflow."""
    return tl.where((g == 0) | ((factor == 0) & (g == g)), 0.0, g * factor)


@triton.jit
def gap(x, y):
    return tl.where(x == y, 0.0, x - y)  # equal infinities have no difference


@triton.jit
def _weight(x):
    """exp(x) for x <= 0. Dropping subnormal weights saves a third of a combiner's instructions."""
    if x.dtype == tl.float32:
        return libdevice.fast_expf(x)
    else:
        return tl.exp(x)


@triton.jit
def _add(earlier, later):
    return (earlier + later,)


@triton.jit
def _multiply(earlier, later):
    return (earlier * later,)


@triton.jit
def _maximum(earlier, later):
    return (tl.maximum(earlier, later, tl.PropagateNan.ALL),)


@triton.jit
def _minimum(earlier, later):
    return (tl.minimum(earlier, later, tl.PropagateNan.ALL),)


@triton.jit
def _multiply_scaled(fraction, exponent, later_fraction, later_exponent):
    """With the exponent apart, no stretch in the middle overflows or vanishes when the prefix would not."""
    product = fraction * later_fraction
    carries = tl.abs(product) >= 2
    total = exponent + later_exponent
    return tl.where(carries, product * 0.5, product), tl.where(carries, total + 1, total)


@triton.jit
def _add_exponentials(peak, excess, later_peak, later_excess):
    """A state stands for exp(peak) * (1 + excess). One exponential, and no rounding at the peak's size."""
    rises = later_peak > peak
    weight = _weight(tl.abs(gap(peak, later_peak)) * -1.0)
    lower = tl.where(rises, excess, later_excess)
    return tl.where(rises, later_peak, peak), tl.where(rises, later_excess, excess) + weight * (1 + lower)


@triton.jit
def _compose(a, b, later_a, later_b):
    """A state is the map h -> a h + b. A zero stays zero, even if the later coefficients overflow."""
    return chain(a, later_a), tl.where(b == 0, later_b, b * later_a + later_b)


@triton.jit
def _compose_absorbing(a, b, later_a, later_b):
    """For a product's gradient: what follows a zero may overflow, and the results before it do not care."""
    stops = (b == 0) | ((later_a == 0) & (b == b))
    return tl.where((a == 0) | (later_a == 0), 0.0, a * later_a), tl.where(
        stops, later_b, b * later_a + later_b
    )


@triton.jit
def _add_in_segment(key, total, later_key, later_total):
    return later_key, tl.where(same(key, later_key), total + later_total, later_total)


@triton.jit
def _add_decayed(level, total, later_level, later_total):
    """Terms weigh exp(level now - level then). Levels fall, and the weights' roundings do not pile up."""
    return later_level, chain(total, _weight(gap(later_level, level))) + later_total


@triton.constexpr_function
def combiner(kind):
    return {
        "sum": _add,
        "integer_prod": _multiply,
        "prod": _multiply_scaled,
        "max": _maximum,
        "min": _minimum,
        "logsumexp": _add_exponentials,
        "recurrence": _compose,
        "adjoint": _compose,
        "product_adjoint": _compose_absorbing,
        "segmented_sum": _add_in_segment,
        "decayed_sum": _add_decayed,
    }[kind]


@triton.jit
def _split_exponent(x):
    """x as a fraction in [1, 2) and a power of two. That is a float, so that sums cannot wrap."""
    WIDE: tl.constexpr = x.dtype == tl.float64
    DIGITS: tl.constexpr = 52 if WIDE else 23
    BIAS: tl.constexpr = 1023 if WIDE else 127
    small = tl.abs(x) < 2.0**-64  # subnormals among them
    bits = tl.where(small, x * 2.0**64, x).to(tl.int64 if WIDE else tl.int32, bitcast=True)
    power = ((bits >> DIGITS) & (2 * BIAS + 1)) - BIAS
    fraction = (bits - (power << DIGITS)).to(x.dtype, bitcast=True)
    plain = (x != 0) & (power <= BIAS)
    return tl.where(plain, fraction, x), tl.where(small, power - 64, power).to(x.dtype)


@triton.jit
def _join_exponent(fraction, exponent):
    WIDE: tl.constexpr = fraction.dtype == tl.float64
    DIGITS: tl.constexpr = 52 if WIDE else 23
    BIAS: tl.constexpr = 1023 if WIDE else 127
    power = tl.minimum(tl.maximum(exponent, 2.0 - 2 * BIAS), 2.0 * BIAS).to(tl.int64 if WIDE else tl.int32)
    half = power >> 1  # in two factors, both normal, so that only the last product rounds
    first, second = (half + BIAS) << DIGITS, (power - half + BIAS) << DIGITS
    return fraction * first.to(fraction.dtype, bitcast=True) * second.to(fraction.dtype, bitcast=True)


@triton.jit
def begin(values, KIND: tl.constexpr):
    """The state of one step."""
    if KIND == "prod":
        return _split_exponent(values[0])
    elif KIND == "logsumexp":
        return values[0], tl.where(values[0] != values[0], values[0], 0.0)
    elif KIND == "recurrence":  # unlike a gradient, a zero state does not hide a NaN coefficient
        return values[0], tl.where(values[0] != values[0], values[0], values[1])
    else:
        return values


@triton.jit
def end(state, KIND: tl.constexpr):
    """The result that a state stands for."""
    if KIND == "prod":
        return _join_exponent(state[0], state[1])
    elif KIND == "logsumexp":
        return state[0] + libdevice.log1p(state[1])
    else:
        return state[len(state) - 1]
