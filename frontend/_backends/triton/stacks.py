"""A loop's sequences and stacks on torch's memory, and the replay of its steps as a CUDA graph."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from frontend._backends.triton.tensors import fetcher, torch_dtype
from frontend._core.counts import counts
from frontend._core.types import Type
from tritonops.runtime.graphs import can_capture, captured

ALIGNMENT = 16  # kernels are compiled for buffers that start at a multiple of this


class TensorStacks:
    fetcher = staticmethod(fetcher)

    def __init__(self, device: torch.device) -> None:
        self._device = device
        # For each stream that replays: one to record on, and the last graph, which keeps their pool alive.
        self._recorders: dict[int, tuple[torch.cuda.Stream, torch.cuda.CUDAGraph | None]] = {}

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
        with torch.cuda.device(self._device):
            key = torch.cuda.current_stream().cuda_stream
            stream, last = self._recorders.get(key) or (torch.cuda.Stream(), None)
            self._recorders[key] = stream, None  # a failure spoils the pool
            before = counts.launches
            graph, _ = captured(work, stream, None if last is None else last.pool())
            self._recorders[key] = stream, graph
        launches, counts.launches = counts.launches - before, before

        def replay() -> None:
            counts.launches += launches
            graph.replay()

        return replay
