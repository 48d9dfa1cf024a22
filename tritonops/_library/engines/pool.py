"""The launchers of `_pool` as torch ops."""

import torch
from torch import Tensor

from tritonops._library.launches import launch_op
from tritonops._pool import reference
from tritonops._pool.arguments import Pooling
from tritonops.runtime.shapes import dense_strides


@launch_op("_pool", reference)
def maxima(
    x: Tensor, pooling: Pooling, with_taps: bool, with_indices: bool
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    y = _empty(x, pooling, False)
    taps = x.new_empty(y.numel(), dtype=getattr(torch, pooling.tap_dtype)) if with_taps else None
    return y, taps, x.new_empty_strided(y.shape, y.stride(), dtype=torch.int64) if with_indices else None


@launch_op("_pool", reference)
def sums(source: Tensor, taps: Tensor | None, pooling: Pooling, backward: bool) -> Tensor:
    return _empty(source, pooling, backward)


def _empty(like: Tensor, pooling: Pooling, of_image: bool) -> Tensor:
    shape = pooling.shape(of_image)
    return like.new_empty_strided(shape, dense_strides(shape, pooling.channels_last))
