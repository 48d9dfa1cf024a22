"""The dtypes that arrays may have: NumPy's real ones, and bfloat16."""

from typing import Any

import ml_dtypes
import numpy as np

BOOL = np.dtype(np.bool_)
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)
UINT64 = np.dtype(np.uint64)
FLOAT16 = np.dtype(np.float16)
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)

HALVES = frozenset((FLOAT16, BFLOAT16))
FLOATS = HALVES | {FLOAT32, FLOAT64}
_INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
_SUPPORTED: dict[Any, Any] = {dtype: dtype for dtype in (BOOL, *_INTEGERS, *FLOATS)}


def as_dtype(spec: Any) -> np.dtype:
    """`numpy.dtype(spec)` in native byte order, or a TypeError if arrays cannot hold it."""
    dtype = np.dtype(spec)
    supported = _SUPPORTED.get(dtype if dtype.isnative else dtype.newbyteorder("="))
    if supported is None:
        raise TypeError(f"dtype {dtype} is not supported: arrays hold booleans, integers and real floats")
    return supported


def kind(dtype: np.dtype) -> str:
    """NumPy's letter, 'b', 'i', 'u' or 'f', with bfloat16 among the floats."""
    return "f" if dtype in FLOATS else dtype.kind


def working_dtype(dtype: np.dtype) -> np.dtype:
    """What arithmetic on `dtype` is carried out in, before it is rounded."""
    return FLOAT32 if dtype in HALVES else dtype
