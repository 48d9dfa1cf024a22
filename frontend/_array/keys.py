"""Split a key that may hold arrays into a view and index arrays."""

import contextlib
import operator
from typing import Any, NamedTuple

import numpy as np

from frontend._array.conversion import convert, first_array
from frontend._array.reading import is_at_hand, read
from frontend._core.array import Array, node_of, view_of, wrap
from frontend._core.buffers import Unavailable
from frontend._core.dtypes import BOOL, INT64, kind
from frontend._core.types import Shape, broadcast_shapes, require_same_device
from frontend._core.views import PERMUTE, View, ViewStep
from frontend._ir.elementwise import cast, less, where
from frontend._ir.indexing import Complaint, in_range, require_in_range
from frontend._runtime.transfer import nonzero

# In range and not negative. Those that the host knows stay there until they are used.
IndexArray = np.ndarray | Array


class Key(NamedTuple):
    view: View  # the basic part, which also moves the axes that `indices` select to the front
    indices: list[IndexArray]
    shape: Shape  # that the indices broadcast to
    position: int  # where that shape stands among the result's axes
    is_element: bool  # NumPy gives a scalar
    may_repeat: bool
    lost_view: bool = False  # NumPy would give a view, but this is a copy


def parse(array: Array, key: Any, for_writing: bool) -> Key:
    shape = array.shape
    items = [_classified(item, array.device) for item in (key if isinstance(key, tuple) else (key,))]
    is_element = len(items) == len(shape) and all(_is_single(item) for item in items)
    lost_view = False
    if not (is_element or for_writing or any(_is_array(item) and not _is_scalar(item) for item in items)):
        # NumPy's scalars give views, and a view needs its offset now.
        with contextlib.suppress(Unavailable):  # a step's own values are not known yet, so they gather
            items = [operator.index(item) if _is_scalar(item) else item for item in items]
        lost_view = any(map(_is_scalar, items))
    if not any(item is Ellipsis for item in items):
        items.append(Ellipsis)

    basic: list[Any] = []  # the key with whole axes in place of its arrays
    for item in items:
        basic += [item] if not _is_array(item) else [slice(None)] * _axes_used(item) or [None]
    layout: Any = view_of(array).index(tuple(basic))  # a lone boolean adds an axis
    selected: list[int] = []  # the axes of `layout` that arrays index
    pending: list[tuple[IndexArray, int | None]] = []  # with the axis to check it against, if unchecked
    advanced: list[int] = []  # the items that count as advanced if any array is present
    position = axis = rank = 0
    for number, item in enumerate(items):
        used = len(shape) - sum(map(_axes_used, items)) if item is Ellipsis else _axes_used(item)
        if isinstance(item, int) or _is_array(item):
            position = position if advanced else rank
            advanced.append(number)
        if _is_mask(item):
            pending += [(found, None) for found in _true_places(item, shape[axis : axis + used], axis)]
        elif _is_array(item):
            pending.append((item, axis))
        kept = 0 if isinstance(item, int) else used if item is Ellipsis else max(used, 1)
        selected += range(rank, rank + kept) if _is_array(item) else ()
        axis, rank = axis + used, rank + kept

    if not pending:
        return Key(layout, [], (), 0, is_element, False)
    if selected != list(range(len(selected))):
        layout = layout.then(ViewStep(PERMUTE, (*selected, *(x for x in range(rank) if x not in selected))))
    try:
        common = broadcast_shapes("index", *(indices.shape for indices, _ in pending))
    except ValueError:
        listed = " ".join(str(indices.shape) for indices, _ in pending)
        raise IndexError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {listed}"
        ) from None
    indices = [
        found if axis is None or 0 in common else _checked(found, axis, shape[axis])
        for found, axis in pending
    ]
    adjacent = advanced[-1] - advanced[0] == len(advanced) - 1
    may_repeat = all(axis is not None or found.size == 1 for found, axis in pending) or len(common) > 1
    return Key(layout, indices, common, position if adjacent else 0, is_element, may_repeat, lost_view)


def _classified(item: Any, device: str) -> Any:
    """None, Ellipsis, a slice, an int, or an array of integers or booleans on the host or on `device`."""
    if item is None or item is Ellipsis or type(item) is int or isinstance(item, slice):
        return item
    if first_array(item) is not None:
        item = convert(item)
        require_same_device("index", device, item.device)
    elif (
        hasattr(item, "__index__") and not hasattr(item, "__len__") and not isinstance(item, bool | np.bool_)
    ):
        return operator.index(item)
    elif isinstance(item, np.ndarray):
        item = np.asarray(item)
    else:
        item = np.asarray(item)
        item = item if item.size else item.astype(INT64)
    if kind(item.dtype) not in "biu":
        raise IndexError(
            f"an index holds integers, slices, ..., None and integer or boolean arrays, not {item.dtype}"
        )
    return item


def _is_array(item: Any) -> bool:
    return isinstance(item, Array | np.ndarray)


def _is_mask(item: Any) -> bool:
    return _is_array(item) and item.dtype == BOOL


def _is_single(item: Any) -> bool:
    return isinstance(item, int) or (_is_array(item) and not item.shape and not _is_mask(item))


def _is_scalar(item: Any) -> bool:
    return isinstance(item, Array) and item._is_scalar and not _is_mask(item)


def _axes_used(item: Any) -> int:
    return 0 if item is None or item is Ellipsis else item.ndim if _is_mask(item) else 1


def _true_places(mask: IndexArray, covered: Shape, axis: int) -> list[Any]:
    if mask.shape != covered:
        raise IndexError(
            f"boolean index of shape {mask.shape} does not match the sizes {covered} from axis {axis} on"
        )
    if isinstance(mask, np.ndarray) or not mask.shape:
        return list(np.nonzero(np.atleast_1d(mask if isinstance(mask, np.ndarray) else read(mask))))
    return [wrap(found) for found in nonzero(node_of(mask))]


def _complaint(axis: int, size: int) -> Complaint:
    return Complaint("index", IndexError, f"{{value}} is out of bounds for axis {axis} with size {size}")


def _checked(indices: IndexArray, axis: int, size: int) -> IndexArray:
    complaint = _complaint(axis, size)
    if isinstance(indices, Array) and (is_at_hand(indices) or size == 0):
        indices = read(indices)
    if isinstance(indices, np.ndarray):
        values = indices.astype(INT64)
        if values.view(np.uint64).max(initial=0) < size:  # one pass shows that none is negative either
            return values
        require_in_range(complaint, values, -size, size - 1)
        return np.where(values < 0, values + size, values)
    valid = in_range(cast(node_of(indices), INT64), -size, size - 1, complaint)
    return wrap(where(less(valid, 0), valid + size, valid))
