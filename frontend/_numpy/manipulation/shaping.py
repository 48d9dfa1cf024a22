"""Functions that rearrange and join arrays. They give views wherever NumPy does."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from frontend._array.conversion import convert, convert_all
from frontend._array.geometry import concatenation_order, elementwise_order
from frontend._array.handle import viewed, wrap_permuted
from frontend._core.array import Array, alias, node_of, view_of, wrap
from frontend._core.dtypes import UnsupportedDtype, as_dtype
from frontend._core.types import Shape, broadcasts_to
from frontend._core.views import BROADCAST, PERMUTE, RESHAPE, ViewStep
from frontend._ir import structure, views
from frontend._ir.elementwise import cast
from frontend._ir.promotion import promote
from frontend._numpy.calls.arguments import (
    as_axes,
    as_axis,
    as_integers,
    as_order,
    as_shape,
    deliver,
    require_cast,
)


def shape(a: Any) -> Shape:
    if isinstance(a, Array | np.ndarray):
        return a.shape
    try:
        return convert(a).shape
    except UnsupportedDtype:
        return np.shape(a)


def ndim(a: Any) -> int:
    return len(shape(a))


def size(a: Any, axis: Any = None) -> int:
    sizes = shape(a)
    return math.prod(sizes[one] for one in as_axes("size", axis, len(sizes)))


def _resolved(shape: Shape, wanted: Any) -> Shape:
    sizes, total = as_integers(wanted), math.prod(shape)
    known = math.prod(size for size in sizes if size >= 0)
    unknown = sum(size < 0 for size in sizes)
    if unknown > 1:
        raise ValueError(f"reshape: can only specify one unknown dimension, got {sizes}")
    if (known == 0 or total % known) if unknown else known != total:
        raise ValueError(f"reshape: cannot reshape an array of shape {shape} into shape {sizes}")
    return tuple([size if size >= 0 else total // known for size in sizes])


def _is_column_major(op: str, a: Array, order: str) -> bool:
    if order == "C":
        return False
    order = as_order(op, order, ("C", "F", "A", None))
    return order == "F" or (order == "A" and a.flags.fnc)


def reshape(a: Any, /, shape: Any, order: str = "C", *, copy: bool | None = None) -> Array:
    a = convert(a)
    sizes = _resolved(a.shape, shape)
    if _is_column_major("reshape", a, order) and a.shape:
        return transpose(reshape(transpose(a), sizes[::-1], copy=copy))
    layout = view_of(a)
    reshaped = None if copy else layout if sizes == layout.shape else layout.then(ViewStep(RESHAPE, sizes))
    if reshaped is not None:
        return alias(a, reshaped)
    if copy is False:
        raise ValueError(f"reshape: shape {sizes} needs a copy of this array, and copy=False was given")
    return wrap(views.reshape(node_of(a), sizes))


def ravel(a: Any, order: str = "C") -> Array:
    a = convert(a)
    if order in ("K", "k"):
        a = transpose(a, elementwise_order([view_of(a)]) or range(a.ndim))
    elif _is_column_major("ravel", a, order):
        a = transpose(a)
    return reshape(a, -1 if a.size else 0, copy=None if a._view is None or a.flags.c_contiguous else True)


def transpose(a: Any, axes: Any = None) -> Array:
    a = convert(a)
    if axes is None:
        return Array.T.__get__(a)  # a subclass may define its own by this function
    order = as_axes("transpose", axes, a.ndim)
    if len(order) != a.ndim:
        raise ValueError(f"transpose: axes {axes} don't match an array of shape {a.shape}")
    if a._is_scalar:
        return a
    return viewed(a) if order == tuple(range(a.ndim)) else viewed(a, ViewStep(PERMUTE, order))


permute_dims = transpose


def swapaxes(a: Any, axis1: int, axis2: int) -> Array:
    a = convert(a)
    order = list(range(a.ndim))
    first, second = (as_axis("swapaxes", axis, a.ndim) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return transpose(a, order)


def matrix_transpose(x: Any, /) -> Array:
    x = convert(x)
    if x.ndim < 2:
        raise ValueError(f"matrix_transpose: needs at least 2 dimensions, got shape {x.shape}")
    return swapaxes(x, -1, -2)


def moveaxis(a: Any, source: Any, destination: Any) -> Array:
    a = convert(a)
    sources, destinations = (as_axes("moveaxis", axes, a.ndim) for axes in (source, destination))
    if len(sources) != len(destinations):
        raise ValueError(f"moveaxis: source {source} and destination {destination} differ in length")
    order = [axis for axis in range(a.ndim) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources)):
        order.insert(place, axis)
    return transpose(a, order)


def expand_dims(a: Any, axis: Any = 0) -> Array:
    a = convert(a)
    rank = a.ndim + len(as_integers(axis))
    added, sizes = as_axes("expand_dims", axis, rank), iter(a.shape)
    return reshape(a, [1 if place in added else next(sizes) for place in range(rank)])


def squeeze(a: Any, axis: Any = None) -> Array:
    a = convert(a)
    axes = [place for place in as_axes("squeeze", axis, a.ndim) if axis is not None or a.shape[place] == 1]
    if any(a.shape[place] != 1 for place in axes):
        raise ValueError(f"squeeze: axis {axis} of shape {a.shape} does not have size one")
    return (
        a if a._is_scalar else reshape(a, [size for place, size in enumerate(a.shape) if place not in axes])
    )


def flip(m: Any, axis: Any = None) -> Array:
    m = convert(m)
    axes = as_axes("flip", axis, m.ndim)
    return m[tuple(slice(None, None, -1 if place in axes else 1) for place in range(m.ndim))]


def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Array:
    """A read-only view."""
    array, sizes = convert(array), as_shape("broadcast_to", shape)
    if not broadcasts_to(array.shape, sizes):
        raise ValueError(f"broadcast_to: could not broadcast shape {array.shape} to {sizes}")
    return viewed(array, ViewStep(BROADCAST, sizes))


def _joined(op: str, parts: Sequence[Array], axis: int, out: Any, dtype: Any, casting: str) -> Array:
    if out is not None and dtype is not None:
        raise TypeError(f"{op}: give either out or dtype")
    dtypes = dict.fromkeys(part.dtype for part in parts)
    common = promote(*dtypes) if dtype is None else as_dtype(dtype)
    for given in dtypes:
        require_cast(op, given, common, casting)
    nodes = [cast(node_of(part), common) for part in parts]
    structure.CONCATENATE.type_rule(axis, *(node.type for node in nodes))  # refuses shapes that do not fit
    order = None
    if parts[0].ndim > 1 and any(part._view is not None for part in parts):
        order = concatenation_order([view_of(part) for part in parts], axis)
    if order is not None:
        nodes, axis = [views.permute(node, order) for node in nodes], order.index(axis)
    return deliver(op, wrap_permuted(structure.concatenate(nodes, axis), order), out, casting=casting)


def _parts(op: str, arrays: Any) -> list[Array]:
    parts = convert_all(*arrays)
    if not parts:
        raise ValueError(f"{op}: need at least one array")
    return parts


def concatenate(
    arrays: Any, /, axis: int | None = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Array:
    parts = _parts("concatenate", arrays)
    if axis is None:
        parts, axis = [ravel(part) for part in parts], 0
    if not parts[0].shape:
        raise ValueError("concatenate: zero-dimensional arrays cannot be concatenated")
    return _joined("concatenate", parts, as_axis("concatenate", axis, parts[0].ndim), out, dtype, casting)


concat = concatenate


def stack(
    arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Array:
    parts = _parts("stack", arrays)
    shapes = dict.fromkeys(part.shape for part in parts)
    if len(shapes) > 1:
        raise ValueError(f"stack: all arrays must have the same shape, got {' '.join(map(str, shapes))}")
    axis = as_axis("stack", axis, parts[0].ndim + 1)
    return _joined("stack", [expand_dims(part, axis) for part in parts], axis, out, dtype, casting)
