"""Views with strides that slicing cannot give: diagonals and sliding windows."""

import operator
from collections.abc import Sequence
from typing import Any

from frontend._array.conversion import convert
from frontend._array.handle import viewed
from frontend._core.array import Array, alias, handle, view_of
from frontend._core.views import REINDEX, Reindexing, ViewStep, whole
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_axes, as_axis, as_integers, as_shape
from frontend._numpy.calls.axes import as_scalar
from frontend._numpy.calls.remembering import remembering

__all__ = ["diagonal", "trace"]


def reindexed(
    a: Array, shape: Sequence[int], sources: Sequence[Sequence[int]], writeable: bool = False
) -> Array:
    """A view of `shape`. Axis k of `a` is indexed by the sum of the indices along the axes `sources[k]`."""
    weights = tuple(tuple(some.count(axis) for axis in range(len(shape))) for some in sources)
    view = viewed(a, ViewStep(REINDEX, Reindexing(tuple(shape), weights)))
    return alias(view, view_of(view).changed(writeable=writeable and view_of(a).writeable))


def diagonal_view(op: str, a: Any, offset: int, axis1: int, axis2: int, writeable: bool = False) -> Array:
    a, offset = convert(a), operator.index(offset)
    if a.ndim < 2:
        raise ValueError(f"{op}: needs at least 2 dimensions, got shape {a.shape}")
    a = xp.moveaxis(a, as_axes(op, (axis1, axis2), a.ndim), (-2, -1))[
        ..., max(-offset, 0) :, max(offset, 0) :
    ]
    last = a.ndim - 2
    return reindexed(
        a, (*a.shape[:-2], min(a.shape[-2:])), [*([i] for i in range(last)), [last], [last]], writeable
    )


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A read-only view."""
    return diagonal_view("diagonal", a, offset, axis1, axis2)


def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Array:
    if dtype is None and out is None and (a := convert(a)).flags.c_contiguous:
        return as_scalar(_trace(a, places=as_integers((offset, axis1, axis2))))
    return diagonal_view("trace", a, offset, axis1, axis2).sum(-1, dtype, out)


@remembering
def _trace(a: Array, *, places: Any) -> Array:
    return diagonal_view("trace", a, *places).sum(-1)


def _require_read_only(op: str, writeable: bool) -> None:
    if writeable:
        raise ValueError(f"{op}: the view may repeat elements, so it cannot be writeable")


def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Array:
    """A read-only view."""
    op, x = "sliding_window_view", convert(x)
    _require_read_only(op, writeable)
    window = as_shape(op, window_shape)
    axes = range(x.ndim) if axis is None else [as_axis(op, one, x.ndim) for one in as_integers(axis)]
    if len(axes) != len(window):
        raise ValueError(f"{op}: a window of shape {window} needs as many axes, got {len(axes)}")
    shape, sources = list(x.shape), [[one] for one in range(x.ndim)]
    for place, (one, size) in enumerate(zip(axes, window), x.ndim):
        if shape[one] < size:
            raise ValueError(f"{op}: a window of shape {window} is larger than the array, of shape {x.shape}")
        shape[one] -= size - 1
        sources[one].append(place)
    return reindexed(x, (*shape, *window), sources)


def as_strided(
    x: Any, shape: Any = None, strides: Any = None, subok: bool = False, writeable: bool = False
) -> Array:
    """A read-only view. It must stay inside the memory of the array that `x` is a view of."""
    op, x = "as_strided", convert(x)
    _require_read_only(op, writeable)
    shape, strides = (
        as_shape(op, x.shape if shape is None else shape),
        as_integers(x.strides if strides is None else strides),
    )
    if len(shape) != len(strides) or any(stride % x.itemsize for stride in strides):
        raise ValueError(
            f"{op}: strides {strides} must be multiples of {x.itemsize}, one for each axis of {shape}"
        )
    steps = [stride // x.itemsize for stride in strides]
    flat, start = _memory_around(x)
    reaches = [step * (size - 1) if all(shape) else 0 for step, size in zip(steps, shape)]
    low, high = start + sum(min(n, 0) for n in reaches), start + sum(max(n, 0) for n in reaches)
    if all(shape) and not 0 <= low <= high < len(flat):
        raise ValueError(f"{op}: shape {shape} with strides {strides} reaches outside the array's memory")
    view = viewed(flat[low : high + 1], ViewStep(REINDEX, Reindexing(shape, (tuple(map(abs, steps)),))))
    return xp.flip(view, [axis for axis, step in enumerate(steps) if step < 0]) if shape else view


def _memory_around(x: Array) -> tuple[Array, int]:
    """A vector of the memory that x looks into, and where x starts in it."""
    layout, real = view_of(x), whole(x._cell.type.shape)
    for step in layout.steps:
        real = real.then(step) or real
    if (real.strides, real.offset) == (layout.strides, layout.offset):
        return handle(x._cell, None).reshape(-1), layout.offset
    if x.flags.forc:  # a copy that stands for a view, such as the argument of a transformed function
        return x.ravel("A"), 0
    raise ValueError("as_strided: the memory around this view is not at hand here; pass a contiguous array")
