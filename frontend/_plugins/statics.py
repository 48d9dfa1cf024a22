"""The keyword arguments of a plugin's call, as part of a plan's key."""

import contextlib
import enum
import functools
import os
import types
import weakref
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from frontend._core.array import Array, cell_of
from frontend._transforms.watching.libraries import is_tensor

_ATOMS = (int, float, complex, str, bytes, np.number, np.bool_, types.NoneType)
_OPAQUE = (type, types.ModuleType, enum.Enum, np.dtype, np.ufunc, weakref.ref)
_CACHING_PACKAGES = ("frontend", "tritonops", "triton", "logging")  # their objects change as they are used
_States = tuple[tuple[str, Any], ...]


class Static(dict[str, Any]):
    """A call's keyword arguments. They are interned, so they compare and hash by identity."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__
    __ne__ = object.__ne__

    states: _States = ()  # of the arguments that could change, as they were at the call
    variables: tuple[Any, ...] = ()  # what `Variables.now` gave at the call

    def is_unchanged(self) -> bool:
        return not self._changed()

    def _changed(self) -> list[str]:
        return [name for name, state in self.states if state_of(self[name]) != state]

    def require_unchanged(self, op: str) -> None:
        if changed := self._changed():
            raise RuntimeError(
                f"{op}: the keyword argument {changed[0]!r} was changed after the call, before all its work "
                "was done; pass a copy, or plain values"
            )

    def given_to(self, op: str, function: Callable[..., Any], /, *args: Any, **more: Any) -> Any:
        """Call a rule or an implementation, which may run long after the op was recorded."""
        if not self.states:
            return function(*args, **more, **self)
        self.require_unchanged(op)
        try:
            return function(*args, **more, **self)
        finally:  # the function may have filled a cache in an argument
            self.states = tuple([(name, state_of(self[name])) for name, _ in self.states])


_statics: weakref.WeakValueDictionary[Any, Static] = weakref.WeakValueDictionary()


def interned(op: str, arguments: dict[str, Any], is_watched: bool, variables: tuple[Any, ...] = ()) -> Static:
    """The one `Static` for these arguments. 1, 1.0 and True count as different, and so do 0.0 and -0.0.

    With `is_watched`, an object also differs from itself once its contents have changed.
    """
    names = sorted(arguments)
    key = tuple([(name, _exactly(arguments[name])) for name in names]) + variables
    states: _States = ()
    if is_watched and names:
        changeable = [name for name in names if not is_plain(arguments[name])]
        key += (states := tuple([(name, state_of(arguments[name])) for name in changeable]))
    try:
        static = _statics.get(key)
    except TypeError as error:
        raise TypeError(
            f"{op}: keyword arguments must be hashable; pass arrays by position ({error})"
        ) from None
    if static is None:
        static = _statics.setdefault(key, Static(arguments))
    static.states, static.variables = states, variables
    return static


def _exactly(value: Any) -> Any:
    if value is None or type(value) in (int, str):
        return value
    if isinstance(value, Array):
        return []  # unhashable on purpose: a 0-d array has a hash, but would lose its gradient
    if isinstance(value, tuple):
        return type(value), *map(_exactly, value)
    return type(value), value, repr(value)


def is_plain(value: Any) -> bool:
    return isinstance(value, _ATOMS) or (isinstance(value, tuple) and all(map(is_plain, value)))


class _Same:
    """Compares by identity. It holds the object, so that no other can get the same `id`."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other._value is self._value

    def __hash__(self) -> int:
        return id(self._value)


def state_of(value: Any) -> Any:
    """Something hashable that differs once `value`, or anything in it, has changed."""
    return _state(value, set())


def _state(value: Any, seen: set[int]) -> Any:
    kind = type(value)
    if isinstance(value, _ATOMS):
        return kind, repr(value) if isinstance(value, float | complex | np.inexact) else value
    if isinstance(value, Array):
        return _Same(value), _Same(weakref.ref(cell_of(value).node))
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.shape, value.dtype, hash(value.tobytes())
    if is_tensor(value):
        return _Same(value), None if value.is_inference() else value._version
    package = str((value if kind is types.FunctionType else kind).__module__).partition(".")[0]
    if isinstance(value, _OPAQUE) or package in _CACHING_PACKAGES:
        return _Same(value)
    if id(value) in seen:
        return None
    seen.add(id(value))
    parts = _parts(value)
    return kind, tuple([_state(part, seen) for part in parts]) if parts else repr(value)


def _parts(value: Any) -> list[Any]:
    kind = type(value)
    if isinstance(value, types.FunctionType):
        return [value.__code__, value.__defaults__, value.__kwdefaults__, *(value.__closure__ or ())]
    if isinstance(value, types.MethodType | types.BuiltinMethodType):
        return [value.__name__, value.__self__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, os.PathLike):  # which caches its own text
        return [os.fspath(value)]
    parts: list[Any] = []
    if isinstance(value, Mapping):
        parts += [part for item in value.items() for part in item]
    elif isinstance(value, tuple | list | set | frozenset | deque):
        parts += value
    elif isinstance(value, np.ndarray):
        parts += value.flat
    elif isinstance(value, types.CellType):
        with contextlib.suppress(ValueError):  # it is empty
            parts.append(value.cell_contents)
    attributes = dict(getattr(value, "__dict__", {}))
    for owner in kind.__mro__[:-1]:
        for name, member in vars(owner).items():
            if type(member) is types.MemberDescriptorType and "__slots__" in vars(owner):
                attributes[name] = getattr(value, name, None)
            elif type(member) is functools.cached_property:
                attributes.pop(name, None)
    return [*parts, *(part for item in attributes.items() for part in item)]
