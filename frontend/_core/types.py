"""A node's shape, dtype and device. Types are interned, so they compare and hash by identity."""

import functools
import math
import sys
from typing import Any
from weakref import ref

import numpy as np

from frontend._core.dtypes import kind
from frontend._core.locking import lock

Shape = tuple[int, ...]
_MOST_BYTES = sys.maxsize


class Type:
    def __init__(self, shape: Shape, dtype: np.dtype, device: str, parts: tuple["Type", ...] = ()) -> None:
        self.shape = tuple(shape)
        self.dtype = dtype
        self.device = sys.intern(device)
        self.parts = parts  # the outputs of a node that has several
        size = math.prod(shape)
        nbytes = sum([part.nbytes for part in parts]) if parts else size * dtype.itemsize
        if nbytes > _MOST_BYTES or max(shape, default=0) > _MOST_BYTES:
            raise ValueError(f"array is too big: {dtype} of shape {shape} is more than can be addressed")
        self.size: int = size
        self.nbytes: int = nbytes
        # Real or complex: what can have a gradient.
        self.is_float: bool = True in [part.is_float for part in parts] if parts else kind(dtype) in "fc"
        self.scalar_class = dtype.type
        self._element: Type | None = None
        self.whole: Any = None  # a link to the view of all of such an array
        self.wasted_moves = 0  # of such arrays to the host, in a row

    def with_shape(self, shape: Shape) -> "Type":
        return array_type(shape, self.dtype, self.device)

    def element(self) -> "Type":
        if self.shape and self._element is None:
            self._element = self.with_shape(())
        return self if self._element is None else self._element

    def with_dtype(self, dtype: np.dtype) -> "Type":
        return array_type(self.shape, dtype, self.device)

    def __repr__(self) -> str:
        return repr(self.parts) if self.parts else f"{self.dtype}{list(self.shape)}"


# Dead links are swept now and then: a callback for each would be Python code that swallows an interrupt.
_interned: dict[Any, ref[Type]] = {}
_sweep_at = 1024


def array_type(shape: Shape, dtype: np.dtype, device: str) -> Type:
    key = (shape, dtype, device)
    link = _interned.get(key)
    known = None if link is None else link()
    return _intern(key, Type(shape, dtype, device)) if known is None else known


def tuple_type(parts: tuple[Type, ...]) -> Type:
    return _intern(parts, Type((), parts[0].dtype, parts[0].device, parts))


def _intern(key: Any, new: Type) -> Type:
    global _interned, _sweep_at
    with lock:
        link = _interned.get(key)
        known = None if link is None else link()
        if known is not None:
            return known
        if len(_interned) >= _sweep_at:
            _interned = {other: link for other, link in _interned.items() if link() is not None}
            _sweep_at = 2 * len(_interned) + 1024
        _interned[key] = ref(new)
        return new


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
