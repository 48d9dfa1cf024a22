"""Functions that read and write chosen elements."""

import contextlib
import functools
import inspect
import math
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any

import numpy as np

from frontend._array.conversion import common_device, convert, convert_all, first_array, host_array
from frontend._array.reading import is_at_hand
from frontend._core.array import Array, wrap
from frontend._core.dtypes import INT64
from frontend._core.settings import HostOff, host_limit
from frontend._ir.structure import along_axis
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_axis, as_order, as_shape, choice, deliver, require_cast
from frontend._numpy.calls.axes import along, as_scalar, flat_if_none
from frontend._numpy.calls.checks import below
from frontend._numpy.calls.remembering import remembering
from frontend._numpy.manipulation.rearranging import broadcast_arrays, resize

__all__ = [
    "argwhere", "choose", "compress", "copyto", "extract", "flatnonzero", "piecewise", "place", "put",
    "put_along_axis", "putmask", "ravel_multi_index", "select", "take", "take_along_axis", "unravel_index",
]  # fmt: skip

_MODES = ("raise", "wrap", "clip")
_MOST_CHOICES_BY_WHERE = 16  # with more, it pays to stack the choices and gather


def _as_array(indices: Any) -> Any:
    """Host data stays a NumPy array, so that a bad index is refused at the call."""
    return host_array(indices) if first_array(indices) is None else convert(indices)


def as_indices(op: str, indices: Any) -> Any:
    """`indices` as int64: a NumPy array if they are host data, and else an Array."""
    given = _as_array(indices)
    if given.size or isinstance(indices, Array | np.ndarray):
        require_cast(op, given.dtype, INT64)
    return given.astype(INT64, copy=False)


def _by_mode(op: str, indices: Any, size: int, mode: str) -> Any:
    if choice(op, "mode", mode, _MODES) == "raise" or not size:
        return indices
    return indices % size if mode == "wrap" else indices.clip(0, size - 1)


def take(a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise") -> Array:
    a = convert(a, None, common_device((a, indices)))
    a, axis = flat_if_none("take", a if a.ndim else a.reshape(1), axis)
    places = _by_mode("take", as_indices("take", indices), a.shape[axis], mode)
    if axis and isinstance(places, Array) and places.ndim and not is_at_hand(places):
        return deliver("take", _indexed(a, places, axis=axis), out)
    return deliver("take", a[along(axis, places[...])], out)


@remembering
def _indexed(a: Array, places: Array, *, axis: int) -> Array:
    return a[along(axis, places)]


def _along_axis(op: str, a: Array, indices: Any, axis: int) -> tuple[Any, ...]:
    indices = _as_array(indices)
    if indices.dtype.kind not in "iu":
        raise IndexError(f"{op}: indices must be integers, not {indices.dtype}")
    if indices.ndim != a.ndim:
        raise ValueError(f"{op}: indices of shape {indices.shape} need as many axes as shape {a.shape}")
    # The other axes get iotas, which need no bounds check. Beside large indices they stay lazy, to spare an
    # upload.
    with HostOff() if indices.nbytes > host_limit(a.device) else contextlib.nullcontext():
        return tuple(
            indices if one == axis else wrap(along_axis(size, one, a.ndim, a.device))
            for one, size in enumerate(a.shape)
        )


def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Array:
    arr, axis = flat_if_none("take_along_axis", convert(arr, None, common_device((arr, indices))), axis)
    return arr[_along_axis("take_along_axis", arr, indices, axis)]


def writes_in_place(write: Callable[..., None]) -> Callable[..., None]:
    """Decorate a function that writes its first argument, to refuse a list: the write would be lost."""
    destination = next(iter(inspect.signature(write).parameters))

    @functools.wraps(write)
    def checked(*args: Any, **kwargs: Any) -> None:
        target = args[0] if args else kwargs.get(destination)
        if not isinstance(target, Array):
            raise TypeError(f"{write.__name__}: can only write to an array, not {type(target).__name__}")
        return write(*args, **kwargs)

    return checked


@writes_in_place
def put_along_axis(arr: Array, indices: Any, values: Any, axis: int | None) -> None:
    if axis is None:
        set_flat(arr, _along_axis("put_along_axis", arr.ravel(), indices, 0)[0], values)
    else:
        axis = as_axis("put_along_axis", axis, arr.ndim)
        arr[_along_axis("put_along_axis", arr, indices, axis)] = values


def set_flat(a: Array, key: Any, values: Any) -> None:
    """Assign to the elements in row-major order."""
    try:
        flat, is_copy = a.reshape(a.size, copy=False), False
    except ValueError:
        flat, is_copy = a.flatten(), True
    flat[key] = values
    if is_copy:
        a[...] = flat.reshape(a.shape)


@writes_in_place
def put(a: Array, ind: Any, v: Any, mode: str = "raise") -> None:
    places, values = as_indices("put", ind).ravel(), convert(v, a.dtype, a.device)
    if values.size:
        set_flat(
            a, _by_mode("put", places, a.size, mode), resize(values, len(places)) if values.ndim else values
        )


def _same_size(op: str, a: Array, mask: Any) -> Array:
    mask = convert(mask, bool, a.device)
    if mask.size != a.size:
        raise ValueError(f"{op}: the mask has shape {mask.shape}, but the array {a.shape}")
    return mask.reshape(a.shape)


@writes_in_place
def putmask(a: Array, /, mask: Any, values: Any) -> None:
    mask, values = _same_size("putmask", a, mask), convert(values, a.dtype, a.device)
    if values.size:
        a[...] = xp.where(mask, resize(values, a.shape) if values.ndim else values, a)


@writes_in_place
def place(arr: Array, mask: Any, vals: Any) -> None:
    mask, values = _same_size("place", arr, mask), convert(vals, arr.dtype, arr.device).ravel()
    if values.size:
        arr[...] = xp.where(mask, values[(mask.cumsum() - 1) % values.size].reshape(arr.shape), arr)
    elif mask.any():
        raise ValueError("place: cannot insert from an empty array")


def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    is_weak = type(src) in (int, float, complex) and xp.result_type(dst, src) == dst.dtype
    source = convert(src, dst.dtype if is_weak else None, common_device((dst, src)))
    while source.ndim > dst.ndim and source.shape[0] == 1:
        source = source[0]
    deliver("copyto", source, dst, broadcasts=True, casting=casting, where=where)


def flatnonzero(a: Any) -> Array:
    return xp.ravel(a).nonzero()[0]


def argwhere(a: Any) -> Array:
    a = convert(a)
    return xp.stack(a.nonzero()).T if a.ndim else flatnonzero(a)[:, None][:, :0]


def compress(condition: Any, a: Any, axis: int | None = None, out: Any = None) -> Array:
    condition, a = convert_all(condition, a)
    if condition.ndim != 1:
        raise ValueError(f"compress: the condition must be a vector, got shape {condition.shape}")
    if out is None and (axis is None or (a.ndim == 1 and axis in (0, -1))):
        return extract(condition, a)
    return take(a, flatnonzero(condition), axis, out)


def extract(condition: Any, arr: Any) -> Array:
    condition, arr = convert_all(condition, arr)
    if condition.size == arr.size:  # then no index needs a bounds check
        return arr.ravel()[convert(condition, bool).ravel()]
    return take(arr, flatnonzero(condition))


def _promoted(values: Sequence[Any], device: str) -> list[Array]:
    values = [x if isinstance(x, Number) else convert(x, None, device) for x in values]
    dtype = xp.result_type(*values)
    return [convert(x, dtype, device) for x in values]


def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Array:
    device, count = common_device((a, choices)), len(choices)
    which = _by_mode("choose", as_indices("choose", a), count, mode)
    which = (
        below("choose", which, count, "choice", device) if mode == "raise" else convert(which, None, device)
    )
    which, *options = broadcast_arrays(which, *_promoted(list(choices), device))
    if 1 < count <= _MOST_CHOICES_BY_WHERE and device != "cpu":
        chosen = select([which == place for place in range(1, count)], options[1:], options[0])
        return deliver("choose", as_scalar(xp.asarray(chosen, order="C")), out)
    return deliver("choose", as_scalar(take_along_axis(xp.stack(options), which[None], 0)[0, ...]), out)


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Array:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(
            f"select: needs one choice for each condition, got {len(choicelist)} and {len(condlist)}"
        )
    device = common_device((condlist, choicelist, default))
    *options, chosen = _promoted([*choicelist, default], device)
    for condition, option in reversed([*zip(condlist, options)]):
        condition = convert(condition, None, device)
        if condition.dtype != bool:
            raise TypeError(f"select: conditions must be boolean, not {condition.dtype}")
        chosen = xp.where(condition, option, chosen)
    return chosen


def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Array:
    x = convert(x)
    is_one = xp.isscalar(condlist) or (xp.ndim(condlist[0]) == 0 and x.ndim > 0)
    conditions = list(convert([condlist] if is_one else condlist, bool, x.device))
    if len(funclist) == len(conditions) + 1:
        conditions.append(~xp.stack(conditions).any(0))
    if len(funclist) != len(conditions):
        raise ValueError(f"piecewise: {len(conditions)} conditions need as many functions, or one more")
    y = xp.zeros_like(x)
    for condition, function in zip(conditions, funclist):
        if not callable(function):
            y[condition] = function
        elif (chosen := x[condition]).size:
            y[condition] = function(chosen, *args, **kw)
    return y


def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Array:
    op, sizes, device = "ravel_multi_index", as_shape("ravel_multi_index", dims), common_device(multi_index)
    modes = [mode] * len(sizes) if isinstance(mode, str) else mode
    if not len(multi_index) == len(sizes) == len(modes):
        raise ValueError(f"{op}: needs an index and a mode for each axis of {sizes}")
    if math.prod(sizes) > np.iinfo(INT64).max:
        raise ValueError(f"{op}: an array of shape {sizes} has more elements than int64 can count")
    flat = xp.zeros((), int, device=device)
    axes = [*zip(multi_index, sizes, modes)]
    for indices, size, how in axes if as_order(op, order, ("C", "F")) == "C" else axes[::-1]:
        indices = _by_mode(op, as_indices(op, indices), size, how)
        flat = flat * size + (below(op, indices, size, "index", device) if how == "raise" else indices)
    return flat


def unravel_index(indices: Any, shape: Any, order: str = "C") -> tuple[Array, ...]:
    op, sizes = "unravel_index", as_shape("unravel_index", shape)
    flat = below(op, as_indices(op, indices), math.prod(sizes), "index", common_device(indices))
    is_row_major = as_order(op, order, ("C", "F")) == "C"
    return tuple(
        flat // math.prod(sizes[axis + 1 :] if is_row_major else sizes[:axis]) % size
        for axis, size in enumerate(sizes)
    )
