"""Parse what stands between square brackets into view steps and index arrays."""

import contextlib
import operator
from typing import Any, NamedTuple

import numpy as np

from frontend._array.conversion import convert, first_array
from frontend._array.geometry import View
from frontend._array.handle import Array, node_of, view_of, wrap
from frontend._array.reading import is_at_hand, read
from frontend._core.buffers import Unavailable
from frontend._core.dtypes import BOOL, INT64, kind
from frontend._core.types import Shape, broadcast_shapes, require_same_device
from frontend._ir.elementwise import cast, less, where
from frontend._ir.indexing import Complaint, in_range, require_in_range
from frontend._ir.views import PERMUTE, RESHAPE, SLICE, ViewStep
from frontend._runtime.transfer import nonzero

# In range and not negative. Those that the host knows stay there until they are used.
IndexArray = np.ndarray | Array


class Key(NamedTuple):
    steps: list[ViewStep]  # the basic part, which also moves the axes that `indices` select to the front
    indices: list[IndexArray]
    shape: Shape  # that the indices broadcast to
    position: int  # where that shape stands among the result's axes
    is_element: bool  # NumPy gives a scalar
    may_repeat: bool
    lost_view: bool = False  # NumPy would give a view, but this is a copy


def parse(array: Array, key: Any, for_writing: bool) -> Key:
    shape = array.shape
    items = [_classified(item, array.device) for item in (key if isinstance(key, tuple) else (key,))]
    dots = sum(item is Ellipsis for item in items)
    used = sum(map(_axes_used, items))
    if dots > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    if used > len(shape):
        raise IndexError(
            f"too many indices: array of shape {shape} is {len(shape)}-dimensional, but {used} were indexed"
        )
    is_element = len(items) == len(shape) and all(_is_single(item) for item in items)
    lost_view = False
    if not (is_element or for_writing or any(_is_array(item) and not _is_scalar(item) for item in items)):
        # NumPy's scalars give views, and a view needs its offset now.
        with contextlib.suppress(Unavailable):  # a step's own values are not known yet, so they gather
            items = [operator.index(item) if _is_scalar(item) else item for item in items]
        lost_view = any(map(_is_scalar, items))
    if not dots:
        items.append(Ellipsis)

    cuts: list[tuple[int, int] | None] = []
    starts: list[int] = []
    sizes: list[int] = []  # after the basic part
    selected: list[int] = []  # the axes of `sizes` that arrays index
    pending: list[tuple[IndexArray, int | None]] = []  # with the axis to check it against, if unchecked
    advanced: list[int] = []  # the items that count as advanced if any array is present
    position = 0
    for number, item in enumerate(items):
        axis = len(cuts)
        if item is None:
            sizes.append(1)
        elif item is Ellipsis:
            cuts += [None] * (len(shape) - used)
            sizes += shape[axis : len(cuts)]
        elif isinstance(item, slice):
            chosen = range(*item.indices(shape[axis]))
            is_whole = chosen == range(shape[axis])
            cuts.append(None if is_whole else (len(chosen), chosen.step if len(chosen) > 1 else 1))
            starts += [] if is_whole else [chosen.start if chosen else 0]
            sizes.append(len(chosen))
        else:
            position = position if advanced else len(sizes)
            advanced.append(number)
            if isinstance(item, int):
                if not -shape[axis] <= item < shape[axis]:
                    raise _complaint(axis, shape[axis]).about(item)
                cuts.append((1, 1))
                starts.append(item % shape[axis])
                continue
            covered = shape[axis : axis + _axes_used(item)]
            pending += (
                [(found, None) for found in _true_places(item, covered, axis)]
                if _is_mask(item)
                else [(item, axis)]
            )
            cuts += [None] * len(covered)
            selected += range(len(sizes), len(sizes) + max(len(covered), 1))
            sizes += covered or (1,)  # a lone boolean adds an axis

    steps = [ViewStep(SLICE, tuple(cuts), tuple(starts))] if starts else []
    if tuple(sizes) != tuple(cut[0] if cut else size for cut, size in zip(cuts, shape)):
        steps.append(ViewStep(RESHAPE, tuple(sizes)))
    if not pending:
        return Key(steps, [], (), 0, is_element, False)
    if selected != list(range(len(selected))):
        steps.append(
            ViewStep(PERMUTE, (*selected, *(axis for axis in range(len(sizes)) if axis not in selected)))
        )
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
    return Key(steps, indices, common, position if adjacent else 0, is_element, may_repeat, lost_view)


def basic_view(array: Array, key: Any) -> View | None:
    """The quick way for a key of plain integers, slices and None that gives a view. None for any other."""
    layout = view_of(array)
    shape, axis = layout.shape, 0
    cuts: list[tuple[int, int] | None] = []
    starts: list[int] = []
    sizes: list[int] = []
    reshapes = False
    for item in key if type(key) is tuple else (key,):
        if item is None:
            sizes.append(1)
            reshapes = True
            continue
        if axis == len(shape):
            return None
        size = shape[axis]
        axis += 1
        if type(item) is slice:
            start, stop, step = item.indices(size)
            length = stop - start if step == 1 else len(range(start, stop, step))
            if length < 2:
                return None
            sizes.append(length)
            if length == size and step == 1:
                cuts.append(None)
                continue
            cuts.append((length, step))
            starts.append(start)
        elif type(item) is int and -size <= item < size:
            cuts.append((1, 1))
            starts.append(item % size)
            reshapes = True
        else:
            return None
    if axis < len(shape):
        sizes += shape[axis:]
        cuts += [None] * (len(shape) - axis)
    if not sizes:
        return None
    sliced = layout.sliced(tuple(cuts), tuple(starts)) if starts else layout
    return sliced.then(ViewStep(RESHAPE, tuple(sizes))) if reshapes else sliced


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
