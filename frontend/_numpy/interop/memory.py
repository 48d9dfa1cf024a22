"""Memory that arrays share with other libraries, through DLPack."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from frontend._array.cells import Exposed, Lens, expose
from frontend._array.conversion import moved
from frontend._array.reading import refuse_if_watched
from frontend._backends import dlpack
from frontend._backends.devices import backend_of, resolve
from frontend._core import staging
from frontend._core.array import Array, cell_of, handle, view_of
from frontend._core.cell import proxy_cell
from frontend._core.dtypes import as_dtype, is_bfloat16
from frontend._core.types import Shape, array_type
from frontend._core.views import PERMUTE, REINDEX, RESHAPE, SLICE, View, strides_after, view_on_host
from frontend._ir.views import as_slices
from frontend._numpy.manipulation.shaping import flip

__all__ = ["from_dlpack"]


def dlpack_device(self: Array) -> tuple[int, int]:
    return (dlpack.CUDA, int(self.device[5:])) if self.device.startswith("cuda") else (dlpack.HOST, 0)


def to_dlpack(
    self: Array,
    *,
    stream: Any = None,
    max_version: Any = None,
    dl_device: Any = None,
    copy: bool | None = None,
) -> Any:
    staging.refuse("share an array's memory", "return the array, and share that")
    refuse_if_watched(self, "DLPack")
    device, layout = self.device, view_of(self)
    if dl_device is not None and tuple(dl_device) != dlpack_device(self):
        if dl_device[0] not in (dlpack.HOST, dlpack.CUDA):
            raise BufferError(f"DLPack: cannot export to device {dl_device}")
        device = resolve("cpu" if dl_device[0] == dlpack.HOST else f"cuda:{dl_device[1]}")
    # torch has no negative strides.
    is_reversed = any(stride < 0 and size > 1 for size, stride in zip(layout.shape, layout.strides))
    is_own = device == self.device and not self._is_scalar
    if copy is False and not is_own:
        raise BufferError("DLPack: a scalar or another device needs a copy")
    if is_own and not copy and (is_reversed or isinstance(self._cell.proxy, Lens)):
        raise BufferError(
            "DLPack: a reversed view, or a view in another dtype such as z.real, needs a copy, "
            "which would not pass a write on. Pass copy=True, or x.copy()"
        )
    if copy or not is_own:
        # A scalar cannot be changed.
        flags = dlpack.COPIED | (0 if copy or device != self.device else dlpack.READ_ONLY)
        self = moved(self[...].copy(), device)
    elif layout.writeable:
        flags = 0
    else:
        flags = dlpack.READ_ONLY
        _require_read_only_support(device, max_version, copy)
    data = _with_view_steps(expose(cell_of(self)).data, view_of(self))
    if isinstance(data, np.ndarray) and not is_bfloat16(data.dtype):
        return dlpack.flagged(data.__dlpack__(stream=stream, max_version=max_version), flags)
    from frontend._backends.triton.tensors import as_tensor

    backend_of(device).follow_stream((data,))
    tensor = as_tensor(data) if isinstance(data, np.ndarray) else data
    return dlpack.flagged(dlpack.exported(tensor, stream, max_version), flags)


def _require_read_only_support(device: str, max_version: Any, copy: bool | None) -> None:
    """Refuse to share a read-only array with a consumer that would write to it all the same."""
    if max_version is None or max_version[0] < 1:
        raise BufferError("DLPack: the array is read-only, which this consumer cannot be told; pass x.copy()")
    if device != "cpu" and copy is None:
        raise BufferError(
            "DLPack: the array is read-only, which torch and CuPy ignore. "
            "Pass x.copy(), or copy=False to share memory that you will not write to"
        )


def _with_view_steps(data: Any, layout: View) -> Any:
    """Apply the steps of `layout` to a NumPy array or a tensor."""
    if any(op is SLICE and as_slices(params, starts) is None for op, params, starts in layout.steps):
        raise BufferError("DLPack: a view that was reversed twice needs a copy")
    if isinstance(data, np.ndarray):
        seen = view_on_host(data.view(), layout.structure, layout.starts)
        seen.flags.writeable |= data.flags.writeable  # a broadcast's too, as the capsule has its own flag
        return seen
    for op, params, starts in layout.steps:
        if op is SLICE:
            data = data[as_slices(params, starts)]
        elif op is REINDEX:
            data = data.as_strided(params.shape, strides_after(op, params, data.shape, data.stride()))
        else:
            data = (data.permute if op is PERMUTE else data.reshape if op is RESHAPE else data.expand)(params)
    return data


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Array:
    """An array on the memory of `x`. As that can change from outside, each op on it first takes a copy."""
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"from_dlpack: {type(x).__name__} does not support DLPack")
    array = x[...] if isinstance(x, Array) else _imported(x)
    place = array.device if device is None else resolve(device)
    if copy is False and place != array.device:
        raise BufferError(f"from_dlpack: moving from {array.device} to {place} needs a copy")
    return moved(array, place) if place != array.device else array.copy("K") if copy else array


def device_with(gpu: int | None) -> str:
    """The device name for memory on GPU number `gpu`, or with None for host memory."""
    if gpu is not None:
        return resolve(f"cuda:{gpu}")
    return "interpret" if resolve() == "interpret" else "cpu"


def _imported(x: Any) -> Array:
    staging.refuse("take over another library's memory", "do so beforehand, and pass the array in")
    device = device_with(dlpack.gpu_of(x))
    # torch is slow to import, but NumPy has no bfloat16.
    if device == "cpu" and "bfloat16" not in str(getattr(x, "dtype", "")) and not hasattr(x, "is_neg"):
        data: Any = np.from_dlpack(x)
        strides, dtype = [step // data.itemsize for step in data.strides], data.dtype
        reversed_axes, writeable = tuple[int, ...](), data.flags.writeable
    else:
        from frontend._backends.triton.tensors import as_numpy

        data, reversed_axes, writeable = dlpack.imported(x)
        strides, dtype = data.stride(), str(data.dtype).removeprefix("torch.")
        data = as_numpy(data) if device == "cpu" else data
    shape = tuple(data.shape)
    # A write stores the whole array, so one alias of an element could overwrite another's new value.
    writeable = writeable and not _may_overlap_itself(shape, strides)
    type = array_type(shape, as_dtype(dtype), device)
    cell = proxy_cell(Exposed(data, type, writeable), type)
    array = handle(cell, View(shape, tuple(strides), 0, writeable))
    return flip(array, reversed_axes) if reversed_axes else array


def _may_overlap_itself(shape: Shape, strides: Sequence[int]) -> bool:
    reach = 0
    for stride, size in sorted(zip(map(abs, strides), shape)):
        if size > 1 and stride <= reach:
            return 0 not in shape
        reach += stride * max(size - 1, 0)
    return False
