"""How pooling is laid over programs.

A cell is the few neighbouring results that one lane writes. With channels last, lanes run along the
channels; otherwise along the rows of the planes.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from tritonops._pool.arguments import Pooling
from tritonops.runtime.devices import ceil_div, ceil_pow2
from tritonops.runtime.shapes import Shape

MOST_UNROLLED = 49  # taps in a window, and results in a cell
_WIDEST_UNROLLED_STRIDE = 4  # beyond it, lanes side by side in a plane read too far apart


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


def is_unrolled(pooling: Pooling, backward: bool) -> bool:
    if pooling.taps > MOST_UNROLLED or (backward and math.prod(pooling.stride) > MOST_UNROLLED):
        return False
    return pooling.channels_last or pooling.stride[-1] <= _WIDEST_UNROLLED_STRIDE


def windows_a_cell(pooling: Pooling, backward: bool) -> Shape:
    """Windows along each axis. Neighbours share loads, and the arithmetic that finds the cell."""
    rank = len(pooling.kernel)
    rows = 2 if rank > 1 and pooling.taps <= 16 and math.prod(pooling.stride) <= 16 else 1
    return (1, rows, 1)[-rank:]


def stencil(pooling: Pooling, backward: bool) -> Stencil:
    repeats = windows_a_cell(pooling, backward)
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
    """The pixel that a window reads through a tap. Backward, the window that reads a pixel so, if any."""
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


def looped_tile(rank: int, channels: int | None, taps: int, vector: int, wide: bool) -> Tile:
    """For lanes that share `taps` among them."""
    across = 1 if taps == 1 else 8 if taps <= 16 or channels else 32 if taps <= 1024 else 512
    if channels is None:
        return tile_for(rank, None, across, vector, wide, 512 // across)
    return tile_for(rank, channels, across, vector, wide, 256)
