"""The fast paths of indexing: reads and writes of host values, and recording for basic keys."""

import operator
from opcode import opname
from typing import Any

import cython
import numpy as np

from frontend._core.cell import FRESH
from frontend._core.dtypes import FLOAT64, INT64
from frontend._core.hooks import hooks
from frontend._core.location import frame_above_the_core
from frontend._core.locking import lock

if cython.compiled:
    import_array()
else:
    from frontend._core.array import (
        Array,
        Brackets,
        alias,
        host_view,
        is_writeable,
        node_of,
        on_the_host,
        own_cell,
        result,
        scalar_array,
        type_of,
        values_of,
        values_to_write,
        view_of,
    )
    from frontend._core.evaluation import silently
    from frontend._core.locking import is_idle
    from frontend._core.operands import broadcast_size, count_op, count_trip, nbytes_of, operand, pass_on
    from frontend._core.placement import is_a_trip, is_remote, move, trip, values_in
    from frontend._core.settings import current_stage, host_limit
    from frontend._core.views import View
    from frontend._core.writes import assign

_FRESH, _FLOAT64, _ndarray, _integer = FRESH, FLOAT64, np.ndarray, np.integer
_INT64, _int64, _hooks, _lock = INT64, np.int64, hooks, lock
_ADVANCED = object()  # in place of a key that is not basic


class Indexing(Brackets):
    def get(self, array: Array, key: Any) -> Array:
        if is_idle() and (found := _read_on_host(array, key)) is not None:
            return found
        if not cython.compiled:
            with lock:
                return _getitem(array, key)
        _lock.acquire()
        try:
            return _getitem(array, key)
        finally:
            _lock.release()

    def set(self, array: Array, key: Any, value: Any) -> None:
        if is_idle() and _write_element(array, key, value):
            return
        if not cython.compiled:
            with lock:
                return _setitem(array, key, value)
        _lock.acquire()
        try:
            _setitem(array, key, value)
        finally:
            _lock.release()


def _is_basic(key: Any) -> bool:
    """Whether the key holds only Python's own integers, slices of them, None and an ellipsis."""
    if type(key) is not tuple:
        return _is_basic_item(key)
    for item in key:
        if not _is_basic_item(item):
            return False
    return True


def _is_basic_item(item: Any) -> bool:
    if type(item) is slice:
        cut = item
        return _is_bound(cut.start) and _is_bound(cut.stop) and _is_bound(cut.step)
    return type(item) is int or item is None or item is Ellipsis


def _is_bound(bound: Any) -> bool:
    return bound is None or type(bound) is int


def _as_basic(key: Any, limit: int) -> Any:
    """The key with NumPy's and host scalars' integers as Python's, or `_ADVANCED` if it is not basic."""
    if _is_basic(key):
        return key
    if type(key) is not tuple:
        return _as_basic_item(key, limit)
    items = []
    for item in key:
        items.append(item := _as_basic_item(item, limit))
        if item is _ADVANCED:
            return item
    return tuple(items)


def _as_basic_item(item: Any, limit: int) -> Any:
    if _is_basic_item(item):
        return item
    if type(item) is slice:
        bounds = [_as_basic_item(x, limit) for x in (item.start, item.stop, item.step)]
        return item if _is_basic_item(item := slice(*bounds)) else _ADVANCED
    if limit and isinstance(item, Array):
        array = item
        item = values_of(array) if array._is_scalar else None
    return operator.index(item) if isinstance(item, _integer) else _ADVANCED


def _read_on_host(array: Array, key: Any) -> Any:
    if not host_limit(array._device) or type(values := values_of(array)) is not _ndarray or array._is_scalar:
        return None
    if cython.compiled and (place := _double_at(values, key)):
        return scalar_array(place[0], array._device)
    if not _is_basic(key):
        return None
    try:
        part = values[key]
    except (IndexError, ValueError, OverflowError):  # recording raises it again, in our words
        return None
    return (
        host_view(array, key, values, part) if type(part) is _ndarray else scalar_array(part, array._device)
    )


def _double_at(values: Any, key: Any) -> Any:
    """Compiled only: the address of a float64 element, or null. NumPy takes five times as long to find it."""
    target, items = values, key if type(key) is tuple else None
    if target.descr is not _FLOAT64 or target.ndim != (1 if items is None else len(items)):
        return cython.NULL
    address = PyArray_BYTES(target)
    for axis in range(target.ndim):
        item = key if items is None else items[axis]
        if type(item) is not int:
            return cython.NULL
        index, size = PyNumber_AsSsize_t(item, cython.NULL), target.shape[axis]
        if not -size <= index < size:
            return cython.NULL
        address += (index + size if index < 0 else index) * target.strides[axis]
    return cython.cast(cython.p_double, address)


def _getitem(array: Array, key: Any) -> Array:
    limit = host_limit(array._device)
    basic = _as_basic(key, limit)
    if basic is _ADVANCED:
        if limit and (found := _gather_on_host(array, key, limit)) is not None:
            return found
        patience = count_trip((array, *(key if type(key) is tuple else (key,))), limit) if limit else _FRESH
        return pass_on(patience, _hooks.gather(array, key))
    if limit and (found := _read_on_host(array, basic)) is not None:
        return found
    layout = view_of(array).index(basic)
    part = alias(array, layout)
    if layout.shape or basic is Ellipsis or (type(basic) is tuple and Ellipsis in basic):
        return part
    patience = count_trip((part,), limit) if limit else _FRESH
    if patience == 0 and (found := _read_on_host(array, basic)) is not None:
        return found
    return pass_on(patience, result(node_of(part)))


def _host_key(key: Any, values: Any, device: str, limit: int) -> tuple[Any, ...] | None:
    """NumPy's form of a key with arrays, if it selects little of `values`."""
    items, indices, axis, rest = [], [], 0, 1.0
    for item in key if type(key) is tuple else (key,):
        item = _as_basic_item(item, limit) if type(item) is slice else item
        if item is _ADVANCED or item is None or item is Ellipsis or axis >= values.ndim:
            return None
        if type(item) is slice:
            rest *= len(range(*item.indices(values.shape[axis])))
        elif type(item) is not int:
            if (item := operand(item, device, limit)) is None or not (item := np.asarray(item)).ndim:
                return None
            if item.dtype.kind == "b":
                indices.append(np.empty(np.count_nonzero(item), bool))
                axis += item.ndim - 1
            else:
                indices.append(item)
        items.append(item)
        axis += 1
    for length in values.shape[axis:]:
        rest *= length
    return tuple(items) if broadcast_size(tuple(indices)) * rest * values.itemsize <= limit else None


def _gather_on_host(array: Array, key: Any, limit: int) -> Any:
    if type(values := values_of(array)) is not _ndarray:
        return None
    try:
        if (items := _host_key(key, values, array._device, limit)) is None:
            return None
        taken = values[items]
    except Exception:  # recording raises it again, in our words
        return None
    count_op("gather")
    return on_the_host(np.ascontiguousarray(taken), array._device)


def _write_element(array: Array, key: Any, value: Any) -> bool:
    """Write a number to one float64 or int64 element of a host value, or return False.

    It runs without the lock, so nothing here may start a garbage collection, which lets other threads run.
    """
    cell = array._held
    if cell is None or type(values := cell.host) is not _ndarray or cell.debt:
        return False
    if array._layout is not None or array._key is not None:
        if array._of is not values or not is_writeable(array):
            return False
        values = array._value
    if type(value) is Array:
        scalar = value
        if scalar._held is not None or scalar._device is not array._device:
            return False
        value = scalar._value
    target = values
    if not host_limit(array._device):
        return False
    if isinstance(value, float):
        if place := _double_at(values, key):
            place[0] = value
        return place != cython.NULL
    if (type(value) is not int and type(value) is not _int64) or not _is_element(key, target.ndim):
        return False
    if target.descr is not _FLOAT64 and target.descr is not _INT64:
        return False
    try:
        values[key] = value
    except (IndexError, OverflowError):
        return False
    return True


def _is_element(key: Any, rank: int) -> bool:
    if type(key) is not tuple:
        return type(key) is int and rank == 1
    for item in key:
        if type(item) is not int:
            return False
    return len(key) == rank


def _setitem(array: Array, key: Any, value: Any) -> None:
    limit = host_limit(array._device)
    basic = _as_basic(key, limit)
    if type(basic) is int and isinstance(value, Array):
        source = value
        if source._held is array._held and source._held is not None and array.ndim > 1:
            _refuse_blind_swap()
    if limit and _write_on_host(array, key, basic, value, limit):
        return
    if basic is not _ADVANCED and current_stage() is None and is_writeable(array):
        layout = view_of(array).index(basic)
        if limit and _moves_for_write(array, layout, value, limit):
            if _write_on_host(array, key, basic, value, limit):
                return
        if assign(array, layout, value):
            return
    _hooks.scatter(array, key if basic is _ADVANCED else basic, value)


def _write_on_host(array: Array, key: Any, basic: Any, value: Any, limit: int) -> bool:
    if type(values := values_of(array)) is not _ndarray:
        return False
    given = operand(value, array._device, limit)
    if given is None:
        return False
    try:
        if basic is _ADVANCED:
            if (key := _host_key(key, values, array._device, limit)) is None:
                return False
        elif type(part := values[(key := basic)]) is _ndarray:
            if nbytes_of(part) > limit:
                return False
        elif type(given) is _ndarray or type(given) is list:  # NumPy warns of an array for an element
            return False
        if type(given) is list or (basic is _ADVANCED and not isinstance(value, Array)):
            given = np.asarray(given, values.dtype)  # so that an overflow is found before any is written
        if (values := values_to_write(array, limit)) is None:
            return False
        silently(operator.setitem, (values, key, given))
    except Exception:  # recording raises it again, in our words
        return False
    count_op("write")
    return True


def _moves_for_write(array: Array, layout: View, value: Any, limit: int) -> bool:
    """Count a small write that cannot run on the host. True if its operands have now moved there."""
    if array._held is None or array._held.proxy is not None:
        return False
    cell, cells, is_fed = array._held, [], False
    part = layout.type_in(cell.get_type())
    if part.nbytes > limit:
        cell.patience = _FRESH
        return False
    if isinstance(value, Array):
        source = value
        if type_of(source).nbytes > limit:
            return False
        if own_cell(source) is not cell and is_remote(own_cell(source), limit):
            cells.append(own_cell(source))
            is_fed = own_cell(source).patience == _FRESH  # large work made it: the host would wait for that
    is_large = cell.get_type().nbytes > limit
    if is_large and cell.host is not None:
        return bool(cells) and move(cells, limit, "it is written to a large array that is there")
    if is_remote(cell, limit) and (is_fed or not is_a_trip(part, limit)):
        cell.patience = _FRESH
        return False
    if is_remote(cell, limit) or (is_large and values_in(cell) is not None):
        cells.append(cell)
    return bool(cells) and trip(cells, limit) == 0


def _refuse_blind_swap() -> None:
    """Refuse the `x[i], x[j] = x[j], x[i]` that NumPy's `shuffle` does to foreign arrays: it loses a row.

    `shuffle` is compiled, so the nearest Python frame is at a call. A user's own write is at a subscript.
    """
    frame = frame_above_the_core()
    code = frame.f_code
    if "CALL" in opname[code.co_code[frame.f_lasti]] and "setitem" not in " ".join(code.co_names):
        raise TypeError(
            "compiled code, such as NumPy's shuffle, assigns one row of this array to another. Rows are "
            "views, so a swap would lose one: use frontend.random's shuffle, or pass numpy.array(x)"
        )


Indexing()
