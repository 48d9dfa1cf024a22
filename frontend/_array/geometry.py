"""Views, and the memory layout that NumPy would give them.

A cell's node is row-major in NumPy's terms, and any other axis order is a view of it. This nominal
layout alone decides what is a view and what a copy; buffers are the compiler's business.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from frontend._core.types import Shape, dense_strides
from frontend._ir.views import (
    BROADCAST,
    PERMUTE,
    REINDEX,
    RESHAPE,
    SLICE,
    Steps,
    ViewStep,
    phantom,
    strides_after,
)

Order = tuple[int, ...]  # axes, from the slowest in memory to the fastest
_tuple = tuple.__new__  # three times as fast as calling a named tuple


class View(NamedTuple):
    steps: Steps
    shape: Shape
    strides: Shape  # in elements
    offset: int = 0
    writeable: bool = True

    def then(self, step: ViewStep) -> "View | None":
        """None if `step` is a reshape that needs a copy."""
        op, params, starts = step
        if op is SLICE:
            return self.sliced(params, starts or ())
        strides = strides_after(op, params, self.shape, self.strides)
        if strides is None:
            return None
        if op is REINDEX:
            return View((*self.steps, step), params.shape, strides, self.offset, False)
        shape = tuple([self.shape[axis] for axis in params]) if op is PERMUTE else params
        writeable = self.writeable and op is not BROADCAST
        return _tuple(View, (_appended(self.steps, step), shape, strides, self.offset, writeable))

    def sliced(self, cuts: Any, starts: tuple[int, ...]) -> "View":
        steps, shape, strides, offset, writeable = self
        shape, strides, moved = _cut(cuts, shape, strides)
        offset += sum(map(operator.mul, starts, moved))
        step = _tuple(ViewStep, (SLICE, cuts, starts))
        return _tuple(View, (_appended(steps, step) if steps else (step,), shape, strides, offset, writeable))

    def as_phantom(self) -> np.ndarray:
        return phantom(self.shape, self.strides, self.offset)


@functools.lru_cache(maxsize=4096)
def runs_in_order(shape: Shape, strides: Shape) -> bool:
    """Whether results computed from such views alone are row-major."""
    telling = [abs(stride) for size, stride in zip(shape, strides) if size > 1 and stride]
    return telling == sorted(telling, reverse=True)


@functools.lru_cache(maxsize=4096)
def whole(shape: Shape) -> View:
    return View((), shape, dense_strides(shape))


@functools.lru_cache(maxsize=4096)
def _cut(cuts: Any, shape: Shape, strides: Shape) -> tuple[Any, ...]:
    """A slice's shape and strides, and the strides that its starts count in."""
    return (
        tuple(cut[0] if cut else size for cut, size in zip(cuts, shape)),
        strides_after(SLICE, cuts, shape, strides),
        tuple(stride for cut, stride in zip(cuts, strides) if cut),
    )


def _appended(steps: Steps, step: ViewStep) -> Steps:
    """Neighbours of one kind merge, so `x = x[1:]` in a loop stays one step."""
    if not steps or steps[-1].op is not step.op:
        return (*steps, step)
    last = steps[-1]
    if step.op is PERMUTE:
        axes = tuple(last.params[axis] for axis in step.params)
        return steps[:-1] if axes == tuple(range(len(axes))) else (*steps[:-1], ViewStep(PERMUTE, axes))
    if step.op is SLICE:
        step = _slice_of_slice(last, step)
    return (*steps[:-1], step)


def _slice_of_slice(first: ViewStep, second: ViewStep) -> ViewStep:
    cuts, starts = [], []
    first_starts, second_starts = iter(first.starts or ()), iter(second.starts or ())
    for outer, inner in zip(first.params, second.params):
        if outer and inner:
            starts.append(next(first_starts) + outer[1] * next(second_starts))
            cuts.append((inner[0], outer[1] * inner[1] if inner[0] > 1 else 1))
        else:
            cuts.append(outer or inner)
            if outer or inner:
                starts.append(next(first_starts if outer else second_starts))
    return ViewStep(SLICE, tuple(cuts), tuple(starts))


def is_rearrangement(view: View) -> bool:
    """Whether the view shows each element of its cell exactly once."""
    return all(step.op is PERMUTE or step.op is RESHAPE for step in view.steps)


def elementwise_order(views: Sequence[View]) -> Order | None:
    """The axis order of a ufunc's result. None is row-major."""
    return _order(_iterate, None, *[_outline(view) for view in views])


def copy_order(view: View) -> Order | None:
    """The axis order of a copy made with order='K'."""
    return _order(_copy, None, _outline(view))


def concatenation_order(views: Sequence[View], axis: int) -> Order | None:
    return _order(np.concatenate, axis, *[_outline(view) for view in views])


def _outline(view: View) -> tuple[Shape, Shape]:
    """All that NumPy's choice of order depends on: which axes are trivial, and how the strides rank."""
    ranks = sorted({0, *map(abs, view.strides)})
    return tuple([min(size, 2) for size in view.shape]), tuple([ranks.index(abs(s)) for s in view.strides])


def _iterate(operands: list[np.ndarray], _: None) -> np.ndarray:
    return np.nditer([*operands, None], ["zerosize_ok"]).operands[-1]


def _copy(operands: list[np.ndarray], _: None) -> np.ndarray:
    return np.empty_like(operands[0])


@functools.lru_cache(maxsize=1024)
def _order(
    function: Callable[[Any, Any], np.ndarray], argument: Any, *outlines: tuple[Shape, Shape]
) -> Order | None:
    """Run NumPy on miniatures of the operands, and see what it chooses."""
    miniatures = []
    for shape, ranks in outlines:
        # Odd strides keep a miniature from passing for contiguous, which NumPy treats apart.
        strides = tuple(2 * rank + 1 if rank else 0 for rank in ranks)
        miniatures.append(np.ndarray(shape, np.uint8, bytes(sum(strides) + 1), 0, strides))
    result = function(miniatures, argument)
    order = tuple(sorted(range(result.ndim), key=lambda axis: -result.strides[axis]))
    telling = [axis for axis in order if result.shape[axis] > 1]
    return None if math.prod(result.shape) == 0 or telling == sorted(telling) else order
