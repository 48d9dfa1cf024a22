"""Reductions and scans that leave NaNs out."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._array.conversion import convert
from frontend._core.array import Array, node_of, wrap
from frontend._core.dtypes import kind
from frontend._ir.indexing import Complaint, in_range
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_axis, as_mask, deliver
from frontend._numpy.calls.axes import as_scalar
from frontend._numpy.calls.checks import settled
from frontend._numpy.calls.remembering import remembering

__all__ = [
    "nan_to_num", "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmin",
    "nanprod", "nanstd", "nansum", "nanvar",
]  # fmt: skip


def _filled(a: Any, value: float) -> Array:
    a = convert(a)
    return xp.where(xp.isnan(a), value, a) if kind(a.dtype) in "fc" else a


def _counted(op: str, a: Array, where: Any) -> Array:
    is_number = ~xp.isnan(a)
    return is_number if where is True else is_number & wrap(as_mask(op, where, a.shape, a.device))


def nansum(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None,
    where: Any = True,
) -> Array:  # fmt: skip
    return xp.sum(_filled(a, 0), axis, dtype, out, keepdims, initial, where)


def nanprod(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None,
    where: Any = True,
) -> Array:  # fmt: skip
    return xp.prod(_filled(a, 1), axis, dtype, out, keepdims, initial, where)


def nancumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Array:
    return xp.cumsum(_filled(a, 0), axis, dtype, out)


def nancumprod(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Array:
    return xp.cumprod(_filled(a, 1), axis, dtype, out)


def _extremum(
    reduce: Callable[..., Array],
    worst: float,
    a: Any,
    axis: Any,
    out: Any,
    keepdims: bool,
    initial: Any,
    where: Any,
) -> Array:
    a, op = convert(a), f"nan{reduce.__name__}"
    if kind(a.dtype) not in "fc":
        return reduce(a, axis, out, keepdims, initial, where)
    start = None if initial is None else convert(initial, a.dtype, a.device)
    value = reduce(
        _filled(a, worst), axis, None, keepdims, None if start is None else _filled(start, worst), where
    )
    is_missing = ~_counted(op, a, where).any(axis, keepdims=keepdims) & (start is None or xp.isnan(start))
    value = as_scalar(xp.where(is_missing, math.nan, value))
    return deliver(op, value, out, casting="unsafe")


def nanmax(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Array:
    return _extremum(xp.max, -math.inf, a, axis, out, keepdims, initial, where)


def nanmin(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Array:
    return _extremum(xp.min, math.inf, a, axis, out, keepdims, initial, where)


@remembering
def _places(a: Array, *, op: str, axis: Any, keepdims: bool) -> Array:
    find, filling = (xp.argmax, -math.inf) if op == "nanargmax" else (xp.argmin, math.inf)
    found = find(_filled(a, filling), axis, keepdims=keepdims)
    marked = xp.where(xp.isnan(a).all(axis, keepdims=keepdims), -1, found)
    complaint = Complaint(op, ValueError, "a slice holds nothing but NaN")
    return wrap(in_range(node_of(marked), 0, a.size, complaint))


def _position(op: str, a: Any, axis: Any, out: Any, keepdims: bool) -> Array:
    a = convert(a)
    axis = None if axis is None else as_axis(op, axis, a.ndim or 1)
    places = _places(a, op=op, axis=axis, keepdims=bool(keepdims))
    return deliver(op, as_scalar(settled(places)), out)


def nanargmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    return _position("nanargmax", a, axis, out, keepdims)


def nanargmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    return _position("nanargmin", a, axis, out, keepdims)


def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Array:
    a = convert(a)
    return xp.mean(a, axis, dtype, out, keepdims, where=_counted("nanmean", a, where))


def _spread(function: Callable[..., Array]) -> Callable[..., Array]:
    def without_nans(
        a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: float = 0,
        keepdims: bool = False, *, where: Any = True, mean: Any = None, correction: float | None = None,
    ) -> Array:  # fmt: skip
        a = convert(a)
        counted = _counted(without_nans.__name__, a, where)
        value = function(
            _filled(a, 0), axis, dtype, None, ddof, keepdims, where=counted, mean=mean, correction=correction
        )
        if kind(a.dtype) in "fc":
            is_defined = counted.sum(axis, keepdims=keepdims) > (ddof if correction is None else correction)
            value = as_scalar(xp.where(is_defined, value, math.nan))
        return deliver(without_nans.__name__, value, out)

    without_nans.__name__ = without_nans.__qualname__ = f"nan{function.__name__}"
    without_nans.__module__ = "frontend"
    return without_nans


nanvar, nanstd = _spread(xp.var), _spread(xp.std)


def nan_to_num(
    x: Any, copy: bool | None = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Array:
    x = xp.array(x, copy=True if copy else None)
    if kind(x.dtype) in "fc":
        limits = xp.finfo(x.dtype)
        for part in (x.real, x.imag) if x.dtype.kind == "c" else (x,):
            fills = (nan, limits.max if posinf is None else posinf, limits.min if neginf is None else neginf)
            for is_bad, fill in zip((xp.isnan(part), part == np.inf, part == -np.inf), fills):
                part[...] = xp.where(is_bad, convert(fill, part.dtype, x.device), part)
    return as_scalar(x)
