"""A loop's sequences and stacks on torch's memory."""

import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from frontend._backends.backend import Recording
from frontend._backends.triton.tensors import fetcher, torch_dtype
from frontend._core.counts import counts
from frontend._core.interrupts import uninterrupted
from frontend._core.types import Type
from tritonops.runtime import faults
from tritonops.runtime.graphs import Graph, can_capture

ALIGNMENT = 16  # kernels are compiled for buffers that start at a multiple of this
# Unaligned rows are padded, at the cost of a second copy of the stack. Long rows of a large stack are not:
# the loop copies each of those when it gets there.
_MOST_BYTES_TO_PAD, _LONG_ROW = 2**20, 2**12


class TensorStacks:
    fetcher = staticmethod(fetcher)

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def empty(self, count: int, type: Type) -> Tensor:
        return self._empty(count, type.size, torch_dtype(type.dtype))

    def _empty(self, count: int, size: int, dtype: torch.dtype) -> Tensor:
        is_padded = count * size * dtype.itemsize <= _MOST_BYTES_TO_PAD or size * dtype.itemsize < _LONG_ROW
        padded = size + is_padded * (-size % (ALIGNMENT // dtype.itemsize))
        return torch.empty(count, padded, dtype=dtype, device=self._device)[:, :size]

    def of(self, values: Tensor) -> Tensor:
        count, size = len(values), math.prod(values.shape[1:])
        is_large = values.nbytes > _MOST_BYTES_TO_PAD and size * values.itemsize >= _LONG_ROW
        if values[:1].is_contiguous() and (is_large or self.are_buffers(values)):
            return values.view(count, size)
        rows = self._empty(count, size, values.dtype)
        rows.view(values.shape).copy_(values)
        counts.copies += 1
        return rows

    def are_buffers(self, rows: Tensor) -> bool:
        pitch = rows.stride(0) * rows.itemsize if len(rows) > 1 else 0
        return (rows.data_ptr() | pitch) % ALIGNMENT == 0

    def address(self, buffer: Tensor) -> int:
        return buffer.data_ptr()

    def dense(self, rows: Tensor) -> Tensor:
        return rows.contiguous()

    def joined(self, buffers: Iterable[Tensor]) -> Tensor:
        return torch.stack([buffer.view(-1) for buffer in buffers])

    def fill(self, row: Tensor, buffer: Tensor) -> None:
        row.copy_(buffer.view(row.shape))

    def copy(self, pairs: Iterable[tuple[Tensor, Tensor]]) -> None:
        for target, source in pairs:
            target.copy_(source)

    def can_record(self) -> bool:
        return self._device.type == "cuda" and can_capture() and not torch.cuda.is_current_stream_capturing()

    def recorded(self, work: Callable[[], None]) -> Recording:
        return _Recording(work, self._device)


class _Recording:
    def __init__(self, work: Callable[[], None], device: torch.device) -> None:
        words = faults.SharedWords(device)
        self.replay = captured(lambda: words.around(work), device).replay
        self.has_faults, self.verdicts = words.are_set, words.verdicts


def captured(work: Callable[[], None], device: torch.device) -> Graph[None]:
    """Capture `work` as a CUDA graph. Interrupts wait, as one could leave torch on the capturing stream."""
    return uninterrupted(lambda: Graph(work, device, shares_memory=True, counts=counts))
