"""Check a call's arguments once for each layout. On a slow host the checks can outlast the kernel."""

from collections.abc import Callable
from typing import Any, TypeVar

from _tritonops.caches import remember

_Result = TypeVar("_Result")
# It takes a tensor, a second one or None, and a tuple of other arguments.
Check = Callable[[Any, Any, tuple[Any, ...]], _Result]


def remembered(check: Check[_Result]) -> Check[_Result]:
    """`check` may look at shapes, dtypes and devices, and at the first tensor's strides."""
    known: dict[Any, _Result] = {}

    def checked(x: Any, other: Any, arguments: tuple[Any, ...]) -> _Result:
        try:
            other_key = other is None or (other.shape, other.dtype, other.device)
            key = arguments, x.shape, x.stride(), x.dtype, x.device, other_key
            result = known.get(key)
        except (AttributeError, TypeError):  # not tensors, or lists among the arguments
            return check(x, other, arguments)
        if result is None:
            result = check(x, other, arguments)
            return remember(known, key, result) if _is_immutable(arguments) else result
        return result

    return checked


def _is_immutable(value: Any) -> bool:
    return (
        all(map(_is_immutable, value)) if isinstance(value, tuple) else type(value) in (int, bool, type(None))
    )
