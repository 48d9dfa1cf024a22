"""The way in of `reshape` and `ravel`, which of a contiguous array only make a view."""

from collections.abc import Callable
from typing import Any

import cython

from frontend._core.dispatch import Named

if not cython.compiled:
    from frontend._core.array import Array, alias, view_of
    from frontend._core.dispatch import Dispatch

_MOST_AXES = 64  # as in NumPy


class Reshaping(Dispatch):
    """After the array come at least `least` arguments and at most `most`, which are its new shape."""

    def __init__(self, general: Callable[..., Any], least: int, most: int = _MOST_AXES) -> None:
        Dispatch.__init__(self, general, 1)
        self._least, self._most = least, most

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Any:
        if not kwargs and self._least < len(args) <= self._most + 1 and type(args[0]) is Array:
            array = args[0]
            layout = None if array._is_scalar else view_of(array)
            if layout is not None and layout.is_contiguous():
                wanted = args[1] if len(args) == 2 and type(args[1]) is tuple else args[1:]
                shape = _resolved(layout.shape, wanted if self._most else (-1,))
                if shape is not None:
                    return alias(array, layout.reshaped(shape))
        return self._general(*args, **kwargs or {})


class ReshapingFunction(Reshaping, Named):
    pass


def _resolved(shape: tuple[int, ...], wanted: tuple[Any, ...]) -> tuple[int, ...] | None:
    """None unless `wanted` is Python's own integers that fit, with no size of 0."""
    rest, unknown = 1, -1
    for size in shape:
        rest *= size
    for place in range(len(wanted)):
        item = wanted[place]
        if type(item) is not int or not (0 < item <= rest or (item == -1 and unknown < 0)):
            return None
        size = item
        if size < 0:
            unknown = place
        elif rest % size:
            return None
        else:
            rest //= size
    if len(wanted) > _MOST_AXES:
        return None
    if unknown < 0:
        return wanted if rest == 1 else None
    sizes = list(wanted)
    sizes[unknown] = rest
    return tuple(sizes) if rest else None
