"""Results of kernels that keep their input's memory order.

A primitive's results are row-major. So it gives them with their axes in memory order, and its caller
views them in the original one.
"""

from typing import Any

from frontend._core.types import Shape
from frontend._ir.views import inverse_permutation
from frontend._plugins.primitives import ArraySpec


def memory_order(axes: Shape, channels_last: bool) -> Shape:
    return (axes[0], *axes[2:], axes[1]) if channels_last else axes


def stored_spec(shape: Shape, dtype: Any, order: Shape) -> ArraySpec:
    return ArraySpec(tuple(shape[axis] for axis in order), dtype)


def stored(tensor: Any, order: Shape) -> Any:
    return tensor if tensor is None or _is_identity(order) else tensor.permute(order)


def viewed(array: Any, order: Shape) -> Any:
    return array if array is None or _is_identity(order) else array.transpose(inverse_permutation(order))


def _is_identity(order: Shape) -> bool:
    return list(order) == sorted(order)
