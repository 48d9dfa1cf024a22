"""Bring NumPy's arrays to a device: a call's labels and lengths, and tables that stay there."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch

from tritonops.runtime import devices, driver
from tritonops.runtime.tracing import is_transformed, is_watched


def upload_integers(device: torch.device, integers: Sequence[Any]) -> list[Any]:
    """With tensors in place of the int64 arrays, which travel in one copy."""
    on_host = [values for values in integers if type(values) is np.ndarray]
    packed = _uploaded(np.concatenate(on_host, axis=None), device)
    pieces = iter(packed.split_with_sizes([x.size for x in on_host]) if len(on_host) > 1 else (packed,))
    placed: list[Any] = []
    for values in integers:
        if type(values) is np.ndarray:
            values = next(pieces) if values.ndim == 1 else next(pieces).view(values.shape)
        placed.append(values)
    return placed


def _uploaded(values: np.ndarray, device: torch.device) -> torch.Tensor:
    """The driver is called directly where it can be: torch's copy costs the host three times as much."""
    if (
        device.type == "cuda"
        and 0 < values.nbytes <= devices.INLINE_COPY_BYTES
        and device.index == torch._C._cuda_getDevice()
        and not (is_watched() or is_transformed() or torch._C._cuda_isCurrentStreamCapturing())
    ):
        tensor = devices.empty_on_current_gpu(values.shape, (1,), torch.int64)
        if driver.write(tensor.data_ptr(), values.tobytes(), device.index):
            return tensor
    return devices.upload(torch.from_numpy(values), device)


class Residents:
    """Each device's copy of an array that never changes, for as long as the array lives."""

    def __init__(self, upload: Callable[[np.ndarray, Any], Any]) -> None:
        self._upload = upload
        self._copies: dict[int, dict[Hashable, Any]] = {}

    def get(self, values: np.ndarray, device: Hashable) -> Any:
        copies = self._copies.get(id(values))
        if copies is None:
            copies = self._copies[id(values)] = {}
            weakref.finalize(values, self._copies.pop, id(values), None)
        if device not in copies:
            copies[device] = self._upload(values, device)
        return copies[device]
