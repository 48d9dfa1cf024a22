"""Medians and quantiles, with and without NaNs. They select or sort, and interpolate between neighbours."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._array.conversion import common_device, convert, first_array
from frontend._core.array import Array, node_of, wrap
from frontend._core.dtypes import inexact_dtype, kind
from frontend._core.numbers import RunTimeNumber
from frontend._ir import sorting
from frontend._ir.indexing import gather_along
from frontend._ir.structure import iota
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_axes, choice, deliver
from frontend._numpy.calls.axes import as_rows, as_scalar
from frontend._numpy.calls.checks import checked
from frontend._numpy.calls.remembering import remembering
from frontend._numpy.indexing.selection import take_along_axis
from frontend._numpy.sorting.ordering import argsort, searchsorted, sort
from frontend._transforms.mapping import vmap

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

# Hyndman and Fan's alpha and beta.
_CONTINUOUS = {
    "interpolated_inverted_cdf": (0, 1), "hazen": (0.5, 0.5), "weibull": (0, 0),
    "median_unbiased": (1 / 3, 1 / 3), "normal_unbiased": (3 / 8, 3 / 8),
}  # fmt: skip


def _closest(n: Any, q: Array) -> Array:
    place = n * q - 1.5
    before = xp.floor(place)
    return before + ((place != before) | (before % 2 == 0))


# By method: a quantile's index among the sorted values, from their count. Discrete methods give whole ones.
_DISCRETE: dict[str, Callable[[Any, Array], Array]] = {
    "inverted_cdf": lambda n, q: xp.ceil(n * q - 1),
    "closest_observation": _closest,
    "lower": lambda n, q: xp.floor((n - 1) * q),
    "higher": lambda n, q: xp.ceil((n - 1) * q),
    "nearest": lambda n, q: xp.rint((n - 1) * q),
}
_INTERPOLATED: dict[str, Callable[[Any, Array], Array]] = {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: (xp.floor((n - 1) * q) + xp.ceil((n - 1) * q)) / 2,
    "averaged_inverted_cdf": lambda n, q: (xp.ceil(n * q - 1) + xp.floor(n * q)) / 2,
    **{
        name: lambda n, q, a=a, b=b: n * q + (a + q * (1 - a - b)) - 1 for name, (a, b) in _CONTINUOUS.items()
    },
}


def _clipped(places: Array, count: Any) -> Array:
    return xp.maximum(xp.minimum(places, count - 1), 0).astype(np.int64)


def _at(rows: Array, places: Array) -> Array:
    places = xp.broadcast_to(places, (*rows.shape[:-1], places.shape[-1]))
    return wrap(gather_along(node_of(rows), node_of(places), rows.ndim - 1))


def _counted(rows: Array, skips_nan: bool) -> tuple[Array, Any]:
    """`rows`, with one NaN in place of an empty row, and the number of elements that count in each."""
    if not rows.shape[-1]:
        rows = xp.full((*rows.shape[:-1], 1), math.nan, inexact_dtype(rows.dtype), device=rows.device)
    return rows, (~xp.isnan(rows)).sum(-1, keepdims=True) if skips_nan else rows.shape[-1]


def _ranked(rows: Array, ranks: Array) -> tuple[Array, Array]:
    """The elements at `ranks` in sorted order, and for each row an element that is NaN if any is."""
    if not sorting.is_worth_selecting(node_of(rows), ranks.shape[-1]):
        return _at(ordered := sort(rows), ranks), ordered[..., -1:]
    nans = xp.where(xp.isnan(rows), xp.arange(rows.shape[-1], dtype=np.int32, device=rows.device), 0)
    last_nan = nans.max(-1, keepdims=True).astype(np.int64)
    return _at(rows, wrap(sorting.select(node_of(rows), node_of(ranks)))), _at(rows, last_nan)


def _with_nan_propagated(values: Array, last: Array, skips_nan: bool) -> Array:
    return values if skips_nan or kind(last.dtype) not in "fc" else xp.where(xp.isnan(last), last, values)


@remembering
def _middles(rows: Array, *, skips_nan: bool) -> Array:
    rows, count = _counted(rows, skips_nan)
    both = wrap(iota(2 if skips_nan else 2 - count % 2, rows.device))
    middles, last = _ranked(rows, _clipped((count - 1 + both) // 2, count))
    middles = middles.astype(inexact_dtype(rows.dtype))
    return _with_nan_propagated(
        xp.where(count % 2 == 1, middles[..., :1], middles.mean(-1, keepdims=True)), last, skips_nan
    )


@remembering
def _at_fractions(
    rows: Array, fractions: Array, *, method: str, dtype: np.dtype | None, skips_nan: bool
) -> Array:
    """Each row's quantiles. With a `dtype`, neighbours are interpolated in that dtype."""
    rows, count = _counted(rows, skips_nan)
    places = (_DISCRETE | _INTERPOLATED)[method](count, fractions)
    before = xp.floor(places)
    values, last = _ranked(
        rows, _clipped(before if dtype is None else xp.concatenate([before, before + 1], -1), count)
    )
    if dtype is not None:
        low, high = values[..., : len(fractions)].astype(dtype), values[..., len(fractions) :].astype(dtype)
        share = (places - before).astype(dtype)
        values = xp.where(share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share))
    return _with_nan_propagated(values, last, skips_nan)


def _median(op: str, a: Any, axis: Any, out: Any, keepdims: bool) -> Array:
    rows, kept = as_rows(op, convert(a), axis)
    middle = _middles(rows, skips_nan=op == "nanmedian")
    return deliver(
        op, as_scalar(middle.reshape(kept if keepdims else rows.shape[:-1])), out, casting="unsafe"
    )


def median(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Array:
    return _median("median", a, axis, out, keepdims)


def nanmedian(
    a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False
) -> Array:
    return _median("nanmedian", a, axis, out, keepdims)


def _fractions(op: str, q: Any, dtype: Any, device: str) -> Array:
    whole = 100 if "percentile" in op else 1
    error = ValueError(f"{op}: q must be in the range [0, {whole}]")
    fractions = convert(q, dtype, device)
    is_host_data = first_array(q) is None and isinstance(q, int | float | list | tuple | np.ndarray)
    if is_host_data and type(q) is not RunTimeNumber:
        if not np.all((np.asarray(q) >= 0) & (np.asarray(q) <= whole)):
            raise error
        return fractions / whole
    return checked(fractions, (fractions >= 0) & (fractions <= whole), error) / whole


def _weighted(op: str, a: Array, weights: Any, axis: Any, q: Array) -> Array:
    rows, _ = as_rows(op, a, axis)
    weights = convert(weights, np.float64, a.device)
    if weights.shape == a.shape:
        weights = as_rows(op, weights, axis)[0]
    elif axis is None:
        raise TypeError(f"{op}: axis must be given when weights and the array differ in shape")
    elif weights.shape == tuple(a.shape[one] for one in as_axes(op, axis, a.ndim)):
        weights = xp.broadcast_to(weights.ravel(), rows.shape)
    else:
        raise ValueError(f"{op}: weights of shape {weights.shape} do not fit axis {axis} of shape {a.shape}")
    is_good = (weights >= 0).all() & xp.isfinite(weights).all() & (weights > 0).any(-1).all()
    weights = checked(
        weights, is_good, ValueError(f"{op}: weights must be finite, not negative and not all zero")
    )
    order, skips_nan = argsort(rows), op.startswith("nan")
    ordered = take_along_axis(rows, order)
    totals = take_along_axis(xp.where(xp.isnan(rows), 0, weights) if skips_nan else weights, order).cumsum(-1)
    shares = (totals / totals[..., -1:]).reshape(-1, totals.shape[-1])
    wanted = xp.maximum(q.astype(np.float64), np.finfo(np.float64).tiny)  # so that 0 skips what has no weight
    places = vmap(lambda row: searchsorted(row, wanted))(shares).reshape(*totals.shape[:-1], len(q))
    return _with_nan_propagated(_at(ordered, _clipped(places, rows.shape[-1])), ordered[..., -1:], skips_nan)


def _quantiles(op: str) -> Callable[..., Array]:
    skips_nan = op.startswith("nan")

    def function(
        a: Any, q: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False,
        method: str = "linear", keepdims: bool = False, *, weights: Any = None,
    ) -> Array:  # fmt: skip
        a = convert(a, None, common_device((a, q)))
        if a.dtype.kind == "c":
            raise TypeError(f"{op}: needs real numbers, got {a.dtype}")
        choice(op, "method", method, [*_INTERPOLATED, *_DISCRETE] if weights is None else ["inverted_cdf"])
        # Which element a float32 q picks depends on how it rounds.
        is_narrow = method in _DISCRETE and getattr(q, "dtype", None) == np.float32
        fractions = _fractions(op, q, np.float32 if is_narrow else np.float64, a.device)
        rows, kept = as_rows(op, a, axis)
        if weights is not None:
            values = _weighted(op, a, weights, axis, fractions.ravel())
        else:
            given = 0.0 if q.__class__ in (int, float) else convert(q, None, a.device)
            is_an_end = (
                method == "linear" and "quantile" in op and convert(q, None, a.device).dtype.kind in "iu"
            )
            dtype = (
                inexact_dtype(xp.result_type(a, given)) if method in _INTERPOLATED and not is_an_end else None
            )
            values = _at_fractions(rows, fractions.ravel(), method=method, dtype=dtype, skips_nan=skips_nan)
        shape = fractions.shape + (kept if keepdims else rows.shape[:-1])
        return deliver(op, as_scalar(xp.moveaxis(values, -1, 0).reshape(shape, copy=True)), out)

    function.__name__ = function.__qualname__ = op
    function.__module__ = "frontend"
    return function


quantile, percentile, nanquantile, nanpercentile = map(
    _quantiles, ("quantile", "percentile", "nanquantile", "nanpercentile")
)
