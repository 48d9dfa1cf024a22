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
from tritonops._pool.kernels.bands import bands_kernel
from tritonops._pool.kernels.looped import looped_kernel
from tritonops._pool.kernels.partition import partition_kernel
from tritonops._pool.kernels.sliding import sliding_kernel
from tritonops._pool.kernels.unrolled import unrolled_kernel
from tritonops._pool.separation import by_axis
from tritonops._pool.walk import walk
from tritonops.runtime.declaring import Needed
from tritonops.runtime.devices import LARGEST_NARROW_INDEX, allocator, ceil_div, multiprocessors, vector_width
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.repeated import RepeatedLaunch
from tritonops.runtime.shapes import Shape, dense_strides, reach


class _Plan(NamedTuple):
    launch: Callable[..., None]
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
        launch: Callable[..., None]
        if not (maximum or backward or extras[0]) and tiling.is_starved(
            pooling, multiprocessors(source.device)
        ):
            launch = _averages_by_axis(source, pooling)
        else:
            launch = _launch_for(source, pooling, maximum, backward, picks=extras[0] and not maximum)
        strides, tap_dtype = dense_strides(shape, pooling.channels_last), getattr(torch, pooling.tap_dtype)
        values, indices = (
            allocator(shape, dtype, source.device, strides) for dtype in (source.dtype, torch.int64)
        )
        taps = allocator((math.prod(shape),), tap_dtype, source.device)
        plan = remember(_plans, key, _Plan(launch, values, taps, indices))
    return plan


def _averages_by_axis(source: Tensor, pooling: Pooling) -> Callable[..., None]:
    """Average one axis at a time. The first pass has a window for each row, and so more programs."""
    (*parts, last), steps = by_axis(pooling), []
    for part in parts:
        shape = part.shape(of_image=False)
        strides = dense_strides(shape, pooling.channels_last)
        allocate = allocator(shape, working_dtype(source.dtype), source.device, strides)
        steps.append((_launch_for(source, part, False, False, False), allocate))
        source = allocate()
    finish = _launch_for(source, last, False, False, False)

    def launch(source: Tensor, *results: Tensor | None) -> None:
        for step, allocate in steps:
            step(source, partial := allocate(), None, None)
            source = partial
        finish(source, *results)

    return launch


class _Job(NamedTuple):
    """What all the kernels are told."""

    pooling: Pooling
    source: Tensor
    backward: bool
    planes: int
    channels: int
    vector: int  # of channels
    wide: bool
    layout: Shape  # the kernels' first numbers
    options: dict[str, bool]

    @property
    def sizes(self) -> Shape:
        return self.pooling.image if self.backward else self.pooling.pooled

    @property
    def side_by_side(self) -> int | None:
        return self.channels if self.pooling.channels_last else None

    @property
    def numbers(self) -> Shape:
        return *self.layout, self.pooling.divisor, int(self.pooling.counts_padding)

    def cell_vector(self, width: int) -> int:
        """For writing cells that are `width` results wide."""
        if self.pooling.channels_last:
            return self.vector
        return vector_width(self.source.element_size(), (width, self.sizes[-1]))

    def strip(self, least: int, step: int, tile: tiling.Tile, cells: int) -> int:
        threads = 32 * tile.warps * tile.programs(self.planes * cells, self.channels)
        return tiling.strip(_three(self.sizes)[1], least, step, threads, multiprocessors(self.source.device))


def _launch_for(
    source: Tensor, pooling: Pooling, maximum: bool, backward: bool, picks: bool
) -> RepeatedLaunch:
    pooling, strides = tiling.simplified(pooling, source.stride(), backward)
    source = source.detach().as_strided(pooling.shape(of_image=not backward), strides)
    rank = len(pooling.kernel)
    planes, channels, middle, (strides,), vector = walk([source], rank, pooling.channels_last)
    # The kernels take strides for three spatial axes.
    leading = 1 if pooling.channels_last else 2
    strides = (*strides[:leading], *[0] * (3 - rank), *strides[leading:])
    job = _Job(
        pooling, source, backward, planes, channels, vector,
        _largest_index(source, pooling) > LARGEST_NARROW_INDEX,
        (planes, channels, middle, *strides, *_three(pooling.image), *_three(pooling.pooled)),
        {"MAXIMUM": maximum, "BACKWARD": backward, "FIXED": maximum or picks or pooling.divisor != 0},
    )  # fmt: skip
    if picks:
        return _looped(job, 1)
    if backward and tiling.is_uneven(pooling):
        return _bands(job)
    if tiling.is_sliding(pooling):
        return _sliding(job)
    if tiling.is_unrolled(pooling, backward):
        return _unrolled(job)
    if backward and tiling.is_partition(pooling) and source.is_contiguous():
        return _partition(job)
    return _looped(job, 1 if backward else pooling.kernel[-1])


def _unrolled(job: _Job) -> RepeatedLaunch:
    stencil = tiling.stencil(job.pooling, job.backward)
    width = stencil.target_step[-1]
    tile = tiling.unrolled_tile(len(job.sizes), job.side_by_side, width, job.cell_vector(width), job.wide)
    cells = math.prod(map(ceil_div, job.sizes, stencil.target_step))
    grid = (tile.programs(job.planes * cells, job.channels),)
    return RepeatedLaunch(
        unrolled_kernel, grid, job.numbers, **job.options, S=stencil, T=tile, num_warps=tile.warps
    )


def _sliding(job: _Job) -> RepeatedLaunch:
    slide, (height, width) = tiling.slide(job.pooling), job.sizes
    rows, columns = slide.target_step
    tile = tiling.sliding_tile(job.side_by_side, columns, job.cell_vector(columns), job.wide)
    # Each strip reads again the rows that it shares with the one above.
    strip = job.strip(4 * (slide.kernel[0] - 1), rows, tile, ceil_div(width, columns))
    grid = (tile.programs(job.planes * ceil_div(height, strip) * ceil_div(width, columns), job.channels),)
    numbers = *job.numbers, *job.pooling.padding, strip
    return RepeatedLaunch(sliding_kernel, grid, numbers, **job.options, S=slide, T=tile, num_warps=tile.warps)


def _bands(job: _Job) -> RepeatedLaunch:
    pooling, (depth, height, width) = job.pooling, _three(job.sizes)
    tile = tiling.bands_tile(job.side_by_side, job.vector, job.wide)
    strip = job.strip(8, 1, tile, depth * width)
    grid = tile.programs(job.planes * depth * width, job.channels), ceil_div(height, strip)
    return RepeatedLaunch(
        bands_kernel, grid, (*job.layout, *_three(pooling.kernel)[1:], strip),
        FLAT=len(job.sizes) < 3, SHRINKS=min(pooling.stride) > 0, T=tile, num_warps=tile.warps,
    )  # fmt: skip


def _partition(job: _Job) -> RepeatedLaunch:
    pooling, (*outer, width) = job.pooling, _three(job.pooling.kernel)
    tile = tiling.partition_tile(pooling, job.source.element_size(), job.wide)
    cells = math.prod(pooling.shape(of_image=True)) // tile.across
    divisor = pooling.divisor or pooling.taps  # a pass along one axis has none if another axis's varies
    numbers = cells, *_three(pooling.pooled)[1:], *outer, width // tile.across, divisor
    return RepeatedLaunch(partition_kernel, (tile.programs(cells, 1),), numbers, T=tile, num_warps=tile.warps)


def _looped(job: _Job, width: int) -> RepeatedLaunch:
    """For lanes that read rows of `width` pixels."""
    pooling, processors = job.pooling, multiprocessors(job.source.device)
    dilated, uneven = max(pooling.dilation) > 1, tiling.is_uneven(pooling)

    def laid_over(cells: Shape, width: int) -> tuple[int, tiling.Tile]:
        is_whole = width > 1 and not (pooling.channels_last or dilated or uneven)
        vector = _row_vector(job) if is_whole else job.vector
        tile = tiling.looped_tile(pooling, width, job.backward, vector, job.wide, processors)
        return tile.programs(job.planes * math.prod(cells), job.channels), tile

    programs, tile = laid_over(job.sizes, width)
    fills = job.backward and not dilated and all(map(operator.le, pooling.kernel, pooling.stride))
    if fills:
        cells = tuple(map(ceil_div, map(operator.add, pooling.image, pooling.padding), pooling.stride))
        filling = laid_over(cells, pooling.stride[-1])
        fills = filling[0] >= processors // 2  # a few huge windows would leave the GPU idle
        programs, tile = filling if fills else (programs, tile)
    numbers = job.numbers
    for values in (pooling.kernel, pooling.stride, pooling.padding, pooling.dilation):
        numbers += _three(values)
    return RepeatedLaunch(
        looped_kernel, (programs,), numbers, **job.options,
        DILATED=dilated, FILLS=fills, ADAPTIVE=uneven, T=tile, num_warps=tile.warps,
    )  # fmt: skip


def _row_vector(job: _Job) -> int:
    """The pixels that are aligned together in every row of every window of a plane."""
    pooling, source = job.pooling, job.source
    lengths = [values[-1] for values in (pooling.image, pooling.kernel, pooling.stride, pooling.padding)]
    if job.backward:
        return vector_width(source.element_size(), lengths)
    *outer, innermost = source.stride()
    is_dense = innermost == 1 and not source.data_ptr() & 15
    return vector_width(source.element_size(), lengths + outer) if is_dense else 1


def _three(values: Sequence[int]) -> Shape:
    return (1, 1, *values)[-3:]


def _largest_index(source: Tensor, pooling: Pooling) -> int:
    axes = zip(pooling.image, pooling.kernel, pooling.stride, pooling.dilation)
    coordinates = [size + kernel * gap + 8 * stride for size, kernel, stride, gap in axes]
    volumes = [math.prod(pooling.shape(of_image)) for of_image in (False, True)]
    if tiling.is_uneven(pooling):
        coordinates += [(size + 2) * (count + 3) for size, count in zip(pooling.image, pooling.pooled)]
    return max(
        reach(source.shape, source.stride()), pooling.taps, math.prod(pooling.stride), *coordinates, *volumes
    )
