"""Questions about dtypes, and about what kind of thing a value is."""

from typing import Any

import numpy as np

from frontend._array.reading import item
from frontend._core.array import Array
from frontend._core.dtypes import BOOL, FLOAT16, FLOAT32, UnsupportedDtype, as_dtype, is_bfloat16, part_dtype
from frontend._core.numbers import RunTimeNumber
from frontend._ir import promotion


def _dtype_of(value: Any) -> Any:
    return value.dtype if isinstance(value, Array | np.ndarray | np.generic) else value


def _stand_in(value: Any) -> Any:
    """An empty NumPy array in place of an `Array`, for functions that look only at the dtype."""
    return np.empty(0, value.dtype) if isinstance(value, Array) else value


def result_type(*arrays_and_dtypes: Any) -> np.dtype:
    """The dtype that these promote to. Python numbers adapt to the arrays beside them."""

    def spec(value: Any) -> Any:
        if value.__class__ in (bool, int, float, complex):
            return BOOL if type(value) is bool else value.__class__
        return as_dtype(_dtype_of(value))

    return promotion.promote(*map(spec, arrays_and_dtypes))


def promote_types(type1: Any, type2: Any, /) -> np.dtype:
    return promotion.promote(as_dtype(type1), as_dtype(type2))


def can_cast(from_: Any, to: Any, casting: str = "safe") -> bool:
    if type(from_) in (bool, int, float, complex):
        raise TypeError("can_cast: a Python number has no dtype to cast from")
    return promotion.can_cast(as_dtype(_dtype_of(from_)), as_dtype(to), casting)


def min_scalar_type(a: Any, /) -> np.dtype:
    if isinstance(a, Array):
        return a.dtype if a.shape else np.min_scalar_type(a.dtype.type(item(a)))
    return np.min_scalar_type(a)


def common_type(*arrays: Any) -> Any:
    return np.common_type(*map(_stand_in, arrays))


def isdtype(dtype: Any, kind: Any) -> bool:
    if isinstance(dtype, np.dtype | type) and is_bfloat16(np.dtype(dtype)):
        kinds = kind if isinstance(kind, tuple) else (kind,)
        return any(
            np.isdtype(FLOAT16, one) if isinstance(one, str) else np.dtype(one) == dtype for one in kinds
        )
    return np.isdtype(dtype, kind)


def issubdtype(arg1: Any, arg2: Any) -> bool:
    is_abstract = arg2 in (np.floating, np.inexact, np.number)
    if is_abstract and isinstance(arg1, np.dtype) and is_bfloat16(arg1):
        return True
    return np.issubdtype(arg1, arg2)


class finfo:
    """`numpy.finfo` of a dtype or an array. The attributes that the array API names are Python floats."""

    def __new__(cls, *given: Any) -> Any:
        try:
            as_dtype(_dtype_of(*given) if given else None)
        except UnsupportedDtype:
            return np.finfo(_dtype_of(*given))
        return super().__new__(cls)

    def __init__(self, dtype: Any, /) -> None:
        dtype = as_dtype(_dtype_of(dtype))
        if is_bfloat16(dtype):
            import ml_dtypes

            self._limits: Any = ml_dtypes.finfo(dtype)
        else:
            self._limits = np.finfo(part_dtype(dtype))
        self.eps, self.max, self.min, self.smallest_normal = (
            _typed_float(getattr(self._limits, name)) for name in ("eps", "max", "min", "smallest_normal")
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._limits, name)

    def __repr__(self) -> str:
        return repr(self._limits)

    def __str__(self) -> str:
        return str(self._limits)


def _typed_float(value: Any) -> float:
    """`value` as a Python float. A NumPy float64 is one already, and stays."""
    return float(value) if value.dtype.itemsize <= FLOAT32.itemsize else value


def iinfo(int_type: Any, /) -> Any:
    return np.iinfo(_dtype_of(int_type))


def isscalar(element: Any) -> bool:
    return element._is_scalar if isinstance(element, Array) else np.isscalar(element)


def iscomplexobj(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return any(map(iscomplexobj, x))
    return np.iscomplexobj(_stand_in(x.example if type(x) is RunTimeNumber else x))


def isrealobj(x: Any) -> bool:
    return not iscomplexobj(x)


def isfortran(a: Any) -> bool:
    return a.flags.fnc
