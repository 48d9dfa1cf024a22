"""Means and variances. They are computed in at least float32, and rounded once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._array.conversion import convert
from frontend._core.array import Array, node_of
from frontend._core.dtypes import FLOAT64, INT64, as_dtype, inexact_dtype, kind, part_dtype, working_dtype
from frontend._core.node import Node
from frontend._core.types import broadcasts_to
from frontend._ir import elementwise as ops
from frontend._ir.promotion import promote
from frontend._ir.reductions import SUM, Axes, kept_shape, sum_in
from frontend._ir.views import reshape
from frontend._numpy.calls.arguments import as_mask
from frontend._numpy.math.reductions import masked, reduce_some, reduced, term_count


def _statistic(formula: Callable[[Node], Node], x: Node, dtype: Any, out: Any) -> Node:
    wanted = inexact_dtype(x.dtype) if dtype is None else as_dtype(dtype)
    if dtype is None and out is not None and kind(out.dtype) in "fc":
        wanted = promote(wanted, out.dtype)
    if kind(wanted) not in "fc":
        return ops.cast(formula(ops.cast(ops.cast(x, wanted), FLOAT64)), wanted)
    value = formula(ops.cast(x, working_dtype(wanted)))
    return ops.cast(value, wanted if ops.is_complex(value) else part_dtype(wanted))


def _average(op: str, x: Node, axes: Axes, where: Any, ddof: Any = 0) -> Node:
    total = reduce_some(SUM, masked(op, x, where, 0), axes)
    if where is True and isinstance(ddof, int | float | np.number):
        return total / max(term_count(x, axes) - ddof, 0)
    count = ops.cast(sum_in(INT64, as_mask(op, where, x.shape, x.type.device), axes), part_dtype(x.dtype))
    count = ops.maximum(count - node_of(convert(ddof, count.dtype, x.type.device)), 0)
    return total / ops.cast(count, total.dtype)


def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Array:
    def formula(x: Node, axes: Axes) -> Node:
        if dtype is None and out is None and where is True and not x.type.is_float:
            return sum_in(FLOAT64, x, axes) / term_count(x, axes)
        return _statistic(lambda x: _average("mean", x, axes, where), x, dtype, out)

    return reduced("mean", formula, a, axis, out, keepdims, dtype, where)


def _spread(
    op: str, a: Any, axis: Any, dtype: Any, out: Any, ddof: Any, keepdims: bool, where: Any, mean: Any,
    correction: Any,
) -> Array:  # fmt: skip
    if correction is not None and ddof != 0:
        raise ValueError(f"{op}: give either ddof or correction")
    ddof = ddof if correction is None else correction

    def spread(x: Node, axes: Axes) -> Node:
        if mean is None:
            centre = reshape(_average(op, x, axes, where), kept_shape(x.shape, axes))
        else:
            centre = node_of(convert(mean, x.dtype, x.type.device))
            if not broadcasts_to(centre.shape, x.shape):
                raise ValueError(f"{op}: mean of shape {centre.shape} does not broadcast to {x.shape}")
        deviations = x - centre
        variance = _average(op, ops.real(deviations * ops.conj(deviations)), axes, where, ddof)
        return variance if op == "var" else ops.length(variance)

    def formula(x: Node, axes: Axes) -> Node:
        wanted = promote(dtype, np.dtype(np.complex64)) if ops.is_complex(x) and dtype is not None else dtype
        return _statistic(lambda x: spread(x, axes), x, wanted, out)

    dtype = None if dtype is None else as_dtype(dtype)
    return reduced(op, formula, a, axis, out, keepdims, dtype, ddof, where, mean)


def var(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: float = 0, keepdims: bool = False, *,
    where: Any = True, mean: Any = None, correction: float | None = None,
) -> Array:  # fmt: skip
    return _spread("var", a, axis, dtype, out, ddof, keepdims, where, mean, correction)


def std(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: float = 0, keepdims: bool = False, *,
    where: Any = True, mean: Any = None, correction: float | None = None,
) -> Array:  # fmt: skip
    return _spread("std", a, axis, dtype, out, ddof, keepdims, where, mean, correction)
