"""From anything array-like to an Array. Host data is copied at the call."""

import sys
from typing import Any

import numpy as np

from frontend._array.geometry import copy_order
from frontend._array.handle import wrap_in_order, wrap_permuted
from frontend._backends.devices import resolve
from frontend._core import staging
from frontend._core.array import Array, node_of, on_the_host, view_of, wrap
from frontend._core.dtypes import FULL_PRECISION, UnsupportedDtype, as_dtype
from frontend._core.node import Node, scalar
from frontend._core.numbers import RunTimeNumber
from frontend._core.settings import host_limit
from frontend._core.views import View
from frontend._ir.elementwise import cast
from frontend._ir.promotion import promote
from frontend._ir.structure import concatenate, transfer
from frontend._ir.views import reshape
from frontend._runtime.transfer import from_gpu, from_host, is_on_a_gpu

_HOST_DATA = (np.ndarray, list, float, int, tuple, np.generic)
_are_arrays = frozenset((Array,)).issuperset


def convert(value: Any, dtype: Any = None, device: str | None = None) -> Array:
    """An Array of `dtype` is returned as it is. `device` is a resolved name, and places host data only."""
    if isinstance(value, Array):
        if dtype is None or value.dtype == dtype:
            return value
        return wrap_in_order(cast(node_of(value), as_dtype(dtype)), copy_order(view_of(value)))
    if type(value) is np.ndarray and dtype is None and value.ndim and value.dtype in FULL_PRECISION:
        device = sys.intern(device or resolve())
        if 0 < value.nbytes <= host_limit(device) and value.flags.c_contiguous:
            return on_the_host(value.copy(), device)
    if type(value) is RunTimeNumber:
        return wrap(scalar(value, host_array(value.example, dtype).dtype, device or resolve()))
    inner = first_array(value)
    if inner is not None or (staging.current_trace() is not None and _has_run_time_number(value)):
        place = (device or resolve()) if inner is None else inner.device
        return wrap(_stacked(value, None if dtype is None else as_dtype(dtype), place))
    is_other = not isinstance(value, _HOST_DATA)
    if is_other and is_on_a_gpu(value):
        return convert(moved(wrap(from_gpu(value)), device or resolve()), dtype)
    if is_other and hasattr(type(value), "__array__"):
        value = value.__array__(*() if dtype is None else (as_dtype(dtype),))
        if isinstance(value, Array):  # its class was written with this namespace, which NumPy would refuse
            return convert(value, dtype).copy("K")
    values = host_array(value, dtype)
    device = device or resolve()
    if values.ndim == 0:
        return wrap(scalar(values[()], values.dtype, device))
    order = None if values.flags.c_contiguous else copy_order(View(values.shape, values.strides))
    return wrap_permuted(from_host(values if order is None else values.transpose(order), device), order)


def convert_all(*values: Any) -> list[Array]:
    """Convert each value. Host data goes to the device of the first Array."""
    if _are_arrays(map(type, values)):
        return [*values]
    device = common_device(values)
    return [convert(value, None, device) for value in values]


def common_device(values: Any) -> str:
    inner = first_array(values)
    return resolve() if inner is None else inner.device


def moved(array: Array, device: str) -> Array:
    if array.device == device:
        return array
    return wrap_in_order(transfer(node_of(array), device), copy_order(view_of(array)))


def host_array(value: Any, dtype: Any = None) -> np.ndarray:
    """`numpy.asarray`, held to the dtypes that arrays may have."""
    if hasattr(value, "_mask") and isinstance(value, np.ma.MaskedArray):
        raise UnsupportedDtype(
            "masked arrays are not supported, as the mask would be lost; pass x.filled(...)"
        )
    values = np.asarray(value, None if dtype is None else as_dtype(dtype))
    native = values.dtype if values.dtype.isnative else values.dtype.newbyteorder("=")
    return np.asarray(values, as_dtype(native))


def first_array(value: Any) -> Array | None:
    """The first Array in nested lists and tuples."""
    if isinstance(value, Array):
        return value
    if isinstance(value, list | tuple):
        for item in value:
            if type(item) not in (int, float) and (inner := first_array(item)) is not None:
                return inner
    return None


def _has_run_time_number(value: Any) -> bool:
    return (
        any(map(_has_run_time_number, value))
        if isinstance(value, list | tuple)
        else type(value) is RunTimeNumber
    )


def _stacked(value: Any, dtype: np.dtype | None, device: str) -> Node:
    """Nested sequences of arrays are joined on the device, so they stay lazy and keep their gradients."""
    items = [node_of(convert(item, dtype, device)) for item in value]
    shapes = dict.fromkeys(item.shape for item in items)
    if len(shapes) > 1:
        raise ValueError(f"array: the sequence is ragged, with shapes {' '.join(map(str, shapes))}")
    common = promote(*dict.fromkeys(item.dtype for item in items))
    return concatenate([reshape(cast(item, common), (1, *item.shape)) for item in items], 0)
