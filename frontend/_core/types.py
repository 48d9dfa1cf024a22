"""A node's shape, dtype and device. Types are interned, so they compare and hash by identity."""

import functools
import math
import threading
import weakref

import numpy as np

from frontend._core.dtypes import kind

Shape = tuple[int, ...]


class Type:
    __slots__ = ("__weakref__", "device", "dtype", "is_float", "nbytes", "parts", "shape", "size")

    def __init__(self, shape: Shape, dtype: np.dtype, device: str, parts: tuple["Type", ...] = ()) -> None:
        self.shape = shape
        self.dtype = dtype
        self.device = device
        self.parts = parts  # the outputs of a node that has several
        self.size = math.prod(shape)
        self.nbytes: int = sum(part.nbytes for part in parts) if parts else self.size * dtype.itemsize
        # Real or complex: what can have a gradient.
        self.is_float: bool = any(part.is_float for part in parts) if parts else kind(dtype) in "fc"

    def with_shape(self, shape: Shape) -> "Type":
        return array_type(shape, self.dtype, self.device)

    def with_dtype(self, dtype: np.dtype) -> "Type":
        return array_type(self.shape, dtype, self.device)

    def __repr__(self) -> str:
        return repr(self.parts) if self.parts else f"{self.dtype}{list(self.shape)}"


_interned: weakref.WeakValueDictionary[object, Type] = weakref.WeakValueDictionary()
_lock = threading.RLock()


def array_type(shape: Shape, dtype: np.dtype, device: str) -> Type:
    key = (shape, dtype, device)
    known = _interned.get(key)
    if known is None:
        with _lock:
            known = _interned.setdefault(key, Type(shape, dtype, device))
    return known


def tuple_type(parts: tuple[Type, ...]) -> Type:
    with _lock:
        return _interned.setdefault(parts, Type((), parts[0].dtype, parts[0].device, parts))


def require_same_device(op: str, *devices: str) -> None:
    if len(set(devices)) > 1:
        listed = " and ".join(dict.fromkeys(devices))
        raise ValueError(f"{op}: operands are on different devices, {listed}; move one with to_device")


def broadcast_shapes(op: str, *shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    result = []
    for sizes in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes)):
        stretched = set(sizes) - {1}
        if len(stretched) > 1:
            listed = " ".join(map(str, shapes))
            raise ValueError(f"{op}: operands could not be broadcast together with shapes {listed}")
        result.append(stretched.pop() if stretched else 1)
    return tuple(result)


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    return len(shape) <= len(target) and all(a in (1, b) for a, b in zip(shape[::-1], target[::-1]))


@functools.lru_cache(maxsize=4096)
def dense_strides(shape: Shape) -> Shape:
    """Row-major strides, in elements."""
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * max(shape[axis], 1)
    return tuple(strides)
