"""Functions that move, repeat and broadcast elements."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from frontend._array.conversion import convert, convert_all
from frontend._array.reading import on_host
from frontend._core.array import Array, node_of, wrap
from frontend._ir.elementwise import remainder
from frontend._ir.indexing import gather
from frontend._ir.structure import iota
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_axes, as_axis, as_shape, require_cast
from frontend._numpy.calls.axes import along, flat_if_none
from frontend._numpy.calls.checks import checked
from frontend._numpy.calls.foreign import DeferringClass
from frontend._numpy.sorting.ordering import searchsorted

__all__ = [
    "asarray_chkfinite", "broadcast", "broadcast_arrays", "fliplr", "flipud", "repeat", "require", "resize",
    "roll", "rollaxis", "rot90", "tile",
]  # fmt: skip


def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    a = convert(a)
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    pairs = np.broadcast(np.asarray(on_host(shift), object), np.asarray(axis, object))
    if pairs.ndim > 1:
        raise ValueError("roll: shift and axis must be scalars or flat sequences")
    shifts = [0] * a.ndim
    for amount, one in pairs:
        shifts[as_axis("roll", one, a.ndim)] += int(amount)
    rolled = a
    for one, (amount, length) in enumerate(zip(shifts, a.shape)):
        if length and (cut := -amount % length):
            if a.device == "cpu":
                rolled = xp.concatenate(
                    [rolled[along(one, slice(*ends))] for ends in ((cut, None), (cut,))], one
                )
            else:  # a gather fuses into what reads it
                rolled = xp.moveaxis(_cycled(xp.moveaxis(rolled, one, 0), cut, length), 0, one)
    same = xp.empty_like(a)
    same[...] = rolled
    return same


def _cycled(a: Array, start: int, count: int) -> Array:
    """`count` rows from `start` on, going round."""
    return wrap(gather(node_of(a), [remainder(iota(count, a.device) + start, len(a))]))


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
    return _cycled(a, 0, math.prod(shape)).reshape(shape)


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


def require(a: Any, dtype: Any = None, requirements: Any = None) -> Array:
    letters = {name.upper()[:1] for name in requirements or ()}
    if {"C", "F"} <= letters or not letters <= set("CFAWOE"):
        raise ValueError(f"require: cannot meet the requirements {requirements}")
    order = "C" if "C" in letters else "F" if "F" in letters else "A"
    a = xp.asarray(a, dtype, order)
    return a if all(a.flags[letter] for letter in letters & set("WO")) else a.copy(order)


def asarray_chkfinite(a: Any, dtype: Any = None, order: str | None = None) -> Array:
    a = xp.asarray(a, dtype, order)
    return checked(
        a, xp.isfinite(a), ValueError("asarray_chkfinite: the array must not contain infs or NaNs")
    )
