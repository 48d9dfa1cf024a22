"""Arithmetic, rounding and bitwise ufuncs."""

import builtins
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._array.conversion import convert
from frontend._array.reading import is_at_hand, read
from frontend._core.array import Array
from frontend._core.dtypes import BOOL, FLOAT64, UINT64, kind
from frontend._core.node import Node
from frontend._core.numbers import RunTimeNumber
from frontend._ir import elementwise as ops
from frontend._ir.indexing import Complaint, in_range, require_in_range
from frontend._ir.promotion import loop_dtypes
from frontend._numpy.calls.arguments import deliver
from frontend._numpy.calls.ufuncs import Operands, as_ufunc, ufunc
from frontend._numpy.math import complex_order

add = ufunc("add", ops.add)
subtract = ufunc("subtract", ops.subtract)
multiply = ufunc("multiply", ops.multiply)
divide = true_divide = ufunc("divide", ops.divide)
floor_divide = ufunc("floor_divide", ops.floor_divide)
remainder = mod = ufunc("remainder", ops.remainder)
fmod = ufunc("fmod", ops.fmod)
negative = ufunc("negative", ops.negative)
positive = ufunc("positive", lambda x: x)
conjugate = conj = ufunc("conjugate", ops.conj)
absolute = abs = ufunc("absolute", ops.magnitude)
fabs = ufunc("fabs", ops.absolute)
sign = ufunc("sign", lambda x: _complex_sign(x) if ops.is_complex(x) else ops.sign(x))
copysign = ufunc("copysign", ops.copysign)
square = ufunc("square", lambda x: x * x)
sqrt = ufunc("sqrt", ops.sqrt)
cbrt = ufunc("cbrt", ops.cbrt)
hypot = ufunc("hypot", ops.hypot)
maximum = ufunc("maximum", complex_order.maximum)
minimum = ufunc("minimum", complex_order.minimum)
fmax = ufunc("fmax", complex_order.fmax)
fmin = ufunc("fmin", complex_order.fmin)
gcd = ufunc("gcd", ops.gcd)
lcm = ufunc("lcm", ops.lcm)
heaviside = ufunc("heaviside", lambda x, y: ops.where(ops.equal(x, 0), y, ops.maximum(ops.sign(x), 0)))
reciprocal = ufunc(
    "reciprocal", lambda x: 1 / x if x.type.is_float else ops.where(ops.equal(ops.absolute(x), 1), x, 0)
)
float_power = ufunc("float_power", ops.power)

floor = ufunc("floor", ops.floor)
ceil = ufunc("ceil", ops.ceil)
trunc = ufunc("trunc", ops.trunc)
rint = ufunc("rint", lambda x: _by_parts(ops.rint, x))

bitwise_and = ufunc("bitwise_and", ops.bitwise_and)
bitwise_or = ufunc("bitwise_or", ops.bitwise_or)
bitwise_xor = ufunc("bitwise_xor", ops.bitwise_xor)
invert = bitwise_not = bitwise_invert = ufunc("invert", ops.invert)
left_shift = bitwise_left_shift = ufunc("left_shift", ops.left_shift)
right_shift = bitwise_right_shift = ufunc("right_shift", ops.right_shift)


def _complex_sign(z: Node) -> Node:
    parts = ops.real(z), ops.imag(z)
    across, up = (ops.equal(ops.absolute(part), np.inf) for part in parts)
    far = ops.from_parts(*(ops.where(is_far, ops.sign(part), 0) for is_far, part in zip((across, up), parts)))
    return ops.where(ops.equal(z, 0), 0, ops.where(ops.not_equal(across, up), far, ops.direction(z)))


def _by_parts(formula: Callable[[Node], Node], x: Node) -> Node:
    return ops.from_parts(formula(ops.real(x)), formula(ops.imag(x))) if ops.is_complex(x) else formula(x)


def _count_bits(x: Node) -> Node:
    # By way of its own unsigned type, the magnitude of the most negative integer is right too.
    bits = ops.cast(ops.cast(ops.absolute(x), np.dtype(f"u{x.dtype.itemsize}")), UINT64)
    for width, mask in ((1, 0x5555555555555555), (2, 0x3333333333333333), (4, 0x0F0F0F0F0F0F0F0F)):
        bits = (bits & mask) + (ops.right_shift(bits, width) & mask)
    return ops.cast(ops.right_shift(bits * 0x0101010101010101, 56), np.dtype(np.uint8))


bitwise_count = ufunc("bitwise_count", _count_bits)

_NEGATIVE_POWER = Complaint(
    "power", ValueError, "integers to negative integer powers are not allowed, got {value}"
)


def _power(operands: Operands, dtype: np.dtype | None) -> Array:
    dtypes = loop_dtypes(np.power, dtype, *operands.specs)
    exponent = operands.values[1]
    is_float = kind(dtypes[0]) in "fc"
    if not is_float and (not isinstance(exponent, Array) or is_at_hand(exponent)):
        values = read(exponent) if isinstance(exponent, Array) else np.asarray(exponent)
        require_in_range(_NEGATIVE_POWER, values, 0, np.inf)
    elif kind(dtypes[1]) == "i":
        largest = np.iinfo(dtypes[1]).max
        return operands.map(lambda x, y: ops.power(x, in_range(y, 0, largest, _NEGATIVE_POWER)), dtypes)
    if not isinstance(exponent, Array | RunTimeNumber) and exponent.imag == 0:
        exponent = float(exponent.real)
        largest = ops.LARGEST_WHOLE_COMPLEX_POWER if dtypes[0].kind == "c" else ops.LARGEST_FIXED_EXPONENT
        if builtins.abs(exponent) <= largest and (2 * exponent).is_integer():
            return operands.map(lambda x, _: ops.fixed_power(x, exponent), dtypes)
    return operands.map(ops.power, dtypes)


power = pow = as_ufunc("power", _power)


def _divmod(operands: Operands, dtype: np.dtype | None) -> tuple[Array, Array]:
    dtypes = loop_dtypes(np.divmod, dtype, *operands.specs)
    return operands.map(ops.floor_divide, dtypes), operands.map(ops.remainder, dtypes)


divmod = as_ufunc("divmod", _divmod)


def round(a: Any, decimals: int = 0, out: Any = None) -> Array:
    """Round half to even, at `decimals` places."""
    a, decimals = convert(a), operator.index(decimals)
    scale = 10.0 ** builtins.abs(decimals)

    def rounded(x: Node) -> Node:
        if decimals == 0:
            return ops.rint(x)
        return ops.rint(x * scale) / scale if decimals > 0 else ops.rint(x / scale) * scale

    operands = Operands("round", (a,))
    if a.dtype == BOOL:
        value = rint(a)
    elif kind(a.dtype) in "fc":
        value = operands.map(lambda x: _by_parts(rounded, x), [a.dtype])
    elif decimals >= 0:
        value = positive(a)
    else:
        value = operands.map(lambda x: ops.cast(rounded(x), a.dtype), [FLOAT64])
    return deliver("round", value, out)


around = round
