"""Memory that arrays share with other libraries, through DLPack."""

from typing import Any

import numpy as np

from frontend.array.cells import Lens, expose, exposed_cell
from frontend.array.conversion import moved
from frontend.array.geometry import View
from frontend.array.handle import Array, cell_of, handle, view_of
from frontend.array.reading import refuse_if_watched
from frontend.backends.devices import resolve
from frontend.graph import staging
from frontend.graph.dtypes import as_dtype, is_bfloat16
from frontend.graph.types import array_type
from frontend.graph.views import PERMUTE, REINDEX, RESHAPE, SLICE, as_slices

__all__ = ["from_dlpack"]

_HOST, _CUDA = 1, 2  # DLPack's kinds of device


def dlpack_device(self: Array) -> tuple[int, int]:
    return (_CUDA, int(self.device[5:])) if self.device.startswith("cuda") else (_HOST, 0)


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
        if dl_device[0] not in (_HOST, _CUDA):
            raise BufferError(f"DLPack: cannot export to device {dl_device}")
        device = resolve("cpu" if dl_device[0] == _HOST else f"cuda:{dl_device[1]}")
    # torch has neither negative strides nor read-only tensors.
    is_reversed = any(stride < 0 and size > 1 for size, stride in zip(layout.shape, layout.strides))
    is_own = device == self.device and not (is_reversed or self._is_scalar or isinstance(self._cell, Lens))
    if copy is False and not is_own:
        raise BufferError(
            "DLPack: a scalar, a reversed view, a view in another dtype or another device needs a copy"
        )
    if copy or not is_own:
        self = moved(self[...].copy(), device)
    data = _seen(expose(cell_of(self)).memory.data, view_of(self))
    if isinstance(data, np.ndarray) and is_bfloat16(data.dtype):
        from frontend.backends.tensors import as_tensor

        data = as_tensor(data)
    elif isinstance(data, np.ndarray) and not layout.writeable and not copy and max_version:
        data.flags.writeable = False
    return data.__dlpack__(stream=stream, max_version=max_version)


def _seen(data: Any, layout: View) -> Any:
    """The view of a NumPy array or a tensor that these steps give."""
    is_host = isinstance(data, np.ndarray)
    data = data.view() if is_host else data
    for op, params, starts in layout.steps:
        if op is SLICE:
            if (key := as_slices(params, starts)) is None:  # undone by a later step
                raise BufferError("DLPack: a view that was reversed twice needs a copy")
            data = data[key]
        elif op is PERMUTE:
            data = data.transpose(params) if is_host else data.permute(params)
        elif op is RESHAPE:
            data = data.reshape(params)
        elif op is REINDEX:
            strides = (
                np.array(data.strides if is_host else data.stride()) @ np.array(params.weights)
            ).tolist()
            data = (np.lib.stride_tricks.as_strided if is_host else type(data).as_strided)(
                data, params.shape, strides
            )
        else:
            data = (
                np.lib.stride_tricks.as_strided(wide := np.broadcast_to(data, params), wide.shape)
                if is_host
                else data.expand(params)
            )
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
    """The device that works on the memory of this GPU, or else of the host."""
    if gpu is not None:
        return resolve(f"cuda:{gpu}")
    return "interpret" if resolve() == "interpret" else "cpu"


def _imported(x: Any) -> Array:
    staging.refuse("take over another library's memory", "do so beforehand, and pass the array in")
    where, index = x.__dlpack_device__()
    device = device_with(index if where == _CUDA else None)
    if device == "cpu" or (isinstance(x, np.ndarray) and min(x.strides, default=0) < 0):
        data, device = _on_host(x), "cpu"
        strides: Any
        strides, dtype, writeable = (
            [step // data.itemsize for step in data.strides],
            data.dtype,
            data.flags.writeable,
        )
    else:
        import torch

        data = torch.from_dlpack(x)
        # JAX's arrays are immutable, which DLPack does not tell torch.
        strides, dtype, writeable = (
            data.stride(),
            str(data.dtype).removeprefix("torch."),
            not type(x).__module__.startswith("jax"),
        )
    shape = tuple(data.shape)
    writeable = writeable and (
        0 in shape or not any(step == 0 and size > 1 for size, step in zip(shape, strides))
    )
    cell = exposed_cell(data, array_type(shape, as_dtype(dtype), device), writeable)
    return handle(cell, View((), shape, tuple(strides), 0, writeable))


def _on_host(x: Any) -> Any:
    if "bfloat16" not in str(getattr(x, "dtype", "")):
        return np.from_dlpack(x)
    import torch

    from frontend.backends.tensors import as_numpy

    return as_numpy(torch.from_dlpack(x))
