"""Allocate and launch for the pooling kernels. The functions are those of `reference`."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from _tritonops.caches import remember
from tritonops._pool import tiling
from tritonops._pool.arguments import Pooling
from tritonops._pool.kernels.looped import looped_kernel
from tritonops._pool.kernels.unrolled import unrolled_kernel
from tritonops._pool.walk import walk
from tritonops.runtime.declaring import Needed
from tritonops.runtime.devices import LARGEST_NARROW_INDEX, allocator, ceil_div, multiprocessors, vector_width
from tritonops.runtime.launcher import RepeatedLaunch
from tritonops.runtime.shapes import Shape, dense_strides, reach


class _Plan(NamedTuple):
    launch: RepeatedLaunch
    new_values: Callable[[], Tensor]
    new_taps: Callable[[], Tensor]
    new_indices: Callable[[], Tensor]


_plans: dict[Any, _Plan] = {}


def maxima(x: Tensor, pooling: Pooling, needed: Needed) -> tuple[Tensor, Tensor | None, Tensor | None]:
    _, with_taps, with_indices = needed
    launch, new_values, new_taps, new_indices = _plan_for(x, pooling, True, False, (with_taps, with_indices))
    y, taps, indices = (
        new_values(),
        new_taps() if with_taps else None,
        new_indices() if with_indices else None,
    )
    launch(x, y, taps, indices)
    return y, taps, indices


def sums(source: Tensor, taps: Tensor | None, pooling: Pooling, backward: bool) -> Tensor:
    if taps is not None and (taps.data_ptr() & 15 or not taps.is_contiguous()):
        taps = taps.clone(memory_format=torch.contiguous_format)  # hooks on saved tensors may move them
    with_taps = taps is not None
    plan = _plan_for(source, pooling, with_taps and backward, backward, (with_taps, False))
    target = plan.new_values()
    plan.launch(source, target, taps, None)
    return target


def _plan_for(
    source: Tensor, pooling: Pooling, maximum: bool, backward: bool, extras: tuple[bool, bool]
) -> _Plan:
    key = (
        pooling, maximum, backward, extras,
        source.stride(), source.dtype, source.get_device(), source.data_ptr() & 15,
    )  # fmt: skip
    plan = _plans.get(key)
    if plan is None:
        shape = pooling.shape(of_image=backward)
        launch = _launch_for(source, pooling, maximum, backward, picks=extras[0] and not maximum)
        strides, tap_dtype = dense_strides(shape, pooling.channels_last), getattr(torch, pooling.tap_dtype)
        values, indices = (
            allocator(shape, dtype, source.device, strides) for dtype in (source.dtype, torch.int64)
        )
        taps = allocator((math.prod(shape),), tap_dtype, source.device)
        plan = remember(_plans, key, _Plan(launch, values, taps, indices))
    return plan


def _launch_for(
    source: Tensor, pooling: Pooling, maximum: bool, backward: bool, picks: bool
) -> RepeatedLaunch:
    pooling, strides = tiling.simplified(pooling, source.stride(), backward)
    source = source.detach().as_strided(pooling.shape(of_image=not backward), strides)
    rank, sizes = len(pooling.kernel), pooling.image if backward else pooling.pooled
    planes, channels, middle, (strides,), vector = walk([source], rank, pooling.channels_last)
    side_by_side = channels if pooling.channels_last else None
    # The kernels take strides for three spatial axes.
    leading = 1 if pooling.channels_last else 2
    strides = (*strides[:leading], *[0] * (3 - rank), *strides[leading:])
    numbers = (
        planes, channels, middle, *strides, *_three(pooling.image), *_three(pooling.pooled),
        pooling.divisor, int(pooling.counts_padding),
    )  # fmt: skip
    wide = _largest_index(source, pooling) > LARGEST_NARROW_INDEX
    options = {"MAXIMUM": maximum, "BACKWARD": backward, "FIXED": maximum or picks or pooling.divisor != 0}
    if tiling.is_unrolled(pooling, backward) and not picks:
        stencil = tiling.stencil(pooling, backward)
        width = stencil.target_step[-1]
        if not pooling.channels_last:
            vector = vector_width(source.element_size(), (width, sizes[-1]))
        tile = tiling.unrolled_tile(rank, side_by_side, width, vector, wide)
        programs = tile.programs(planes * math.prod(map(ceil_div, sizes, stencil.target_step)), channels)
        return RepeatedLaunch(
            unrolled_kernel, (programs,), numbers, **options, S=stencil, T=tile, num_warps=tile.warps
        )

    def laid_over(cells: Shape, width: int) -> tuple[int, tiling.Tile]:
        tile = tiling.looped_tile(pooling, width, backward, vector, wide, processors)
        return tile.programs(planes * math.prod(cells), channels), tile

    dilated, processors = max(pooling.dilation) > 1, multiprocessors(source.device)
    programs, tile = laid_over(sizes, 1 if backward or picks else pooling.kernel[-1])
    fills = backward and not dilated and all(map(operator.le, pooling.kernel, pooling.stride))
    if fills:
        cells = tuple(map(ceil_div, map(operator.add, pooling.image, pooling.padding), pooling.stride))
        filling = laid_over(cells, pooling.stride[-1])
        fills = filling[0] >= processors // 2  # a few huge windows would leave the GPU idle
        programs, tile = filling if fills else (programs, tile)
    for values in (pooling.kernel, pooling.stride, pooling.padding, pooling.dilation):
        numbers += _three(values)
    return RepeatedLaunch(
        looped_kernel, (programs,), numbers, **options,
        DILATED=dilated, FILLS=fills, T=tile, num_warps=tile.warps,
    )  # fmt: skip


def _three(values: Sequence[int]) -> Shape:
    return (1, 1, *values)[-3:]


def _largest_index(source: Tensor, pooling: Pooling) -> int:
    axes = zip(pooling.image, pooling.kernel, pooling.stride, pooling.dilation)
    coordinates = [size + kernel * gap + 8 * stride for size, kernel, stride, gap in axes]
    volumes = [math.prod(pooling.shape(of_image)) for of_image in (False, True)]
    return max(
        reach(source.shape, source.stride()), pooling.taps, math.prod(pooling.stride), *coordinates, *volumes
    )
