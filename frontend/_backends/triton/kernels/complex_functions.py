"""Elementwise functions of complex numbers, which are pairs. Branch cuts and infinities follow C99.

The inverse functions use Kahan's forms, in which nothing cancels near the branch points.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from frontend._backends.triton.kernels import functions as fx

_INF = tl.constexpr(float("inf"))
_LN2 = tl.constexpr(0.6931471805599453)
_HALF_PI = tl.constexpr(1.5707963267948966)
_HUGE = tl.constexpr(1e9)  # beside its square, 1 vanishes


@triton.jit
def from_real(x, DTYPE: tl.constexpr):
    return x.to(DTYPE), tl.zeros([], DTYPE)


@triton.jit
def converted(z, DTYPE: tl.constexpr):
    return z[0].to(DTYPE), z[1].to(DTYPE)


@triton.jit
def where(condition, z, w):
    return tl.where(condition, z[0], w[0]), tl.where(condition, z[1], w[1])


@triton.jit
def equal(z, w):
    return (z[0] == w[0]) & (z[1] == w[1])


@triton.jit
def add(z, w):
    return z[0] + w[0], z[1] + w[1]


@triton.jit
def subtract(z, w):
    return z[0] - w[0], z[1] - w[1]


@triton.jit
def negative(z):
    return z[0] * -1.0, z[1] * -1.0


@triton.jit
def multiply(z, w):
    return z[0] * w[0] - z[1] * w[1], z[0] * w[1] + z[1] * w[0]


@triton.jit
def chain(g, partial):
    is_zero, product = (g[0] == 0) & (g[1] == 0), multiply(g, partial)
    return tl.where(is_zero, 0.0, product[0]), tl.where(is_zero, 0.0, product[1])


@triton.jit
def divide(z, w):
    """Smith's method: the squares of w's parts might overflow."""
    is_wide = tl.abs(w[0]) >= tl.abs(w[1])
    large, small = where(is_wide, w, (w[1], w[0]))
    first, second = where(is_wide, z, (z[1], z[0]))
    ratio = tl.where(large == 0, 0.0, fx.divide(small, large))
    scale = tl.where(large == 0, 0.0, large + small * ratio)
    imaginary = tl.where(is_wide, second - first * ratio, first * ratio - second)
    return fx.divide(first + second * ratio, scale), fx.divide(imaginary, scale)


@triton.jit
def modulus(z):
    return tl.where((tl.abs(z[0]) == _INF) | (tl.abs(z[1]) == _INF), _INF, fx.hypot(z[0], z[1]))


@triton.jit
def _is_finite(x):
    return tl.abs(x) < _INF


@triton.jit
def _is_huge(z):
    return (tl.abs(z[0]) > _HUGE) | (tl.abs(z[1]) > _HUGE)


@triton.jit
def sqrt(z):
    x, y = z
    is_huge = _is_huge(z)
    scale = tl.where(is_huge, 0.25, 4.0).to(x.dtype)  # against overflow, and rounding among subnormals
    root = fx.sqrt((tl.abs(x * scale) + modulus((x * scale, y * scale))) * 0.5)
    root = root * tl.where(is_huge, 2.0, 0.5).to(x.dtype)
    other = tl.where(root == 0, 0.0, fx.divide(tl.abs(y), root * 2))
    root, other = tl.where(tl.abs(x) == _INF, _INF, root), tl.where(tl.abs(y) == _INF, _INF, other)
    root = tl.where(tl.abs(y) == _INF, _INF, root)
    return tl.where(x < 0, other, root), libdevice.copysign(tl.where(x < 0, root, other), y)


@triton.jit
def _times_exp(factor, x):
    """factor * exp(x), even where exp(x) alone would overflow."""
    half = libdevice.exp(x * 0.5)
    return tl.where(x > 80, factor * half * half, factor * libdevice.exp(x))


@triton.jit
def exp(z):
    x, y = z
    real, imaginary = _times_exp(libdevice.cos(y), x), _times_exp(libdevice.sin(y), x)
    no_angle = (tl.abs(x) == _INF) & ~_is_finite(y)
    real = tl.where(no_angle, tl.where(x > 0, x, 0.0), real)
    return real, tl.where(y == 0, y, tl.where(no_angle & (x < 0), 0.0, imaginary))


@triton.jit
def exp2(z):
    return exp((z[0] * _LN2, z[1] * _LN2))


@triton.jit
def expm1(z):
    x, y = z
    whole, sine = exp(z), libdevice.sin(y * 0.5)
    near = libdevice.expm1(x) * libdevice.cos(y) + (0.0 - 2 * sine * sine)
    return tl.where(tl.abs(x) < 1, near, whole[0] - 1), whole[1]


@triton.jit
def log(z):
    x, y = z
    size, large, small = modulus(z), tl.maximum(tl.abs(x), tl.abs(y)), tl.minimum(tl.abs(x), tl.abs(y))
    near_one = 0.5 * libdevice.log1p((large - 1) * (large + 1) + small * small)
    halved = libdevice.log(modulus((x * 0.5, y * 0.5))) + _LN2
    real = tl.where(
        (size > 0.71) & (size < 1.73), near_one, tl.where(size > _HUGE, halved, libdevice.log(size))
    )
    return real, libdevice.atan2(y, x)


@triton.jit
def log2(z):
    real, imaginary = log(z)
    return real * 1.4426950408889634, imaginary * 1.4426950408889634


@triton.jit
def log10(z):
    real, imaginary = log(z)
    return real * 0.4342944819032518, imaginary * 0.4342944819032518


@triton.jit
def log1p(z):
    x, y = z
    far = log((x + 1, y))
    is_near = (tl.abs(x) < 0.5) & (tl.abs(y) < 0.5)
    return tl.where(is_near, 0.5 * libdevice.log1p(x * (x + 2) + y * y), far[0]), far[1]


@triton.jit
def power(z, w):
    real, imaginary = exp(multiply(w, log(z)))
    of_zero = (z[0] == 0) & (z[1] == 0)
    at_zero = tl.where(w[0] > 0, 0.0, float("nan"))
    to_zero = (w[0] == 0) & (w[1] == 0)
    return (
        tl.where(to_zero, 1.0, tl.where(of_zero, at_zero, real)),
        tl.where(to_zero, 0.0, tl.where(of_zero, at_zero, imaginary)),
    )


@triton.jit
def _hyperbolic(x, of_cosh, of_sinh):
    """of_cosh * cosh(x) and of_sinh * sinh(x)."""
    is_far = tl.abs(x) > 80
    far = libdevice.copysign(tl.zeros_like(x) + 0.5, x) * of_sinh
    return (
        tl.where(is_far, _times_exp(0.5 * of_cosh, tl.abs(x)), of_cosh * libdevice.cosh(x)),
        tl.where(is_far, _times_exp(far, tl.abs(x)), of_sinh * libdevice.sinh(x)),
    )


@triton.jit
def sinh(z):
    x, y = z
    imaginary, real = _hyperbolic(x, libdevice.sin(y), libdevice.cos(y))
    keeps_x = ((x == 0) | (tl.abs(x) == _INF)) & ~_is_finite(y)
    return tl.where(keeps_x, x, real), tl.where(y == 0, y, imaginary)


@triton.jit
def cosh(z):
    x, y = z
    real, imaginary = _hyperbolic(x, libdevice.cos(y), libdevice.sin(y))
    real = tl.where((tl.abs(x) == _INF) & ~_is_finite(y), _INF, real)
    imaginary = tl.where(y == 0, y * libdevice.copysign(tl.zeros_like(x) + 1, x), imaginary)
    return real, tl.where((x == 0) & ~_is_finite(y), x, imaginary)


@triton.jit
def tanh(z):
    x, y = z
    tangent, sine = libdevice.tan(y), libdevice.sinh(x)
    secant2 = 1 + tangent * tangent
    below = 1 + secant2 * sine * sine
    near = fx.divide(secant2 * libdevice.cosh(x) * sine, below), fx.divide(tangent, below)
    decayed = 4 * libdevice.sin(y) * libdevice.cos(y) * libdevice.exp(-2 * tl.abs(x))
    far = libdevice.copysign(tl.zeros_like(x) + 1, x), tl.where(_is_finite(y), decayed, 0.0)
    real, imaginary = where((tl.abs(x) == _INF) | ((tl.abs(x) > 20) & _is_finite(y)), far, near)
    return tl.where(x == 0, x, real), tl.where(y == 0, y, imaginary)


@triton.jit
def arcsinh(z):
    x, y = z
    a, b = sqrt((1 - y, x * -1.0)), sqrt((1 + y, x))
    near = libdevice.asinh(a[0] * b[1] - a[1] * b[0]), libdevice.atan2(y, a[0] * b[0] - a[1] * b[1])
    far = log((tl.abs(x), y))
    real, imaginary = where(_is_huge(z), (far[0] + _LN2, far[1]), near)
    return libdevice.copysign(real, x), tl.where(y == 0, y, imaginary)


@triton.jit
def arccosh(z):
    x, y = z
    a, b = sqrt((x - 1, y)), sqrt((x + 1, y))
    near = libdevice.asinh(a[0] * b[0] + a[1] * b[1]), 2 * libdevice.atan2(a[1], b[0])
    far = log(z)
    real, imaginary = where(_is_huge(z), (far[0] + _LN2, far[1]), near)
    return real, tl.where((x == 0) & (y != y), tl.zeros_like(x) + _HALF_PI, imaginary)


@triton.jit
def _over_square(x, radius):
    return tl.where(radius == _INF, 0.0, fx.divide(fx.divide(x, radius), radius))


@triton.jit
def arctanh(z):
    x, y = z
    size, gap = tl.abs(x), 1 - tl.abs(x)
    distance = modulus((gap, y))
    real = 0.25 * libdevice.log1p(fx.divide(fx.divide(4 * size, distance), distance))
    real = tl.where(distance < 1e-9, 0.5 * (libdevice.log(1 + size) - libdevice.log(distance)), real)
    near = tl.where(x == 0, x, real), 0.5 * libdevice.atan2(2 * y, gap * (1 + size) - y * y)
    radius = modulus(z)
    far = (
        _over_square(size, radius),
        tl.where(y != y, y, libdevice.copysign(tl.zeros_like(y) + _HALF_PI, y) - _over_square(y, radius)),
    )
    real, imaginary = where(_is_huge(z), far, near)
    return libdevice.copysign(real, x), imaginary


@triton.jit
def _swapped(z):
    """For an odd f that is real on the real axis, -i f(i z) is f between two swaps."""
    return z[1], z[0]


@triton.jit
def sin(z):
    return _swapped(sinh(_swapped(z)))


@triton.jit
def cos(z):
    return cosh((z[1] * -1.0, z[0]))


@triton.jit
def tan(z):
    return _swapped(tanh(_swapped(z)))


@triton.jit
def arcsin(z):
    return _swapped(arcsinh(_swapped(z)))


@triton.jit
def arccos(z):
    real, imaginary = arccosh(z)
    return tl.abs(imaginary), libdevice.copysign(real, z[1]) * -1.0


@triton.jit
def arctan(z):
    return _swapped(arctanh(_swapped(z)))
