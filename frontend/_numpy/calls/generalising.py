"""Generalise a rule to any sizes: fit a recipe to two trials, and check it on a third.

What is the same in both trials is a constant. A number that differs must be a size, a product of some axes of
one value, or a sum over the operands, perhaps times or plus a constant. Otherwise there is no recipe.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from frontend._core import recipes
from frontend._core.node import Node
from frontend._core.types import Type
from frontend._core.views import Reindexing

Trial = tuple[list[Any], Any]  # a recipe's inputs (sizes and types), and the rule that it must give for them
Pair = tuple[Any, Any]  # a value in each trial

_MOST_AXES = 8  # every product of a value's axes is tried, so their number is limited
_FARTHEST_REACH = 2**16
_EXACT_BELOW = {np.dtype(name): 2**24 for name in "f4 c8".split()}
_EXACT_BELOW |= {np.dtype(name): 2**53 for name in "f8 c16 i8 u8".split()}


class _Irregular(Exception):
    pass


def reach_of(options: Sequence[Any]) -> int:
    """The sum of the numeric options' magnitudes. Up to this size, a function may behave irregularly.

    It may compare a size with an option, or subtract one from it.
    """
    numbers: list[Any] = [reach_of(x) if type(x) is tuple else x for x in options]
    return sum(math.ceil(abs(x)) for x in numbers if isinstance(x, int | float) and abs(x) < math.inf)


def trial_sizes(count: int, reach: int) -> tuple[list[int], ...]:
    """Three sets of `count` sizes, all beyond `reach`; or none if that is too far.

    The first two are primes, so that no two products agree, and small, so that float32 holds the products
    exactly. Each size grows by a different amount, which shows which one a constant was added to, and more
    than doubles, which exposes an op that works by halving. The third set is even.
    """
    if reach > _FARTHEST_REACH:
        return ()
    low, high = [], []
    size = growth = 6 + 2 * reach
    for _ in range(count):
        low.append(size := _prime_after(size))
        high.append(_prime_after(size + max(growth, size)))
        growth = high[-1] - size
    return low, high, [a + b for a, b in zip(low, high)]


def _prime_after(number: int) -> int:
    return next(n for n in itertools.count(number + 1) if all(n % d for d in range(2, math.isqrt(n) + 1)))


def recipe_for(trials: Sequence[Trial], reach: int) -> recipes.Recipe | None:
    first, second, (given, expected) = trials
    fitting = _Fitting([*zip(first[0], second[0])])
    try:
        result = fitting.part(first[1], second[1])
        recipe = recipes.Recipe(tuple(fitting.constants), tuple(fitting.steps), result, reach + 1)
        is_right = _Fitting([]).part(recipe.worked_out(given), expected) < 0
    except _Irregular:
        return None
    return recipe if is_right else None


class _Fitting:
    """Builds a recipe's steps from pairs of values, one from each trial.

    As in `Recipe`, a part is the index of a value or, if negative, of a constant.
    """

    def __init__(self, given: list[Pair]) -> None:
        self.constants: list[Any] = []
        self.steps: list[recipes.Step] = []
        self._given = len(given)
        self._known = {pair: place for place, pair in enumerate(given)}  # the sizes and types that vary
        self._shapes = [(a.shape, b.shape) for a, b in given if isinstance(a, Type)]  # all met so far
        self._operands = [*self._shapes]
        self._derived: set[Pair] = set()  # sizes that are another size times or plus a constant

    def part(self, a: Any, b: Any) -> int:
        if isinstance(a, tuple) and isinstance(b, tuple):
            return self._tuple(a, b)
        if type(a) is not type(b):
            raise _Irregular
        if a is b:
            return self._constant(a)
        if type(a) is int:
            return self._size(a, b)
        if isinstance(a, Type):
            return self._type(a, b)
        if isinstance(a, Node):  # a literal
            if a.type is not b.type:
                raise _Irregular
            return self._number(a, a.dynamic, b.dynamic, recipes.LITERAL, a.type)
        if isinstance(a, np.number):
            return self._number(a, a, b, recipes.NUMBER, type(a))
        if a != b:
            raise _Irregular
        return self._constant(a)

    def _constant(self, value: Any) -> int:
        self.constants.append(value)
        return -len(self.constants)

    def _step(self, kind: int, parts: Sequence[int], like: Any = None) -> int:
        self.steps.append(recipes.Step(kind, tuple(parts), like))
        return self._given + len(self.steps) - 1

    def _tuple(self, a: tuple[Any, ...], b: tuple[Any, ...]) -> int:
        """A named tuple that varies becomes a plain one, which is all that a rule needs of its program."""
        if len(a) != len(b) or (isinstance(a, Reindexing) and a != b):
            raise _Irregular
        is_shape = all(type(x) is int for x in a)
        if is_shape and (a, b) in self._known:
            return self._known[a, b]
        parts = [self.part(*pair) for pair in zip(a, b)]
        if max(parts, default=-1) < 0:
            return self._constant(a)
        made = self._step(recipes.TUPLE, parts)
        if is_shape:
            self._known[a, b] = made
        return made

    def _type(self, a: Type, b: Type) -> int:
        if (a, b) not in self._known:
            if a.with_shape(b.shape) is not b:
                raise _Irregular
            self._known[a, b] = self._step(recipes.TYPE, [self._tuple(a.shape, b.shape)], a.with_shape(()))
            self._shapes.append((a.shape, b.shape))
        return self._known[a, b]

    def _number(self, same: Any, a: Any, b: Any, kind: int, like: Any) -> int:
        """The part for a scalar with the values `a` and `b`. If they are equal, it is the constant `same`."""
        if same.dtype.type(a) == same.dtype.type(b) or (a != a and b != b):
            return self._constant(same)
        limit = _EXACT_BELOW.get(same.dtype, 0)
        if not all(abs(x) < limit and x == int(x.real) for x in (a, b)):
            raise _Irregular
        return self._step(kind, [self._size(int(a.real), int(b.real))], like)

    def _size(self, a: int, b: int) -> int:
        if a == b:
            return self._constant(a)
        if (a, b) in self._known:
            return self._known[a, b]
        formulas = {
            pair: (kind, terms) for kind, terms, pair in self._formulas() if pair not in self._derived
        }
        scaled = [(x, y) for x, y in formulas if a * y == b * x and a % x == 0]
        fits = [(a, b)] if (a, b) in formulas else scaled or [(x, y) for x, y in formulas if y - x == b - a]
        if len(fits) != 1:
            raise _Irregular
        (base,) = fits
        if base not in self._known:
            kind, terms = formulas[base]
            self._known[base] = self._step(kind, [self._known[term] for term in terms])
        if base != (a, b):
            kind, constant = (recipes.PRODUCT, a // base[0]) if scaled else (recipes.SUM, a - base[0])
            self._known[a, b] = self._step(kind, [self._known[base], self._constant(constant)])
            self._derived.add((a, b))
        return self._known[a, b]

    def _formulas(self) -> Iterator[tuple[int, tuple[Pair, ...], tuple[int, ...]]]:
        """The candidate formulas for a size, each as its kind, its terms and its value in each trial."""
        for shapes in dict.fromkeys(self._shapes):
            sizes = [pair for pair in zip(*shapes) if pair[0] != pair[1]]
            if len(sizes) > _MOST_AXES:
                raise _Irregular
            for count in range(len(sizes)):
                for terms in itertools.combinations(sizes, count + 1):
                    yield recipes.PRODUCT, terms, tuple(map(math.prod, zip(*terms)))
        for along in zip(*(zip(*shapes) for shapes in self._operands)):
            terms = tuple(pair for pair in along if pair[0] != pair[1])
            if len(terms) > 1:
                yield recipes.SUM, terms, tuple(map(sum, zip(*terms)))
