"""Primitives that reduce axes away. Their parameter is the sorted tuple of those axes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._core.dtypes import COMPLEX128, FLOAT32, FLOAT64, INT64, UINT64, part_dtype, working_dtype
from frontend._core.node import Node, apply
from frontend._core.primitive import Call, Kind, Primitive, per_operand
from frontend._core.types import Shape, Type, array_type
from frontend._ir.elementwise import (
    cast,
    chain,
    conj,
    from_parts,
    imag,
    is_complex,
    is_result,
    multiply,
    real,
    where,
)
from frontend._ir.scans import Direction, product_gradient
from frontend._ir.structure import concatenate
from frontend._ir.views import axis_slice, broadcast, full, inverse_permutation, permute, reshape, view

Axes = tuple[int, ...]

# NumPy adds pairwise only along contiguous memory. Elsewhere a float32 sum of more terms drifts visibly.
_LONGEST_NAIVE_SUM = 1024
# A product of more factors, and its gradient, track the exponent separately, lest a partial product overflow.
FEW_FACTORS = 3


def _reduction(
    name: str, numpy: Callable[..., Any], gradient: Callable[..., Node] | None, result: np.dtype | None = None
) -> Primitive:
    def type_rule(axes: Axes, x: Type) -> Type:
        shape = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
        return array_type(shape, result or x.dtype, x.device)

    return Primitive(name, Kind.REDUCE, type_rule, numpy, name, reverse=per_operand(gradient))


def reduce(op: Primitive, x: Node, axes: Axes) -> Node:
    if x.type.size == 0:  # so no kernel meets an empty axis; callers refuse an empty maximum
        return full(op.type_rule(axes, x.type), op is PROD)
    if is_complex(x) and x.type.device != "cpu":  # kernels reduce real numbers
        if op is SUM:
            return from_parts(reduce(SUM, real(x), axes), reduce(SUM, imag(x), axes))
        return fold(multiply, x, axes)
    return apply(op, (x,), axes)


def fold(combine: Callable[[Node, Node], Node], x: Node, axes: Axes) -> Node:
    """Reduce axes that are not empty with any associative and commutative op, by halves."""
    for axis in axes:
        rank, rest = len(x.shape), None
        while (length := x.shape[axis]) > 1:
            if length % 2:
                last = view(x, [axis_slice(rank, axis, length - 1, 1)])
                rest = last if rest is None else combine(rest, last)
            x = combine(
                *(view(x, [axis_slice(rank, axis, start, length // 2)]) for start in (0, length // 2))
            )
        x = x if rest is None else combine(x, rest)
    return reshape(x, tuple(size for axis, size in enumerate(x.shape) if axis not in axes))


def kept_shape(shape: Shape, axes: Axes) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def sum_to(g: Node, shape: Shape) -> Node:
    """Undo a broadcast from `shape`."""
    if g.type.shape == shape:
        return g
    padded = (1,) * (len(g.shape) - len(shape)) + shape
    axes = tuple(axis for axis, (size, wanted) in enumerate(zip(g.shape, padded)) if size != wanted)
    return reshape(reduce(SUM, g, axes) if axes else g, shape)


def _unreduced(value: Node, call: Call) -> Node:
    return reshape(value, kept_shape(call.types[0].shape, call.params))


def _numpy_sum(axes: Axes, x: np.ndarray) -> np.ndarray:
    pairwise = x.flags.c_contiguous and axes == tuple(range(x.ndim - len(axes), x.ndim))
    drifts = (
        part_dtype(x.dtype) == FLOAT32
        and not pairwise
        and math.prod(x.shape[axis] for axis in axes) > _LONGEST_NAIVE_SUM
    )
    return np.add.reduce(x, axes, np.promote_types(x.dtype, FLOAT64) if drifts else x.dtype)


def _extremum_gradient(g: Node, x: Node, out: Node, call: Call) -> Node:
    chosen = is_result(x, _unreduced(out, call))
    working = working_dtype(g.dtype)
    ties = reduce(SUM, cast(chosen, working), call.params)
    return where(chosen, _unreduced(cast(cast(g, working) / ties, g.dtype), call), 0)


def as_rows(x: Node, axes: Axes) -> Node:
    """A matrix with a row for each result of a reduction."""
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    shape = tuple(math.prod(x.shape[axis] for axis in some) for some in (kept, axes))
    return reshape(permute(x, [*kept, *axes]), shape)


def _product_of_others(rows: Node) -> Node:
    """For each element, the product of the rest of its row: by a tree, as dividing would fail at zeros."""
    count, length = rows.shape
    if length <= 1:
        return full(rows.type, 1)
    half = (length + 1) // 2
    if length % 2:
        rows = concatenate([rows, full(rows.type.with_shape((count, 1)), 1)], 1)
    left, right = (view(reshape(rows, (count, half, 2)), [axis_slice(3, 2, side, 1)]) for side in (0, 1))
    rest = reshape(_product_of_others(reshape(left * right, (count, half))), left.shape)
    others = reshape(concatenate([rest * right, rest * left], 2), rows.shape)
    return view(others, [axis_slice(2, 1, 0, length)])


def _product_gradient(g: Node, x: Node, call: Call) -> Node:
    rows = as_rows(cast(x, COMPLEX128 if is_complex(x) else working_dtype(x.dtype)), call.params)
    count, length = rows.shape
    column = cast(reshape(g, (count, 1)), rows.dtype)
    if is_complex(x) or length <= FEW_FACTORS:
        gradient = chain(column, conj(_product_of_others(rows)))
    else:
        last = concatenate([full(rows.type.with_shape((count, length - 1)), 0), column], 1)
        gradient = product_gradient(Direction(1, False), rows, last)
    order = [axis for axis in range(len(x.shape)) if axis not in call.params] + list(call.params)
    moved = reshape(gradient, tuple(x.shape[axis] for axis in order))
    return cast(permute(moved, inverse_permutation(order)), x.dtype)


def _numpy_position(find: Callable[..., Any]) -> Callable[[Axes, np.ndarray], np.ndarray]:
    return lambda axes, x: find(x, axes[0] if len(axes) == 1 else None)


SUM: Primitive = _reduction(
    "sum", _numpy_sum, lambda g, call: broadcast(_unreduced(g, call), call.types[0].shape)
)
PROD = _reduction("prod", lambda axes, x: np.multiply.reduce(x, axes, x.dtype), _product_gradient)
MAX = _reduction("max", lambda axes, x: np.maximum.reduce(x, axes), _extremum_gradient)
MIN = _reduction("min", lambda axes, x: np.minimum.reduce(x, axes), _extremum_gradient)
# Over one axis, or over all of them in row-major order.
ARGMAX = _reduction("argmax", _numpy_position(np.argmax), None, INT64)
ARGMIN = _reduction("argmin", _numpy_position(np.argmin), None, INT64)


def _widening_sum(dtype: np.dtype) -> Primitive:
    return _reduction("sum", lambda axes, x: np.add.reduce(x, axes, dtype), None, dtype)


_WIDENING_SUMS = {dtype: _widening_sum(dtype) for dtype in (INT64, UINT64, FLOAT64)}


def sum_in(dtype: np.dtype, x: Node, axes: Axes) -> Node:
    """NumPy widens integers and booleans as it adds them, which spares `cpu` a wide copy."""
    if (
        axes
        and x.type.device == "cpu"
        and not x.type.is_float
        and x.dtype != dtype
        and dtype in _WIDENING_SUMS
    ):
        return reduce(_WIDENING_SUMS[dtype], x, axes)
    return reduce(SUM, cast(x, dtype), axes) if axes else cast(x, dtype)
