"""Compare and look into Python objects without running any of the user's code."""

import struct
import types
from typing import Any

import numpy as np

MISSING: Any = object()
UNKNOWN: Any = object()  # stands for a value that is not tracked: a computed one, or any exposed object

# Equal values of one of these types cannot be told apart.
SIMPLE = frozenset({types.NoneType, bool, int, str, bytes, types.EllipsisType, types.NotImplementedType})
METHODS_IN_C = (types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType)
_IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
_DEEPEST_KEY = 8


def is_atom(value: Any) -> bool:
    """Whether it never changes, and holds nothing that does."""
    kind = type(value)
    if kind in SIMPLE or kind in (float, complex, range):
        return True
    if not is_native(kind):
        return False
    if issubclass(kind, np.generic):
        return kind is not np.void
    return issubclass(kind, np.dtype) or kind.__module__ in ("datetime", "re")


def is_constant(value: Any) -> bool:
    if type(value) is slice:
        return is_constant((value.start, value.stop, value.step))
    return all(map(is_constant, value)) if type(value) in (tuple, frozenset) else is_atom(value)


def exact(value: Any, objects: list[Any] | None = None, depth: int = 0) -> Any:
    """A key that tells 1 from 1.0 and True, and 0.0 from -0.0, at any depth.

    A mutable object is keyed by its id. If `objects` is given, all objects met are appended to it, and
    an instance that hashes by value, as a frozen dataclass does, is keyed by its attributes.
    """
    kind = type(value)
    if kind in SIMPLE:
        return kind, value
    if kind is float or kind is complex:
        return kind, struct.pack("dd", value.real, value.imag)
    if is_atom(value):
        if issubclass(kind, np.generic):
            return value.dtype, value.tobytes()
        return (kind, value) if issubclass(kind, np.dtype) else (kind, value, repr(value))
    if objects is not None:
        objects.append(value)
    if kind is slice:
        parts: Any = value.start, value.stop, value.step
    elif kind is types.MethodType:
        parts = value.__func__, value.__self__
    elif kind is types.BuiltinMethodType or kind is types.MethodWrapperType:
        parts = value.__name__, value.__self__
    elif issubclass(kind, tuple | frozenset) and not kind.__dictoffset__:
        parts = native_base(kind).__iter__(value)
    elif objects is not None and depth < _DEEPEST_KEY and _hashes_by_value(kind):
        parts = attributes_of(value).items()
    else:
        return id(value)
    return kind, *[exact(part, objects, depth + 1) for part in parts]


def _hashes_by_value(kind: type) -> bool:
    is_python = native_base(kind) is object and not kind.__module__.startswith("frontend")
    return is_python and type(inherited(kind, "__hash__")) is type(inherited(kind, "__eq__")) is type(exact)


def same(first: Any, second: Any) -> bool:
    return first is second or (type(first) is type(second) and exact(first) == exact(second))


def is_native(kind: type) -> bool:
    """Whether the class is written in C, so that its instances may have state that no attribute shows."""
    return (
        bool(kind.__flags__ & _IMMUTABLE_TYPE) or type(vars(kind).get("__new__")) is types.BuiltinFunctionType
    )


def native_base(kind: type) -> Any:
    return next(filter(is_native, kind.__mro__))


def inherited(kind: type, name: str) -> Any:
    """A class's attribute, before any descriptor has acted."""
    for base in kind.__mro__:
        if name in (attributes := base.__dict__):
            return attributes[name]
    return MISSING


def stored(holder: Any, name: str) -> Any:
    """An attribute, without the class's own `__getattr__` or `__getattribute__`."""
    try:
        return object.__getattribute__(holder, name)
    except AttributeError:
        return MISSING


def own(holder: Any) -> Any:
    """The object's `__dict__`, or an empty one."""
    if issubclass(type(holder), type):
        return holder.__dict__
    return {} if (attributes := stored(holder, "__dict__")) is MISSING else attributes


def slots_of(kind: type) -> list[str]:
    return [
        name
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if type(member) is types.MemberDescriptorType
    ]


def attributes_of(holder: Any) -> dict[str, Any]:
    return {**own(holder), **{name: stored(holder, name) for name in slots_of(type(holder))}}
