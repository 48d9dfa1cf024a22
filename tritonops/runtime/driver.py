"""Load and launch compiled kernels through the CUDA driver.

Triton's own launcher needs a C compiler, a third of a second to build for each new signature, and Triton.
"""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from ctypes import addressof, byref, c_int, c_uint, c_void_p
from typing import Any, NamedTuple

import torch

from tritonops.runtime.binaries import Binary

_OUT_OF_MEMORY = 2
_SHARED_SIZE_ATTRIBUTE = 8  # CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
_DEFAULT_SHARED_BYTES = 49152
_HIDDEN_ARGUMENTS = 4  # Triton adds pointers to scratch memory, which these kernels do not use
_NOTHING = c_void_p()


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
                _call("cuFuncSetAttribute", function, _SHARED_SIZE_ATTRIBUTE, binary.shared)
            except RuntimeError as error:
                error.add_note(
                    f"The card lacks the {binary.shared} bytes of shared memory that a kernel needs."
                )
                raise
    return Function(function, device, binary.threads, binary.shared)


def clear(tensor: torch.Tensor) -> None:
    """Zero a dense tensor. torch's own kernel for that takes milliseconds to load."""
    if not tensor.is_cuda:
        tensor.zero_()
        return
    stream = c_void_p(torch._C._cuda_getCurrentRawStream(device := tensor.get_device()))
    operands = c_void_p(tensor.data_ptr()), 0, ctypes.c_size_t(tensor.nbytes), stream
    if torch._C._cuda_getDevice() != device or _library().cuMemsetD8Async(*operands):
        with _on(device):
            _call("cuMemsetD8Async", *operands)


def write(address: int, data: bytes, stream: int) -> bool:
    """Queue a copy to the current device. Returns False on failure, as in a thread with no CUDA context."""
    return not _copy_to_device()(address, data, len(data), stream)


@functools.cache
def _copy_to_device() -> Any:
    copy = _library()["cuMemcpyHtoDAsync_v2"]
    copy.argtypes = c_void_p, ctypes.c_char_p, ctypes.c_size_t, c_void_p
    return copy


class Call:
    """The memory that `cuLaunchKernelEx` reads. The owner writes the arguments, grid and stream into it.

    Every argument is 8 bytes wide, and they lie in a row from the address `first`.
    """

    def __init__(self, function: Function, first: int, count: int) -> None:
        pointers = (c_void_p * (count + _HIDDEN_ARGUMENTS))()
        pointers[:] = [*range(first, first + 8 * count, 8), *[addressof(_NOTHING)] * _HIDDEN_ARGUMENTS]
        config = _Config((1, 1, 1), (function.threads, 1, 1), function.shared)
        entry = _library().cuLaunchKernelEx
        self.device = function.device
        self.current_device = torch._C._cuda_getDevice
        self.current_stream = torch._C._cuda_getCurrentRawStream
        self.grid_address, self.stream_address = addressof(config), addressof(config) + _Config.stream.offset
        self._operands = byref(config), function.handle, pointers, None
        self.launch = functools.partial(entry, *self._operands)  # returns the driver's status
        # For compiled code to launch: the addresses of the driver's function and its first three operands.
        entry_address = ctypes.cast(entry, c_void_p).value
        self.launch_addresses = entry_address, addressof(config), function.handle.value, addressof(pointers)

    def launch_in_context(self) -> None:
        """Launch from any thread, whatever the current device. Unlike `launch`, it raises on failure."""
        with _on(self.device):
            _call("cuLaunchKernelEx", *self._operands)
