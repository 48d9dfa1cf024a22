"""Methods whose signatures differ from those of the functions behind them."""

from typing import Any

import numpy as np

from frontend._array.reading import item, read
from frontend._core.array import Array, blank, node_of, wrap
from frontend._core.dtypes import is_supported
from frontend._numpy.creation import arrays as creation
from frontend._numpy.manipulation import shaping
from frontend._numpy.math import arithmetic, reductions


def reshape(self: Array, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
    return shaping.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)


def transpose(self: Array, *axes: Any) -> Array:
    return shaping.transpose(self, axes[0] if len(axes) == 1 else axes or None)


def flatten(self: Array, order: str = "C") -> Array:
    return creation.copy(shaping.ravel(self, order))


def copy(self: Array, order: str = "C") -> Array:
    duplicate = wrap(node_of(self)) if self._view is None and order == "C" else creation.copy(self, order)
    duplicate._is_scalar = self._is_scalar
    return duplicate


def standard_copy(self: Array, memo: Any = None) -> Array:
    return copy(self, "K")


def new(cls: type, shape: Any = (), dtype: Any = None, *more: Any, **options: Any) -> Any:
    """An array of what ours do not hold, or over a buffer, is NumPy's."""
    if cls is Array:
        is_numpys = dtype is not None and str(dtype) != "bfloat16" and not is_supported(np.dtype(dtype))
        if is_numpys or more or options.keys() - {"order"}:
            return np.ndarray(shape, dtype, *more, **options)
    return blank(cls)


def initialise(self: Array, shape: Any, dtype: Any = None, *, order: str = "C") -> None:
    empty = creation.empty(shape, dtype, order)
    self._become(empty._cell, empty._view)


def conjugate(self: Array, out: Any = None, /) -> Array:
    """Unlike the ufunc, it gives real numbers themselves, and no copy."""
    return self if out is None and self.dtype.kind != "c" else arithmetic.conjugate(self, out=out)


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
    return bool(reductions.any(self == value))


def builtin_round(self: Array, ndigits: int | None = None) -> Any:
    if self.shape:
        raise TypeError(f"round: an array of shape {self.shape} is not a number; use frontend.round")
    return round(item(self)) if ndigits is None else arithmetic.round(self, ndigits)
