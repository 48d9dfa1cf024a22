"""The methods and attributes of `Array` that are not simply public functions."""

import math
from typing import Any

import numpy as np

from frontend._array.reading import item, read, to_numpy
from frontend._core.array import Array, blank, node_of, set_layout, wrap
from frontend._core.dtypes import is_supported
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_shape, choice
from frontend._numpy.indexing import selection
from frontend._numpy.indexing.iteration import flatiter
from frontend._numpy.sorting import ordering


def reshape(self: Array, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
    return xp.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)


def transpose(self: Array, *axes: Any) -> Array:
    return xp.transpose(self, axes[0] if len(axes) == 1 else axes or None)


def flatten(self: Array, order: str = "C") -> Array:
    return xp.copy(xp.ravel(self, order))


def copy(self: Array, order: str = "C") -> Array:
    duplicate = wrap(node_of(self)) if self._view is None and order == "C" else xp.copy(self, order)
    duplicate._is_scalar = self._is_scalar
    return duplicate


def standard_copy(self: Array, memo: Any = None) -> Array:
    return copy(self, "K")


def new(cls: type, shape: Any = (), dtype: Any = None, *more: Any, **options: Any) -> Any:
    """`Array.__new__`. With an unsupported dtype or a buffer, the result is NumPy's array."""
    if cls is Array:
        is_numpys = dtype is not None and str(dtype) != "bfloat16" and not is_supported(np.dtype(dtype))
        if is_numpys or more or options.keys() - {"order"}:
            return np.ndarray(shape, dtype, *more, **options)
    return blank(cls)


def initialise(self: Array, shape: Any, dtype: Any = None, *, order: str = "C") -> None:
    empty = xp.empty(shape, dtype, order)
    self._become(empty._cell, empty._view)


def conjugate(self: Array, out: Any = None, /) -> Array:
    """Unlike the ufunc, the method returns a real array itself, not a copy."""
    return self if out is None and self.dtype.kind != "c" else xp.conjugate(self, out=out)


def of_scalar(name: str) -> property:
    """An attribute that NumPy's scalars have, and its arrays do not."""

    def get(self: Array) -> Any:
        if not (self._is_scalar and hasattr(self.dtype.type, name)):
            raise AttributeError(
                f"{'a scalar' if self._is_scalar else 'an array'} of {self.dtype} has no {name!r}"
            )
        return getattr(read(self)[()], name)

    return property(get)


def fill(self: Array, value: Any) -> None:
    self[...] = value


def contains(self: Array, value: Any) -> bool:
    return bool(xp.any(self == value))


def builtin_round(self: Array, ndigits: int | None = None) -> Any:
    if self.shape:
        raise TypeError(f"round: an array of shape {self.shape} is not a number; use frontend.round")
    return round(item(self)) if ndigits is None else xp.round(self, ndigits)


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
