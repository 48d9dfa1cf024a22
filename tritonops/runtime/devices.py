"""Where kernels run, and the arithmetic of covering a problem with blocks."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence

import torch

from _tritonops.caches import remember
from _tritonops.cards import is_fast_in_float64
from _tritonops.triton_mode import interpreting
from tritonops.runtime.shapes import dense_strides

LARGEST_NARROW_INDEX = 2**31 - 2**24  # leaves room for the masked lanes of the last tiles
LEAST_SHARED_BYTES = 101376  # what a program may have on sm_86, the least of any supported card
# The driver takes smaller copies from pageable memory at once, in half the time that pinning needs.
INLINE_COPY_BYTES = 32768
# A captured copy reads its source again at every replay, so the source must never be reused.
_captured_sources: list[torch.Tensor] = []
_streams: dict[tuple[torch.device, int], torch.cuda.Stream] = {}
_MOST_STREAMS = 64
# Takes a shape, strides and a dtype. Inductor allocates with it, in 40% of the time that `new_empty` takes.
empty_on_current_gpu = torch._C._dynamo.guards._empty_strided_cuda  # type: ignore[attr-defined]


def runs_kernels(op: str, tensor: torch.Tensor) -> bool:
    """True for the kernels, False for the reference."""
    if tensor.is_cuda:
        return True
    if not tensor.is_cpu:
        raise ValueError(f"{op}: tensors must be on a CUDA device or the CPU, not {tensor.device}")
    return interpreting()


@functools.cache
def multiprocessors(device: torch.device) -> int:
    # The interpreter pays by the program; four is enough to reach the paths that split work.
    return torch.cuda.get_device_properties(device).multi_processor_count if device.type == "cuda" else 4


@functools.cache
def shared_memory(device: torch.device) -> int:
    """The bytes that one program may have."""
    if device.type != "cuda":
        return LEAST_SHARED_BYTES
    return torch.cuda.get_device_properties(device).shared_memory_per_block_optin  # type: ignore[attr-defined]


@functools.cache
def has_fast_float64(device: torch.device) -> bool:
    return device.type != "cuda" or is_fast_in_float64(torch.cuda.get_device_name(device))


def allocator(
    shape: Sequence[int], dtype: torch.dtype, device: torch.device, strides: Sequence[int] | None = None
) -> Callable[[], torch.Tensor]:
    """The quickest function that makes empty tensors of this layout, by default row-major."""
    layout = tuple(shape), dense_strides(shape) if strides is None else tuple(strides), dtype
    index = device.index

    def allocate() -> torch.Tensor:
        if index is not None and torch._C._cuda_getDevice() == index:
            return empty_on_current_gpu(*layout)
        return torch.empty(0, dtype=dtype, device=device).new_empty_strided(*layout[:2])

    return allocate


def current_stream(device: torch.device) -> torch.cuda.Stream:
    """`torch.cuda.current_stream`, cached, because that call takes as long as a launch."""
    key = device, torch._C._cuda_getCurrentRawStream(device.index)
    return _streams.get(key) or remember(_streams, key, torch.cuda.current_stream(device), _MOST_STREAMS)


def upload(source: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy a tensor in pageable memory to `device` without waiting for the work already queued there."""
    if device.type != "cuda":
        return source.to(device, copy=True)
    if torch.cuda.is_current_stream_capturing():
        source = source.pin_memory()
        _captured_sources.append(source)
    elif source.nbytes > INLINE_COPY_BYTES:
        source = source.pin_memory()
    return source.to(device, non_blocking=True)


def ceil_div(size: int, block: int) -> int:
    return -(-size // block)


def ceil_pow2(size: int) -> int:
    return 1 << max(size - 1, 0).bit_length()


def vector_width(itemsize: int, multiples: Iterable[int]) -> int:
    """The most elements, up to 16 bytes or 8 of them, that divide all of `multiples`."""
    return math.gcd(min(16 // itemsize, 8), *multiples)
