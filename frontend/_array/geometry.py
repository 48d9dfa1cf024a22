"""The order in memory that NumPy would give the axes of a result."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frontend._core.types import Shape
from frontend._core.views import View

Order = tuple[int, ...]  # axes, from the slowest in memory to the fastest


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
    return tuple([min(size, 2) for size in view.shape]), view.stride_ranks()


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
    nontrivial = [axis for axis in order if result.shape[axis] > 1]
    return None if math.prod(result.shape) == 0 or nontrivial == sorted(nontrivial) else order
