"""Read an Array into NumPy arrays and Python numbers. Each read runs the pending work."""

import contextlib
import math
import operator
import sys
from typing import Any

import numpy as np

from frontend._array.geometry import copy_order
from frontend._core import COMPILED, staging
from frontend._core.array import Array, cell_of, handle, node_of, values_of
from frontend._core.cell import Cell
from frontend._core.dtypes import kind
from frontend._core.evaluation import known
from frontend._core.location import users_frame
from frontend._core.locking import lock
from frontend._core.placement import is_remote, trip
from frontend._core.settings import host_limit
from frontend._ir.autodiff.recording import is_followed
from frontend._ir.views import inverse_permutation, permute
from frontend._runtime.closed_over import true_value
from frontend._runtime.transfer import known_on_host, require_sound, to_host

_HAS_BUFFER = COMPILED or sys.version_info >= (3, 12)


def read(array: Array) -> np.ndarray:
    """A copy on the host, with its axes in the array's own memory order."""
    with lock:
        if array._view is not None:
            _count_read(array)
        if host_limit(array.device) and (values := values_of(array)) is not None:
            return np.array(values)
        order = copy_order(array._view) if array._view is not None and array.ndim > 1 else None
        held = Cell(node_of(array) if order is None else permute(node_of(array), order))
    values = to_host(held.node)
    return values if order is None else values.transpose(inverse_permutation(order))


def _count_read(view: Array) -> None:
    """Reading part of a small array fetches all of it, at no more cost. Part of a large one is a trip."""
    cell, limit = view._cell, host_limit(view.device)
    if limit and view.nbytes <= limit and is_remote(cell, limit):
        if cell.type.nbytes > limit:
            trip([cell], limit)
        else:
            with contextlib.suppress(Exception):  # the fault may lie in another part
                known_on_host(cell)


def settle(*arrays: Array) -> None:
    """Start the arrays' pending work, and raise now what reading one of them would raise."""
    require_sound([cell_of(array) for array in arrays if not is_on_host(array)])


def is_on_host(array: Array) -> bool:
    cell = array._cell
    if not host_limit(array.device) or cell.proxy is not None:
        return False
    return cell.host is not None or known(cell.node) is not None


def is_at_hand(array: Array) -> bool:
    """Whether reading it needs no wait for a device, so that bad values can be refused at the call."""
    return (array.device == "cpu" and staging.current.get() is None) or is_on_host(array)


def refuse_if_watched(array: Array, what: str, remedy: str = "stay with frontend's functions") -> None:
    cell = cell_of(array)
    if cell.host is None and is_followed(cell.node):
        raise TypeError(
            f"{what} of a watched value would drop its gradient in silence. Use .item() or "
            f"stop_gradient(x) if that is meant, or {remedy}."
        )


def to_numpy(array: Array) -> np.ndarray:
    refuse_if_watched(array, "a conversion to NumPy, as by numpy.asarray,")
    return read(array)


def snapshot(array: Array, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
    """`__array__`. Where NumPy would share memory it is read-only, as a write could not reach the array."""
    if copy is False:
        raise ValueError("a lazy array cannot be given to NumPy without a copy")
    if dtype is not None:  # as from `float32(x)`, where the program names no conversion
        refuse_if_watched(array, "a cast to NumPy's dtype, as by float32(x),", "cast it with x.astype")
    values = to_numpy(array)
    values.flags.writeable = bool(copy) or array._is_scalar
    return np.asarray(values, dtype)


def item(array: Array, *index: Any) -> Any:
    """One element as a Python number. It works on watched values."""
    if not index and array.size != 1:
        raise ValueError(f"item: can only convert an array of size 1, not of shape {array.shape}")
    if not index:
        return read(array).item()
    place = index[0] if len(index) == 1 else index
    return read(array[place] if isinstance(place, tuple) else array.flat[operator.index(place)]).item()


def on_host(value: Any) -> Any:
    """`value` with NumPy's arrays and scalars in place of ours, as for an argument that decides a shape."""
    if isinstance(value, list | tuple):
        return type(value)(map(on_host, value)) if type(value) in (list, tuple) else value
    return value if not isinstance(value, Array) else to_numpy(value)[() if value._is_scalar else ...]


def tolist(array: Array) -> Any:
    refuse_if_watched(array, "tolist")
    return read(array).tolist()


def _only_element(array: Array, what: str) -> Any:
    if array.shape:
        raise TypeError(f"{what}: only 0-dimensional arrays can be converted, not shape {array.shape}")
    return read(array).item()


def to_bool(array: Array) -> bool:
    if array.size != 1:
        raise ValueError(
            f"the truth value of an array of shape {array.shape} is ambiguous: use a.any() or a.all()"
        )
    return bool(read(array).item())


def to_int(array: Array) -> int:
    return int(_only_element(array, "int"))


def to_float(array: Array) -> float:
    refuse_if_watched(array, "float")
    return float(_only_element(array, "float"))


def to_bytes(array: Array) -> bytes:
    """`__bytes__`. Without it, `bytes` would take each element for one byte."""
    return bytes(on_host(array))


def truncated(array: Array) -> int:
    return math.trunc(_only_element(array, "trunc"))


def to_complex(array: Array) -> complex:
    refuse_if_watched(array, "complex")
    return complex(_only_element(array, "complex"))


def to_index(array: Array) -> int:
    if kind(array.dtype) not in "iu":
        raise TypeError(f"only integer arrays can be used as an index, not {array.dtype}")
    if (
        not _HAS_BUFFER
        and array.ndim == 1
        and array.itemsize > 1
        and "bytearray" in users_frame().f_code.co_names
    ):
        # After a TypeError, `bytearray` would take each element for one byte.
        raise BufferError("bytearray cannot read a lazy array: use bytearray(x.tobytes())")
    return operator.index(_only_element(array if array.shape else as_closed_over(array), "index"))


def as_closed_over(array: Array) -> Array:
    """The array to read. Under `jit`, one made from closed-over arrays gets its true value and a guard."""
    if staging.current_trace() is None:
        return array
    with lock:
        return handle(true_value(node_of(array)), None)


def to_hash(array: Array) -> int:
    if not array._is_scalar:
        raise TypeError("unhashable type: 'Array'")
    return hash(item(array))
