"""Methods and operators whose signatures differ from those of the functions behind them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from frontend.array.handle import Array
from frontend.array.reading import item
from frontend.graph.numbers import RunTimeNumber
from frontend.namespace import arithmetic, creation, reductions, shaping

_OPERAND_TYPES = (Array, int, float, complex, np.ndarray, np.generic, list, tuple, range, RunTimeNumber)


def binary(function: Callable[..., Any]) -> Callable[[Array, Any], Any]:
    return lambda self, other: function(self, other) if isinstance(other, _OPERAND_TYPES) else NotImplemented


def reflected(function: Callable[..., Any]) -> Callable[[Array, Any], Any]:
    return lambda self, other: function(other, self) if isinstance(other, _OPERAND_TYPES) else NotImplemented


def repeating(multiply: Callable[[Array, Any], Any]) -> Callable[[Array, Any], Any]:
    """`[0] * n` repeats the list when n is an integer scalar, and Python does that if we decline."""

    def operate(self: Array, other: Any) -> Any:
        repeats = self._is_scalar and isinstance(other, list | tuple) and self.dtype.kind in "iu"
        return NotImplemented if repeats else multiply(self, other)

    return operate


def equality(compare: Callable[..., Any], otherwise: bool) -> Callable[[Array, Any], Any]:
    operate = binary(compare)
    return lambda self, other: (
        creation.full_like(self, otherwise, bool) if other is None else operate(self, other)
    )


def summing(radd: Callable[[Array, Any], Any]) -> Callable[[Array, Any], Any]:
    """Python's `sum` starts from 0. Known as a zero, that keeps a sum of sparse gradients sparse."""

    def operate(self: Array, other: Any) -> Any:
        if type(other) is int and other == 0 and self._cell.type.is_float:
            other = creation.zeros((), self.dtype, device=self.device)
        return radd(self, other)

    return operate


def in_place(function: Callable[..., Any]) -> Callable[[Array, Any], Any]:
    def operate(self: Array, other: Any) -> Any:
        if self._is_scalar or not isinstance(other, _OPERAND_TYPES):
            return NotImplemented  # Python then rebinds the name to `self op other`
        return function(self, other, out=self)

    return operate


def reshape(self: Array, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
    return shaping.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)


def transpose(self: Array, *axes: Any) -> Array:
    return shaping.transpose(self, axes[0] if len(axes) == 1 else axes or None)


def flatten(self: Array, order: str = "C") -> Array:
    return creation.copy(shaping.ravel(self, order))


def copy(self: Array, order: str = "C") -> Array:
    duplicate = creation.copy(self, order)
    duplicate._is_scalar = self._is_scalar
    return duplicate


def standard_copy(self: Array, memo: Any = None) -> Array:
    return copy(self, "K")


def initialise(self: Array, shape: Any, dtype: Any = None, *, order: str = "C") -> None:
    empty = creation.empty(shape, dtype, order)
    self._cell, self._view, self._is_scalar = empty._cell, empty._view, False


def refuse_deletion(self: Array, key: Any) -> None:
    raise ValueError("cannot delete array elements; frontend.delete gives a copy without them")


def fill(self: Array, value: Any) -> None:
    self[...] = value


def contains(self: Array, value: Any) -> bool:
    return bool(reductions.any(self == value))


def builtin_round(self: Array, ndigits: int | None = None) -> Any:
    if self.shape:
        raise TypeError(f"round: an array of shape {self.shape} is not a number; use frontend.round")
    return round(item(self)) if ndigits is None else arithmetic.round(self, ndigits)
