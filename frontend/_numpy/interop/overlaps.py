"""Whether two arrays, ours or NumPy's or SciPy's, share memory."""

import functools
import sys
from typing import Any

import numpy as np

from frontend._array.overlap import overlap
from frontend._core.array import Array

__all__ = ["may_share_memory", "shares_memory"]

_SPARSE_PARTS = ("data", "indices", "indptr", "row", "col", "offsets")


def _arrays_in(op: str, value: Any, raise_other_type: bool) -> list[Any]:
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value):
        return [getattr(value, name, None) for name in _SPARSE_PARTS]
    if raise_other_type and not isinstance(value, Array | np.ndarray):
        raise TypeError(f"{op}: takes arrays or sparse matrices, not {type(value).__name__}")
    return [value]


def _any_overlap(test: Any, a: Any, b: Any, raise_other_type: bool, max_work: Any) -> bool:
    first, second = (_arrays_in(test.__name__, x, raise_other_type) for x in (a, b))
    bounded = test if max_work is None else functools.partial(test, max_work=max_work)
    return any(overlap(x, y, bounded) for x in first for y in second)


def may_share_memory(a: Any, b: Any, raise_other_type: bool = True, *, max_work: Any = None) -> bool:
    """Whether their ranges of addresses overlap. What is no array raises, or else gives False."""
    return _any_overlap(np.may_share_memory, a, b, raise_other_type, max_work)


def shares_memory(a: Any, b: Any, max_work: Any = None) -> bool:
    """Whether they have an element in common."""
    return _any_overlap(np.shares_memory, a, b, False, max_work)
