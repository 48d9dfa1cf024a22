"""Find one iteration space for two loops whose shapes differ by reshapes."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from frontend._compiler import linear
from frontend._compiler.linear import Linear
from frontend._compiler.sizes import hint
from frontend._core.types import Shape, dense_strides


class Space(NamedTuple):
    shape: Shape
    reduced: tuple[int, ...]

    def terms(self) -> int:
        return math.prod(self.shape[axis] for axis in self.reduced)


class Common(NamedTuple):
    """A space, and what each axis of the two loops is in it."""

    space: Space
    first: list[Linear]
    second: list[Linear]


def common_space(first: Space, second: Space) -> Common | None:
    """A space that refines both, or None. `second` may also have one iteration for each row of `first`."""
    everything = range(len(first.shape))
    per_row = bool(first.reduced) and not second.reduced and _elements(second) != _elements(first)
    matched = [axis for axis in everything if not (per_row and axis in first.reduced)]
    shapes = [first.shape[axis] for axis in matched], second.shape
    # Try the current sizes first, so that loops which cannot be joined leave no guard.
    factors = _factors(*([*map(hint, shape)] for shape in shapes)) and _factors(*shapes)
    if not factors:
        return None
    split = dict(zip(matched, factors[0]))
    sizes = [split.get(axis, [first.shape[axis]]) for axis in everything]
    counter = itertools.count()
    first_axes = [[next(counter) for _ in parts] for parts in sizes]
    shared = (new for axis in matched for new in first_axes[axis])
    second_axes = [[next(shared) for _ in parts] for parts in factors[1]]

    reduced = tuple(new for axis in first.reduced for new in first_axes[axis])
    also_reduced = tuple(new for axis in second.reduced for new in second_axes[axis])
    if reduced and also_reduced and reduced != also_reduced:
        return None
    shape = tuple(size for parts in sizes for size in parts)
    return Common(
        Space(shape, reduced or also_reduced), _forms(first_axes, shape), _forms(second_axes, shape)
    )


def _elements(space: Space) -> int:
    return math.prod(map(hint, space.shape))


def _factors(first: Sequence[int], second: Sequence[int]) -> list[list[list[int]]] | None:
    """Split the axes of two shapes so that they become equal. Gives each axis's factors, or None."""
    ends = [list(itertools.accumulate(shape, operator.mul, initial=1)) for shape in (first, second)]
    cuts = sorted({*ends[0], *ends[1]})
    if ends[0][-1] != ends[1][-1] or any(later % earlier for earlier, later in itertools.pairwise(cuts)):
        return None
    return [
        [
            [later // earlier for earlier, later in itertools.pairwise(cuts) if start < later <= end]
            for start, end in itertools.pairwise(own)
        ]
        for own in ends
    ]


def _forms(axes: list[list[int]], shape: Shape) -> list[Linear]:
    return [
        linear.combine(map(linear.axis, parts), dense_strides(tuple(shape[axis] for axis in parts)))
        for parts in axes
    ]
