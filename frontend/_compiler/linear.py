"""Addresses and indices, as linear forms over the axes of an iteration space and over symbols."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Symbol(NamedTuple):
    """A scalar or a slice start that is given only when the plan runs."""

    slot: int


# Sorted (variable, coefficient) pairs. Axes are the variables from 0 up; symbols count down from -2.
Linear = tuple[tuple[int, int], ...]
_CONSTANT = -1

ZERO: Linear = ()


def axis(number: int) -> Linear:
    return ((number, 1),)


def offset(start: int | Symbol) -> Linear:
    if isinstance(start, Symbol):
        return ((-2 - start.slot, 1),)
    return ((_CONSTANT, start),) if start else ZERO


def combine(forms: Iterable[Linear], weights: Iterable[int], base: Linear = ZERO) -> Linear:
    total = dict(base)
    for form, weight in zip(forms, weights):
        for variable, coefficient in form:
            total[variable] = total.get(variable, 0) + coefficient * weight
    return tuple(sorted(term for term in total.items() if term[1]))


def every_axis(shape: Sequence[int], first: int = 0) -> tuple[Linear, ...]:
    """The index that visits all of `shape`. An axis of one element is left out of every form."""
    return tuple(ZERO if size == 1 else axis(first + number) for number, size in enumerate(shape))


def substituted(form: Linear, axes: Sequence[Linear]) -> Linear:
    """The form in another iteration space, with its axis `i` replaced by the form `axes[i]`."""
    moved = [(axes[variable], weight) for variable, weight in form if variable >= 0]
    return combine([form for form, _ in moved], [weight for _, weight in moved], fixed_part(form))


def axes_of(form: Linear) -> set[int]:
    return {variable for variable, _ in form if variable >= 0}


def strides(form: Linear, rank: int) -> tuple[int, ...]:
    coefficients = dict(form)
    return tuple(coefficients.get(number, 0) for number in range(rank))


def fixed_part(form: Linear) -> Linear:
    """The terms that do not vary within one launch."""
    return tuple(term for term in form if term[0] < 0)


def axis_part(form: Linear) -> Linear:
    return tuple(term for term in form if term[0] >= 0)


def constant(form: Linear) -> int | None:
    """The form's value, or None if it has axes or symbols."""
    return 0 if not form else form[0][1] if len(form) == 1 and form[0][0] == _CONSTANT else None


def slot_of(variable: int) -> int | None:
    """The slot of a symbol's variable, or None for the constant term."""
    return None if variable == _CONSTANT else -2 - variable


def evaluate(form: Linear, dynamic: Sequence[int]) -> int:
    """The value of a form with no axes."""
    total = 0
    for variable, coefficient in form:
        total += coefficient if variable == _CONSTANT else coefficient * dynamic[-2 - variable]
    return total
