"""The bounded cache: a plain dict, so that a hit is one look-up. Entries are added with `remember`."""

from collections.abc import Hashable
from typing import Any, TypeVar

_Value = TypeVar("_Value")


def remember(cache: dict[Any, Any], key: Hashable, value: _Value, most: int = 4096) -> _Value:
    """Store `value` and return it.

    A full cache drops its oldest eighth, as finding the oldest key one at a time would be quadratic.
    """
    if len(cache) >= most:
        for old in list(cache)[: most // 8 + 1]:
            cache.pop(old, None)  # another thread may be dropping it too
    cache[key] = value
    return value
