"""Tile shapes for the persistent recurrent kernels. Measured on an H200."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import torch

from tritonops.runtime.devices import ceil_div, ceil_pow2, multiprocessors, shared_memory, vector_width

COUNTER_SPACING = 16  # int64 to a cache line
_LEAST_DEPTH = 16  # of a product on the tensor cores
# Rows and units, from the smallest, for a product with one output a unit and for one with four.
_SHAPES = {
    1: [(8, 16), (16, 16), (16, 32), (32, 32), (32, 64)],
    4: [(8, 4), (8, 8), (16, 8), (16, 16), (32, 16), (32, 32), (64, 32)],
}
_LARGEST_SPLIT = 1024  # a forward tile with more outputs is not split, as it suits warp-group products
STAGES = 3  # of the pipeline that streams weights


class Products(NamedTuple):
    """What a step multiplies by: so many `matrices` of (gates * n, size)."""

    n: int
    gates: int
    size: int
    matrices: int = 1


@dataclass(frozen=True)
class Tiling:
    rows: int
    units: int
    splits: int  # a small tile has too few outputs for its warps, so they share each sum
    depth: int  # how much of the inner axis a split takes at once
    holds: bool  # a program keeps its weights in shared memory
    warps: int
    vector: int  # the number of units is a multiple of this
    precision: str


@functools.lru_cache(256)
def choose_tiling(
    products: Products, batch: int, directions: int, dtype: torch.dtype, device: torch.device
) -> Tiling:
    n, gates, size, matrices = products
    width, itemsize, memory = 1 if gates == 1 else 4, dtype.itemsize, shared_memory(device)
    room = multiprocessors(device) // directions
    rows, units = _shape(_SHAPES[width], batch, n, room)
    outputs, whole = units * width, max(ceil_pow2(size), 4 * _LEAST_DEPTH)
    splits = 1 if width > 1 and outputs * rows > _LARGEST_SPLIT else 8
    # float32 is multiplied as two TF32 halves, in three products. That keeps its digits.
    halves, precision = (2, "tf32x3") if dtype == torch.float32 else (1, "ieee")

    vectors = rows * whole * itemsize * (halves if splits == 1 else 1)
    sums = splits * outputs * rows * max(itemsize, 4)
    holds = ceil_div(n, units) <= (room if device.type == "cuda" else 1)
    holds &= matrices * halves * outputs * whole * itemsize + max(vectors, sums) < memory
    if holds:
        stretch = whole
        if splits > 1 and whole * itemsize < 2048 and outputs * rows <= 512:
            splits = 4
    else:
        stretch = min(whole, (256 if splits == 1 else 1024) // itemsize)
        while STAGES * (outputs + rows) * stretch * itemsize > memory:
            stretch //= 2
    splits = min(splits, stretch // _LEAST_DEPTH)
    warps = 8 if splits == 8 or rows * units >= 1024 else 4
    return Tiling(
        rows, units, splits, stretch // splits, holds, warps, vector_width(itemsize, [n]), precision
    )


def _shape(shapes: list[tuple[int, int]], batch: int, n: int, room: int) -> tuple[int, int]:
    """The smallest tile that still gives each tile its own multiprocessor, as a step is mostly latency."""
    least_rows, least_units = shapes[0]
    for rows, units in shapes:
        if ceil_div(batch, rows) * ceil_div(n, units) <= room:
            break
    return min(rows, max(ceil_pow2(batch), least_rows)), min(units, max(ceil_pow2(n), least_units))
