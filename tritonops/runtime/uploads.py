"""Bring NumPy's arrays to a device: a call's labels and lengths, and tables that stay there."""

import struct
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import torch

from _tritonops.caches import remember
from tritonops.runtime import devices, driver

# By thread, stream and size: a buffer's address and its two rows. Stream order makes reuse safe.
_slots: dict[Hashable, tuple[int, tuple[torch.Tensor, ...]]] = {}
_MOST_SLOTS = 256


def upload_integers(device: torch.device, integers: Sequence[Any]) -> list[Any]:
    """`integers` with each int64 array replaced by a tensor. All the arrays are uploaded in one copy."""
    on_host = [values for values in integers if type(values) is np.ndarray]
    packed = devices.upload(torch.from_numpy(np.concatenate(on_host, axis=None)), device)
    pieces = iter(packed.split_with_sizes([x.size for x in on_host]) if len(on_host) > 1 else (packed,))
    placed: list[Any] = []
    for values in integers:
        if type(values) is np.ndarray:
            values = next(pieces) if values.ndim == 1 else next(pieces).view(values.shape)
        placed.append(values)
    return placed


def upload_lengths(
    first: Sequence[int], second: Sequence[int], device: torch.device
) -> Sequence[torch.Tensor]:
    """Two lists of one size as tensors, which the next call may overwrite. Negative entries raise.

    torch's copy and its new tensors would cost the host as much as a small loss does.
    """
    size, index = len(first), device.index
    packed = struct.pack(f"{2 * size}Q", *first, *second)
    is_direct = index is not None and index == torch._C._cuda_getDevice()
    if (
        is_direct
        and len(packed) <= devices.INLINE_COPY_BYTES
        and not torch._C._cuda_isCurrentStreamCapturing()
    ):
        stream = torch._C._cuda_getCurrentRawStream(index)
        key = threading.get_ident(), index, stream, size
        if (slot := _slots.get(key)) is None:
            both = torch.empty((2, size), dtype=torch.int64, device=device)
            slot = remember(_slots, key, (both.data_ptr(), both.unbind()), _MOST_SLOTS)
        if driver.write(slot[0], packed, stream):
            return slot[1]
    return devices.upload(torch.frombuffer(bytearray(packed), dtype=torch.int64), device).chunk(2)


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
