"""Softmax and its relatives, free of overflow. 16-bit floats are computed in float32."""

import math
from typing import Any

from frontend._array.atomic import atomic
from frontend._array.conversion import convert
from frontend._core.array import Array
from frontend._core.dtypes import working_dtype
from frontend._numpy import logic
from frontend._numpy.calls.arguments import as_axes
from frontend._numpy.math import reductions
from frontend._numpy.math.transcendental import exp, log
from frontend._transforms.tape import stop_gradient
from frontend.nn._operands import float_dtype


def _shifted(op: str, x: Any, axis: Any) -> tuple[Array, Any, Any]:
    """x less its maximum, that maximum, and the result's dtype. The shift cancels, so has no gradient."""
    x = convert(x)
    dtype = float_dtype([x])
    x = convert(x, working_dtype(dtype))
    if math.prod(x.shape[one] for one in as_axes(op, axis, x.ndim)) == 0:
        return x, 0.0, dtype
    peak = reductions.max(stop_gradient(x), axis, keepdims=True)
    peak = logic.where(logic.isinf(peak), 0, peak)
    return x - peak, peak, dtype


@atomic
def softmax(x: Any, axis: Any = -1) -> Array:
    """`exp(x)` over its sum along `axis`, free of overflow."""
    shifted, _, dtype = _shifted("softmax", x, axis)
    weights = exp(shifted)
    return convert(weights / reductions.sum(weights, axis, keepdims=True), dtype)


@atomic
def log_softmax(x: Any, axis: Any = -1) -> Array:
    """`log(softmax(x, axis))`, which stays finite where the softmax would round to 0."""
    shifted, _, dtype = _shifted("log_softmax", x, axis)
    return convert(shifted - log(reductions.sum(exp(shifted), axis, keepdims=True)), dtype)


@atomic
def logsumexp(x: Any, axis: Any = None, keepdims: bool = False) -> Array:
    """`log(sum(exp(x)))` over `axis`, by default all axes."""
    shifted, peak, dtype = _shifted("logsumexp", x, axis)
    total = log(reductions.sum(exp(shifted), axis, keepdims=keepdims))
    if isinstance(peak, Array):
        total = total + peak.reshape(total.shape)
    return total.astype(dtype, copy=False)
