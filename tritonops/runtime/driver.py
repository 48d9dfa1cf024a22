"""Load and launch compiled kernels through the CUDA driver.

Triton's own launcher needs a C compiler, a third of a second to build for each new signature, and Triton.
"""

import contextlib
import ctypes
import functools
import struct
from collections.abc import Callable, Iterator, Sequence
from ctypes import byref, c_int, c_uint, c_void_p
from typing import Any, NamedTuple

import torch

from tritonops.runtime.binaries import Binary

_OUT_OF_MEMORY = 2
_MAX_DYNAMIC_SHARED_BYTES, _DEFAULT_SHARED_BYTES = 8, 49152
_HIDDEN_ARGUMENTS = 4  # Triton adds pointers to scratch memory, which these kernels do not use


class _Config(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint * 3), ("block", c_uint * 3), ("shared", c_uint), ("stream", c_void_p),
        ("attributes", c_void_p), ("attribute_count", c_uint),
    )  # fmt: skip


class Function(NamedTuple):
    handle: c_void_p
    device: int
    threads: int
    shared: int


@functools.cache
def _library() -> Any:
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *args: Any) -> None:
    status = getattr(_library(), name)(*args)
    if status:
        text = ctypes.c_char_p()
        _library().cuGetErrorString(status, byref(text))
        exception = torch.OutOfMemoryError if status == _OUT_OF_MEMORY else RuntimeError
        raise exception(f"{name}: CUDA error {status}, {(text.value or b'unknown').decode()}")


@functools.cache
def _primary_context(device: int) -> c_void_p:
    torch.cuda.init()
    handle, context = c_int(), c_void_p()
    _call("cuDeviceGet", byref(handle), device)
    _call("cuDevicePrimaryCtxRetain", byref(context), handle)
    return context


@contextlib.contextmanager
def _on(device: int) -> Iterator[None]:
    _call("cuCtxPushCurrent_v2", _primary_context(device))
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))


def load(binary: Binary, device: int) -> Function:
    module, function = c_void_p(), c_void_p()
    with _on(device):
        _call("cuModuleLoadData", byref(module), binary.image)
        _call("cuModuleGetFunction", byref(function), module, binary.name.encode())
        if binary.shared > _DEFAULT_SHARED_BYTES:
            try:
                _call("cuFuncSetAttribute", function, _MAX_DYNAMIC_SHARED_BYTES, binary.shared)
            except RuntimeError as error:
                error.add_note(
                    f"The card lacks the {binary.shared} bytes of shared memory that a kernel needs."
                )
                raise
    return Function(function, device, binary.threads, binary.shared)


def launcher(
    function: Function,
    programs: int,
    given: dict[int, str],
    fixed: dict[int, int],
    numbers: Callable[[Any], Sequence[Any]],
) -> Callable[[Sequence[torch.Tensor], Any], None]:
    """A function of `(tensors, values)` that launches on the current stream. It is for one thread at a time.

    Every argument of the kernel is 8 bytes wide. `fixed` has values by position. `given` has the positions
    of the rest, each with its format for `struct`: first the tensors', and then those of `numbers(values)`.
    """
    order: Sequence[int] = [*given, *fixed]
    cells = (ctypes.c_int64 * (len(order) + _HIDDEN_ARGUMENTS))(*[0] * len(given), *fixed.values())
    places = [*sorted(range(len(order)), key=order.__getitem__), *range(len(order), len(cells))]
    pointers = (c_void_p * len(cells))(*(ctypes.addressof(cells) + 8 * place for place in places))
    config = _Config((programs, 1, 1), (function.threads, 1, 1), function.shared)
    pack, memory = struct.Struct("=" + "".join(given.values())).pack_into, memoryview(cells).cast("B")
    handle, device, reference, run = (
        function.handle,
        function.device,
        byref(config),
        _library().cuLaunchKernelEx,
    )
    current_device, current_stream = torch._C._cuda_getDevice, torch._C._cuda_getCurrentRawStream
    address = torch.Tensor.data_ptr

    def launch(tensors: Sequence[torch.Tensor], values: Any) -> None:
        pack(memory, 0, *map(address, tensors), *numbers(values))
        config.stream = current_stream(device)
        # A thread that has not used the device yet has no context, so a failure is tried again with one.
        if current_device() != device or run(reference, handle, pointers, None):
            with _on(device):
                _call("cuLaunchKernelEx", reference, handle, pointers, None)

    return launch
