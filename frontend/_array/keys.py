"""Split a key that may hold arrays into a view and index arrays."""

import contextlib
import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from frontend._array.conversion import convert, first_array
from frontend._array.reading import as_closed_over, is_at_hand, read, settle
from frontend._core import staging
from frontend._core.array import Array, alias, node_of, values_of, view_of, wrap
from frontend._core.buffers import Unavailable
from frontend._core.dtypes import BOOL, INT64, kind
from frontend._core.types import Shape, broadcast_shapes, require_same_device
from frontend._core.views import PERMUTE, RESHAPE, View, ViewStep
from frontend._ir.indexing import Complaint, checked_index, require_in_range
from frontend._runtime.masks import Mask

# Indices that are in range and not negative. Those that the host knows stay there until they are used.
IndexArray = np.ndarray | Array


class Key(NamedTuple):
    view: View  # the basic part, which also moves the axes that `indices` select to the front
    indices: list[IndexArray]
    shape: Shape  # that the indices broadcast to
    position: int  # where that shape stands among the result's axes
    is_element: bool  # NumPy gives a scalar
    may_repeat: bool
    lost_view: bool = False  # NumPy would give a view, but this is a copy


def is_leading_mask(array: Array, key: Any) -> bool:
    is_ours = isinstance(key, Array) and key.device == array.device
    if not (is_ours or isinstance(key, np.ndarray)):
        return False
    return key.dtype == BOOL and key.shape == array.shape[: key.ndim]


def with_mask_alone(array: Array, key: Any) -> tuple[Array, Any]:
    """`a[mask, 0]` as `a[:, 0][mask]`. Any other key stays as it is."""
    if type(key) is not tuple or not key or not is_leading_mask(array, mask := key[0]) or not mask.ndim:
        return array, key
    if not all(item is None or item is Ellipsis or type(item) in (int, slice) for item in key[1:]):
        return array, key
    return alias(array, view_of(array).index((slice(None),) * mask.ndim + key[1:])), mask


def flattened(array: Array, rank: int) -> View | None:
    """The array's view with `rank` leading axes merged, or None if that needs a copy."""
    layout = view_of(array)
    shape = (math.prod(layout.shape[:rank]), *layout.shape[rank:])
    return layout if rank == 1 else layout.then(ViewStep(RESHAPE, shape))


def parse(array: Array, key: Any, for_writing: bool) -> Key:
    if is_leading_mask(array, key) and key.ndim and (flat := flattened(array, key.ndim)) is not None:
        # One list of places, in place of one for each axis.
        places = (
            wrap(Mask(node_of(key)).places()) if isinstance(key, Array) else np.flatnonzero(np.asarray(key))
        )
        return Key(flat, [places], places.shape, 0, False, False)
    shape = array.shape
    items = [_classified(item, array.device) for item in (key if isinstance(key, tuple) else (key,))]
    is_element = len(items) == len(shape) and all(_is_single(item) for item in items)
    lost_view = False
    if not (is_element or for_writing or any(_is_array(item) and not _is_scalar(item) for item in items)):
        # NumPy's scalars give views, and a view needs its offset now.
        with contextlib.suppress(Unavailable):  # in a recorded function they are unknown, so it gathers
            if not staging.is_in("cond"):  # a branch that is not taken may index out of range
                items = [int(item) if _is_scalar(item) else item for item in items]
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
        found if axis is None or 0 in common else checked(found, axis, shape[axis], for_writing)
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
        values = mask if isinstance(mask, np.ndarray) else read(as_closed_over(mask))
        return list(np.nonzero(np.atleast_1d(values)))
    return [wrap(found) for found in Mask(node_of(mask)).indices()]


@functools.lru_cache(maxsize=256)
def _complaint(axis: int) -> Complaint:
    return Complaint("index", IndexError, f"{{value}} is out of bounds for axis {axis} with size {{size}}")


def checked(indices: IndexArray, axis: int, size: int, for_writing: bool) -> IndexArray:
    """The indices, bounds-checked and with negative ones wrapped.

    For a write, those that the host knows come as an ndarray, so that repeats can be found among them.
    """
    complaint, given = _complaint(axis), indices
    if isinstance(indices, Array):
        if size and not is_at_hand(indices):
            return wrap(checked_index(node_of(indices), size, complaint))
        settle(indices)
        values = None if for_writing else values_of(indices)
        indices = read(indices) if values is None else np.asarray(values)
    values = indices.astype(INT64, copy=not indices.ndim)  # a key that stands for a view is used again
    if values.view(np.uint64).max(initial=0) < size:  # one pass shows that none is negative either
        return given if isinstance(given, Array) and not for_writing else values
    require_in_range(complaint, values, -size, size - 1)
    return np.where(values < 0, values + size, values)
