"""`jit`'s float arguments as symbols, so that Python's arithmetic on them can be repeated at each call."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from frontend._core.location import caller

_NUMBERS = (int, float, complex, np.number, np.bool_)


class ValueNeeded(BaseException):
    """Aborts a recording, so that `jit` records again with a constant. `except Exception` must miss it."""


class Sums(list[Any]):
    """The arithmetic of one recording, by `RunTimeNumber.place`.

    An item is None for an argument, and else a function and its operands.
    """

    def __init__(self) -> None:
        self.is_recording = True
        self.needed: dict[int, Any] = {}  # the arguments whose values Python asked for, and where

    def arguments_of(self, place: int) -> set[int]:
        places = {place}
        for later in range(place, -1, -1):
            if later in places and self[later] is not None:
                places.remove(later)
                places.update(x.place for x in self[later][1] if type(x) is RunTimeNumber)
        return places


def _operator(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def operate(self: "RunTimeNumber", *others: Any) -> Any:
        return self._derived(function, (*others, self) if reflected else (self, *others))

    return operate


class RunTimeNumber:
    """A number that is known only at each call. It promotes as `example` does, and logs ops in `sums`.

    It is no subclass of float, or `math.sqrt` would freeze its first value in silence.
    """

    __slots__ = ("example", "place", "sums")

    def __init__(self, example: Any, sums: Sums, how: Any = None) -> None:
        self.example, self.sums, self.place = example, sums, len(sums)
        sums.append(how)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance(rate, float)`. Code in C is not misled by it."""
        return type(self.example)

    def _derived(self, function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
        if not all(isinstance(x, (RunTimeNumber, *_NUMBERS)) for x in operands):
            return NotImplemented
        if any(type(x) is RunTimeNumber and x.sums is not self.sums for x in operands):
            self._refuse()
        example = function(*(x.example if type(x) is RunTimeNumber else x for x in operands))
        return RunTimeNumber(example, self.sums, (function, operands))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "__call__" and not kwargs and ufunc.nout == 1:
            derived = self._derived(ufunc, inputs)
            if derived is not NotImplemented:
                return derived
        if any(isinstance(x, np.ndarray) for x in inputs):
            self._refuse()
        return NotImplemented

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        if self.sums.is_recording:
            self.sums.needed |= dict.fromkeys(self.sums.arguments_of(self.place), caller())
            raise ValueNeeded
        raise RuntimeError(
            "jit: a float argument is used after its function has returned, as by a backward rule that "
            "closes over it; make it an argument of the custom_vjp function, or an array"
        )

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(self.example, name):
            self._refuse()
        raise AttributeError(name)

    __float__ = __int__ = __bool__ = __index__ = __complex__ = __array__ = __round__ = __hash__ = _refuse
    __format__ = __reduce_ex__ = __trunc__ = __floor__ = __ceil__ = __divmod__ = __rdivmod__ = _refuse
    __add__, __radd__ = _operator(operator.add), _operator(operator.add, True)
    __sub__, __rsub__ = _operator(operator.sub), _operator(operator.sub, True)
    __mul__, __rmul__ = _operator(operator.mul), _operator(operator.mul, True)
    __truediv__, __rtruediv__ = _operator(operator.truediv), _operator(operator.truediv, True)
    __floordiv__, __rfloordiv__ = _operator(operator.floordiv), _operator(operator.floordiv, True)
    __mod__, __rmod__ = _operator(operator.mod), _operator(operator.mod, True)
    __pow__, __rpow__ = _operator(operator.pow), _operator(operator.pow, True)
    __neg__, __pos__, __abs__ = _operator(operator.neg), _operator(operator.pos), _operator(operator.abs)
    __lt__, __le__ = _operator(operator.lt), _operator(operator.le)
    __gt__, __ge__ = _operator(operator.gt), _operator(operator.ge)
    __eq__, __ne__ = _operator(operator.eq), _operator(operator.ne)

    real = property(_operator(operator.attrgetter("real")))
    imag = property(_operator(operator.attrgetter("imag")))

    def __repr__(self) -> str:
        if self.sums.is_recording:
            self._refuse()
        return "<a float that jit is given at each call>"


def worked_out(sums: list[Any], arguments: list[Any]) -> list[Any]:
    """The value at each place of `sums`. The arguments have the first places."""
    values = list(arguments)
    for function, operands in sums[len(values) :]:
        values.append(function(*[values[x.place] if type(x) is RunTimeNumber else x for x in operands]))
    return values
