"""Shared variables: arrays with a name, whose dtype and rank are fixed and whose shape may change."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from frontend._array.atomic import held_value
from frontend._array.conversion import convert, host_array, moved
from frontend._array.handle import assign, require_writeable
from frontend._array.reading import to_numpy
from frontend._core.array import Array, blank, set_layout
from frontend._core.cell import Cell
from frontend._core.dtypes import kind
from frontend._core.numbers import RunTimeNumber
from frontend._ir.promotion import can_cast
from frontend._numpy import basic as xp

__all__ = ["Shared", "shared", "update"]


class Shared(Array):
    """An array in every way, and a key for `update`. Make one with `shared`."""

    __slots__ = ("_from_device", "allow_downcast", "broadcastable", "name", "strict")
    __module__ = "frontend"
    __hash__ = object.__hash__

    name: str | None
    strict: bool
    allow_downcast: bool | None
    broadcastable: tuple[bool, ...]
    _from_device: bool

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("Shared cannot be called: use frontend.shared")

    def get_value(self, borrow: bool = False, return_internal_type: bool = False) -> Any:
        """A NumPy array; or an Array if that is asked for, or if the variable was made from one.

        With `borrow` the Array is a view of the variable. Otherwise it is a copy.
        """
        if not (return_internal_type or self._from_device):
            return to_numpy(self)
        return self[...] if borrow else self.copy()

    def set_value(self, value: Any, borrow: bool = False) -> None:
        """Views of the variable see the new value unless its shape is new. `borrow` only permits sharing."""
        update([(self, value)])

    def __copy__(self, memo: Any = None) -> "Shared":
        twin = shared(self, self.name, self.strict, self.allow_downcast, broadcastable=self.broadcastable)
        twin._from_device = self._from_device
        return twin

    __deepcopy__ = __copy__


def shared(
    value: Any, name: str | None = None, strict: bool = False, allow_downcast: bool | None = None,
    borrow: bool = False, broadcastable: Sequence[bool] | None = None, *, device: Any = None,
) -> Shared:  # fmt: skip
    """A variable that starts as a copy of `value`. With `borrow`, it may share an Array's memory.

    A new value must have the same dtype if it is `strict`, and must otherwise convert without loss, unless
    `allow_downcast`. By default a Python float may still round. `broadcastable` axes keep a length of 1.
    """
    source = xp.array(value, copy=None if borrow else True, order="C", device=device)
    variable = blank(Shared)
    variable._become(source._cell, source._view)
    variable.name, variable.strict, variable.allow_downcast = name, bool(strict), allow_downcast
    variable.broadcastable = tuple(
        map(bool, [False] * source.ndim if broadcastable is None else broadcastable)
    )
    variable._from_device = isinstance(value, Array)
    _require_shape(variable, source.shape)
    return variable


def _label(variable: Array) -> str:
    name = variable.name if isinstance(variable, Shared) else None
    return f"variable {name!r}" if name else f"a {variable.dtype} variable"


def _require_shape(variable: Shared, shape: tuple[int, ...]) -> None:
    if len(shape) != len(variable.broadcastable):
        raise TypeError(
            f"{_label(variable)} has {len(variable.broadcastable)} dimensions, but got shape {shape}"
        )
    if any(is_fixed and size != 1 for is_fixed, size in zip(variable.broadcastable, shape)):
        raise TypeError(
            f"{_label(variable)} is broadcastable as {variable.broadcastable}, but got shape {shape}"
        )


def _is_accepted(variable: Array, value: Any) -> bool:
    strict, downcast = (
        (variable.strict, variable.allow_downcast) if isinstance(variable, Shared) else (False, None)
    )
    if isinstance(value, Array | np.ndarray):
        return value.dtype == variable.dtype or (
            not strict and (downcast or can_cast(value.dtype, variable.dtype, "safe"))
        )
    if strict or downcast:
        return not strict or (isinstance(value, np.generic) and value.dtype == variable.dtype)
    if type(value) is RunTimeNumber or (downcast is None and type(value) is float):
        if kind(variable.dtype) in "fc" or type(value) is RunTimeNumber:
            return kind(variable.dtype) in "fc"
    given = host_array(value)
    if given.dtype.kind == "c" != variable.dtype.kind:
        return False
    with np.errstate(all="ignore"):
        converted = given.astype(variable.dtype)
        return bool(
            np.all(
                (converted == given) & (converted.astype(given.dtype) == given)
                | (given != given) & (converted != converted)
            )
        )


def update(changes: Mapping[Any, Any] | Iterable[tuple[Array, Any]]) -> None:
    """Give each variable its new value, all at once: every value is taken before any is set.

    As pairs, the variables may be plain arrays too. If one value is refused, nothing changes.
    """
    new: dict[int, tuple[Array, Cell]] = {}
    for variable, value in changes.items() if isinstance(changes, Mapping) else changes:
        if not isinstance(variable, Array):
            raise TypeError(f"update: expected shared variables or arrays, got {type(variable).__name__}")
        require_writeable(variable)
        if not _is_accepted(variable, value):
            given = getattr(value, "dtype", type(value).__name__)
            how = (
                "it is strict"
                if getattr(variable, "strict", False)
                else "pass allow_downcast=True to shared, or convert it"
            )
            raise TypeError(f"{_label(variable)} holds {variable.dtype}, and cannot take this {given}: {how}")
        array = moved(convert(value, variable.dtype, variable.device), variable.device)
        if isinstance(variable, Shared):
            _require_shape(variable, array.shape)
        elif array.shape != variable.shape:
            raise ValueError(
                f"update: an array of shape {variable.shape} cannot take a value of shape {array.shape}"
            )
        if id(variable) in new:
            raise ValueError(f"update: {_label(variable)} is given twice")
        new[id(variable)] = variable, held_value(array)
    for variable, hold in new.values():
        if hold.type.shape == variable.shape:
            assign(variable, hold.node)
        else:
            set_layout(variable, None, hold)
