"""Launch hand-written kernels of the `kernels` package like generated ones, without importing Triton."""

from collections.abc import Sequence
from typing import Any

import torch

from frontend._backends.triton.arguments import Given
from frontend._backends.triton.drafts import KERNEL_NAME, Kernel
from frontend._backends.triton.launches import Launch, make_ready
from frontend._backends.triton.stacks import ALIGNMENT
from frontend._core.counts import counts
from frontend._core.launch import UNSIGNED
from tritonops.runtime import devices


class Handwritten:
    """A kernel that takes aligned tensors, then non-negative integers, then constants.

    The caller must hold the core's lock, as the buffer of arguments is shared.
    """

    def __init__(self, module: str, name: str) -> None:
        self._source = f"from frontend._backends.triton.kernels.{module} import {name} as {KERNEL_NAME}\n"
        self._launches: dict[tuple[Any, ...], Launch] = {}

    def __call__(self, programs: int, tensors: Sequence[torch.Tensor], *numbers: int, **options: Any) -> None:
        key = tensors[0].get_device(), *[tensor.dtype for tensor in tensors], *options.values()
        if (launch := self._launches.get(key)) is None:
            pointers = tuple(str(tensor.dtype).removeprefix("torch.") for tensor in tensors)
            grid, *given = (Given(UNSIGNED, place) for place in range(1 + len(numbers)))
            launch = Launch(Kernel(self._source, grid, (*range(len(tensors)),), pointers, (*given,), options))
            make_ready([launch], tensors[0].device)
            self._launches[key] = launch
        counts.launches += 1
        launch.run(tensors, [programs, *numbers])


def empty(size: int, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    if device.type == "cuda" and torch._C._cuda_getDevice() == device.index:
        return devices.empty_on_current_gpu((size,), (1,), dtype)
    return torch.empty(size, dtype=dtype, device=device)


def aligned(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor, or a copy of it, that is contiguous and aligned as the kernels assume."""
    if tensor.is_contiguous() and tensor.data_ptr() % ALIGNMENT == 0:
        return tensor
    counts.copies += 1
    return tensor.clone(memory_format=torch.contiguous_format)


def spans(length: int, tile: int, most: int) -> tuple[int, int]:
    """Cut `length` into at most `most` spans of whole tiles. Returns their number and their length."""
    span = devices.ceil_div(length, max(most, 1) * tile) * tile
    return devices.ceil_div(length, span), span
