"""Ufuncs on the representation of floats."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._core.array import Array
from frontend._core.dtypes import FLOAT64, INT32, INT64
from frontend._core.node import Node
from frontend._core.program import Program
from frontend._core.views import detached
from frontend._ir import elementwise as ops
from frontend._ir.program import remembered
from frontend._ir.promotion import loop_dtypes
from frontend._numpy.calls.ufuncs import Operands, as_ufunc, ufunc

_FARTHEST_SHIFT = 4096  # an exponent that takes any float to zero or infinity
_programs: dict[Any, Program] = {}


def _next_after(x: Node, towards: Node) -> Node:
    integers = np.dtype(f"i{x.dtype.itemsize}")
    size = ops.bitcast(x, integers) & np.iinfo(integers).max
    is_zero = ops.equal(size, 0)
    grows = is_zero | ops.equal(ops.less(x, towards), ops.less(0, x))
    moved = ops.bitcast(ops.where(grows, size + 1, size - 1), x.dtype)
    moved = ops.copysign(moved, detached(ops.where(is_zero, towards, x), stops_gradient=True))
    # Subtracting a zero that depends on x gives the result x's gradient, and keeps the sign of a zero.
    moved = moved - ops.where(ops.less(ops.absolute(x), math.inf), detached(x, stops_gradient=True) - x, 0)
    is_unordered = ops.not_equal(x, x) | ops.not_equal(towards, towards)
    return ops.where(is_unordered, math.nan, ops.where(ops.equal(x, towards), towards, moved))


def _spacing(x: Node) -> Node:
    x = detached(x, stops_gradient=True)
    is_outward = ops.less(x, 0) if x.dtype != np.float16 else ops.not_equal(x, x)  # as NumPy has it
    towards = ops.where(is_outward, ops.constant(-math.inf, x), math.inf)
    return ops.where(ops.equal(ops.absolute(x), math.inf), math.nan, _next_after(x, towards) - x)


def _exponent(x: Node) -> Node:
    wide = ops.absolute(ops.cast(x, FLOAT64))
    is_tiny = ops.less(wide, 2.0**-1000)
    field = ops.right_shift(ops.bitcast(ops.where(is_tiny, wide * 2.0**64, wide), INT64), 52)
    exponent = ops.where(is_tiny, field - 1086, field - 1022)
    return ops.cast(ops.where(ops.less(0, wide) & ops.less(wide, math.inf), exponent, 0), INT32)


def _fraction(x: Node) -> Node:
    return ops.ldexp(x, -_exponent(x))


def _frexp(operands: Operands, dtype: np.dtype | None) -> tuple[Array, Array]:
    dtypes = loop_dtypes(np.frexp, None, *operands.specs) if dtype is None else (dtype,)

    def part(formula: Callable[[Node], Node]) -> Array:
        return operands.map(lambda x: remembered(_programs, (formula, x.type), formula, x), dtypes)

    return part(_fraction), part(_exponent)


def saturating_ldexp(x: Node, exponent: Node) -> Node:
    """`x * 2**exponent`, for any int64 exponent."""
    return ops.ldexp(x, ops.maximum(ops.minimum(exponent, _FARTHEST_SHIFT), -_FARTHEST_SHIFT))


def _ldexp(operands: Operands, dtype: np.dtype | None) -> Array:
    return operands.map(saturating_ldexp, (loop_dtypes(np.ldexp, dtype, *operands.specs)[0], INT64))


def _modf(operands: Operands, dtype: np.dtype | None) -> tuple[Array, Array]:
    def fraction(x: Node) -> Node:
        # Negating twice gives a zero the sign of x. copysign would lose the gradient there.
        part = ops.where(ops.equal(ops.absolute(x), np.inf), 0, x - ops.trunc(x))
        return ops.where(ops.signbit(x), -(0 - part), part)

    dtypes = loop_dtypes(np.modf, dtype, *operands.specs)
    return operands.map(fraction, dtypes), operands.map(ops.trunc, dtypes)


nextafter = ufunc("nextafter", _next_after)
spacing = ufunc("spacing", _spacing)
frexp = as_ufunc("frexp", _frexp)
ldexp = as_ufunc("ldexp", _ldexp)
modf = as_ufunc("modf", _modf)
