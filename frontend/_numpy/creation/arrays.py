"""Arrays from existing data, constants and numerical ranges."""

import math
import operator
from typing import Any

import numpy as np

from frontend._array.conversion import convert, first_array, host_array, moved
from frontend._array.geometry import Order, copy_order
from frontend._array.handle import wrap_in_order
from frontend._array.reading import to_numpy
from frontend._backends.devices import resolve
from frontend._core.array import Array, node_of, view_of, wrap
from frontend._core.dtypes import BOOL, FLOAT64, INT64, as_dtype, kind, part_dtype, working_dtype
from frontend._core.node import Node
from frontend._core.types import Shape, array_type, broadcasts_to
from frontend._core.views import zeros as zero_node
from frontend._ir import elementwise as ops
from frontend._ir import views
from frontend._ir.promotion import promote
from frontend._ir.structure import iota
from frontend._numpy.calls.arguments import as_axis, as_order, as_shape, choice, require_cast
from frontend._numpy.calls.ufuncs import Operands
from frontend._numpy.logic import where
from frontend._numpy.manipulation.shaping import moveaxis, reshape


def _axis_order(op: str, order: str | None, rank: int, like: Array | None = None) -> Order | None:
    order = as_order(op, order)
    if like is not None and order in ("K", None):
        return copy_order(view_of(like)) if like._view is not None and like.ndim == rank else None
    if like is not None and order == "A":
        order = "F" if like.flags.fnc else "C"
    if order not in ("C", "F", None):
        raise ValueError(f"{op}: order {order!r} is not supported here")
    return tuple(reversed(range(rank))) if order == "F" and rank > 1 else None


def _copied(op: str, a: Array, order: str | None) -> Array:
    return wrap_in_order(node_of(a), _axis_order(op, order, a.ndim, a))


def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    device: Any = None,
) -> Array:
    """An array of `object`, on `device` or else on the default device. Host data is copied at the call."""
    place, order = None if device is None else resolve(device), as_order("array", order)
    a = convert(object, dtype, place)
    a = a if place is None else moved(a, place)
    reordered = order in ("C", "F") and not a.flags[f"{order}_contiguous"]
    if copy is False and (a is not object or reordered):
        raise ValueError("array: unable to avoid a copy, and copy=False was given")
    if reordered or (a is object and (copy or a._is_scalar)):
        a = _copied("array", a, order)
    return a if a.ndim >= ndmin else reshape(a, (1,) * (ndmin - a.ndim) + a.shape)


def asarray(
    a: Any, dtype: Any = None, order: str | None = None, *, device: Any = None, copy: bool | None = None
) -> Array:
    """As `array`, but an Array that already fits is returned as it is."""
    return array(a, dtype, copy=copy, order=order, device=device)


def ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, copy=None, order="C", ndmin=1)


asanyarray = asarray


def asfortranarray(a: Any, dtype: Any = None) -> Array:
    return array(a, dtype, copy=None, order="F", ndmin=1)


def copy(a: Any, order: str = "K", subok: bool = False) -> Array:
    return _copied("copy", convert(a), order)


def astype(
    x: Any, /, dtype: Any, order: str = "K", casting: str = "unsafe", subok: bool = True, copy: bool = True,
    *, device: Any = None,
) -> Array:  # fmt: skip
    if casting != "unsafe":
        require_cast("astype", convert(x).dtype, as_dtype(dtype), casting)
    converted = array(convert(x), dtype, copy=copy or None, order=order, device=device)
    converted._is_scalar = isinstance(x, Array) and x._is_scalar
    return converted


def to_device(x: Array, device: Any, /, *, stream: Any = None) -> Array:
    """The array on another device. Its gradient travels back the same way."""
    choice("to_device", "stream", stream, [None])
    return moved(x, resolve(device))


def _spread(op: str, value: Array, shape: Shape) -> Node:
    node = node_of(value)
    while len(node.shape) > len(shape) and node.shape[0] == 1:
        node = views.reshape(node, node.shape[1:])
    if node.shape and not broadcasts_to(node.shape, shape):
        raise ValueError(f"{op}: could not broadcast a fill_value of shape {value.shape} to {shape}")
    return views.broadcast(node, shape)


def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Array:
    shape = as_shape("full", shape)
    node = _spread("full", asarray(fill_value, dtype, device=device), shape)
    return wrap_in_order(node, _axis_order("full", order, len(shape)))


def _constant(op: str, value: int, shape: Any, dtype: Any, order: str, device: Any) -> Array:
    shape = as_shape(op, shape)
    type = array_type(shape, as_dtype(dtype), resolve(device))
    node = views.full(type, value) if value else zero_node(type)
    return wrap_in_order(node, _axis_order(op, order, len(shape)))


def zeros(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Array:
    return _constant("zeros", 0, shape, dtype, order, device)


def ones(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Array:
    return _constant("ones", 1, shape, dtype, order, device)


def empty(shape: Any, dtype: Any = None, order: str = "C", *, device: Any = None) -> Array:
    """Its contents are unspecified."""
    return _constant("empty", 0, shape, dtype, order, device)


def _like(op: str, a: Any, fill_value: Any, dtype: Any, order: str, shape: Any, device: Any) -> Array:
    a = convert(a)
    shape = a.shape if shape is None else as_shape(op, shape)
    dtype, device = a.dtype if dtype is None else dtype, a.device if device is None else device
    if op == "zeros_like":  # the rewrites recognise this node as zeros
        node = zero_node(array_type(shape, as_dtype(dtype), resolve(device)))
    else:
        node = _spread(op, asarray(fill_value, dtype, device=device), shape)
    return wrap_in_order(node, _axis_order(op, order, len(shape), a))


def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None, *,
    device: Any = None,
) -> Array:  # fmt: skip
    return _like("full_like", a, fill_value, dtype, order, shape, device)


def zeros_like(
    a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None, *, device: Any = None
) -> Array:
    return _like("zeros_like", a, 0, dtype, order, shape, device)


def ones_like(
    a: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None, *, device: Any = None
) -> Array:
    return _like("ones_like", a, 1, dtype, order, shape, device)


def empty_like(
    prototype: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None, *,
    device: Any = None,
) -> Array:  # fmt: skip
    """Its contents are unspecified."""
    return _like("empty_like", prototype, 0, dtype, order, shape, device)


def arange(
    start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None
) -> Array:
    if stop is None:
        if start is None:
            raise TypeError("arange: stop is required")
        start, stop = None, start
    given = (0 if start is None else start, stop, 1 if step is None else step)
    start, stop, step = (to_numpy(x)[()] if isinstance(x, Array) else x for x in given)
    dtype = (
        promote(INT64, *(host_array(x).dtype for x in (start, stop, step)))
        if dtype is None
        else as_dtype(dtype)
    )
    start, stop, step = (x.item() if isinstance(x, np.integer) else x for x in (start, stop, step))
    if step == 0:
        raise ZeroDivisionError("arange: step is zero")
    if dtype.kind == "c":
        return asarray(np.arange(start, stop, step, dtype=dtype), device=device)
    if not math.isfinite((stop - start) / step):
        raise ValueError(f"arange: cannot count from {start} to {stop} by {step}")
    size = max(math.ceil((stop - start) / step), 0)
    if size <= 2 or dtype == BOOL:
        return asarray(np.arange(start, stop, step, dtype=dtype), device=device)
    # As NumPy does: the first two elements, rounded, fix the spacing.
    working = working_dtype(dtype) if kind(dtype) == "f" else INT64
    first, second = np.array([start, start + step], dtype).astype(working)
    counts = ops.cast(iota(size, resolve(device)), working)
    # Elsewhere the arithmetic fuses, and one kernel should serve every start and step.
    is_a_count = counts.type.device == "cpu" and (first, second) == (0, 1)
    return wrap(ops.cast(counts if is_a_count else counts * (second - first) + first, dtype))


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    (num,) = as_shape("linspace", num)
    inner = first_array((start, stop))
    place = resolve(device) if device is not None or inner is None else inner.device
    intervals = num - 1 if endpoint else num
    may_underflow = not ({type(start), type(stop)} <= {int, float} and abs(stop - start) > 1e-280)
    if may_underflow or retstep or intervals <= 0:
        working = promote(*Operands("linspace", (start, stop)).specs, float)
        start, stop = (asarray(end, working, device=place) for end in (start, stop))
        span = stop - start
        counts = reshape(arange(num, dtype=part_dtype(working), device=place), (num,) + (1,) * span.ndim)
    else:  # Python's floats are far quicker
        start, stop = float(start), float(stop)
        span, counts = stop - start, wrap(ops.cast(iota(num, place), FLOAT64))
    step = span / intervals if intervals > 0 else full((), math.nan, device=place)
    if intervals > 0 and may_underflow:  # if the step underflows, NumPy divides the counts instead
        underflows = (step == 0).any()
        values = counts / where(underflows, counts.dtype.type(intervals), 1) * where(underflows, span, step)
    else:
        values = counts * (step if intervals > 0 else span)
    values = values + start
    if endpoint and num > 1:
        values[-1] = stop
    if dtype is not None:
        values = astype(values // 1 if kind(as_dtype(dtype)) in "iu" else values, dtype, copy=False)
    if axis != 0:
        values = moveaxis(values, 0, as_axis("linspace", axis, values.ndim))
    return (values, step) if retstep else values


def eye(
    N: int, M: int | None = None, k: int = 0, dtype: Any = FLOAT64, order: str = "C", *, device: Any = None
) -> Array:
    rows, columns = as_shape("eye", (N, N if M is None else M))
    place, k = resolve(device), min(max(operator.index(k), -rows), columns)
    on_diagonal = ops.equal(views.reshape(iota(rows, place), (rows, 1)) + k, iota(columns, place))
    return wrap_in_order(ops.cast(on_diagonal, as_dtype(dtype)), _axis_order("eye", order, 2))


def identity(n: int, dtype: Any = None, *, device: Any = None) -> Array:
    return eye(n, dtype=dtype, device=device)
