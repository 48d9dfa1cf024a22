"""Counting into bins. Counts have no gradient for the samples, and are linear in the weights."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frontend._array.conversion import common_device, convert
from frontend._array.reading import is_at_hand, on_host, read, settle
from frontend._core.array import Array, node_of, values_of, wrap
from frontend._core.dtypes import INT64, inexact_dtype, kind, working_dtype
from frontend._core.types import array_type, require_same_device
from frontend._core.views import zeros
from frontend._ir.elementwise import cast
from frontend._ir.indexing import adding_scatter, known_bound, scatter
from frontend._ir.views import broadcast
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_shape, choice
from frontend._numpy.calls.checks import below, can_read, checked
from frontend._numpy.calls.remembering import remembering
from frontend._numpy.indexing.selection import as_indices
from frontend._numpy.manipulation.joining import atleast_2d
from frontend._numpy.sorting.ordering import searchsorted
from frontend._numpy.statistics.quantiles import percentile

__all__ = ["bincount", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]


def _totals(places: Array, size: int, weights: Array | None = None) -> Array:
    """The count, or the sum of `weights`, in each of `size` bins. `places` must be in range."""
    dtype = INT64 if weights is None else weights.dtype
    wide = working_dtype(dtype) if kind(dtype) in "fc" else INT64
    totals = zeros(array_type((size,), wide, places.device))
    if places.size:
        values = broadcast(
            node_of(convert(1 if weights is None else weights, wide, places.device)), places.shape
        )
        totals = scatter(adding_scatter(wide), totals, (), values, [node_of(places)])
    return wrap(cast(totals, dtype))


def _bins_needed(x: Any) -> int:
    """`x.max() + 1`. The same pass finds a negative value, which as uint64 is larger than any other."""
    if isinstance(x, Array) and is_at_hand(x):
        settle(x)
        x = read(x) if (values := values_of(x)) is None else values
    most = (x.view(np.uint64) if isinstance(x, np.ndarray) else x.astype(np.uint64)).max().item()
    if most >= 2**63:
        raise ValueError(f"bincount: values must not be negative, got {x.min().item()}")
    return most + 1


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Array:
    """It waits for the largest value. Under `jit` or `vmap`, all values must be below `minlength`."""
    given = as_indices("bincount", x)
    x = convert(given, None, common_device((x, weights)))
    (size,) = as_shape("bincount", minlength)
    if x.ndim != 1:
        raise ValueError(f"bincount: needs a vector, got shape {x.shape}")
    if weights is not None:
        weights = convert(weights, None, x.device)
        if weights.shape != x.shape:
            raise ValueError(f"bincount: weights have shape {weights.shape}, but x {x.shape}")
        require_same_device("bincount", x.device, weights.device)
        weights = weights.astype(np.float64, casting="safe")
    if x.size and ((bound := known_bound(node_of(x))) is None or bound > size):
        if size and not can_read() and isinstance(given, Array):
            x = below("bincount", x, size, "with a fixed minlength, the value", x.device)
        else:
            size = max(size, _bins_needed(given))
    return _totals(x, size, weights)


def _doane(x: Array, span: float) -> float:
    n, deviation = x.size, x.std().item()
    if n <= 2 or deviation == 0:
        return 0
    skew = (((x - x.mean()) / deviation) ** 3).mean().item()
    return span / (1 + math.log2(n) + math.log2(1 + abs(skew) / math.sqrt(6 * (n - 2) / (n + 1) / (n + 3))))


def _stone(x: Array, span: float, limits: tuple[Any, Any]) -> float:
    def risk(bins: int) -> float:
        shares = histogram(x, bins, limits)[0] / x.size
        return (2 - (x.size + 1) * (shares @ shares).item()) * bins

    return span / min(range(1, max(100, math.isqrt(x.size)) + 1), key=risk) if span else 0


# Estimators of the bin width, from the samples and their range.
_ESTIMATORS: dict[str, Callable[[Array, float], float]] = {
    "sqrt": lambda x, span: span / math.sqrt(x.size),
    "sturges": lambda x, span: span / (math.log2(x.size) + 1),
    "rice": lambda x, span: span / (2 * x.size ** (1 / 3)),
    "scott": lambda x, span: (24 * math.sqrt(math.pi) / x.size) ** (1 / 3) * x.std().item(),
    "fd": lambda x, span: 2 * operator.sub(*read(percentile(x, [75, 25])).tolist()) * x.size ** (-1 / 3),
    "doane": _doane,
    "auto": lambda x, span: min(
        max(_ESTIMATORS["fd"](x, span), _ESTIMATORS["sqrt"](x, span) / 2), _ESTIMATORS["sturges"](x, span)
    ),
}


def _outer_edges(op: str, x: Array, limits: Any, dtype: np.dtype) -> tuple[Any, Any]:
    if limits is None and x.size:
        low, high = x.min().astype(dtype), x.max().astype(dtype)
        low = checked(
            low, xp.isfinite(low) & xp.isfinite(high), ValueError(f"{op}: the data's range is not finite")
        )
        margin = xp.where(low == high, dtype.type(0.5), dtype.type(0))
        return low - margin, high + margin
    low, high = (0, 1) if limits is None else on_host(limits)
    # NumPy's integers may overflow.
    low, high = (int(end) if isinstance(end, np.integer) else end for end in (low, high))
    if not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise ValueError(f"{op}: the range must be finite and in order, got [{low}, {high}]")
    return (low - 0.5, high + 0.5) if low == high else (low, high)


def _edges(op: str, x: Array, bins: Any, limits: Any, dtype: np.dtype) -> Array:
    if not isinstance(bins, str) and xp.ndim(bins):
        edges = convert(bins, None, x.device)
        if edges.ndim != 1:
            raise ValueError(f"{op}: bins must be a number or a vector, got shape {edges.shape}")
        error = ValueError(f"{op}: bins must increase monotonically")
        if isinstance(bins, Array):
            return checked(edges, ~(edges[1:] < edges[:-1]), error)
        if any(a > b for a, b in itertools.pairwise(on_host(bins))):
            raise error
        return edges
    low, high = _outer_edges(op, x, limits, dtype)
    if isinstance(bins, str):
        choice(op, "bins", bins, [*_ESTIMATORS, "stone"])
        estimator = _ESTIMATORS.get(bins) or functools.partial(_stone, limits=(low, high))
        x = x[(x >= low) & (x <= high)]
        width = estimator(x, x.max().item() - x.min().item()) if x.size else 0
        width = max(width, 1) if width and x.dtype.kind in "iu" else width
        bins = math.ceil(convert(high - low).item() / width) if width else 1
    if operator.index(bins) < 1:
        raise ValueError(f"{op}: bins must be positive, got {bins}")
    return xp.linspace(low, high, operator.index(bins) + 1, dtype=dtype, device=x.device)


def _samples(op: str, a: Any, bins: Any, weights: Any) -> tuple[Array, Array | None]:
    a = convert(a, None, common_device((a, bins, weights)))
    if weights is not None:
        weights = convert(weights, None, a.device)
        if weights.shape != a.shape:
            raise ValueError(f"{op}: weights have shape {weights.shape}, but the samples {a.shape}")
        if isinstance(bins, str):
            raise TypeError(f"{op}: the number of bins cannot be estimated from weighted samples")
        weights = weights.ravel()
    return convert(a.ravel(), np.uint8 if a.dtype == bool else None), weights


def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Array:
    x, _ = _samples("histogram", a, bins, weights)
    ends = () if range is None else on_host(range)
    return _edges("histogram", x, bins, range, inexact_dtype(xp.result_type(x, *ends)))


@remembering
def _binned(*arrays: Array, axes: int) -> Array:
    """The histogram. `arrays` are each axis's samples, then each axis's edges, then any weights."""
    columns, edges, weights = arrays[:axes], arrays[axes : 2 * axes], arrays[2 * axes :]
    places: Any = 0
    for x, cuts in zip(columns, edges):  # each axis has a bin more at both ends, for what lies outside
        own = searchsorted(cuts, x, "right") - (x == cuts[-1])
        places = places * (len(cuts) + 1) + xp.maximum(own, 0)  # edges that are out of order could give -1
    shape = [len(cuts) + 1 for cuts in edges]
    return _totals(places, math.prod(shape), *weights).reshape(shape)[(slice(1, -1),) * axes].copy()


def _counts(
    op: str, columns: Sequence[Array], edges: Sequence[Array], weights: Array | None, density: Any
) -> Array:
    operands = [*columns, *edges] if weights is None else [*columns, *edges, weights]
    require_same_device(op, *(x.device for x in operands))
    counts = _binned(*operands, axes=len(edges))
    if not density:
        return counts
    total = counts.sum()
    for axis, cuts in enumerate(edges):
        counts = counts / (cuts[1:] - cuts[:-1]).astype(np.float64).reshape(
            -1, *[1] * (len(edges) - 1 - axis)
        )
    return counts / total


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Array, Array]:
    x, weights = _samples("histogram", a, bins, weights)
    edges = histogram_bin_edges(x, bins, range)
    return _counts("histogram", [x], [edges], weights, density), edges


def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Array, list[Array]]:
    op, table = "histogramdd", convert(sample, None, common_device((sample, bins, weights)))
    columns = list(
        table.T if isinstance(sample, Array | np.ndarray) and table.ndim == 2 else atleast_2d(table)
    )
    bins = bins if isinstance(bins, list | tuple) or xp.ndim(bins) else [bins] * len(columns)
    limits = [None] * len(columns) if range is None else range
    if not len(bins) == len(limits) == len(columns):
        raise ValueError(f"{op}: needs bins and a range for each of {len(columns)} dimensions")
    dtypes = [inexact_dtype(table.dtype) if limit is None else np.dtype(np.float64) for limit in limits]
    edges = [_edges(op, *one) for one in zip(columns, bins, limits, dtypes)]
    weights = _samples(op, columns[0], None, weights)[1]
    counts = _counts(op, columns, edges, None if weights is None else weights.astype(np.float64), density)
    return counts.astype(np.float64), edges


def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Array, Array, Array]:
    if len(x) != len(y):
        raise ValueError(f"histogram2d: x and y must be equally long, got {len(x)} and {len(y)}")
    is_edges = (isinstance(bins, list | tuple) or xp.ndim(bins)) and len(bins) > 2
    counts, edges = histogramdd([x, y], [bins, bins] if is_edges else bins, range, density, weights)
    return counts, edges[0], edges[1]
