"""The stack and split families, and functions that add or remove slices."""

import itertools
import operator
import sys
from typing import Any

import numpy as np

from frontend._array import keys
from frontend._array.conversion import common_device, convert, convert_all
from frontend._array.reading import on_host
from frontend._core.array import Array
from frontend._core.settings import host_limit
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_axes, as_axis, choice
from frontend._numpy.calls.axes import along, flat_if_none, taken_along
from frontend._numpy.calls.checks import can_read
from frontend._numpy.calls.foreign import by_numpy

__all__ = [
    "append", "array_split", "atleast_1d", "atleast_2d", "atleast_3d", "block", "bmat", "column_stack",
    "delete", "dsplit", "dstack", "hsplit", "hstack", "insert", "row_stack", "split", "trim_zeros", "unstack",
    "vsplit", "vstack",
]  # fmt: skip

_LONG_AXIS = 2**16  # the indices along a shorter one are worked out on the host


def _at_least(rank: int, arrays: Any) -> list[Array]:
    def raised(a: Array) -> Array:
        if a.ndim >= rank:
            return a
        if rank == 3 and a.ndim:  # (n,) becomes (1, n, 1), and (m, n) becomes (m, n, 1)
            return a.reshape((1,) * (2 - a.ndim) + a.shape + (1,))
        return a.reshape((1,) * (rank - a.ndim) + a.shape)

    return [raised(a) for a in convert_all(*arrays)]


def _one_or_all(arrays: list[Array]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def atleast_1d(*arys: Any) -> Any:
    return _one_or_all(_at_least(1, arys))


def atleast_2d(*arys: Any) -> Any:
    return _one_or_all(_at_least(2, arys))


def atleast_3d(*arys: Any) -> Any:
    return _one_or_all(_at_least(3, arys))


def vstack(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> Array:
    return xp.concatenate(_at_least(2, tup), 0, dtype=dtype, casting=casting)


row_stack = vstack


def hstack(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> Array:
    parts = _at_least(1, tup)
    return xp.concatenate(parts, int(bool(parts) and parts[0].ndim > 1), dtype=dtype, casting=casting)


def dstack(tup: Any) -> Array:
    return xp.concatenate(_at_least(3, tup), 2)


def column_stack(tup: Any) -> Array:
    return xp.concatenate([a.reshape(a.size, 1) if a.ndim < 2 else a for a in convert_all(*tup)], 1)


def block(arrays: Any) -> Array:
    device = common_device(arrays)

    def measured(part: Any) -> tuple[int, int]:
        """How deeply its lists are nested, and the most axes of any of its arrays."""
        if isinstance(part, tuple):
            raise TypeError("block: only lists can arrange blocks, not tuples")
        if not isinstance(part, list):
            return 0, xp.ndim(part)
        sizes = [measured(item) for item in part]
        if len({depth for depth, _ in sizes}) != 1:
            raise ValueError("block: lists must not be empty, and must be nested equally deep")
        return sizes[0][0] + 1, max(rank for _, rank in sizes)

    depth, rank = measured(arrays)

    def joined(part: Any, level: int) -> Array:
        if level == 0:
            return xp.array(convert(part, None, device), ndmin=max(depth, rank))
        return xp.concatenate([joined(item, level - 1) for item in part], -level)

    return joined(arrays, depth)


def bmat(obj: Any, ldict: Any = None, gdict: Any = None) -> np.matrix:
    """`numpy.bmat` on host copies, as it would take an `Array` for a row of blocks."""
    if gdict is None:
        ldict, gdict = sys._getframe(1).f_locals, sys._getframe(1).f_globals
    return by_numpy("numpy.bmat", np.bmat, (obj, ldict, gdict), {})


def append(arr: Any, values: Any, axis: int | None = None) -> Array:
    return xp.concatenate((arr, values), axis)


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    ary, cuts = convert(ary), on_host(indices_or_sections)
    axis = as_axis("array_split", axis, ary.ndim)
    if np.ndim(cuts) == 0:
        if int(cuts) <= 0:
            raise ValueError(f"array_split: the number of sections must be positive, got {cuts}")
        each, extra = divmod(ary.shape[axis], int(cuts))
        cuts = [each * number + min(number, extra) for number in range(1, int(cuts))]
    return [ary[along(axis, slice(*ends))] for ends in itertools.pairwise([0, *cuts, None])]


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    ary, cuts = convert(ary), on_host(indices_or_sections)
    if np.ndim(cuts) == 0 and (length := ary.shape[as_axis("split", axis, ary.ndim)]) % cuts:
        raise ValueError(f"split: an axis of length {length} does not divide into {cuts} equal sections")
    return array_split(ary, cuts, axis)


def _split_along(op: str, ary: Any, cuts: Any, axis: int, least: int) -> list[Array]:
    ary = convert(ary)
    if ary.ndim < least:
        raise ValueError(f"{op}: needs at least {least} dimensions, got shape {ary.shape}")
    return split(ary, cuts, min(axis, ary.ndim - 1))


def hsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    return _split_along("hsplit", ary, indices_or_sections, 1, 1)


def vsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    return _split_along("vsplit", ary, indices_or_sections, 0, 2)


def dsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    return _split_along("dsplit", ary, indices_or_sections, 2, 3)


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Array, ...]:
    x = convert(x)
    if not x.ndim:
        raise ValueError("unstack: needs at least one dimension")
    return tuple(xp.moveaxis(x, axis, 0))


def delete(arr: Any, obj: Any, axis: int | None = None) -> Array:
    arr, axis = flat_if_none("delete", convert(arr), axis)
    length = arr.shape[axis]
    if type(obj) is int and -length <= obj < length:
        sides = [arr[along(axis, side)] for side in (slice(obj % length), slice(obj % length + 1, None))]
        return xp.asarray(xp.concatenate(sides, axis), order="C")
    if not isinstance(obj, Array | np.ndarray | slice):
        obj = np.asarray(on_host(obj), None if np.size(obj) else int)
    if not isinstance(obj, slice) and obj.dtype == bool and obj.shape != (length,):
        raise ValueError(f"delete: a mask of shape {obj.shape} does not fit an axis of {length}")
    needs_a_mask = _needs_a_mask(length, obj, arr.device)
    obj = obj if needs_a_mask else on_host(obj)
    if isinstance(obj, np.ndarray | np.generic) and obj.dtype.kind in "iu":
        # The code below indexes a vector, so its own bounds error would always name axis 0.
        keys.checked(np.asarray(obj), axis, length, for_writing=False)
    if needs_a_mask:
        mask = xp.ones(length, bool, device=arr.device)
        mask[obj] = False
        return arr[along(axis, mask)]
    kept = np.delete(np.arange(length), obj)
    return taken_along(arr, convert(kept, None, arr.device), axis=axis)


def _needs_a_mask(length: int, obj: Any, device: str) -> bool:
    """Whether to delete by a mask on the device. Counting it waits too, so a few indices are read instead."""
    is_an_array = isinstance(obj, Array) and obj.ndim > 0
    if not can_read():
        return is_an_array
    return (length >= _LONG_AXIS and device != "cpu") or (is_an_array and obj.nbytes > host_limit(obj.device))


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Array:
    arr, axis = flat_if_none("insert", convert(arr), axis)
    length, places = arr.shape[axis], on_host(obj)
    places = np.arange(*places.indices(length)) if isinstance(places, slice) else np.asarray(places)
    places = np.flatnonzero(places) if places.dtype == bool else places
    values = convert(values, arr.dtype, arr.device)
    count = places.size
    if count == 1:
        values = xp.array(values, ndmin=arr.ndim)
        values = xp.moveaxis(values, 0, axis) if places.ndim == 0 else values
        count = values.shape[axis]
    new = xp.broadcast_to(values, (*arr.shape[:axis], count, *arr.shape[axis + 1 :]))
    order = convert(_order_with(length, places, count, arr.device), None, arr.device)
    return taken_along(xp.concatenate([arr, new], axis), order, axis=axis)


def _order_with(length: int, places: np.ndarray, count: int, device: str) -> Any:
    """The source of each element of `insert`'s result, as an index into the old elements and then the new."""
    is_plain = places.dtype.kind == "i" and places.ndim <= 1 and places.size
    if (
        length < _LONG_AXIS
        or device == "cpu"
        or not (is_plain and -length <= places.min() <= places.max() <= length)
    ):
        return np.insert(np.arange(length), places if places.size else [], np.arange(length, length + count))
    targets = np.broadcast_to(places.astype(np.int64), count)
    targets = np.where(targets < 0, targets + length, targets)
    targets[np.argsort(targets, stable=True)] += np.arange(count)
    is_old = xp.ones(length + count, bool, device=device)
    is_old[targets] = False
    order = is_old.cumsum() - 1
    order[targets] = xp.arange(length, length + count, device=device)
    return order


def trim_zeros(filt: Any, trim: str = "fb", axis: Any = None) -> Array:
    filt, trim = convert(filt), choice("trim_zeros", "trim", trim.lower(), ("fb", "bf", "f", "b"))
    key, is_set = [slice(None)] * filt.ndim, filt != 0
    for one in as_axes("trim_zeros", axis, filt.ndim):
        (places,) = is_set.any(tuple(other for other in range(filt.ndim) if other != one)).nonzero()
        first, last = map(operator.index, places[[0, -1]]) if len(places) else (0, -1)
        key[one] = slice(first if "f" in trim else 0, last + 1 if "b" in trim or last < 0 else None)
    return filt[tuple(key)]
