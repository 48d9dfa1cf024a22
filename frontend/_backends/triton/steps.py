"""Run a step's generated kernels, on memory that is allocated for it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from frontend._backends.backend import BoundStep, hand_back, value_of
from frontend._backends.triton.arguments import Argument, Offset, filler
from frontend._backends.triton.drafts import Check
from frontend._backends.triton.generation import Code
from frontend._backends.triton.launches import Launch
from frontend._backends.triton.tensors import torch_dtype
from frontend._compiler.plan import Step
from frontend._core.buffers import Verdict
from frontend._core.counts import counts
from frontend._core.types import Type, dense_strides
from tritonops.runtime import devices, driver, faults

_Layout = tuple[tuple[int, ...], tuple[int, ...], torch.dtype]


def bind_kernels(step: Step, types: Sequence[Type], code: Code, device: torch.device) -> BoundStep:
    launches = [*map(Launch, code.kernels)]
    buffers = [
        (slot, *_layout(size, types[slot].dtype, types[slot].shape))
        for slot, size in zip(step.produces, code.sizes)
    ]
    buffers += [(~number, *_layout(size, x.dtype)) for number, (size, x) in enumerate(code.temporaries)]
    room, zeroed = (
        [None] * len(code.temporaries),
        [~i for i, (_, x) in enumerate(code.temporaries) if x.is_zeroed],
    )
    work = [(launch, launch.kernel.check) for launch in launches]
    tables = {launch: _table(launch.kernel.table, device) for launch in launches if launch.kernel.table}
    index, current_index = device.index, torch._C._cuda_getDevice if device.type == "cuda" else None

    def elsewhere(shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=device)

    def run(slots: list[Any], dynamic: list[Any]) -> Sequence[Verdict] | None:
        empty: Callable[..., Any] = elsewhere
        if current_index and current_index() == index:
            empty = devices.empty_on_current_gpu
        tensors = slots + room if room else slots
        try:
            for slot, size, layout in buffers:
                if tensors[slot] is None:
                    made = empty(*layout) if size is None else empty((dynamic[size],), *layout[1:])
                    tensors[slot] = made
                    if slot >= 0:
                        slots[slot] = made
            uploaded = {x: (upload(tensors, dynamic),) for x, upload in tables.items()} if tables else None
        except torch.OutOfMemoryError:
            hand_back(step, slots)
            raise
        for slot in zeroed:
            driver.clear(tensors[slot])
        verdicts = None
        for launch, check in work:
            counts.launches += 1
            if check is not None:
                _, verdicts = faults.collected(run_checking, launch, check, tensors, dynamic)
            else:
                launch.run(uploaded.get(launch, tensors) if uploaded else tensors, dynamic)
        return verdicts

    def run_checking(launch: Launch, check: Check, tensors: list[Any], dynamic: list[Any]) -> None:
        complaint = check.complaint.up_to(check.high and value_of(check.high)(dynamic))
        launch.run([*tensors, faults.fault_word(complaint.op, {1: complaint[1:]}, device)], dynamic)

    return BoundStep(run, "\n\n".join(kernel.source for kernel in code.kernels) or None, launches)


def _table(
    entries: Sequence[Argument], device: torch.device
) -> Callable[[list[Any], list[Any]], torch.Tensor]:
    arguments = filler(entries)
    on_host = torch.frombuffer(arguments.words, dtype=torch.int64)

    def upload(tensors: list[Any], dynamic: list[Any]) -> torch.Tensor:
        arguments.fill(tensors, dynamic)
        return devices.upload(on_host, device)

    return upload


def _layout(
    size: Argument, dtype: np.dtype, shape: tuple[int, ...] | None = None
) -> tuple[int | None, _Layout]:
    """The slot of the size if that is dynamic, and how to allocate."""
    if isinstance(size, Offset):
        return size.products[0][1], ((), (1,), torch_dtype(dtype))
    assert isinstance(size, int)
    shape = (size,) if shape is None or not all(isinstance(n, int) for n in shape) else shape
    return None, (shape, dense_strides(shape), torch_dtype(dtype))
