"""Unique elements and set operations. All but `isin` wait for the device, as their shapes depend on data."""

import math
from typing import Any, NamedTuple

from frontend._array.conversion import convert, convert_all
from frontend._core.array import Array, node_of, wrap
from frontend._core.dtypes import INT64, kind
from frontend._core.types import require_same_device
from frontend._ir.indexing import SCATTER, scatter
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_axis, choice
from frontend._numpy.calls.axes import taken
from frontend._numpy.calls.remembering import remembering
from frontend._numpy.indexing.selection import flatnonzero
from frontend._numpy.sorting.ordering import argsort, lexsort, searchsorted, sort

__all__ = [
    "intersect1d", "isin", "setdiff1d", "setxor1d", "union1d", "unique", "unique_all", "unique_counts",
    "unique_inverse", "unique_values",
]  # fmt: skip


def unique(
    ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False,
    axis: int | None = None, *, equal_nan: bool = True, sorted: bool = True,
) -> Any:  # fmt: skip
    """Always sorted. Of equal elements, the first gets the gradient."""
    ar = convert(ar)
    rows = ar.ravel() if axis is None else xp.moveaxis(ar, as_axis("unique", axis, ar.ndim), 0)
    table = rows.reshape(len(rows), math.prod(rows.shape[1:]))
    if rows.ndim == 1 and not (return_index or return_inverse):
        ordered = sort(rows, stable=kind(rows.dtype) in "fc")[:, None]
    else:
        order = lexsort(table.T[::-1]) if table.shape[1] else xp.arange(len(rows), device=ar.device)
        ordered = taken(table, order)
    differs = ordered[1:] != ordered[:-1]
    if equal_nan and rows.ndim == 1:
        differs &= ~xp.isnan(ordered[:-1])
    is_first = xp.ones(len(rows), bool, device=ar.device)
    is_first[1:] = differs.any(1)
    starts = flatnonzero(is_first)
    values = taken(ordered, starts).reshape(len(starts), *rows.shape[1:])
    found = [values if axis is None else xp.moveaxis(values, 0, axis)]
    if return_index:
        found.append(taken(order, starts))
    if return_inverse:
        unplaced, ranks = node_of(xp.empty_like(order)), node_of(is_first.cumsum() - 1)
        inverse = wrap(scatter(SCATTER, unplaced, (), ranks, [node_of(order)]) if len(order) else unplaced)
        found.append(inverse.reshape(ar.shape) if axis is None else inverse)
    if return_counts:
        found.append(xp.concatenate([starts, [len(rows)]])[1:] - starts)
    return found[0] if len(found) == 1 else tuple(found)


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


def unique_all(x: Any, /) -> UniqueAllResult:
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def unique_counts(x: Any, /) -> UniqueCountsResult:
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: Any, /) -> UniqueInverseResult:
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: Any, /) -> Array:
    return unique(x, equal_nan=False)


def isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Array:
    choice("isin", "kind", kind, (None, "sort", "table"))
    element, known = convert_all(element, test_elements)
    if not known.size:
        return xp.full(element.shape, bool(invert), device=element.device)
    require_same_device("isin", element.device, known.device)
    if {element.dtype.kind, known.dtype.kind} == {"i", "u"} and xp.result_type(element, known).kind == "f":
        return xp.asarray(_is_in_across_signs(element, known) != bool(invert))
    return xp.asarray(_is_among(element, sort(known, None), invert=bool(invert)))


@remembering
def _is_among(element: Array, known: Array, *, invert: bool) -> Array:
    nearest = taken(known, xp.minimum(searchsorted(known, element), len(known) - 1))
    return nearest != element if invert else nearest == element


def _is_in_across_signs(element: Array, known: Array) -> Array:
    """`isin` for int64 with uint64, by their bits: float64, their common type, would round."""
    bits = element.astype(INT64)
    return (bits >= 0) & isin(bits, known.astype(INT64))


def _distinct(a: Array, assume_unique: bool) -> Array:
    return a.ravel() if assume_unique else unique(a)


def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    if not return_indices:
        both = sort(xp.concatenate([unique(a) for a in convert_all(ar1, ar2)]), stable=True)
        return taken(both, flatnonzero(both[1:] == both[:-1]))
    (first, from_first), (second, from_second) = (unique(a, return_index=True) for a in convert_all(ar1, ar2))
    both = xp.concatenate([first, second])
    order = argsort(both)
    places = flatnonzero(both[order[1:]] == both[order[:-1]])
    in_first = order[places]
    return both[in_first], from_first[in_first], from_second[order[places + 1] - len(first)]


def union1d(ar1: Any, ar2: Any) -> Array:
    return unique(xp.concatenate((ar1, ar2), None))


def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Array:
    ar1, ar2 = convert_all(ar1, ar2)
    values = _distinct(ar1, assume_unique)
    return values[isin(values, ar2, invert=True)]


def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Array:
    values, counts = unique_counts(
        xp.concatenate([_distinct(a, assume_unique) for a in convert_all(ar1, ar2)])
    )
    return values[counts == 1]
