"""Reductions and arg-reductions."""

import builtins
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from frontend.array.conversion import convert
from frontend.array.geometry import elementwise_order
from frontend.array.handle import Array, node_of, result, view_of, wrap_in_order
from frontend.graph import elementwise as ops
from frontend.graph.dtypes import BOOL, FLOAT64, INT64, UINT64, as_dtype, kind, working_dtype
from frontend.graph.node import Node
from frontend.graph.primitive import Primitive
from frontend.graph.promotion import promote
from frontend.graph.recipes import Recipe, by_recipe
from frontend.graph.reductions import ARGMAX, ARGMIN, MAX, MIN, PROD, SUM, Axes, kept_shape, reduce, sum_in
from frontend.graph.types import Shape
from frontend.graph.views import full, reshape
from frontend.namespace import shortcuts
from frontend.namespace.arguments import as_axes, as_axis, deliver

_PLAIN = frozenset((type(None), bool, int, type))
_recipes: dict[Any, Recipe] = {}


def reduced(
    op: str, formula: Callable[[Node, Axes], Node], a: Any, axis: Any, out: Any, keepdims: bool, *options: Any
) -> Array:
    """`formula`, which reduces the given axes away, with NumPy's arguments and layout.

    `options` are all else that the formula depends on, but for `out`.
    """
    a = convert(a)

    def on_node(x: Node) -> Node:
        axes = _axes(op, axis, x.shape)
        return reshape(formula(x, axes), kept_shape(x.shape, axes)) if keepdims else formula(x, axes)

    x = node_of(a)
    if out is None and _are_plain((axis, keepdims, *options)):
        node = by_recipe(_recipes, (op, x.type, axis, keepdims, *options), on_node, x)
    else:
        node = on_node(x)
    order = elementwise_order([view_of(a)]) if a._view is not None and len(node.shape) > 1 else None
    if order is None:
        return deliver(op, result(node), out)
    if not keepdims:
        axes = _axes(op, axis, a.shape)
        kept = [axis for axis in range(a.ndim) if axis not in axes]
        order = tuple(kept.index(axis) for axis in order if axis in kept)
    return deliver(op, wrap_in_order(node, order), out)


def _axes(op: str, axis: Any, shape: Shape) -> Axes:
    return () if not shape and axis in (0, -1) else tuple(sorted(as_axes(op, axis, len(shape))))


def _are_plain(values: tuple[Any, ...]) -> bool:
    """Whether they can be part of a key."""
    for value in values:
        if type(value) not in _PLAIN and not (type(value) is tuple and _are_plain(value)):
            return False
    return True


def _reduce(op: Primitive, x: Node, axes: Axes) -> Node:
    return reduce(op, x, axes) if axes else x


def _count(x: Node, axes: Axes) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _truth(op: Primitive, x: Node, axes: Axes) -> Node:
    if x.type.size == 0:
        return full(op.type_rule(axes, x.type.with_dtype(BOOL)), op is MIN)
    return _reduce(op, ops.cast(x, BOOL), axes)


def accumulated_dtype(source: np.dtype, dtype: Any = None, out: Any = None) -> np.dtype:
    """NumPy's dtype for sums and products."""
    if dtype is not None:
        return as_dtype(dtype)
    if out is not None and kind(out.dtype) == "f":
        return promote(source, out.dtype)
    return {"f": source, "u": UINT64}.get(kind(source), INT64)


def _accumulated(op: Primitive, x: Node, axes: Axes, dtype: Any, out: Any) -> Node:
    dtype = accumulated_dtype(x.dtype, dtype, out)
    if dtype == BOOL:
        return _truth(MAX if op is SUM else MIN, x, axes)
    return sum_in(dtype, x, axes) if op is SUM else _reduce(op, ops.cast(x, dtype), axes)


@shortcuts.reduction
def sum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Array:
    """16-bit floats are added in float32."""
    return reduced(
        "sum", lambda x, axes: _accumulated(SUM, x, axes, dtype, out), a, axis, out, keepdims, dtype
    )


def prod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Array:
    return reduced(
        "prod", lambda x, axes: _accumulated(PROD, x, axes, dtype, out), a, axis, out, keepdims, dtype
    )


def _extreme(op: Primitive, x: Node, axes: Axes) -> Node:
    if _count(x, axes) == 0:
        raise ValueError(
            f"{op.name}: axes {axes} of shape {x.shape} are empty, and the operation has no identity"
        )
    return reduce(op, x, axes) if axes else full(x.type.with_dtype(INT64), 0) if op in (ARGMAX, ARGMIN) else x


@shortcuts.reduction
def max(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Array:
    """Ties share the gradient evenly."""
    return reduced("max", lambda x, axes: _extreme(MAX, x, axes), a, axis, out, keepdims)


@shortcuts.reduction
def min(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Array:
    """Ties share the gradient evenly."""
    return reduced("min", lambda x, axes: _extreme(MIN, x, axes), a, axis, out, keepdims)


amax, amin = max, min


def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Array:
    a = convert(a)
    return deliver("ptp", max(a, axis, keepdims=keepdims) - min(a, axis, keepdims=keepdims), out)


def _position(op: Primitive, a: Any, axis: Any, out: Any, keepdims: bool) -> Array:
    a = convert(a)
    axes = tuple(range(a.ndim)) if axis is None else (as_axis(op.name, axis, a.ndim or 1),)[: a.ndim]
    node = _extreme(op, node_of(a), axes)
    return deliver(op.name, result(reshape(node, kept_shape(a.shape, axes)) if keepdims else node), out)


@shortcuts.reduction
def argmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    return _position(ARGMAX, a, axis, out, keepdims)


@shortcuts.reduction
def argmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Array:
    return _position(ARGMIN, a, axis, out, keepdims)


def any(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Array:
    return reduced("any", lambda x, axes: _truth(MAX, x, axes), a, axis, out, keepdims)


def all(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Array:
    return reduced("all", lambda x, axes: _truth(MIN, x, axes), a, axis, out, keepdims)


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    return sum(convert(a, BOOL), axis, keepdims=keepdims)


def _statistic(formula: Callable[[Node, Axes], Node], dtype: Any, out: Any) -> Callable[[Node, Axes], Node]:
    """`formula`, computed in at least float32 and rounded once."""

    def compute(x: Node, axes: Axes) -> Node:
        wanted = as_dtype(dtype) if dtype is not None else x.dtype if x.type.is_float else FLOAT64
        if dtype is None and out is not None and kind(out.dtype) == "f":
            wanted = promote(wanted, out.dtype)
        if kind(wanted) == "f":
            return ops.cast(formula(ops.cast(x, working_dtype(wanted)), axes), wanted)
        return ops.cast(formula(ops.cast(ops.cast(x, wanted), FLOAT64), axes), wanted)

    return compute


def _mean(x: Node, axes: Axes) -> Node:
    return _reduce(SUM, x, axes) / _count(x, axes)


def _variance(x: Node, axes: Axes, ddof: float) -> Node:
    deviations = x - reshape(_mean(x, axes), kept_shape(x.shape, axes))
    return _reduce(SUM, deviations * deviations, axes) / builtins.max(_count(x, axes) - ddof, 0)


def _root(variance: Node) -> Node:
    """With gradient 0 where the data is constant, as `abs` has at 0."""
    return ops.where(ops.equal(variance, 0), 0, ops.sqrt(variance))


@shortcuts.reduction
def mean(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Array:
    def formula(x: Node, axes: Axes) -> Node:
        if dtype is None and out is None and not x.type.is_float:
            return sum_in(FLOAT64, x, axes) / _count(x, axes)
        return _statistic(_mean, dtype, out)(x, axes)

    return reduced("mean", formula, a, axis, out, keepdims, dtype)


@shortcuts.reduction
def var(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: float = 0, keepdims: bool = False
) -> Array:
    return reduced(
        "var",
        _statistic(lambda x, axes: _variance(x, axes, ddof), dtype, out),
        a,
        axis,
        out,
        keepdims,
        dtype,
        ddof,
    )


@shortcuts.reduction
def std(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: float = 0, keepdims: bool = False
) -> Array:
    formula = _statistic(lambda x, axes: _root(_variance(x, axes, ddof)), dtype, out)
    return reduced("std", formula, a, axis, out, keepdims, dtype, ddof)
