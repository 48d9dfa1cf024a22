"""Exchange DLPack capsules with other libraries.

torch alone falls short: it neither reads nor sets their flags, and it aborts the process on a negative
stride.
"""

import contextlib
import ctypes
from collections.abc import Iterator
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

from frontend._core import modes

HOST, CUDA, CUDA_MANAGED = 1, 2, 13  # kinds of device
READ_ONLY, COPIED = 1, 2  # flags
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2

_name_of = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_uint64), ("device_kind", c_int32), ("device_index", c_int32), ("ndim", c_int32),
        ("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16),
        ("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("byte_offset", c_uint64),
    )  # fmt: skip


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2), ("manager", c_void_p), ("deleter", c_void_p), ("flags", c_uint64),
        ("tensor", _Tensor),
    )  # fmt: skip


def contents(capsule: Any) -> Any:
    """The capsule's C structure, not a copy. Before DLPack 1 it starts with the tensor, and has no flags."""
    name = _name_of(capsule)
    return (_Versioned if name == b"dltensor_versioned" else _Tensor).from_address(_pointer_of(capsule, name))


def flagged(capsule: Any, flags: int) -> Any:
    if isinstance(found := contents(capsule), _Versioned):
        found.flags |= flags
    return capsule


def gpu_of(x: Any) -> int | None:
    """The GPU that has the memory of another library's array."""
    if getattr(x, "is_cpu", False):  # torch would ask CUDA whether it is pinned, which fails after a fork
        return None
    kind, index = x.__dlpack_device__()
    return index if kind in (CUDA, CUDA_MANAGED) else None


def exported(tensor: Any, stream: int | None, max_version: Any) -> Any:
    """A capsule whose memory is ready for the consumer's `stream`."""
    import torch

    if not tensor.is_cuda:
        return tensor.__dlpack__(stream=stream, max_version=max_version)
    # torch refuses the per-thread stream, but that waits for the legacy one.
    stream = LEGACY_STREAM if stream in (None, PER_THREAD_STREAM) else stream
    with torch.cuda.device(tensor.device):
        return tensor.__dlpack__(stream=stream, max_version=max_version)


class Imported(NamedTuple):
    tensor: Any  # with no negative stride
    reversed_axes: tuple[int, ...]
    writeable: bool


@modes.shielded
def imported(x: Any) -> Imported:
    """A tensor on the memory of `x`, which is ready for torch's current stream."""
    import torch

    if isinstance(x, torch.Tensor) and x.is_neg():  # torch would export the memory, without the sign
        raise BufferError("DLPack: the tensor is negated lazily; call resolve_neg()")
    if (gpu := gpu_of(x)) is None:
        capsule = _capsule_of(x)
    else:
        with torch.cuda.device(gpu):
            capsule = _capsule_of(x, stream=torch.cuda.current_stream().cuda_stream or LEGACY_STREAM)
    found = contents(capsule)
    if isinstance(found, _Versioned) and found.version[0] > 1:
        raise BufferError(f"DLPack: version {found.version[0]} is newer than this release knows")
    is_flagged = isinstance(found, _Versioned) and found.flags & READ_ONLY
    # JAX's arrays are immutable, which its capsules do not say.
    writeable = not (is_flagged or type(x).__module__.startswith("jax"))
    with _as_torch_needs(getattr(found, "tensor", found)) as reversed_axes:
        tensor = torch.from_dlpack(capsule)
    return Imported(tensor, reversed_axes, writeable)


def _capsule_of(x: Any, **options: int) -> Any:
    try:
        return x.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # which is how a producer says that it predates version 1
        return x.__dlpack__(**options)


@contextlib.contextmanager
def _as_torch_needs(tensor: _Tensor) -> Iterator[tuple[int, ...]]:
    """Patch the structure to unmanaged memory with no offset or negative stride. Yields the flipped axes."""
    itemsize = max(tensor.bits * tensor.lanes // 8, 1)
    before = tensor.data, tensor.byte_offset, tensor.device_kind
    given = tensor.strides[: tensor.ndim] if tensor.strides else []
    # CuPy divides a stride by the item's size as unsigned numbers. Wrapping the product undoes that.
    steps = {axis: c_int64(stride * itemsize).value for axis, stride in enumerate(given)}
    backwards = {axis: step for axis, step in steps.items() if step < 0}
    try:
        tensor.data, tensor.byte_offset = tensor.data + tensor.byte_offset, 0
        tensor.device_kind = CUDA if tensor.device_kind == CUDA_MANAGED else tensor.device_kind
        for axis, step in backwards.items():
            tensor.data += step * max(tensor.shape[axis] - 1, 0)
            tensor.strides[axis] = -step // itemsize
        yield tuple(backwards)
    finally:  # the structure is the producer's, and may be part of its array
        tensor.data, tensor.byte_offset, tensor.device_kind = before
        for axis in backwards:
            tensor.strides[axis] = given[axis]
