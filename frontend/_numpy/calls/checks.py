"""Checks of array values. They raise at the call if the values can be read, and else when the result is."""

from typing import Any

import numpy as np

from frontend._array.conversion import convert
from frontend._array.reading import is_at_hand, on_host, settle
from frontend._core import staging
from frontend._core.array import Array, node_of, wrap
from frontend._core.dtypes import INT64
from frontend._ir.elementwise import cast
from frontend._ir.indexing import Complaint, in_range, require_in_range
from frontend._numpy import basic as xp


def can_read() -> bool:
    """False while a function is recorded on placeholders."""
    return staging.current.get() is None


def settled(results: Any) -> Any:
    """Start computing `results` now, so that an error is raised at the caller's line."""
    if can_read():
        settle(*results if isinstance(results, tuple) else [results])
    return results


def checked(value: Array, is_good: Array, error: Exception, waits: bool = True) -> Array:
    """`value`, or raise `error` unless all of `is_good` is true.

    While a function is recorded, or if the check would wait for the device and `waits` is false, the error is
    raised when the result is read.
    """
    if can_read() and (waits or is_at_hand(is_good)):
        if not is_good.all():
            raise error
        return value
    op, _, message = str(error).partition(": ")
    complaint = Complaint(op, type(error), message.replace("{", "{{").replace("}", "}}"))
    verdict = wrap(in_range(cast(node_of(is_good.all()), INT64), 1, 1, complaint))
    return xp.where(verdict == 1, value, xp.zeros((), value.dtype, device=value.device))


def below(op: str, indices: Any, size: int, what: str, device: str) -> Array:
    """`indices`, checked to lie in `range(size)`. On a GPU the error is raised when the result is read."""
    complaint = Complaint(op, ValueError, f"{what} {{value}} is outside 0 to {size - 1}")
    if isinstance(indices, Array) and not is_at_hand(indices):
        return wrap(in_range(node_of(indices), 0, size - 1, complaint))
    require_in_range(complaint, np.asarray(on_host(indices)), 0, size - 1)
    return convert(indices, None, device)
