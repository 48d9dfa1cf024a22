"""Elementwise functions with NumPy's results, where Triton's own operators differ or are missing."""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from tritonops.runtime.device_functions import report

_EUCLID = tl.constexpr(
    "/* gcd */ { .reg .pred p; .reg .u64 a, b, c; .reg .u32 x, y, z; mov.u64 a, $1; mov.u64 b, $2; "
    "WIDE: or.b64 c, a, b; setp.lt.u64 p, c, 4294967296; @p bra FITS; setp.eq.u64 p, b, 0; @p bra DONE; "
    "rem.u64 c, a, b; mov.u64 a, b; mov.u64 b, c; bra WIDE; "
    "FITS: cvt.u32.u64 x, a; cvt.u32.u64 y, b; NARROW: cvt.u64.u32 a, x; setp.eq.u32 p, y, 0; @p bra DONE; "
    "rem.u32 z, x, y; mov.u32 x, y; mov.u32 y, z; bra NARROW; DONE: mov.u64 $0, a; }"
)


@triton.jit
def divide(x, y):
    if x.dtype == tl.float32:
        return tl.div_rn(x, y)  # the operator is approximate
    else:
        return x / y


@triton.jit
def sqrt(x):
    if x.dtype == tl.float32:
        return tl.sqrt_rn(x)
    else:
        return tl.sqrt(x)


@triton.jit
def times_root(power, x):
    """power * sqrt(x), with pow's signs at -0 and -inf."""
    return tl.abs(power * sqrt(tl.where(x == float("-inf"), float("inf"), x)))


@triton.jit
def hypot(x, y):
    """Skips libdevice's where one side is negligible: its rounding takes the largest float to infinity."""
    longer = tl.maximum(tl.abs(x), tl.abs(y), tl.PropagateNan.ALL)
    return tl.where(tl.minimum(tl.abs(x), tl.abs(y)) < longer * 1e-9, longer, libdevice.hypot(x, y))


@triton.jit
def cosine(x, y, radius):
    """x / radius, but 0 at the origin, and NaN where the radius has overflowed."""
    is_lost = (radius == float("inf")) & (tl.abs(y) != float("inf"))
    return tl.where(is_lost, float("nan"), tl.where(radius == 0, 0.0, divide(x, radius)))


@triton.jit
def chain(g, partial):
    return tl.where(g == 0, 0.0, g * partial)


@triton.jit
def _approximate(INSTRUCTION: tl.constexpr, x):
    """One approximate PTX instruction. Triton's own forms add several more, for subnormals."""
    return tl.inline_asm_elementwise(INSTRUCTION, "=f,f", [x], tl.float32, True, 1)


@triton.jit
def tanh(x):
    """Branch-free in float32. libdevice's branches, which keeps a thread from overlapping its elements."""
    if x.dtype == tl.float32:
        size, square = tl.abs(x), x * x
        series = tl.fma(tl.fma(square, -0.0057049887, 0.02063909), square, -0.053739715)  # a minimax fit
        series = tl.fma(tl.fma(series, square, 0.13331442), square, -0.3333328)
        power = _approximate("ex2.approx.ftz.f32 $0, $1;", size * 2.88539008)
        far = tl.fma(_approximate("rcp.approx.ftz.f32 $0, $1;", power + 1), -2.0, 1.0)
        return libdevice.copysign(tl.where(size < 0.625, tl.fma(series * square, size, size), far), x)
    else:
        return libdevice.tanh(x)


@triton.jit
def tanh_slope(x):
    if x.dtype == tl.float32:
        small = _approximate("ex2.approx.ftz.f32 $0, $1;", tl.abs(x) * -2.88539008)
        share = _approximate("rcp.approx.ftz.f32 $0, $1;", small + 1)
    else:
        small = libdevice.exp(tl.abs(x) * -2.0)
        share = 1.0 / (small + 1)
    return 4 * small * share * share


@triton.jit
def expit(x):
    return divide(tl.zeros_like(x) + 1, 1 + libdevice.exp(x * -1.0))


@triton.jit
def log_slope(x):
    return tl.where(x < 0, float("nan"), divide(tl.zeros_like(x) + 1, tl.abs(x)))


@triton.jit
def sign(x):
    signs = (x > 0).to(tl.int32) - (x < 0).to(tl.int32)
    return tl.where(x != x, x, signs.to(x.dtype))


@triton.jit
def signbit(x):
    if x.dtype == tl.float32:
        return x.to(tl.int32, bitcast=True) < 0
    else:
        return x.to(tl.int64, bitcast=True) < 0


@triton.jit
def float_divmod(x, y):
    zero = tl.zeros_like(y)
    left = libdevice.fmod(x, y)
    quotient = divide(x - left, y)
    crosses = (left != 0) & ((y < 0) != (left < 0))
    quotient = tl.where(crosses, quotient - 1, quotient)
    left = tl.where(crosses, left + y, tl.where(left == 0, libdevice.copysign(zero, y), left))
    whole = tl.floor(quotient)
    whole = tl.where(quotient - whole > 0.5, whole + 1, whole)  # the quotient is whole but for rounding
    plain = divide(x, y)
    return tl.where(y == 0, plain, tl.where(quotient == 0, libdevice.copysign(zero, plain), whole)), left


@triton.jit
def _safe_divisor(y):
    """1 in place of 0 and -1, at which the hardware's result is undefined."""
    if y.dtype.is_int_signed():
        return tl.where((y == 0) | (y == -1), 1, y)
    else:
        return tl.where(y == 0, 1, y)


@triton.jit
def integer_fmod(x, y):
    return x % _safe_divisor(y)


@triton.jit
def integer_divmod(x, y):
    """Rounds down, where Triton rounds to zero. Division by zero gives zeros."""
    divisor = _safe_divisor(y)
    quotient, left = x // divisor, x % divisor
    if x.dtype.is_int_signed():
        crosses = (left != 0) & ((y < 0) != (left < 0))
        quotient = tl.where(y == -1, 0 - x, tl.where(crosses, quotient - 1, quotient))
        left = tl.where(crosses, left + y, left)
    return tl.where(y == 0, 0, quotient), left


@triton.jit
def _as_tiles(x, y):
    """Broadcast both to one shape, as a Triton loop's variables may not change theirs."""
    zeros = tl.zeros_like(x) + tl.zeros_like(y) + tl.zeros([1, 1], x.dtype)
    return x + zeros, y + zeros


@triton.jit
def integer_power(base, exponent):
    base, exponent = _as_tiles(base, exponent)
    result = tl.zeros_like(base) + 1
    while tl.max((exponent > 0).to(tl.int32)) > 0:
        result = tl.where((exponent & 1) != 0, result * base, result)
        base = base * base
        exponent = exponent >> 1
    return result


@triton.jit
def _size(x):
    wide = x.to(tl.int64) if x.dtype.is_int_signed() else x.to(tl.uint64)
    return tl.abs(wide).to(tl.uint64)


@triton.jit
def gcd(x, y):
    """In assembly, each lane leaves the loop when it is done, and goes to 32 bits as soon as it can."""
    return tl.inline_asm_elementwise(_EUCLID, "=l,l,l", [_size(x), _size(y)], tl.uint64, True, 1).to(x.dtype)


@triton.jit
def lcm(x, y):
    return (_size(x) // tl.maximum(_size(gcd(x, y)), 1) * _size(y)).to(x.dtype)


@triton.jit
def _shift_fits(count):
    return (count >= 0) & (count < count.dtype.primitive_bitwidth)


@triton.jit
def left_shift(x, count):
    fits = _shift_fits(count)
    return tl.where(fits, x << tl.where(fits, count, 0), 0)


@triton.jit
def right_shift(x, count):
    fits = _shift_fits(count)
    return tl.where(fits, x >> tl.where(fits, count, 0), 0 - (x < 0).to(x.dtype))


@triton.jit
def _gap(x, y):
    return tl.where(x == y, 0.0, 0 - tl.abs(x - y))  # equal infinities have no difference


@triton.jit
def logaddexp(x, y):
    return tl.maximum(x, y) + libdevice.log1p(libdevice.exp(_gap(x, y)))


@triton.jit
def logaddexp2(x, y):
    return tl.maximum(x, y) + libdevice.log1p(libdevice.exp2(_gap(x, y))) * 1.4426950408889634


@triton.jit
def in_range(x, low, high, fault, mask):
    """Clamps x, so that whatever uses it stays in bounds, and reports if that changed it."""
    clamped = tl.minimum(tl.maximum(x, low), high)
    report(fault, (clamped != x) & mask, 1, x)
    return clamped


@triton.jit
def philox(counter, key):
    low = counter.to(tl.uint32)
    nothing = tl.zeros_like(low)
    first, second, _, _ = tl.philox(key, low, (counter >> 32).to(tl.uint32), nothing, nothing)
    return first.to(tl.uint64) | (second.to(tl.uint64) << 32)
