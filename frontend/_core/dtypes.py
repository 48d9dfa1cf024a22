"""The dtypes that arrays may have: NumPy's numeric ones up to double precision, and bfloat16.

The package that defines bfloat16 can take a second to import, so only a program that uses it does so.
"""

from typing import Any

import numpy as np

BOOL = np.dtype(np.bool_)
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)
UINT64 = np.dtype(np.uint64)
FLOAT16 = np.dtype(np.float16)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
COMPLEX64 = np.dtype(np.complex64)
COMPLEX128 = np.dtype(np.complex128)

_INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
_SUPPORTED: dict[Any, Any] = {
    dtype: dtype for dtype in (BOOL, *_INTEGERS, FLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128)
}
FULL_PRECISION = frozenset(_SUPPORTED) - {FLOAT16}
_REFUSED = {
    "U": "strings", "S": "strings", "T": "strings", "M": "dates", "m": "time spans", "O": "Python objects",
    "V": "records", "f": "extended-precision floats", "c": "extended-precision floats",
}  # fmt: skip


class UnsupportedDtype(TypeError):
    pass


def bfloat16() -> np.dtype:
    import ml_dtypes

    return np.dtype(ml_dtypes.bfloat16)


def is_bfloat16(dtype: np.dtype) -> bool:
    return dtype.type.__name__ == "bfloat16"


def is_half(dtype: np.dtype) -> bool:
    return dtype.itemsize == 2 and kind(dtype) == "f"


def is_supported(dtype: np.dtype) -> bool:
    return dtype in _SUPPORTED or (is_bfloat16(dtype) and dtype.isnative)


def as_dtype(spec: Any) -> np.dtype:
    """`numpy.dtype(spec)`, or a TypeError if arrays cannot hold it."""
    dtype = bfloat16() if isinstance(spec, str) and spec == "bfloat16" else np.dtype(spec)
    supported = _SUPPORTED.get(dtype)
    if supported is None and is_bfloat16(dtype):
        return bfloat16()
    if supported is None:
        what = _REFUSED.get(dtype.kind, "those") if dtype.isnative else "data in another byte order"
        raise UnsupportedDtype(
            f"dtype {dtype} is not supported: arrays hold numbers, not {what}. Keep such data in NumPy"
        )
    return supported


def kind(dtype: np.dtype) -> str:
    """NumPy's letter, 'b', 'i', 'u', 'f' or 'c', with bfloat16 among the floats."""
    return "f" if is_bfloat16(dtype) else dtype.kind


def working_dtype(dtype: np.dtype) -> np.dtype:
    """What arithmetic on `dtype` is carried out in, before it is rounded."""
    return FLOAT32 if is_half(dtype) else dtype


def part_dtype(dtype: np.dtype) -> np.dtype:
    """The dtype of the real part."""
    return dtype if dtype.kind != "c" else FLOAT32 if dtype == COMPLEX64 else FLOAT64


def complex_dtype(dtype: np.dtype) -> np.dtype:
    """The narrowest complex dtype that holds a floating-point `dtype`."""
    return COMPLEX128 if part_dtype(dtype) == FLOAT64 else COMPLEX64


def inexact_dtype(dtype: np.dtype) -> np.dtype:
    """Integers and booleans become float64."""
    return dtype if kind(dtype) in "fc" else FLOAT64
