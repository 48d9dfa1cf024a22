"""A loop's sequences and stacks on torch's memory."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from frontend._backends.triton.tensors import fetcher, torch_dtype
from frontend._core.counts import counts
from frontend._core.interrupts import uninterrupted
from frontend._core.types import Type
from tritonops.runtime.graphs import Graph, can_capture

ALIGNMENT = 16  # kernels are compiled for buffers that start at a multiple of this


class TensorStacks:
    fetcher = staticmethod(fetcher)

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def empty(self, count: int, type: Type) -> Tensor:
        return self._empty(count, type.size, torch_dtype(type.dtype))

    def _empty(self, count: int, size: int, dtype: torch.dtype) -> Tensor:
        padded = size + -size % (ALIGNMENT // dtype.itemsize)
        return torch.empty(count, padded, dtype=dtype, device=self._device)[:, :size]

    def of(self, values: Tensor) -> Tensor:
        count, size = len(values), values[0].numel()
        pitch = values.stride(0) * values.itemsize if count > 1 else 0
        if values[0].is_contiguous() and (values.data_ptr() | pitch) % ALIGNMENT == 0:
            return values.view(count, size)
        rows = self._empty(count, size, values.dtype)
        rows.view(values.shape).copy_(values)
        counts.copies += 1
        return rows

    def dense(self, rows: Tensor) -> Tensor:
        return rows.contiguous()

    def joined(self, buffers: Iterable[Tensor]) -> Tensor:
        return torch.stack([buffer.view(-1) for buffer in buffers])

    def settle(self, row: Tensor, buffer: Tensor) -> None:
        if buffer is not row:
            row.copy_(buffer.view(-1))

    def copy(self, targets: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
        for target, source in zip(targets, sources):
            target.copy_(source)

    def can_record(self) -> bool:
        return self._device.type == "cuda" and can_capture() and not torch.cuda.is_current_stream_capturing()

    def recorded(self, work: Callable[[], None]) -> Callable[[], Any]:
        return captured(work, self._device).replay


def captured(work: Callable[[], None], device: torch.device) -> Graph[None]:
    """An interrupt could leave torch on the stream that captures, so it waits."""
    return uninterrupted(lambda: Graph(work, device, shares_memory=True, counts=counts))
