"""The keyword arguments of a plugin's call, as part of a plan's key."""

import weakref
from typing import Any

from frontend.array.handle import Array


class Static(dict[str, Any]):
    """A call's keyword arguments. They are interned, so they compare and hash by identity."""

    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__
    __ne__ = object.__ne__


_statics: weakref.WeakValueDictionary[Any, Static] = weakref.WeakValueDictionary()


def interned(op: str, arguments: dict[str, Any]) -> Static:
    """1, 1.0 and True are different arguments, and so are the two zeros."""
    key = tuple([(name, _exactly(arguments[name])) for name in sorted(arguments)])
    try:
        known = _statics.get(key)
    except TypeError as error:
        raise TypeError(
            f"{op}: keyword arguments must be hashable; pass arrays by position ({error})"
        ) from None
    return _statics.setdefault(key, Static(arguments)) if known is None else known


def _exactly(value: Any) -> Any:
    if value is None or type(value) in (int, str):
        return value
    if isinstance(value, Array):
        return []  # a scalar array can be hashed, but its gradient would be lost
    if isinstance(value, tuple):
        return tuple(map(_exactly, value))
    return type(value), value, repr(value)
