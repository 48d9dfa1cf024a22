"""Memoise argument checks, which on a slow host can take longer than the kernel."""

from collections.abc import Callable
from typing import Any, TypeVar

from _tritonops.caches import remember

_Result = TypeVar("_Result")


def remembered(check: Callable[..., _Result]) -> Callable[..., _Result]:
    known: dict[Any, _Result] = {}

    def checked(*arguments: Any) -> _Result:
        try:
            result = known.get(arguments)
        except TypeError:  # lists or symbolic sizes
            return check(*arguments)
        if result is None:
            result = check(*arguments)
            return remember(known, arguments, result) if _is_immutable(arguments) else result
        return result

    return checked


def _is_immutable(value: Any) -> bool:
    return (
        all(map(_is_immutable, value))
        if isinstance(value, tuple)
        else type(value) in (int, bool, str, type(None))
    )
