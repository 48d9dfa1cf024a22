"""How pooling is laid over programs.

A cell is the few neighbouring results that one lane writes. With channels last, lanes run along the
channels; otherwise along the rows of the planes.
"""

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tritonops._pool.arguments import Pooling
from tritonops.runtime.devices import ceil_div, ceil_pow2, vector_width
from tritonops.runtime.shapes import Shape

MOST_UNROLLED = 49  # taps in a window, and results in a cell
_MOST_TERMS = 108  # in a cell. More would take many seconds to compile
_WIDEST_UNROLLED_STRIDE = 4  # beyond it, lanes side by side in a plane read too far apart
_LONGEST_SLIDING = 16  # of a window's sides. Its rows fit in registers, and its taps in a byte
_FEWEST_SLIDING = 10  # taps
_MOST_READ = 2**17  # elements that a program reads in the time of another launch
_THREADS = 2048  # resident on one multiprocessor


@dataclass(frozen=True)
class Tile:
    rank: int
    channels_last: bool
    cells: int
    across: int
    channels: int
    vector: int  # the elements along the innermost axis that are known to be aligned together
    wide: bool  # whether offsets need 64 bits
    warps: int

    def programs(self, cells: int, channels: int) -> int:
        return ceil_div(cells, self.cells) * (ceil_div(channels, self.channels) if self.channels_last else 1)


@dataclass(frozen=True)
class Stencil:
    """What a cell reads and writes, as offsets from its corner. It is the same for every cell."""

    kernel: Shape
    stride: Shape
    padding: Shape
    dilation: Shape
    source_step: Shape  # from one cell to the next
    target_step: Shape
    sources: tuple[Shape, ...]
    targets: tuple[Shape, ...]
    terms: tuple[tuple[tuple[int, int], ...], ...]  # for each target: which sources, and through which taps


@dataclass(frozen=True)
class Slide:
    """A window with strides of 1, and the cell that a lane writes at each step."""

    kernel: Shape
    target_step: Shape
    targets: tuple[Shape, ...]


def is_uneven(pooling: Pooling) -> bool:
    """Whether adaptive windows differ from any that a size and a stride describe."""
    return pooling.adaptive and pooling.kernel != pooling.stride


def simplified(pooling: Pooling, strides: Shape, backward: bool) -> tuple[Pooling, Shape]:
    """The same pooling on fewer axes, where windows take whole rows, and the strides of its source.

    Taps and indices keep their numbers.
    """
    fields = "image", "pooled", "kernel", "stride", "padding", "dilation"
    axes = [
        # The stride after a lone window is free.
        (size, count, kernel, (kernel - 1) * gap + 1 if count == 1 else stride, pad, gap)
        for size, count, kernel, stride, pad, gap in zip(*(getattr(pooling, name) for name in fields))
    ]
    while len(axes) > 1:
        (size, count, kernel, stride, pad, gap), width = axes[-2], axes[-1][0]
        has_columns = width > 1 and not backward
        if axes[-1] != (width, 1, width, width, 0, 1) or gap > 1:
            break
        if kernel != stride and pooling.adaptive:  # windows would start within rows
            break
        if has_columns and strides[-2] != width * strides[-1]:
            break
        axes[-2:] = [(size * width, count, kernel * width, stride * width, pad * width, 1)]
        strides = (*strides[:-2], strides[-1 if has_columns else -2])
    merged: dict[str, Any] = dict(zip(fields, zip(*axes)))
    if pooling.adaptive and not is_uneven(pooling):
        merged["divisor"] = pooling.taps
    return pooling._replace(**merged), strides


def is_starved(pooling: Pooling, processors: int) -> bool:
    """Whether a few programs would each read a great deal, while most of the GPU stood idle."""
    results, in_a_program = math.prod(pooling.shape(of_image=False)), 64 if pooling.channels_last else 4
    return results < in_a_program * processors and pooling.taps * min(results, in_a_program) > _MOST_READ


def is_partition(pooling: Pooling) -> bool:
    """Whether the windows tile each plane exactly, and a pixel's window is cheap to find."""
    if pooling.channels_last or pooling.kernel != pooling.stride or max(pooling.dilation) > 1:
        return False
    # Each further axis costs two divisions, which the pixels of a vector must share.
    if any(pooling.padding) or (len(pooling.kernel) > 1 and pooling.kernel[-1] % 4):
        return False
    return pooling.image == tuple(map(operator.mul, pooling.pooled, pooling.kernel))


def is_sliding(pooling: Pooling) -> bool:
    kernel = pooling.kernel
    if pooling.adaptive or not pooling.stride == pooling.dilation == (1, 1) or pooling.taps < _FEWEST_SLIDING:
        return False
    return min(kernel) > 1 and max(kernel) <= _LONGEST_SLIDING


def slide(pooling: Pooling) -> Slide:
    """Two columns share their loads, if the registers hold the rows of both."""
    height, width = pooling.kernel
    step = min(height - 1, 4 if width <= 9 else 2), 2 if height <= 7 else 1
    return Slide(pooling.kernel, step, tuple(itertools.product(*map(range, step))))


def sliding_tile(channels: int | None, columns: int, vector: int, wide: bool) -> Tile:
    if channels is None:
        return tile_for(2, None, columns, vector, wide, 128)
    vector = min(vector, 2)  # each channel of a lane keeps rows of its own
    block = min(channel_block(channels, vector), 32)
    return Tile(2, True, 128 * vector // block, 1, block, vector, wide, 4)


def strip(rows: int, least: int, step: int, threads: int, processors: int) -> int:
    """The rows that a lane walks, a multiple of `step`: all, unless that leaves too few `threads`."""
    strips = max(min(ceil_div(2 * _THREADS * processors, max(threads, 1)), rows // least), 1)
    return ceil_div(rows, strips * step) * step


def is_unrolled(pooling: Pooling, backward: bool) -> bool:
    if pooling.adaptive and (is_uneven(pooling) or max(pooling.kernel) > _WIDEST_UNROLLED_STRIDE):
        return False  # or each size of image would compile a kernel
    if pooling.taps > MOST_UNROLLED or (backward and math.prod(pooling.stride) > MOST_UNROLLED):
        return False
    return pooling.channels_last or pooling.stride[-1] <= _WIDEST_UNROLLED_STRIDE


def windows_a_cell(pooling: Pooling) -> Shape:
    """Windows along each axis. Neighbours share loads, and the arithmetic that finds the cell."""
    rank, spacing = len(pooling.kernel), math.prod(pooling.stride[-2:])
    if pooling.channels_last:
        rows, columns = (1, 1) if pooling.taps > 25 or spacing > 16 else (2, 2 if spacing == 1 else 1)
    elif rank == 1:
        rows, columns = 1, 4 if spacing <= 2 else 2
    elif spacing <= 4 and pooling.taps > math.prod(pooling.stride):
        rows, columns = 4, 2 if spacing == 1 else 1
    else:
        rows, columns = 2 if math.prod(pooling.stride) <= 16 else 1, 1
    while rows > 1 and rows * columns * pooling.taps > _MOST_TERMS:
        rows //= 2
    return tuple(map(min, (1, rows, columns)[-rank:], pooling.pooled))


def stencil(pooling: Pooling, backward: bool) -> Stencil:
    repeats = windows_a_cell(pooling)
    travel = tuple(count * stride for count, stride in zip(repeats, pooling.stride))
    source_step, target_step = (repeats, travel) if backward else (travel, repeats)
    # How far each tap lies from its window's anchor, which is the window's number times the stride.
    reaches = [
        [place * gap - pad for place, gap, pad in zip(places, pooling.dilation, pooling.padding)]
        for places in itertools.product(*map(range, pooling.kernel))
    ]
    targets = tuple(itertools.product(*map(range, target_step)))
    sources: dict[Shape, int] = {}
    terms = []
    for target in targets:
        found = [_source(target, reach, pooling.stride, backward) for reach in reaches]
        terms.append(tuple((sources.setdefault(at, len(sources)), tap) for tap, at in enumerate(found) if at))
    return Stencil(
        pooling.kernel, pooling.stride, pooling.padding, pooling.dilation, source_step, target_step,
        tuple(sources), targets, tuple(terms),
    )  # fmt: skip


def _source(target: Shape, reach: Sequence[int], stride: Shape, backward: bool) -> Shape | None:
    """The pixel that a window reads through a tap. Backward, the window that reads a pixel there, if any."""
    axes = list(zip(target, reach, stride))
    if not backward:
        return tuple(window * step + distance for window, distance, step in axes)
    if any((pixel - distance) % step for pixel, distance, step in axes):
        return None
    return tuple((pixel - distance) // step for pixel, distance, step in axes)


def channel_block(channels: int, vector: int) -> int:
    """A block that leaves few lanes idle."""
    if channels <= 8 * vector:
        return ceil_pow2(channels)
    blocks = (32 * vector, 16 * vector, 8 * vector)
    return min(blocks, key=lambda block: max(ceil_div(channels, block) * block, 1.15 * channels))


def tile_for(
    rank: int, channels: int | None, across: int, vector: int, wide: bool, lanes: int, warps: int = 4
) -> Tile:
    """About `lanes` vectors. `channels` is None in planes, where `across` shares a cell's lane."""
    if channels is None:
        return Tile(rank, False, lanes, across, 1, vector, wide, warps)
    block = channel_block(channels, vector)
    return Tile(rank, True, max(lanes * vector // (block * across), 1), across, block, vector, wide, warps)


def unrolled_tile(rank: int, channels: int | None, width: int, vector: int, wide: bool) -> Tile:
    """For cells that are `width` results wide."""
    return tile_for(rank, channels, ceil_pow2(width) if channels is None else 1, vector, wide, 128)


def partition_tile(pooling: Pooling, itemsize: int, wide: bool) -> Tile:
    """A cell is a vector within a window's row. Where that is one pixel, a run of cells makes the vector."""
    rank, across = len(pooling.kernel), vector_width(itemsize, pooling.kernel[-1:])
    if across > 1:
        return Tile(rank, False, 256, across, 1, 1, wide, 4)
    return Tile(rank, False, 1024, 1, 1, vector_width(itemsize, [math.prod(pooling.shape(True))]), wide, 4)


def bands_tile(channels: int | None, vector: int, wide: bool) -> Tile:
    return tile_for(3, channels, 1, vector, wide, 256 if channels is None else 128)


def looped_tile(pooling: Pooling, width: int, writes: bool, vector: int, wide: bool, processors: int) -> Tile:
    """For lanes that read or write rows of `width` pixels."""
    rank = len(pooling.kernel)
    if pooling.channels_last:
        channels = pooling.leading[1]
        if width >= 32 and math.prod(pooling.shape(of_image=False)) < 2048 * processors:
            return tile_for(rank, channels, 64, vector, wide, 1024, warps=8)
        return tile_for(rank, channels, 1, vector, wide, 128)
    if writes:  # a write that fills only part of a sector is slow
        across = min(ceil_pow2(width), 256)
        return tile_for(rank, None, across, vector, wide, 1024 // across)
    if vector > 1:
        across = max(min(ceil_pow2(width), 8) if width <= 64 else 32 if width <= 256 else 256, vector)
        return tile_for(rank, None, across, vector, wide, (1024 if vector > 2 else 512) // across)
    across = 1 if width <= 2 or pooling.stride[-1] <= 6 else 8 if width <= 64 else 32 if width <= 256 else 256
    return tile_for(rank, None, across, vector, wide, 512 // across)
