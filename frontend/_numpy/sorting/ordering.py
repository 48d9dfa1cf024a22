"""Sorting and searching. Every sort is stable."""

from typing import Any

import numpy as np

from frontend._array.conversion import convert, convert_all
from frontend._array.reading import on_host
from frontend._core.array import Array, node_of, result, wrap
from frontend._core.dtypes import COMPLEX64, COMPLEX128
from frontend._core.node import Node
from frontend._core.types import require_same_device
from frontend._ir import searching, sorting
from frontend._ir.indexing import gather_along
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_axis, choice
from frontend._numpy.calls.axes import flat_if_none, on_last_axis
from frontend._numpy.calls.checks import checked

__all__ = [
    "argpartition",
    "argsort",
    "digitize",
    "lexsort",
    "partition",
    "searchsorted",
    "sort",
    "sort_complex",
]


def _is_stable(op: str, kind: str | None, order: Any, stable: bool | None) -> bool:
    choice(op, "order", order, [None])
    if kind is not None and stable is not None:
        raise ValueError(f"{op}: give either kind or stable")
    kind = choice(op, "kind", kind, (None, "quicksort", "heapsort", "mergesort", "stable"))
    return bool(stable) or kind in ("mergesort", "stable")


def _mirrored(a: Array) -> Array:
    """Values that sort in the opposite order, except that NaN still comes last. It is its own inverse."""
    return ~a if a.dtype.kind in "biu" else -a


def sort(
    a: Any, axis: int | None = -1, kind: str | None = None, order: None = None, *, stable: bool | None = None,
    descending: bool = False,
) -> Array:  # fmt: skip
    is_stable = _is_stable("sort", kind, order, stable)
    a, axis = flat_if_none("sort", convert(a), axis)
    if descending:
        return _mirrored(sort(_mirrored(a), axis, stable=is_stable))
    return on_last_axis(lambda x: sorting.sort(x, is_stable), a, axis)


def argsort(
    a: Any, axis: int | None = -1, kind: str | None = None, order: None = None, *, stable: bool | None = None,
    descending: bool = False,
) -> Array:  # fmt: skip
    _is_stable("argsort", kind, order, stable)
    a = convert(a)
    a, axis = flat_if_none("argsort", a if a.ndim else a.reshape(1), axis)
    return on_last_axis(sorting.argsort, _mirrored(a) if descending else a, axis)


def _partitioned(op: str, a: Any, kth: Any, axis: Any, kind: str, order: Any) -> Array:
    choice(op, "kind", kind, ["introselect"])
    choice(op, "order", order, [None])
    (a, axis), places = flat_if_none(op, convert(a), axis), np.asarray(on_host(kth))
    if places.dtype.kind not in "iu":
        raise TypeError(f"{op}: kth must be integers, got {kth!r}")
    if a.size and ((places < -a.shape[axis]) | (places >= a.shape[axis])).any():
        raise ValueError(f"{op}: kth {kth} is out of bounds for an axis of {a.shape[axis]}")

    def partitioned(x: Node) -> Node:
        if places.size != 1 or not sorting.is_worth_selecting(x, 1):
            return sorting.sort(x) if op == "partition" else sorting.argsort(x)
        rank = xp.full(1, places.item() % x.shape[-1], device=a.device)
        found = sorting.select(x, node_of(rank), partitions=True)
        return gather_along(x, found, a.ndim - 1) if op == "partition" else found

    return on_last_axis(partitioned, a, axis)


def partition(
    a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Array:
    return _partitioned("partition", a, kth, axis, kind, order)


def argpartition(
    a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Array:
    return _partitioned("argpartition", a, kth, axis, kind, order)


def lexsort(keys: Any, axis: int = -1) -> Array:
    columns = convert_all(*keys)
    if not columns:
        raise TypeError("lexsort: needs at least one key")
    if len({key.shape for key in columns}) > 1:
        raise ValueError(f"lexsort: the keys differ in shape: {[key.shape for key in columns]}")
    if not columns[0].ndim:
        return xp.zeros((), int, device=columns[0].device)[()]
    axis = as_axis("lexsort", axis, columns[0].ndim)
    order = sorting.lexsort([node_of(xp.moveaxis(key, axis, -1)) for key in columns])
    return xp.moveaxis(wrap(order), -1, axis).copy()


def sort_complex(a: Any) -> Array:
    a = sort(a)
    is_narrow = a.dtype.kind in "iu" and a.itemsize <= 2
    return a if a.dtype.kind == "c" else a.astype(COMPLEX64 if is_narrow else COMPLEX128)


def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Array:
    choice("searchsorted", "side", side, ("left", "right"))
    a, v = convert_all(a, v)
    if a.ndim != 1:
        raise ValueError(f"searchsorted: needs a sorted vector, got shape {a.shape}")
    if sorter is not None:
        if xp.shape(sorter) != a.shape:
            raise ValueError(f"searchsorted: sorter has shape {xp.shape(sorter)}, but the array {a.shape}")
        a = a[convert(sorter, None, a.device)]
    dtype = xp.result_type(a, v)
    if dtype.kind != "c":
        return result(searching.search(node_of(convert(a, dtype)), node_of(convert(v, dtype)), side))
    # Sort both together: a value's rank there, less its rank among the values, counts the `a` before it.
    values = v.ravel()
    ranks = argsort(argsort(xp.concatenate([values, a] if side == "left" else [a, values])))
    own = ranks[: v.size] if side == "left" else ranks[a.size :]
    return result(node_of((own - argsort(argsort(own))).reshape(v.shape)))


def digitize(x: Any, bins: Any, right: bool = False) -> Array:
    x, bins = convert_all(x, bins)
    require_same_device("digitize", x.device, bins.device)
    if x.dtype.kind == "c":
        raise TypeError("digitize: x may not be complex")
    side = "left" if right else "right"
    if bins.ndim != 1 or not bins.size:
        return searchsorted(bins, x, side)
    falls = bins[0] > bins[-1]
    rising = xp.where(falls, bins[::-1], bins)
    error = ValueError("digitize: bins must be monotonically increasing or decreasing")
    places = searchsorted(checked(rising, ~(rising[1:] < rising[:-1]), error), x, side)
    return result(node_of(xp.where(falls, len(bins) - places, places)))
