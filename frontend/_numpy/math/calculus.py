"""Differences, integrals and interpolation of sampled functions."""

import math
import operator
from typing import Any

import numpy as np

from frontend._array.conversion import common_device, convert, convert_all
from frontend._core.array import Array
from frontend._core.dtypes import inexact_dtype
from frontend._core.types import require_same_device
from frontend._numpy import basic  # not as `xp`, which is a parameter of `interp`
from frontend._numpy.calls.arguments import as_axes, as_axis, choice, require_cast
from frontend._numpy.calls.axes import along, as_scalar, taken
from frontend._numpy.calls.remembering import remembering
from frontend._numpy.sorting.ordering import argsort, searchsorted

__all__ = ["diff", "ediff1d", "gradient", "interp", "trapezoid", "unwrap"]


def _neighbours(a: Array, axis: int) -> tuple[Array, Array]:
    return a[along(axis, slice(1, None))], a[along(axis, slice(-1))]


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
    a = convert(a, None, common_device((a, prepend, append)))
    if n == 0:
        return a
    if n < 0 or not a.ndim:
        raise ValueError(f"diff: needs an order of 0 or more and an axis, got {n} and shape {a.shape}")
    axis = as_axis("diff", axis, a.ndim)
    if prepend is not None or append is not None:
        parts = [convert(part, None, a.device) for part in (prepend, a, append) if part is not None]
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        a = basic.concatenate([part if part.ndim else basic.broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        a = (basic.not_equal if a.dtype == bool else basic.subtract)(*_neighbours(a, axis))
    return a


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Array:
    flat = basic.ravel(ary)
    parts = [part for part in (to_begin, flat[1:] - flat[:-1], to_end) if part is not None]
    return basic.concatenate(parts, None, dtype=flat.dtype)


def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    """Finite differences of samples. For derivatives of a function, see `grad`."""
    f = convert(f, None, common_device((f, varargs)))
    f, axes = convert(f, inexact_dtype(f.dtype)), as_axes("gradient", axis, f.ndim)
    choice("gradient", "edge_order", edge_order, (1, 2))
    if len(varargs) <= 1 and not any(map(basic.ndim, varargs)):
        varargs = (varargs or (1.0,)) * len(axes)
    if len(varargs) != len(axes):
        raise TypeError(f"gradient: got {len(varargs)} spacings for {len(axes)} axes")
    slopes = tuple(
        _even_slopes(f, axis=one, spacing=spacing, edge_order=edge_order)
        if type(spacing) in (int, float) and spacing and f.flags.c_contiguous
        else _slopes(f, one, spacing, edge_order)
        for one, spacing in zip(axes, varargs)
    )
    return slopes[0] if len(slopes) == 1 else slopes


def _slopes(f: Array, axis: int, spacing: Any, edge_order: int) -> Array:
    if f.shape[axis] <= edge_order:
        raise ValueError(f"gradient: axis {axis} of shape {f.shape} needs at least {edge_order + 1} elements")
    out = basic.empty_like(f)
    y, slopes = basic.moveaxis(f, axis, -1), basic.moveaxis(out, axis, -1)
    first: Any
    last: Any
    if basic.ndim(spacing) == 0:
        spacing = spacing * 1.0  # it may be unsigned
        slopes[..., 1:-1] = (y[..., 2:] - y[..., :-2]) / (2.0 * spacing)
        first, last = (spacing, spacing), (-spacing, -spacing)
    else:
        places = convert(spacing, None, f.device)
        if places.shape != y.shape[-1:]:
            raise ValueError(
                f"gradient: coordinates of shape {places.shape} do not fit an axis of {y.shape[-1]}"
            )
        steps = diff(convert(places, inexact_dtype(places.dtype)))
        rises, before, after = diff(y) / steps, steps[:-1], steps[1:]
        inner = (after * rises[..., :-1] + before * rises[..., 1:]) / (before + after)
        # Between even steps the middle sample does not count, even if it is NaN.
        central = (y[..., 2:] - y[..., :-2]) / (before + after)
        slopes[..., 1:-1] = basic.where(basic.isnan(inner) & (before == after), central, inner)
        first, last = tuple(steps[:2]), tuple(-steps[::-1][:2])
    for end, rows, (near, *far) in ((0, y, first), (-1, y[..., ::-1], last)):
        slope = (rows[..., 1] - rows[..., 0]) / near
        if edge_order == 2:  # the slope of the parabola through three points
            slope = slope - near * ((rows[..., 2] - rows[..., 1]) / far[0] - slope) / (near + far[0])
        slopes[..., end] = slope
    return out


_even_slopes = remembering(_slopes)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Array:
    y = convert(y, None, common_device((y, x)))
    place = as_axis("trapezoid", axis, y.ndim)
    if x is not None:
        x = convert(x, None, y.device)
        dx = (
            diff(x).reshape(-1 if len(x) > 1 else 0, *[1] * (y.ndim - 1 - place))
            if x.ndim == 1
            else diff(x, axis=axis)
        )
    return (dx * operator.add(*_neighbours(y, place)) / 2.0).sum(axis)


def _end_value(given: Any, values: Array) -> Array | None:
    if given is None:
        return None
    end = convert(given, None, values.device)
    if end.size != 1:
        raise TypeError(f"interp: left and right must be numbers, got shape {end.shape}")
    require_cast("interp", end.dtype, values.dtype)
    return end.reshape(())


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Array:
    x, knots, values = convert_all(x, xp, fp)
    x, knots = (a.astype(np.float64, casting="same_kind") for a in (x, knots))
    values = convert(values, np.complex128 if values.dtype.kind == "c" else np.float64)
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ValueError(
            f"interp: xp and fp must be vectors of one length, got {knots.shape} and {values.shape}"
        )
    require_same_device("interp", x.device, knots.device, values.device)
    left, right = (_end_value(end, values) for end in (left, right))
    if period is not None:
        if period == 0:
            raise ValueError("interp: period must not be zero")
        period, left, right = abs(period), None, None
        x, knots = x % period, knots % period
        order = argsort(knots)
        knots, values = knots[order], values[order]
        knots = basic.concatenate([knots[-1:] - period, knots, knots[:1] + period])
        values = basic.concatenate([values[-1:], values, values[:1]])
    ends = values[0] if left is None else left, values[-1] if right is None else right
    require_same_device("interp", x.device, *(end.device for end in ends))
    return as_scalar(_interpolated(x, knots, values, *ends))


@remembering
def _interpolated(x: Array, knots: Array, values: Array, left: Array, right: Array) -> Array:
    before = (searchsorted(knots, x, "right") - 1).clip(0, max(len(knots) - 2, 0))[...]
    after = basic.minimum(before + 1, len(knots) - 1)[...]
    x0, x1, y0, y1 = (taken(a, places) for a in (knots, values) for places in (before, after))
    slope = (y1 - y0) / (x1 - x0)
    y = slope * (x - x0) + y0
    # Infinite values: try from the other end, and take a knot's own value.
    y = basic.where(basic.isnan(y), slope * (x - x1) + y1, y)
    y = basic.where(basic.isnan(y) & ((y0 == y1) | (x == x0)), y0, y)
    y = basic.where(x == knots[-1], values[-1], y)
    y = basic.where(x < knots[0], left, y)
    y = basic.where(x > knots[-1], right, y)
    return basic.where(basic.isnan(x), math.nan, y) if len(knots) > 1 else y


def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Array:
    p = convert(p)
    steps, dtype = diff(p, axis=axis), basic.result_type(p, period)
    half, is_odd = divmod(period, 2) if dtype.kind in "iu" else (period / 2, False)
    wrapped = (steps + half) % period - half
    if not is_odd:
        wrapped = basic.where((wrapped == -half) & (steps > 0), half, wrapped)
    turns = basic.where(abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    unwrapped = p.astype(dtype)
    unwrapped[along(as_axis("unwrap", axis, p.ndim), slice(1, None))] += turns.cumsum(axis)
    return unwrapped
