"""Max and average pooling, with torch's signatures. Channels that lie last in memory stay there."""

from collections.abc import Callable
from typing import Any

from frontend._array.atomic import atomic
from frontend._array.conversion import convert
from frontend._core.array import Array
from frontend._core.dtypes import BOOL
from frontend._families import pool as primitives
from frontend.nn._operands import PerAxis, float_dtype


def _described(op: str, rank: int, x: Array, *window: Any) -> Any:
    from tritonops._pool.arguments import describe
    from tritonops.runtime.shapes import is_channels_last

    return describe(op, rank, x.shape, is_channels_last(x.shape, x.strides), *window)


def _max_pool(rank: int) -> Callable[..., Any]:
    def pool(
        input: Any, kernel_size: PerAxis, stride: PerAxis | None = None, padding: PerAxis = 0,
        dilation: PerAxis = 1, ceil_mode: bool = False, return_indices: bool = False,
    ) -> Any:  # fmt: skip
        """Each window's maximum, and with `return_indices` its index in its plane. It keeps the dtype."""
        x = convert(input)
        float_dtype([x])  # refuses complex numbers
        pooling = _described(pool.__name__, rank, x, kernel_size, stride, padding, dilation, ceil_mode)
        y, indices = primitives.maxima(convert(x, "uint8") if x.dtype == BOOL else x, pooling)
        return (convert(y, x.dtype), indices) if return_indices else convert(y, x.dtype)

    pool.__name__ = pool.__qualname__ = f"max_pool{rank}d"
    return atomic(pool)


def _avg_pool(rank: int) -> Callable[..., Array]:
    def pool(
        input: Any, kernel_size: PerAxis, stride: PerAxis | None = None, padding: PerAxis = 0,
        ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None,
    ) -> Array:  # fmt: skip
        """Each window's average. Integers give float64."""
        x, divisor = convert(input), (count_include_pad, divisor_override)
        pooling = _described(pool.__name__, rank, x, kernel_size, stride, padding, 1, ceil_mode, *divisor)
        return primitives.sums(convert(x, float_dtype([x])), pooling=pooling, backward=False)

    pool.__name__ = pool.__qualname__ = f"avg_pool{rank}d"
    return atomic(pool)


max_pool1d, max_pool2d, max_pool3d = map(_max_pool, (1, 2, 3))
avg_pool1d, avg_pool2d, avg_pool3d = map(_avg_pool, (1, 2, 3))
