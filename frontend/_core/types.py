"""A node's shape, dtype and device. Types are interned, so they compare and hash by identity."""

import functools
import sys
from typing import Any
from weakref import ref

import cython
import numpy as np

from frontend._core.dtypes import kind
from frontend._core.locking import lock

Shape = tuple[int, ...]
_MOST_BYTES = sys.maxsize
_name_of = functools.cache(str)  # `str(dtype)` takes microseconds


@cython.no_gc
class Type:
    """Make one with `array_type`."""

    shape: Shape
    dtype: np.dtype
    device: str
    parts: tuple["Type", ...]  # the outputs of a node that has several
    size: int
    nbytes: int
    is_float: bool  # real or complex: what can have a gradient
    scalar_class: Any
    _element: Any  # the 0-d type of its dtype and device; None in that type itself
    family: Any  # a token that the types of one dtype and device share
    whole: Any  # a weak reference to the View of a whole array of this type
    wasted_moves: int  # consecutive moves to the host, of arrays of this type, that did not pay

    def with_shape(self, shape: Shape) -> "Type":
        key = (shape, self.family)
        known = _find(key)
        if known is not None:
            return known
        element = array_type((), self.dtype, self.device) if self._element is None else self._element
        return _intern(key, _new_type(tuple(shape), element) if shape else element)

    def element(self) -> "Type":
        return self if self._element is None else self._element

    def with_dtype(self, dtype: np.dtype) -> "Type":
        return array_type(self.shape, dtype, self.device)

    def __repr__(self) -> str:
        return repr(self.parts) if self.parts else f"{_name_of(self.dtype)}{list(self.shape)}"


# Dead links are swept now and then: a callback for each would be Python code that swallows an interrupt.
_interned: dict[Any, ref[Type]] = {}
_sweep_at = 1024
_elements: dict[tuple[np.dtype, str], Type] = {}  # the 0-d types, which are few
_lock = lock


def array_type(shape: Shape, dtype: np.dtype, device: str) -> Type:
    element = _elements.get((dtype, device))
    if element is None:
        element = _new_element(dtype, sys.intern(device), dtype.itemsize, kind(dtype) in "fc")
        element = _elements.setdefault((dtype, device), element)
    return element.with_shape(shape) if shape else element


def tuple_type(parts: tuple[Type, ...]) -> Type:
    nbytes = sum([part.nbytes for part in parts])
    if nbytes > _MOST_BYTES:
        raise ValueError(f"array is too big: {parts} is more than can be addressed")
    first = parts[0]
    type = _new_element(first.dtype, first.device, nbytes, True in [part.is_float for part in parts])
    type.parts, type.family = parts, first.family
    return _intern(parts, type)


def _new_element(dtype: np.dtype, device: str, nbytes: int, is_float: bool) -> Type:
    type = Type.__new__(Type)
    type.shape, type.dtype, type.device, type.parts = (), dtype, device, ()
    type.size, type.nbytes, type.is_float, type.scalar_class = 1, nbytes, is_float, dtype.type
    type._element, type.family, type.whole, type.wasted_moves = None, object(), None, 0
    return type


def _new_type(shape: Shape, element: Type) -> Type:
    size, longest = 1, 0
    for length in shape:
        size, longest = size * length, max(longest, length)
    nbytes = size * element.nbytes
    if nbytes > _MOST_BYTES or longest > _MOST_BYTES:
        raise ValueError(f"array is too big: {element.dtype} of shape {shape} is more than can be addressed")
    type = Type.__new__(Type)
    type.shape, type.dtype, type.device, type.parts = shape, element.dtype, element.device, ()
    type.size, type.nbytes = size, nbytes
    type.is_float, type.scalar_class = element.is_float, element.scalar_class
    type._element, type.family, type.whole, type.wasted_moves = element, element.family, None, 0
    return type


def _find(key: Any) -> Type | None:
    link = _interned.get(key)
    return None if link is None else link()


def _intern(key: Any, new: Type) -> Type:
    if not cython.compiled:
        with lock:
            return _interned_or(key, new)
    _lock.acquire()
    try:
        return _interned_or(key, new)
    finally:
        _lock.release()


def _interned_or(key: Any, new: Type) -> Type:
    global _interned, _sweep_at
    known = _find(key)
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
    result: Any = ()
    for shape in shapes:
        result = common_shape(result, tuple(shape))
        if result is None:
            listed = " ".join(map(str, shapes))
            raise ValueError(f"{op}: operands could not be broadcast together with shapes {listed}")
    return result


def common_shape(first: Shape, second: Shape) -> Shape | None:
    """The broadcast of two shapes, as one of the two objects if it can be. None if they do not fit."""
    if _stretches(second, first):
        return first
    if _stretches(first, second):
        return second
    if len(first) < len(second):
        first, second = second, first
    sizes, extra = list(first), len(first) - len(second)
    for axis in range(len(second)):
        if first[extra + axis] == 1:
            sizes[extra + axis] = second[axis]
        elif second[axis] != 1 and second[axis] != first[extra + axis]:
            return None
    return tuple(sizes)


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    return _stretches(tuple(shape), tuple(target))


def _stretches(shape: Shape, target: Shape) -> bool:
    extra = len(target) - len(shape)
    if extra < 0:
        return False
    for axis in range(len(shape)):
        size = shape[axis]
        if size is not target[extra + axis] and size != 1 and size != target[extra + axis]:
            return False
    return True


def dense_strides(shape: Shape) -> Shape:
    """Row-major strides, in elements."""
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * max(shape[axis], 1)
    return tuple(strides)
