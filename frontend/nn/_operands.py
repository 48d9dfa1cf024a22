"""Operands of the kernel families: floats of one dtype, and indices wherever they are."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frontend._array.conversion import convert, first_array
from frontend._array.reading import is_at_hand, read
from frontend._core.array import Array
from frontend._core.dtypes import INT32, INT64, UINT64, inexact_dtype, kind
from frontend._core.types import require_same_device
from frontend._ir.promotion import promote
from frontend._numpy.math.arithmetic import minimum

PerAxis = int | Sequence[int]


def float_dtype(arrays: Sequence[Array]) -> np.dtype:
    dtype = promote(*(array.dtype for array in arrays))
    if dtype.kind == "c":
        raise TypeError(f"the layers of nn take real numbers, not {dtype}")
    return inexact_dtype(dtype)


def placed(op: str, values: Any, device: str) -> Any:
    """`values` as host data if that needs no wait, so they can be checked at the call; else as an Array."""
    if first_array(values) is None:
        return values
    array = convert(values)
    if is_at_hand(array):
        return read(array)
    require_same_device(op, device, array.device)
    return array


def indices(op: str, name: str, values: Any, device: str) -> Array | np.ndarray:
    """`values` as an int64 NumPy array if the host knows them, and else as an Array of int32 or int64."""
    values = placed(op, values, device)
    if not isinstance(values, Array):
        from tritonops.runtime.operands import host_integers

        return host_integers(op, name, values)
    if values.size and kind(values.dtype) not in "iu":
        raise TypeError(f"{op}: {name} must be integers, not {values.dtype}")
    if values.dtype == UINT64:  # or the largest would turn negative, and count from the end
        values = minimum(values, 2**63 - 1)
    return values if values.dtype == INT32 else convert(values, INT64)


def uploaded(values: Array | np.ndarray, device: str, check: Callable[[np.ndarray], None]) -> Array:
    if isinstance(values, np.ndarray):
        check(values)
    return convert(values, None, device)
