"""The methods and attributes of Array that stand on composed functions, or that change it in place."""

import math
from typing import Any

import numpy as np

from frontend._array.reading import to_numpy
from frontend._core.array import Array, set_layout
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_shape, choice
from frontend._numpy.indexing import selection
from frontend._numpy.indexing.iteration import flatiter
from frontend._numpy.sorting import ordering


def sort(
    self: Array, axis: int = -1, kind: str | None = None, order: None = None, *, stable: bool | None = None
) -> None:
    self[...] = ordering.sort(self, int(axis), kind, order, stable=stable)


def partition(self: Array, kth: Any, axis: int = -1, kind: str = "introselect", order: None = None) -> None:
    self[...] = ordering.partition(self, kth, int(axis), kind, order)


def compress(self: Array, condition: Any, axis: int | None = None, out: Any = None) -> Array:
    return selection.compress(condition, self, axis, out)


def put(self: Array, indices: Any, values: Any, mode: str = "raise") -> None:
    selection.put(self, indices, values, mode)


def resize(self: Array, *new_shape: Any, refcheck: bool = True) -> None:
    """With another size the array gets new memory, and its views keep the old."""
    shape = as_shape("resize", new_shape[0] if len(new_shape) == 1 else new_shape)
    order = "F" if self.flags.fnc else "C"
    if not self.flags.forc:
        raise ValueError("resize: only for contiguous arrays")
    if math.prod(shape) == self.size:
        resized = self.reshape(shape, order=order)
    else:
        flat = xp.zeros(math.prod(shape), self.dtype, device=self.device)
        flat[: self.size] = self.ravel(order)[: len(flat)]
        resized = flat.reshape(shape, order=order)
    set_layout(self, resized._view, resized._cell)


def setflags(self: Array, write: bool | None = None, align: None = None, uic: None = None) -> None:
    choice("setflags", "align", align, [None])
    choice("setflags", "uic", uic, [None])
    if write is not None:
        self.flags.writeable = write


def byteswap(self: Array, inplace: bool = False) -> Array:
    width = self.real.itemsize
    octets = self.flatten().view(np.uint8).reshape(self.nbytes // width, width)
    swapped = octets[:, ::-1].flatten().view(self.dtype).reshape(self.shape).copy()
    if inplace:
        self[...] = swapped
    return self if inplace else swapped


def tobytes(self: Array, order: Any = "C") -> bytes:
    return to_numpy(self).tobytes(order)


def _assigning(get: Any) -> property:
    def set(self: Array, value: Any) -> None:
        if get is xp.imag and self.dtype.kind != "c":
            raise TypeError("the array has no imaginary part to set")
        get(self)[...] = value

    return property(get, set)


real, imag, flat = _assigning(xp.real), _assigning(xp.imag), _assigning(flatiter)
