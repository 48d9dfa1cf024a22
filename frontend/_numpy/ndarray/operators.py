"""Python's binary operators on arrays, and which side handles an operand of another class."""

import operator
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any

import numpy as np

from frontend._core import dispatch
from frontend._core.array import Array, wrap
from frontend._core.dtypes import UnsupportedDtype
from frontend._core.locking import lock
from frontend._core.numbers import RunTimeNumber
from frontend._core.views import zeros
from frontend._numpy import basic as xp
from frontend._numpy.calls.foreign import Function, by_numpy, is_foreign

Method = Callable[[Array, Any], Any]


def _power(base: Any, exponent: Any, out: Any = None) -> Array:
    """NumPy's operator squares an array, which for booleans gives int8 where `power` gives int64."""
    if type(exponent) is int and exponent == 2 and base.dtype.kind == "b" and not base._is_scalar:
        return xp.square(base, out=out)
    return xp.power.__undeferred__(base, exponent, out=out)


_USUAL = frozenset((Array, int, float, RunTimeNumber))
_OPERANDS = (Array, int, float, complex, np.ndarray, np.generic, list, tuple, range)
_ARITHMETIC = {
    "add": xp.add, "sub": xp.subtract, "mul": xp.multiply, "truediv": xp.divide,
    "floordiv": xp.floor_divide, "mod": xp.remainder, "pow": _power, "matmul": xp.matmul,
    "and": xp.bitwise_and, "or": xp.bitwise_or, "xor": xp.bitwise_xor,
    "lshift": xp.left_shift, "rshift": xp.right_shift,
}  # fmt: skip
# Each comparison, with the reflected method that Python would try on the other operand.
_COMPARISONS = {
    "lt": (xp.less, "gt"), "le": (xp.less_equal, "ge"), "gt": (xp.greater, "lt"),
    "ge": (xp.greater_equal, "le"), "eq": (xp.equal, "eq"), "ne": (xp.not_equal, "ne"),
}  # fmt: skip


def _method(ours: Method, theirs: Method, name: str, reflection: str | None) -> Method:
    """An operator method. `ours` and `theirs`, the fallback on NumPy's arrays, take the array first.

    `reflection` names the other operand's method, unless Python has tried that already.
    """

    def method(self: Array, other: Any) -> Any:
        kind = type(other)
        if kind in _USUAL or (isinstance(other, _OPERANDS) and not is_foreign(other)):
            try:
                with lock:
                    return ours(self, other)
            except UnsupportedDtype:  # a list of strings or objects
                return by_numpy(f"{name} with a {kind.__name__}", theirs, (self, other), {})
        if getattr(kind, "__array_ufunc__", True) is None:
            return NotImplemented
        if not (
            is_foreign(other) and (hasattr(kind, "__array_ufunc__") or hasattr(kind, "__array_priority__"))
        ):
            # The other class does not follow NumPy's protocols, and may wrap our arrays, so its method goes
            # first.
            answer = getattr(kind, reflection or "", lambda *_: NotImplemented)(other, self)
            if answer is not NotImplemented:
                return answer
            if hasattr(kind, "__array__"):
                return ours(self, other)
            if name in ("eq", "ne") and not isinstance(other, Number | list | tuple):
                return _nowhere_equal(self, name == "ne")
        return by_numpy(f"{name} with a {kind.__name__}", theirs, (self, other), {})

    return method


def _nowhere_equal(self: Array, verdict: bool) -> Any:
    """The result of a comparison such as `x == None` or `x == "auto"`, which need not read the array."""
    return np.bool_(verdict) if self._is_scalar else xp.full_like(self, verdict, bool)


def _forward(name: str, function: Function, reflection: str) -> Method:
    return _method(function, getattr(operator, f"__{name}__", divmod), name, f"__{reflection}__")


def _reflected(name: str, function: Function) -> Method:
    operation = getattr(operator, f"__{name}__", divmod)
    return _method(lambda a, b: function(b, a), lambda a, b: operation(b, a), name, None)


def _in_place(name: str, function: Function) -> Method:
    write = _method(
        lambda a, b: function(a, b, out=a), getattr(operator, f"__i{name}__"), name, f"__r{name}__"
    )
    # For a scalar, Python then rebinds the name to `self op other`.
    return lambda self, other: NotImplemented if self._is_scalar else write(self, other)


def _repeating(multiply: Method) -> Method:
    """`[0] * n` repeats the list when n is an integer scalar, and Python does that if we decline."""

    def operate(self: Array, other: Any) -> Any:
        repeats = self._is_scalar and self.dtype.kind in "iu" and isinstance(other, Sequence)
        return NotImplemented if repeats and not isinstance(other, range) else multiply(self, other)

    return operate


def _summing(radd: Method) -> Method:
    """Python's `sum` starts from 0. Recording that as a zeros node keeps a sum of sparse gradients sparse."""

    def operate(self: Array, other: Any) -> Any:
        if type(other) is int and other == 0 and self._cell.type.is_float:
            other = wrap(zeros(self._cell.type.with_shape(())), is_scalar=True)
        return radd(self, other)

    return operate


def _dispatched(name: str, general: Method, **options: Any) -> Any:
    size = dispatch.MATRIX_PRODUCT if name == "matmul" else dispatch.BROADCAST_OF_OPERANDS
    options |= {"has_options": name == "matmul", "is_power": name == "pow"}  # tf32 is an option
    return dispatch.Function(general, 2, getattr(operator, f"__{name}__"), size, has_rules=True, **options)


def operators() -> dict[str, Any]:
    """The methods of Array, by name."""
    found = {"divmod": _forward("divmod", xp.divmod, "rdivmod"), "rdivmod": _reflected("divmod", xp.divmod)}
    for name, (function, reflection) in _COMPARISONS.items():
        found[name] = _dispatched(name, _forward(name, function.__undeferred__, reflection))
    for name, ufunc in _ARITHMETIC.items():
        function = getattr(ufunc, "__undeferred__", ufunc)  # the method has looked at its operand already
        forward, reflected = _forward(name, function, f"r{name}"), _reflected(name, function)
        if name == "add":
            reflected = _summing(reflected)
        if name == "mul":
            forward, reflected = _repeating(forward), _repeating(reflected)
        found[name] = _dispatched(name, forward)
        found[f"r{name}"] = _dispatched(name, reflected, is_reflected=True)
        found[f"i{name}"] = _in_place(name, function)
        if name not in ("pow", "matmul"):  # NumPy's in-place forms may fail half way
            found[f"i{name}"] = _dispatched(f"i{name}", found[f"i{name}"], forward=found[name])
    found["ipow"] = dispatch.Function(found["ipow"], 2, size=dispatch.BROADCAST_OF_OPERANDS)
    return {f"__{name}__": method for name, method in found.items()}
