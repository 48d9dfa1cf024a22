"""A float argument of `jit`, and what Python's arithmetic makes of it."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

_NUMBERS = (int, float, complex, np.number, np.bool_)


def _operator(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def operate(self: "RunTimeNumber", *others: Any) -> Any:
        return self._derived(function, (*others, self) if reflected else (self, *others))

    return operate


class RunTimeNumber:
    """It promotes as `example` does. Its arithmetic goes on `sums`, for the host to repeat at each call.

    It is no subclass of float, or `math.sqrt` would freeze its first value in silence.
    """

    __slots__ = ("example", "place", "sums")

    def __init__(self, example: Any, sums: list[Any], how: Any = None) -> None:
        self.example, self.sums, self.place = example, sums, len(sums)
        sums.append(how)  # None for an argument, else a function and its operands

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
        raise RuntimeError(
            "jit: a float argument is given anew at each call, so Python cannot read it while the function "
            "is recorded. Use operators, frontend's functions and arrays, or where; or fix its value, with "
            "functools.partial"
        )

    __float__ = __int__ = __bool__ = __index__ = __complex__ = __array__ = __round__ = __hash__ = _refuse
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
        return "<a float that jit is given at each call>"


def worked_out(sums: list[Any], arguments: list[Any]) -> list[Any]:
    """The value at each place of `sums`. The arguments have the first places."""
    values = list(arguments)
    for function, operands in sums[len(values) :]:
        values.append(function(*[values[x.place] if type(x) is RunTimeNumber else x for x in operands]))
    return values
