"""The public pooling functions, with torch's signatures. Channels that lie last in memory stay there."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tritonops._library import public
from tritonops._pool.arguments import Pooling, describe, describe_adaptive
from tritonops._pool.operations import at_taps, averages, maxima
from tritonops._pool.separation import passes
from tritonops.runtime.declaring import Library
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.operands import FLOATS, INTEGERS, REALS
from tritonops.runtime.shapes import PerAxis, Shape, Sizes

_NUMBERS = FLOATS | INTEGERS


def _max_pool(rank: int) -> Callable[..., Any]:
    def pool(
        lib: Library, input: Tensor, kernel_size: PerAxis, stride: PerAxis | None = None,
        padding: PerAxis = 0, dilation: PerAxis = 1, ceil_mode: bool = False, return_indices: bool = False,
    ) -> Any:  # fmt: skip
        """Each window's maximum, and with `return_indices` its index in its plane, as in torch."""
        (x,) = lib.alike(op, {"input": input}, REALS if lib.is_lazy else _NUMBERS)
        pooling = describe(
            op, rank, x.shape, lib.strides(x), lib.is_lazy, kernel_size, stride, padding, dilation, ceil_mode
        )
        return _maxima(lib, x, pooling, bool(return_indices))

    pool.__name__ = pool.__qualname__ = op = f"max_pool{rank}d"
    return public()(pool)


def _avg_pool(rank: int) -> Callable[..., Tensor]:
    def pool(
        lib: Library, input: Tensor, kernel_size: PerAxis, stride: PerAxis | None = None,
        padding: PerAxis = 0, ceil_mode: bool = False, count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:  # fmt: skip
        """Each window's average, as in torch."""
        (x,) = lib.alike(op, {"input": input})
        pooling = describe(
            op, rank, x.shape, lib.strides(x), lib.is_lazy, kernel_size, stride, padding, 1, ceil_mode,
            count_include_pad, divisor_override,
        )  # fmt: skip
        return _averages(lib, x, pooling)

    pool.__name__ = pool.__qualname__ = op = f"avg_pool{rank}d"
    return public()(pool)


def _adaptive_max_pool(rank: int) -> Callable[..., Any]:
    def pool(lib: Library, input: Tensor, output_size: Sizes, return_indices: bool = False) -> Any:
        """The maxima of `output_size` windows that cover the image, as in torch. None keeps a size."""
        (x,) = lib.alike(op, {"input": input}, REALS if lib.is_lazy else _NUMBERS)
        pooling = describe_adaptive(op, rank, x.shape, lib.strides(x), lib.is_lazy, output_size)
        if 0 in pooling.pooled:
            results = tuple(_emptied(y, pooling) for y in pool(lib, x, _filled(pooling), True))
            return results if return_indices else results[0]
        return _maxima(lib, x, pooling, bool(return_indices))

    pool.__name__ = pool.__qualname__ = op = f"adaptive_max_pool{rank}d"
    return public()(pool)


def _adaptive_avg_pool(rank: int) -> Callable[..., Tensor]:
    def pool(lib: Library, input: Tensor, output_size: Sizes) -> Tensor:
        """The averages of `output_size` windows that cover the image, as in torch. None keeps a size."""
        (x,) = lib.alike(op, {"input": input})
        pooling = describe_adaptive(op, rank, x.shape, lib.strides(x), lib.is_lazy, output_size)
        if 0 in pooling.pooled:
            return _emptied(pool(lib, x, _filled(pooling)), pooling)
        return lib[averages](x, None, pooling, False)

    pool.__name__ = pool.__qualname__ = op = f"adaptive_avg_pool{rank}d"
    return public()(pool)


def _filled(pooling: Pooling) -> Shape:
    """The output size with 1 for 0. The kernels need a window on every axis, and `_emptied` cuts it off."""
    return tuple(count or 1 for count in pooling.pooled)


def _emptied(y: Tensor, pooling: Pooling) -> Tensor:
    return y[(slice(None),) * len(pooling.leading) + tuple(slice(count) for count in pooling.pooled)]


def _maxima(lib: Library, x: Tensor, pooling: Pooling, with_indices: bool) -> Any:
    dtype, (first, *rest) = lib.dtype(x), passes(pooling)
    inner = torch.uint8 if dtype is torch.bool else dtype
    if rest and dtype in FLOATS:  # the gradient adds up between passes, and is to be rounded once
        inner = working_dtype(dtype)
    x = x if inner is dtype else lib.cast(x, inner)
    y, _, indices = lib[maxima](x, first, (True, False, with_indices))
    for part in rest:
        y, taps, _ = lib[maxima](y, part, (True, with_indices, False))
        indices = lib[at_taps](indices, taps, part, False) if with_indices else None
    y = y if inner is dtype else lib.cast(y, dtype)
    return (y, indices) if with_indices else y


def _averages(lib: Library, x: Tensor, pooling: Pooling) -> Tensor:
    if len(parts := passes(pooling)) == 1:
        return lib[averages](x, None, pooling, False)
    y = lib.cast(x, working_dtype(lib.dtype(x)))
    for part in parts:
        y = lib[averages](y, None, part, False)
    return lib.cast(y, lib.dtype(x))


max_pool1d, max_pool2d, max_pool3d = map(_max_pool, (1, 2, 3))
avg_pool1d, avg_pool2d, avg_pool3d = map(_avg_pool, (1, 2, 3))
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = map(_adaptive_max_pool, (1, 2, 3))
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = map(_adaptive_avg_pool, (1, 2, 3))
