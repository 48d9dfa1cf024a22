"""Comparisons, logical ufuncs and selection."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._array.conversion import convert, convert_all
from frontend._core.array import Array, node_of, wrap
from frontend._core.dispatch import BROADCAST_OF_OPERANDS, Function
from frontend._core.dtypes import BOOL, FLOAT64, INT64, UINT64, kind, part_dtype
from frontend._core.node import Node
from frontend._ir import elementwise as ops
from frontend._ir.promotion import promote
from frontend._ir.views import full
from frontend._numpy.calls.arguments import deliver
from frontend._numpy.calls.foreign import deferring
from frontend._numpy.calls.ufuncs import Operands, Ufunc, as_ufunc, ufunc
from frontend._numpy.math import complex_order
from frontend._numpy.math.arithmetic import maximum
from frontend._numpy.math.reductions import all as all_true
from frontend._runtime.masks import Mask

_Formula = Callable[..., Node]
_ABSENT = object()  # None is a valid operand of `where`


def _require_boolean(op: str, dtype: np.dtype | None) -> None:
    if dtype is not None and dtype != BOOL:
        raise TypeError(f"{op}: the result is boolean, not {dtype}")


def _comparison(name: str, compare: _Formula) -> Ufunc:
    def compute(operands: Operands, dtype: np.dtype | None) -> Array:
        _require_boolean(name, dtype)
        common = promote(*operands.specs)
        if kind(common) in "iu":
            for position, value in enumerate(operands.values):
                if type(value) is int and not np.iinfo(common).min <= value <= np.iinfo(common).max:
                    operands.values[position] = math.inf if value > 0 else -math.inf
                    return operands.map(compare, [FLOAT64, FLOAT64])
        elif common == FLOAT64 and all(
            isinstance(spec, np.dtype) and kind(spec) in "iu" for spec in operands.specs
        ):
            widest = [UINT64 if spec == UINT64 else INT64 for spec in operands.specs]
            return operands.map(lambda x, y: _compare_mixed_signs(compare, x, y), widest)
        return operands.map(compare, [common, common])

    return as_ufunc(name, compute)


def _compare_mixed_signs(compare: _Formula, x: Node, y: Node) -> Node:
    """Compare an int64 with a uint64 exactly: as uint64, or as float64 if the signed one is negative."""
    negative = ops.less(x if x.dtype == INT64 else y, 0)
    roughly, exactly = (compare(ops.cast(x, dtype), ops.cast(y, dtype)) for dtype in (FLOAT64, UINT64))
    return ops.where(negative, roughly, exactly)


equal = _comparison("equal", ops.equal)
not_equal = _comparison("not_equal", ops.not_equal)
less = _comparison("less", complex_order.less)
less_equal = _comparison("less_equal", complex_order.less_equal)
greater = _comparison("greater", lambda x, y: complex_order.less(y, x))
greater_equal = _comparison("greater_equal", lambda x, y: complex_order.less_equal(y, x))


def _logical(name: str, formula: _Formula) -> Ufunc:
    def compute(operands: Operands, dtype: np.dtype | None) -> Array:
        _require_boolean(name, dtype)
        return operands.map(formula, [BOOL] * len(operands.values))

    return as_ufunc(name, compute)


logical_and = _logical("logical_and", ops.bitwise_and)
logical_or = _logical("logical_or", ops.bitwise_or)
logical_xor = _logical("logical_xor", ops.bitwise_xor)
logical_not = _logical("logical_not", ops.invert)


def _float_test(name: str, test: _Formula, of_integers: bool) -> Ufunc:
    return ufunc(name, lambda x: test(x) if x.type.is_float else full(x.type.with_dtype(BOOL), of_integers))


def _is_infinite(x: Node) -> Node:
    if ops.is_complex(x):
        return _is_infinite(ops.real(x)) | _is_infinite(ops.imag(x))
    return ops.equal(ops.absolute(x), math.inf)


def _is_finite(x: Node) -> Node:
    if ops.is_complex(x):
        return _is_finite(ops.real(x)) & _is_finite(ops.imag(x))
    return ops.less(ops.absolute(x), math.inf)


isnan = _float_test("isnan", complex_order.has_nan, False)
isinf = _float_test("isinf", _is_infinite, False)
isfinite = _float_test("isfinite", _is_finite, True)
signbit = ufunc("signbit", ops.signbit)


def nonzero(a: Any) -> tuple[Array, ...]:
    """The indices of the non-zero elements. Their number is a shape, so this runs the pending work."""
    a = convert(a)
    if not a.shape:
        raise ValueError("nonzero: a 0-d array has no indices")
    return tuple(wrap(indices) for indices in Mask(ops.cast(node_of(a), BOOL)).indices())


def _where(condition: Any, x: Any = _ABSENT, y: Any = _ABSENT, /) -> Any:
    """`where(condition, x, y)` chooses elementwise. `where(condition)` is `nonzero`."""
    if x is _ABSENT:
        return nonzero(condition)
    if y is _ABSENT:
        raise ValueError("where: either both or neither of x and y should be given")
    operands = Operands("where", (condition, x, y))
    dtype = promote(*operands.specs[1:])
    chosen = operands.map(ops.where, [BOOL, dtype, dtype])
    chosen._is_scalar = False  # unlike a ufunc, NumPy's where gives a 0-d array
    return chosen


def _where_on_host(condition: Any, x: Any, y: Any) -> np.ndarray:
    if (type(x) is int and not 0 <= x < 128) or (type(y) is int and not 0 <= y < 128):
        x, y = (np.asarray(choice, np.result_type(x, y)) for choice in (x, y))  # NumPy would wrap a large int
    return np.where(condition, x, y)


_general_where = deferring(_where, "numpy.where", np.where)
where: Any = functools.wraps(_general_where)(
    Function(_general_where, 3, _where_on_host, BROADCAST_OF_OPERANDS, has_rules=True, has_options=False)
)
where.__name__ = where.__qualname__ = "where"


def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
    **options: Any,
) -> Array:
    """Limit `a` to a range. At a bound, the gradient is split evenly between `a` and the bound."""
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ValueError("clip: give each bound once, as a_min and a_max or as min and max")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if not isinstance(a, Array):
        a = convert_all(a, *(bound for bound in (low, high) if isinstance(bound, Array)))[0]
    if kind(a.dtype) in "iu":  # a Python bound that the dtype cannot reach limits nothing
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    both = (complex_order.maximum, low), (complex_order.minimum, high)
    limits = [(op, bound) for op, bound in both if bound is not None]

    def clipped(x: Node, *bounds: Node) -> Node:
        for (op, _), bound in zip(limits, bounds):
            x = op(x, bound)
        return x

    operands = Operands("clip", (a, *(bound for _, bound in limits)))
    value = operands.map(clipped, [promote(*operands.specs)] * len(operands.values))
    if options:
        return maximum(value, value, out=out, **options)
    return deliver("clip", value, out, broadcasts=True)


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    def close(x: Node, y: Node, relative: Node, absolute: Node) -> Node:
        near = ops.less_equal(ops.magnitude(x - y), absolute + relative * ops.magnitude(y)) & _is_finite(y)
        same = ops.equal(x, y) | (ops.not_equal(x, x) & ops.not_equal(y, y)) if equal_nan else ops.equal(x, y)
        return near | same

    operands = Operands("isclose", (a, b, rtol, atol))
    dtype = promote(*operands.specs[:2], float)
    return operands.map(close, [dtype, dtype, part_dtype(dtype), part_dtype(dtype)])


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    return bool(all_true(isclose(a, b, rtol, atol, equal_nan)))


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    a1, a2 = convert_all(a1, a2)
    if a1.shape != a2.shape:
        return False
    return bool(all_true(equal(a1, a2) | (isnan(a1) & isnan(a2)) if equal_nan else equal(a1, a2)))
