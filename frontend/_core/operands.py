"""Turn an op's operands into NumPy's, to run it on the host, and count a trip where that cannot be done."""

from typing import Any

import cython
import numpy as np

from frontend._core.cell import FRESH
from frontend._core.counts import counts
from frontend._core.dtypes import FULL_PRECISION
from frontend._core.hooks import hooks

if cython.compiled:
    import_array()
else:
    from numpy import ndarray

    from frontend._core.array import Array, type_of, values_of
    from frontend._core.placement import is_a_trip, is_remote, trip

_FRESH, _FULL_PRECISION, _counts, _hooks = FRESH, FULL_PRECISION, counts, hooks
_float64, _generic, _ndarray = np.float64, np.generic, np.ndarray


def operand(value: Any, device: str, limit: int) -> Any:
    """What NumPy takes for a small array, a number, or lists of those. None for anything else."""
    kind = type(value)
    if kind is float or kind is int or kind is bool or kind is complex:
        return value
    if isinstance(value, Array):
        array = value
        if array._device is not device:
            return None
        value = values_of(array)
        if value is not None and not array._is_scalar and type(value) is not _ndarray:
            value = np.asarray(value)
        elif type(value) is float:
            return _float64(value)
        if type(value) is _ndarray and itemsize_of(value) != 2:  # so not a half: no need to check the dtype
            return value if 0 < nbytes_of(value) <= limit else None
    elif kind is list or kind is tuple:
        return _items(value, device, limit)
    return value if is_small(value, limit) else None


def _items(sequence: Any, device: str, limit: int) -> list[Any] | None:
    if not 0 < 8 * len(sequence) <= limit:
        return None
    # An inner list's share shrinks, which ends the descent into one that holds itself.
    items, share = [], limit // max(len(sequence), 2)
    for item in sequence:
        array = item if type(item) is Array else None
        if (
            array is not None
            and array._held is None
            and array._device is device
            and type(array._value) is float
        ):
            items.append(array._value)  # in a list, NumPy takes Python's float for a float64 too
        elif (item := operand(item, device, share if type(item) in (list, tuple) else limit)) is not None:
            items.append(item)
        else:
            return None
    return items


def is_small(value: Any, limit: int) -> bool:
    """Whether `value` is a small NumPy array or scalar that NumPy treats as we do.

    That excludes empty arrays, of which NumPy warns, and halves, which it adds in 16 bits.
    """
    if type(value) is _ndarray:
        return 0 < nbytes_of(value) <= limit and value.dtype in _FULL_PRECISION
    return type(value) is _float64 or (isinstance(value, _generic) and value.dtype in _FULL_PRECISION)


def are_alike(operands: tuple[Any, ...]) -> bool:
    """Whether there are at most two operands, and broadcasting stretches no array among them."""
    if len(operands) != 2:
        return len(operands) == 1
    x, y = operands
    if type(x) is not _ndarray or type(y) is not _ndarray:
        return True
    return PyArray_SAMESHAPE(x, y) if cython.compiled else x.shape == y.shape


def broadcast_size(operands: tuple[Any, ...]) -> float:
    """The elements that the arrays among `operands` broadcast to. It does not check that they fit."""
    rank = 0
    for item in operands:
        if type(item) is _ndarray:
            values = item
            rank = max(rank, values.ndim)
    size = 1.0
    for back in range(1, rank + 1):
        longest = 1
        for item in operands:
            if type(item) is _ndarray:
                values = item
                if values.ndim >= back:
                    longest = max(longest, values.shape[values.ndim - back])
        size *= longest
    return size


def nbytes_of(values: ndarray) -> int:
    return PyArray_NBYTES(values) if cython.compiled else values.nbytes


def itemsize_of(values: ndarray) -> int:
    return PyArray_ITEMSIZE(values) if cython.compiled else values.itemsize


def is_row_major(values: ndarray) -> bool:
    return PyArray_IS_C_CONTIGUOUS(values) if cython.compiled else values.flags.c_contiguous


def count_op(name: str) -> None:
    _counts.host_ops += 1
    if _hooks.report is not None:
        _hooks.report(name)


def count_trip(arrays: tuple[Any, ...], limit: int) -> int:
    """Count an op that could not run on the host. 0 if its operands moved, else its result's patience."""
    cells: Any = None
    for value in arrays:
        if isinstance(value, Array):
            array = value
            if (cell := array._held) is None:
                continue
            if type_of(array).nbytes > limit:
                return _FRESH
            if is_remote(cell, limit):
                if not is_a_trip(type_of(array), limit):
                    return _FRESH
                if cells is None:
                    cells = [cell]
                elif cell not in cells:
                    cells.append(cell)
    return _FRESH if cells is None else trip(cells, limit)


def pass_on(patience: int, made: Any) -> Any:
    """Let the result `made` inherit `patience`, and return it."""
    if patience > 0 and isinstance(made, Array):
        array = made
        if array._held is not None and array._held.patience == _FRESH:
            array._held.patience = patience
    return made
