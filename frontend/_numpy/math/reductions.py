"""Reductions and arg-reductions."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._array.conversion import convert
from frontend._array.geometry import elementwise_order
from frontend._array.handle import wrap_in_order
from frontend._core.array import Array, node_of, result, view_of
from frontend._core.dtypes import BOOL, INT64, UINT64, as_dtype, kind, working_dtype
from frontend._core.node import Node
from frontend._core.primitive import Primitive
from frontend._core.program import Program
from frontend._core.types import Shape
from frontend._ir import elementwise as ops
from frontend._ir.program import remembered
from frontend._ir.promotion import promote
from frontend._ir.reductions import (
    ARGMAX,
    ARGMIN,
    FEW_FACTORS,
    MAX,
    MIN,
    PROD,
    SUM,
    Axes,
    as_rows,
    fold,
    kept_shape,
    reduce,
    sum_in,
)
from frontend._ir.scans import Direction
from frontend._ir.views import broadcast, full, reshape
from frontend._numpy.calls.arguments import as_axes, as_axis, as_mask, deliver
from frontend._numpy.math import complex_order
from frontend._numpy.math.complex_products import complex_cumprod

_PLAIN = frozenset((type(None), bool, int, type))
_programs: dict[Any, Program] = {}


def reduced(
    op: str, formula: Callable[[Node, Axes], Node], a: Any, axis: Any, out: Any, keepdims: bool, *options: Any
) -> Array:
    """`formula`, which reduces the given axes away, with NumPy's arguments and layout.

    `options` are everything else that `formula` depends on, except `out`. They are part of the cache key.
    """
    a = convert(a)

    def on_node(x: Node) -> Node:
        axes = _axes(op, axis, x.shape)
        return reshape(formula(x, axes), kept_shape(x.shape, axes)) if keepdims else formula(x, axes)

    x = node_of(a)
    if out is None and type(axis) is not bool and _are_plain((axis, keepdims, *options)):
        node = remembered(_programs, (op, x.type, axis, keepdims, *options), on_node, x)
    else:
        node = on_node(x)
    order = elementwise_order([view_of(a)]) if a._view is not None and len(node.shape) > 1 else None
    if order is None:
        return deliver(op, result(node), out, casting="unsafe")
    if not keepdims:
        axes = _axes(op, axis, a.shape)
        kept = [axis for axis in range(a.ndim) if axis not in axes]
        order = tuple(kept.index(axis) for axis in order if axis in kept)
    return deliver(op, wrap_in_order(node, order), out, casting="unsafe")


def _axes(op: str, axis: Any, shape: Shape) -> Axes:
    return () if not shape and axis in (0, -1) else tuple(sorted(as_axes(op, axis, len(shape))))


def _are_plain(values: tuple[Any, ...]) -> bool:
    """Whether `values` can be part of a cache key."""
    for value in values:
        if type(value) not in _PLAIN and not (type(value) is tuple and _are_plain(value)):
            return False
    return True


def reduce_some(op: Primitive, x: Node, axes: Axes) -> Node:
    return reduce(op, x, axes) if axes else x


def term_count(x: Node, axes: Axes) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _truth(op: Primitive, x: Node, axes: Axes) -> Node:
    if x.type.size == 0:
        return full(op.type_rule(axes, x.type.with_dtype(BOOL)), op is MIN)
    return reduce_some(op, ops.cast(x, BOOL), axes)


def accumulated_dtype(source: np.dtype, dtype: Any = None, out: Any = None) -> np.dtype:
    """NumPy's dtype for sums and products."""
    if dtype is not None:
        return as_dtype(dtype)
    if out is not None and kind(out.dtype) in "fc":
        return promote(source, out.dtype)
    return {"f": source, "c": source, "u": UINT64}.get(kind(source), INT64)


def _accumulated(op: Primitive, x: Node, axes: Axes, dtype: Any, out: Any) -> Node:
    dtype = accumulated_dtype(x.dtype, dtype, out)
    if dtype == BOOL:
        return _truth(MAX if op is SUM else MIN, x, axes)
    return sum_in(dtype, x, axes) if op is SUM else _product(ops.cast(x, dtype), axes)


def _product(x: Node, axes: Axes) -> Node:
    """A product that does not overflow where NumPy's left-to-right one would not.

    A kernel multiplies in another order. So few factors are multiplied in sequence, many real ones go to
    `PROD`, which keeps exponents apart, and many complex ones to a rescaled scan.
    """
    terms = term_count(x, axes)
    if x.type.device == "cpu" or kind(x.dtype) not in "fc" or terms <= 2 or not x.type.size:
        return reduce_some(PROD, x, axes)
    if terms > FEW_FACTORS and not ops.is_complex(x):
        return reduce(PROD, x, axes)
    rows, direction = as_rows(x, axes), Direction(1, False)
    if terms <= FEW_FACTORS:  # from left to right, which fuses
        wide = ops.cast(rows, working_dtype(x.dtype))
        last = ops.cast(
            functools.reduce(ops.multiply, [direction.part(wide, i, 1) for i in range(terms)]), x.dtype
        )
    else:
        last = direction.part(complex_cumprod(rows, direction), terms - 1, 1)
    return reshape(last, PROD.type_rule(axes, x.type).shape)


def masked(op: str, x: Node, where: Any, otherwise: Node | float) -> Node:
    return x if where is True else ops.where(as_mask(op, where, x.shape, x.type.device), x, otherwise)


def as_initial(op: str, initial: Any, like: Node) -> Node:
    start = convert(initial, like.dtype, like.type.device)
    if start.shape:
        raise ValueError(f"{op}: initial must be a scalar, got shape {start.shape}")
    return node_of(start)


def _total(
    op: Primitive, a: Any, axis: Any, dtype: Any, out: Any, keepdims: bool, initial: Any, where: Any
) -> Array:
    def formula(x: Node, axes: Axes) -> Node:
        total = _accumulated(op, masked(op.name, x, where, op is PROD), axes, dtype, out)
        if initial is None:
            return total
        return (ops.add if op is SUM else ops.multiply)(as_initial(op.name, initial, total), total)

    # A complex product is a scan with two results, which cannot be `remembered`. Passing `op`, which is not a
    # plain option, turns the cache off.
    return reduced(
        op.name, formula, a, axis, out, keepdims, dtype, initial, where, op if op is PROD else None
    )


def sum(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None,
    where: Any = True,
) -> Array:  # fmt: skip
    """16-bit floats are added in float32."""
    return _total(SUM, a, axis, dtype, out, keepdims, initial, where)


def prod(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None,
    where: Any = True,
) -> Array:  # fmt: skip
    return _total(PROD, a, axis, dtype, out, keepdims, initial, where)


def _extreme(op: Primitive, x: Node, axes: Axes) -> Node:
    if term_count(x, axes) == 0:
        raise ValueError(
            f"{op.name}: axes {axes} of shape {x.shape} are empty, and the operation has no identity"
        )
    if not axes:
        return full(x.type.with_dtype(INT64), 0) if op in (ARGMAX, ARGMIN) else x
    if not ops.is_complex(x):
        return reduce(op, x, axes)
    best = fold(complex_order.maximum if op in (MAX, ARGMAX) else complex_order.minimum, x, axes)
    if op in (MAX, MIN):
        return best
    return reduce(ARGMAX, ops.is_result(x, reshape(best, kept_shape(x.shape, axes))), axes)


def _extremum(op: Primitive, a: Any, axis: Any, out: Any, keepdims: bool, initial: Any, where: Any) -> Array:
    def formula(x: Node, axes: Axes) -> Node:
        if initial is None:
            if where is not True:
                raise ValueError(f"{op.name}: the operation has no identity, so where needs initial too")
            return _extreme(op, x, axes)
        start = as_initial(op.name, initial, x)
        if term_count(x, axes) == 0:
            return broadcast(start, op.type_rule(axes, x.type).shape)
        combine = complex_order.maximum if op is MAX else complex_order.minimum
        return combine(start, _extreme(op, masked(op.name, x, where, start), axes))

    return reduced(op.name, formula, a, axis, out, keepdims, initial, where)


def max(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Array:
    """Ties share the gradient evenly."""
    return _extremum(MAX, a, axis, out, keepdims, initial, where)


def min(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Array:
    """Ties share the gradient evenly."""
    return _extremum(MIN, a, axis, out, keepdims, initial, where)


amax, amin = max, min


def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Array:
    a = convert(a)
    return deliver("ptp", max(a, axis, keepdims=keepdims) - min(a, axis, keepdims=keepdims), out)


def _position(op: Primitive, a: Any, axis: Any, out: Any, keepdims: bool) -> Array:
    a = convert(a)
    axes = tuple(range(a.ndim)) if axis is None else (as_axis(op.name, axis, a.ndim or 1),)[: a.ndim]
    node = _extreme(op, node_of(a), axes)
    return deliver(op.name, result(reshape(node, kept_shape(a.shape, axes)) if keepdims else node), out)


def argmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    return _position(ARGMAX, a, axis, out, keepdims)


def argmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    return _position(ARGMIN, a, axis, out, keepdims)


def _test(name: str, op: Primitive, a: Any, axis: Any, out: Any, keepdims: bool, where: Any) -> Array:
    def formula(x: Node, axes: Axes) -> Node:
        return _truth(op, masked(name, x, where, op is MIN), axes)

    return reduced(name, formula, a, axis, out, keepdims, where)


def any(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Array:
    return _test("any", MAX, a, axis, out, keepdims, where)


def all(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Array:
    return _test("all", MIN, a, axis, out, keepdims, where)


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    return sum(convert(a, BOOL), axis, keepdims=keepdims)
