"""The fast path of `reshape` and `ravel`: on a contiguous array they only make a view."""

from collections.abc import Callable
from typing import Any

import cython

from frontend._core.dispatch import Named
from frontend._core.views import MOST_AXES

if not cython.compiled:
    from frontend._core.array import Array, alias, view_of
    from frontend._core.dispatch import Dispatch


class Reshaping(Dispatch):
    """Takes the array, then from `least` to `most` arguments that give its new shape."""

    def __init__(self, general: Callable[..., Any], least: int, most: int = MOST_AXES) -> None:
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
    """`wanted` with its -1 filled in. None unless it is positive Python ints that fit `shape`."""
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
    if len(wanted) > MOST_AXES:
        return None
    if unknown < 0:
        return wanted if rest == 1 else None
    sizes = list(wanted)
    sizes[unknown] = rest
    return tuple(sizes) if rest else None
