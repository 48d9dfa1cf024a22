"""`factor_sum`: `sum(c * x)` as `c * sum(x)`, where the product would be a pass of its own.

It applies only on `cpu`. A generated kernel multiplies as it adds, so there it would save nothing.
"""

import math

import numpy as np

from frontend._core.array import Array
from frontend._core.dtypes import FLOAT32, FLOAT64
from frontend._ir.reductions import SUM
from frontend._plugins.primitives import ArraySpec, primitive
from frontend._plugins.rewrites import Expression, built_in_rewrite

_LEAST_ELEMENTS = 2**12  # below this, a pass takes less time than the check of the result
_LARGEST_FACTOR = 2.0**32  # a larger one may take ordinary terms out of range, though their sum cancels


def _on_host(x: np.ndarray, factor: np.ndarray, *, axes: tuple[int, ...]) -> np.ndarray:
    if abs(factor.item()) <= _LARGEST_FACTOR:
        total = np.asarray(factor.reshape(()) * SUM.numpy(axes, x), x.dtype)
        if np.isfinite(total).all():  # if not, scaling first might avoid the overflow
            return total
    return np.asarray(SUM.numpy(axes, factor * x), x.dtype)


_scaled_sum = primitive(
    "scaled_sum",
    type_rule=lambda x, factor, axes: ArraySpec(tuple(np.delete(x.shape, axes).tolist()), x.dtype),
    gpu=_on_host,
    reference=_on_host,
)


@built_in_rewrite("factor_sum", ["sum"])
def _scale_after_summing(total: Expression) -> Array | None:
    if total.op != "sum" or total.device != "cpu" or total.dtype not in (FLOAT32, FLOAT64):
        return None
    (product,) = total.inputs
    if product.op != "multiply" or product.is_held or math.prod(product.shape) < _LEAST_ELEMENTS:
        return None
    for factor, x in (product.inputs, product.inputs[::-1]):
        if math.prod(factor.shape) == 1 and x.shape == product.shape:
            return _scaled_sum(x.array, factor.array, **total.static)
    return None
