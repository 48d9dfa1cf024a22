"""Grids of coordinates, and the objects that build arrays from square brackets."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._array.conversion import common_device, convert, convert_all
from frontend._array.reading import on_host
from frontend._backends.devices import resolve
from frontend._core.array import Array
from frontend._core.dtypes import as_dtype, inexact_dtype
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_shape, choice
from frontend._numpy.calls.checks import checked
from frontend._numpy.calls.foreign import deferring
from frontend._numpy.calls.remembering import remembering_by
from frontend._numpy.manipulation.rearranging import broadcast_arrays

__all__ = [
    "c_",
    "fromfunction",
    "geomspace",
    "indices",
    "ix_",
    "logspace",
    "meshgrid",
    "mgrid",
    "ogrid",
    "r_",
]


def _open_grid(vectors: list[Array]) -> list[Array]:
    rank = len(vectors)
    return [
        x.reshape([x.size if axis == place else 1 for axis in range(rank)]) for place, x in enumerate(vectors)
    ]


def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Array, ...]:
    grids: Any = _open_grid(convert_all(*xi))
    if choice("meshgrid", "indexing", indexing, ("xy", "ij")) == "xy" and len(grids) > 1:
        grids = [x.swapaxes(0, 1) for x in grids]
    grids = grids if sparse else broadcast_arrays(*grids)
    return tuple(x.copy() if copy else x for x in grids)


def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    shape = as_shape("indices", dimensions)
    if sparse:
        return tuple(_open_grid([xp.arange(size).astype(dtype) for size in shape]))
    return (
        _dense_indices(shape=shape, dtype=as_dtype(dtype), device=resolve()) if shape else xp.zeros(0, dtype)
    )


@remembering_by(lambda shape, dtype, device: math.prod(shape) * dtype.itemsize)
def _dense_indices(*, shape: tuple[int, ...], dtype: np.dtype, device: str) -> Array:
    grids = _open_grid([xp.arange(size, device=device).astype(dtype) for size in shape])
    return xp.stack(broadcast_arrays(*grids)).copy()


def fromfunction(function: Callable[..., Any], shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*indices(shape, dtype), **kwargs)


def ix_(*args: Any) -> tuple[Array, ...]:
    vectors = convert_all(*args)
    if any(x.ndim != 1 for x in vectors):
        raise ValueError("ix_: each index must be a vector")
    return tuple(
        _open_grid([x.nonzero()[0] if x.dtype == bool else x if x.size else x.astype(int) for x in vectors])
    )


def _ends(key: slice) -> tuple[Any, Any, Any]:
    return on_host((0 if key.start is None else key.start, key.stop, 1 if key.step is None else key.step))


def _range(key: slice, device: str | None = None) -> Array:
    start, stop, step = _ends(key)
    if np.iscomplexobj(step):
        return xp.linspace(start, stop, int(abs(step)), device=device)
    return xp.arange(start, stop, step, device=device)


class _Grid:
    """Index it with slices. An imaginary step is a count of points that includes the end."""

    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return _range(key)
        ends = [_ends(item) for item in key]
        dtype = np.result_type(0, *(abs(x) for three in ends for x in three))
        vectors = []
        for start, stop, step in ends:
            if np.iscomplexobj(step):
                count = int(abs(step))
                step = (stop - start) / float(count - 1) if count != 1 else 1
            else:
                count = math.ceil((stop - start) / step)
            vectors.append((xp.arange(count, dtype=dtype) * step + start).astype(dtype))
        return (
            tuple(_open_grid(vectors))
            if self._sparse
            else xp.stack(broadcast_arrays(*_open_grid(vectors))).copy()
        )


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)


def _has_text(key: Any) -> bool:
    """Whether `key` has a string other than a leading "axis,rank,place". "r" and "c" ask for a matrix."""
    items = key if isinstance(key, tuple) else (key,)
    return any(
        isinstance(item, str | bytes) and (place or not re.fullmatch(r"[-\d, ]+", str(item)))
        for place, item in enumerate(items)
    )


class _Joiner:
    """Index it with arrays, numbers and slices to join them. A first item "axis,rank,place" says how."""

    def __init__(self, name: str, *options: int) -> None:
        self._options, theirs = options, getattr(np, name).__getitem__
        self._either = deferring(self._joined, f"numpy.{name}", theirs, lambda args, _: _has_text(*args))

    def __getitem__(self, key: Any) -> Any:
        return self._either(key)

    def _joined(self, key: Any) -> Array:
        items, options = list(key) if isinstance(key, tuple) else [key], self._options
        if items and isinstance(items[0], str):
            given = tuple(map(int, items.pop(0).split(",")))
            options = given + options[len(given) :]
        (axis, rank, place), device = options, common_device(items)
        items = [
            _range(x, device) if isinstance(x, slice) else x if np.isscalar(x) else convert(x, None, device)
            for x in items
        ]
        dtype, parts = xp.result_type(*items), []
        for item in items:
            part = convert(item, dtype, device)
            spare = max(rank - part.ndim, 0)
            before = place + spare + 1 if place < 0 else place
            parts.append(
                part.reshape((1,) * before + part.shape + (1,) * (spare - before)) if spare else part
            )
        return xp.concatenate(parts, axis)


r_, c_ = _Joiner("r_", 0, 1, -1), _Joiner("c_", -1, 2, 0)


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    if xp.ndim(base):
        start, stop, base = broadcast_arrays(start, stop, base)
        base = xp.expand_dims(base, axis)
    powers = xp.power(base, xp.linspace(start, stop, num, endpoint, axis=axis))
    return powers if dtype is None else powers.astype(dtype)


def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Array:
    start, stop = convert_all(start, stop)
    working = inexact_dtype(xp.result_type(start, stop, float if dtype is None else dtype))
    start, stop = start.astype(working), stop.astype(working)
    start = checked(
        start, (start != 0) & (stop != 0), ValueError("geomspace: the sequence cannot include zero")
    )
    sign = xp.sign(start)
    points = logspace(xp.log10(start / sign), xp.log10(stop / sign), num, endpoint) * sign
    points[:1] = start
    if endpoint and num > 1:
        points[-1] = stop
    return xp.moveaxis(points, 0, axis).astype(working if dtype is None else dtype)
