"""Functions that move, repeat and broadcast elements."""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from frontend._array.conversion import convert, convert_all
from frontend._array.geometry import Order, copy_order
from frontend._array.handle import wrap_permuted
from frontend._array.reading import is_at_hand, on_host
from frontend._core.array import Array, node_of, wrap
from frontend._core.dtypes import INT64
from frontend._core.node import Node
from frontend._core.types import Shape
from frontend._core.views import View
from frontend._ir.elementwise import cast, remainder
from frontend._ir.indexing import gather
from frontend._ir.rolling import rolled
from frontend._ir.structure import iota
from frontend._ir.views import permute
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_axes, as_axis, as_shape, require_cast
from frontend._numpy.calls.axes import along, flat_if_none
from frontend._numpy.calls.checks import checked
from frontend._numpy.calls.foreign import DeferringClass
from frontend._numpy.sorting.ordering import searchsorted

__all__ = [
    "broadcast", "broadcast_arrays", "fliplr", "flipud", "repeat", "resize", "roll", "rollaxis", "rot90",
    "tile",
]  # fmt: skip


def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    a = a if type(a) is Array else convert(a)
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    x, layout = node_of(a), a._view
    shape = x.type.shape
    shifts: dict[int, Any] = {}
    for amount, one in _pairs(shift, axis, a.device):
        one = as_axis("roll", one, len(shape))
        if length := shape[one]:
            amount = _reduced(amount, length)
            if amount := _reduced(shifts.pop(one) + amount, length) if one in shifts else amount:
                shifts[one] = amount
    order = None if layout is None else _order_of_copy(layout.shape, layout.strides)
    if order is not None:
        x, shifts = permute(x, order), {order.index(one): amount for one, amount in shifts.items()}
    return wrap_permuted(rolled(x, shifts), order)


@functools.lru_cache(maxsize=256)
def _order_of_copy(shape: Shape, strides: Shape) -> Order | None:
    return copy_order(View(shape, strides))


def _pairs(shift: Any, axis: Any, device: str) -> Iterable[tuple[Any, Any]]:
    """Each shift with its axis. A shift is an int, or a node if reading it would wait for the device."""
    if type(shift) is int and type(axis) is int:
        return ((shift, axis),)
    if type(shift) is tuple is type(axis) and len(shift) == len(axis):
        if {*map(type, shift + axis)} == {int}:
            return zip(shift, axis)
    amounts: Any = shift
    if _is_unread(shift, device) and shift.ndim == 1:
        amounts = list(shift)
    if isinstance(amounts, list | tuple):
        amounts = [_amount(one, device) for one in amounts]
    else:
        amounts = _amount(amounts, device)
    pairs = np.broadcast(np.asarray(amounts, object), np.asarray(on_host(axis), object))
    if pairs.ndim > 1:
        raise ValueError("roll: shift and axis must be scalars or flat sequences")
    return [(amount if type(amount) is Node else int(amount), one) for amount, one in pairs]


def _is_unread(shift: Any, device: str) -> bool:
    if not isinstance(shift, Array) or shift.device != device or is_at_hand(shift):
        return False
    return shift.dtype.kind in "iu" and shift.dtype != np.uint64


def _amount(shift: Any, device: str) -> Any:
    return cast(node_of(shift), INT64) if _is_unread(shift, device) and not shift.shape else on_host(shift)


def _reduced(amount: Any, length: int) -> Any:
    return amount % length if type(amount) is int else remainder(amount, length)


def rollaxis(a: Any, axis: int, start: int = 0) -> Array:
    a = convert(a)
    axis = as_axis("rollaxis", axis, a.ndim)
    if not -a.ndim <= start <= a.ndim:
        raise np.exceptions.AxisError(f"rollaxis: start {start} is out of bounds for {a.ndim} dimensions")
    start += a.ndim * (start < 0)
    return xp.moveaxis(a, axis, start - (axis < start))


def _flipped(op: str, m: Any, axis: int) -> Array:
    if xp.ndim(m) <= axis:
        raise ValueError(f"{op}: needs at least {axis + 1} dimensions, got shape {xp.shape(m)}")
    return xp.flip(m, axis)


def flipud(m: Any) -> Array:
    return _flipped("flipud", m, 0)


def fliplr(m: Any) -> Array:
    return _flipped("fliplr", m, 1)


def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Array:
    m = convert(m)
    if len(axes) != 2:
        raise ValueError(f"rot90: needs two axes, got {axes}")
    first, second = as_axes("rot90", tuple(axes), m.ndim)
    flipped = xp.flip(m, [(), second, (first, second), first][int(k) % 4])
    return xp.swapaxes(flipped, first, second) if int(k) % 2 else flipped


def tile(A: Any, reps: Any) -> Array:
    A, counts = convert(A), as_shape("tile", reps)
    rank = max(A.ndim, len(counts))
    counts, sizes = ((1,) * (rank - len(some)) + some for some in (counts, A.shape))
    spaced = A.reshape([n for size in sizes for n in (1, size)])
    repeated = xp.broadcast_to(spaced, [n for pair in zip(counts, sizes) for n in pair])
    return repeated.reshape([count * size for count, size in zip(counts, sizes)], copy=True)


def repeat(a: Any, repeats: Any, axis: int | None = None) -> Array:
    a = convert(a)
    a, axis = flat_if_none("repeat", a if a.ndim else a.reshape(1), axis)
    length = a.shape[axis]
    if isinstance(repeats, Array | np.ndarray):
        require_cast("repeat", repeats.dtype, np.dtype(np.int64))
    if xp.size(repeats) == 1 and xp.ndim(repeats) <= 1:
        (count,) = as_shape("repeat", int(np.asarray(on_host(repeats)).item()))
        repeated = xp.broadcast_to(
            xp.expand_dims(a, axis + 1), (*a.shape[: axis + 1], count, *a.shape[axis + 1 :])
        )
        return repeated.reshape((*a.shape[:axis], length * count, *a.shape[axis + 1 :]), copy=True)
    if not isinstance(repeats, Array):
        return a[along(axis, np.repeat(np.arange(length), on_host(repeats)))]
    if repeats.shape != (length,):
        raise ValueError(f"repeat: repeats of shape {repeats.shape} do not fit an axis of {length}")
    ends = (
        checked(repeats, repeats >= 0, ValueError("repeat: repeats may not be negative")).astype(int).cumsum()
    )
    return a[
        along(axis, searchsorted(ends, xp.arange(int(ends[-1]) if length else 0, device=a.device), "right"))
    ]


def resize(a: Any, new_shape: Any) -> Array:
    a, shape = convert(a).ravel(), as_shape("resize", new_shape)
    if not a.size or not math.prod(shape):
        return xp.zeros_like(a, shape=shape)
    return wrap(gather(node_of(a), [remainder(iota(math.prod(shape), a.device), len(a))])).reshape(shape)


def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Array, ...]:
    arrays = convert_all(*args)
    shape = np.broadcast_shapes(*(a.shape for a in arrays))
    return tuple(a if a.shape == shape else xp.broadcast_to(a, shape) for a in arrays)


class broadcast(metaclass=DeferringClass):
    """The shape that some arrays broadcast to, and their elements side by side."""

    def __init__(self, *arrays: Any) -> None:
        self._arrays = broadcast_arrays(*arrays)
        self.shape = self._arrays[0].shape if arrays else ()
        self.ndim = self.nd = len(self.shape)
        self.size, self.numiter = math.prod(self.shape), len(arrays)

    def __iter__(self) -> Iterator[tuple[Array, ...]]:
        return (tuple(a[index] for a in self._arrays) for index in np.ndindex(self.shape))
