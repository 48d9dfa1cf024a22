"""Sizes that are symbols, so that one plan serves arrays of many shapes.

The compiler computes with a `Size` as with an int. Each comparison is answered for the sizes in hand, and
becomes a guard: the plan holds for other sizes if they would have given the same answers. A choice that
affects only speed asks for `hint(size)` instead, which leaves no guard.
"""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from frontend._core.types import Shape, Type, array_type, tuple_type

_ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
}
_LEAST_SYMBOL = 2  # an axis of 0 or 1 changes the structure of a plan


class NeedsKnownSizes(Exception):
    """The program cannot be planned with symbols."""


class Size:
    """A symbolic integer. For any symbols, it is a multiple of `factor`, from `least` to about `most`."""

    __slots__ = ("_hash", "factor", "least", "most", "name", "sizes", "slot", "value")
    __array_ufunc__ = None

    def __init__(self, sizes: "Sizes", name: str, value: int, least: float, most: int, factor: int) -> None:
        self.sizes, self.name, self.value = sizes, name, value
        self.least, self.most, self.factor = least, most, factor
        self.slot: int | None = None  # among the dynamic values, if a run needs it
        self._hash = hash((id(sizes), value))  # not the int's hash, or caches would mix the two up

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.name, self.slot, self.value)

    def __repr__(self) -> str:
        return self.name

    def __hash__(self) -> int:
        return self._hash

    def __add__(self, other: Any) -> Any:
        return self if _is(other, 0) else self.sizes.derived(self, "+", other)

    def __mul__(self, other: Any) -> Any:
        return self if _is(other, 1) else 0 if _is(other, 0) else self.sizes.derived(self, "*", other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> Any:
        return 0 if other is self else self if _is(other, 0) else self.sizes.derived(self, "-", other)

    def __rsub__(self, other: Any) -> Any:
        return self.sizes.derived(other, "-", self)

    def __floordiv__(self, other: Any) -> Any:
        return 1 if other is self else self if _is(other, 1) else self.sizes.derived(self, "//", other)

    def __rfloordiv__(self, other: Any) -> Any:
        return self.sizes.derived(other, "//", self)

    def __mod__(self, other: Any) -> Any:
        is_exact = other is self or (type(other) is int and self.factor % other == 0)
        return 0 if is_exact else self.sizes.derived(self, "%", other)

    def __rmod__(self, other: Any) -> Any:
        return self.sizes.derived(other, "%", self)

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    def __eq__(self, other: object) -> bool:
        if other is self or not isinstance(other, int | Size):
            return other is self
        if isinstance(other, int) and other < self.least:
            return False
        return self.sizes.guarded(self, "==", other, self.value == hint(other))

    def __lt__(self, other: Any) -> bool:
        if other is self or (not isinstance(other, Size) and other <= self.least):
            return False
        return other == math.inf if isinstance(other, float) and math.isinf(other) else self._is_below(other)

    def __gt__(self, other: Any) -> bool:
        if isinstance(other, Size):
            return other < self
        return other < 0 if math.isinf(other) else not self < math.floor(other) + 1

    def __le__(self, other: Any) -> bool:
        return not self > other

    def __ge__(self, other: Any) -> bool:
        return not self < other

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        self.sizes.guarded(self, "==", self.value, True)
        return self.value

    def _is_below(self, other: Any) -> bool:
        return self.sizes.guarded(self, "<", other, self.value < hint(other))


def _unpickled(name: str, slot: int | None, value: int) -> Size:
    """A size from a plan on disk. It supports no arithmetic, only the look-up of its slot."""
    size = Size.__new__(Size)
    size.name, size.slot, size.value, size._hash = name, slot, value, hash(name)
    return size


def _is(number: Any, constant: int) -> bool:
    return type(number) is int and number == constant


def hint(size: Any) -> int:
    """The size's current value, with no guard. For a choice that is correct at any size."""
    return size.value if type(size) is Size else size


def at_most(size: Any) -> int:
    """About the largest value of the size. For a choice that stays correct as it grows, but gets slow."""
    return size.most if type(size) is Size else size


def is_multiple(size: Any, factor: int) -> bool:
    """Whether `factor` divides the size for all values of the symbols."""
    return (size.factor if type(size) is Size else size) % factor == 0


def is_symbolic(value: Any) -> bool:
    return next(iter(sizes_in(value)), None) is not None


class Range(NamedTuple):
    """The values that a symbol may take."""

    factor: int
    most: int


class Sizes:
    """The symbols of one plan, the sizes derived from them, and the guards.

    `ranges` is keyed by the symbols' current values. The sizes that a run needs are appended to its dynamic
    values, from `first_slot` on.
    """

    def __init__(self, ranges: dict[int, Range], first_slot: int) -> None:
        self.symbols = {
            value: Size(self, f"s{place}", value, _LEAST_SYMBOL, most, factor)
            for place, (value, (factor, most)) in enumerate(ranges.items())
        }
        self._first_slot = first_slot
        self._needed: list[Size] = []
        self._known: dict[str, Size] = {}
        # Lines of Python, each with the size that it defines, if any, and those that it reads.
        # They stay in order, as a guard may protect a later division.
        self._lines: dict[str, tuple[Size | None, tuple[Any, ...]]] = {}
        for size in self.symbols.values():
            is_whole = f" and {size} % {size.factor} == 0" * (size.factor > 1)
            self.require(f"{_LEAST_SYMBOL} <= {size} <= {size.most}{is_whole}")

    def derived(self, a: Any, symbol: str, b: Any) -> Any:
        if not isinstance(a, int | Size) or not isinstance(b, int | Size):
            return NotImplemented
        text = f"{a} {symbol} {b}"
        if text not in self._known:
            (low, factor), (other_low, other_factor) = _bounds(a), _bounds(b)
            least = low + other_low if symbol == "+" else -math.inf
            if symbol == "*" and min(low, other_low) >= 0:
                least = low * other_low
            factor = {"*": factor * other_factor, "//": 1}.get(symbol) or math.gcd(factor, other_factor)
            value = _ARITHMETIC[symbol](hint(a), hint(b))
            most = _ARITHMETIC[symbol](at_most(a), at_most(b)) if symbol in "+*" else at_most(a)
            size = self._known[text] = Size(self, f"d{len(self._known)}", value, least, most, factor)
            self._lines[f"{size} = {text}"] = size, (a, b)
        return self._known[text]

    def guarded(self, a: Any, symbol: str, b: Any, answer: bool) -> bool:
        self.require(f"{'' if answer else 'not '}{a} {symbol} {b}", a, b)
        return answer

    def require(self, condition: str, *read: Any) -> None:
        """Add a guard, as a Python expression. `read` are the derived sizes that it names."""
        self._lines.setdefault(f"if not ({condition}): return None", (None, read))

    def slot_of(self, size: Size) -> int:
        if size.slot is None:
            size.slot = self._first_slot + len(self._needed)
            self._needed.append(size)
        return size.slot

    def source(self) -> str:
        """A function `evaluate` from the symbols to the values that a run needs, or None if a guard fails."""
        live, lines = {size.name for size in self._needed}, list[str]()
        for line, (defined, read) in reversed(self._lines.items()):
            if defined is None or defined.name in live:
                live.update(map(str, read))
                lines.append(line)
        head = f"def evaluate({', '.join(map(str, self.symbols.values()))}):"
        return "\n    ".join([head, *reversed(lines), f"return {self._needed}"])


def _bounds(size: Any) -> tuple[float, int]:
    return (size.least, size.factor) if type(size) is Size else (size, abs(size))


def slot_of(size: Size) -> int:
    return size.sizes.slot_of(size) if size.slot is None else size.slot


class SizedType:
    """A stand-in for a `Type` whose shape has symbols."""

    __slots__ = ("device", "dtype", "parts", "shape")

    def __init__(self, shape: Shape, dtype: np.dtype, device: str, parts: tuple[Any, ...] = ()) -> None:
        self.shape, self.dtype, self.device, self.parts = shape, dtype, device, parts

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts) if self.parts else self.size * self.dtype.itemsize

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SizedType) and _fields(self) == _fields(other)

    def __hash__(self) -> int:
        return hash(_fields(self))

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


def _fields(type: SizedType) -> tuple[Any, ...]:
    return type.shape, type.dtype, type.device, type.parts


def with_shape(like: Type, shape: Shape) -> Type:
    make: Callable[..., Any] = SizedType if Size in map(type, shape) else array_type
    return make(shape, like.dtype, like.device)


def sizes_in(value: Any) -> Iterable[Size]:
    """Every `Size` in a value, looking into tuples and types."""
    stack = [value]
    while stack:
        value = stack.pop()
        if isinstance(value, tuple):
            stack += value
        elif type(value) is Size:
            yield value
        elif type(value) is SizedType:
            stack += *value.shape, *value.parts


def resolved(value: Any, dynamic: Sequence[Any]) -> Any:
    """`value` with each `Size` replaced by its number in `dynamic`. Each must have a slot."""
    kind = type(value)
    if kind is Size:
        return dynamic[value.slot]
    if kind is SizedType:
        if value.parts:
            return tuple_type(resolved(value.parts, dynamic))
        return array_type(resolved(value.shape, dynamic), value.dtype, value.device)
    if not isinstance(value, tuple):
        return value
    items = [item if type(item) is int else resolved(item, dynamic) for item in value]
    return value if all(map(operator.is_, items, value)) else tuple.__new__(kind, items)
