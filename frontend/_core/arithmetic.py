"""Operators on a few float64 values, for which a call of NumPy would take several times as long.

Each result is the one that IEEE 754 prescribes, and so NumPy's own.
"""

from typing import Any

import cython
import numpy as np

from frontend._core.dtypes import FLOAT64

if cython.compiled:
    import_array()

OPERATORS = _ADD, _SUB, _MUL, _DIV, _LT, _LE, _GT, _GE, _EQ, _NE = range(10)
_TRUE, _FALSE, _FLOAT64, _int64, _ndarray = np.True_, np.False_, FLOAT64, np.int64, np.ndarray
_MOST_BYTES = 2**12  # above this, NumPy's SIMD loops make up for the overhead of its call


def on_numbers(code: int, x: Any, y: Any) -> Any:
    """An operator on two float64 or int64 scalars. None for other types, or where NumPy might warn."""
    x_is_float, y_is_float = isinstance(x, float), isinstance(y, float)
    if not ((x_is_float or _is_small_int(x)) and (y_is_float or _is_small_int(y))):
        return None
    if x_is_float or y_is_float or code >= _DIV:
        return _on_doubles(code, float(x), float(y))
    return x + y if code == _ADD else x - y if code == _SUB else x * y


def _is_small_int(value: Any) -> bool:
    """Whether `value` is an integer below 2**31 in size: exact as a float, and no product overflows."""
    return (type(value) is int or type(value) is _int64) and -(2**31) < _as_double(value) < 2**31


def _as_double(integer: Any) -> float:
    try:
        return float(integer)
    except OverflowError:
        return 1e300


def _on_doubles(code: int, x: float, y: float) -> Any:
    if code >= _LT:
        return _TRUE if _compare(code, x, y) else _FALSE
    return None if code == _DIV and not y else _calculate(code, x, y)


@cython.cdivision(True)
def _calculate(code: int, x: float, y: float) -> float:
    return x + y if code == _ADD else x - y if code == _SUB else x * y if code == _MUL else x / y


def _compare(code: int, x: float, y: float) -> bool:
    if code <= _LE:
        return x < y if code == _LT else x <= y
    if code <= _GE:
        return x > y if code == _GT else x >= y
    return x == y if code == _EQ else x != y


def on_vectors(code: int, x: Any, y: Any, limit: int) -> Any:
    """Arithmetic on row-major float64 arrays of one shape, or on an array and a number. Compiled only.

    None for any other operands.
    """
    like, number = x if type(x) is _ndarray else y, 0.0
    if type(like) is not _ndarray:
        return None
    model = like
    if not (model.ndim and 0 < PyArray_NBYTES(model) <= min(limit, _MOST_BYTES)):
        return None
    left, right = _doubles_of(x, model, cython.address(number)), _doubles_of(y, model, cython.address(number))
    if not (left and right):
        return None
    made = PyArray_SimpleNew(model.ndim, model.shape, NPY_DOUBLE)
    results = cython.cast(cython.p_double, PyArray_DATA(made))
    left_step, right_step = type(x) is _ndarray, type(y) is _ndarray
    for place in range(PyArray_SIZE(model)):
        results[place] = _calculate(code, left[place * left_step], right[place * right_step])
    return made


def _doubles_of(value: Any, model: Any, spare: Any) -> Any:
    """The address of an operand's float64 data, or null if unsuitable. A number is stored in `spare`."""
    if type(value) is _ndarray:
        values: Any = value
        fits = values.descr is _FLOAT64 and PyArray_SAMESHAPE(values, model) and PyArray_ISCARRAY_RO(values)
        return cython.cast(cython.p_double, PyArray_DATA(values)) if fits else cython.NULL
    if not (isinstance(value, float) or _is_small_int(value)):
        return cython.NULL
    spare[0] = value
    return spare
