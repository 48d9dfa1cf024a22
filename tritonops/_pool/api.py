"""The public pooling functions, with torch's signatures. Channels that lie last in memory stay there."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tritonops._library import public
from tritonops._pool.arguments import Pooling, describe, describe_adaptive
from tritonops._pool.operations import averages, maxima
from tritonops.runtime.declaring import Library
from tritonops.runtime.operands import FLOATS, INTEGERS, REALS
from tritonops.runtime.shapes import PerAxis, Sizes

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
        return lib[averages](x, None, pooling, False)

    pool.__name__ = pool.__qualname__ = op = f"avg_pool{rank}d"
    return public()(pool)


def _adaptive_max_pool(rank: int) -> Callable[..., Any]:
    def pool(lib: Library, input: Tensor, output_size: Sizes, return_indices: bool = False) -> Any:
        """The maxima of `output_size` windows that cover the image, as in torch. None keeps an axis's size."""
        (x,) = lib.alike(op, {"input": input}, REALS if lib.is_lazy else _NUMBERS)
        pooling = describe_adaptive(op, rank, x.shape, lib.strides(x), lib.is_lazy, output_size)
        return _maxima(lib, x, pooling, bool(return_indices))

    pool.__name__ = pool.__qualname__ = op = f"adaptive_max_pool{rank}d"
    return public()(pool)


def _adaptive_avg_pool(rank: int) -> Callable[..., Tensor]:
    def pool(lib: Library, input: Tensor, output_size: Sizes) -> Tensor:
        """The averages of `output_size` windows that cover the image, as in torch. None keeps an axis's size."""
        (x,) = lib.alike(op, {"input": input})
        pooling = describe_adaptive(op, rank, x.shape, lib.strides(x), lib.is_lazy, output_size)
        return lib[averages](x, None, pooling, False)

    pool.__name__ = pool.__qualname__ = op = f"adaptive_avg_pool{rank}d"
    return public()(pool)


def _maxima(lib: Library, x: Tensor, pooling: Pooling, with_indices: bool) -> Any:
    is_boolean = lib.is_lazy and lib.dtype(x) is torch.bool
    needed = True, False, with_indices
    y, _, indices = lib[maxima](lib.cast(x, torch.uint8) if is_boolean else x, pooling, needed)
    y = lib.cast(y, torch.bool) if is_boolean else y
    return (y, indices) if with_indices else y


max_pool1d, max_pool2d, max_pool3d = map(_max_pool, (1, 2, 3))
avg_pool1d, avg_pool2d, avg_pool3d = map(_avg_pool, (1, 2, 3))
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = map(_adaptive_max_pool, (1, 2, 3))
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = map(_adaptive_avg_pool, (1, 2, 3))
