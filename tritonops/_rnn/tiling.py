"""Tile shapes for the persistent recurrent kernels. Measured on an H200."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import torch

from tritonops.runtime.devices import ceil_div, ceil_pow2, multiprocessors, shared_memory, vector_width

COUNTER_SPACING = 16  # int64 to a cache line
_LEAST_DEPTH = 16  # of a product on the tensor cores
_LARGEST_TILE = 1024  # rows times units: more would not fit in registers


class Products(NamedTuple):
    """What a step multiplies by: `count` matrices of (gates * n, size)."""

    n: int
    gates: int
    size: int
    count: int = 1


@dataclass(frozen=True)
class Tiling:
    rows: int
    units: int
    splits: int  # a small tile has too few outputs for its warps, so they share each sum
    depth: int  # how much of the inner axis a split takes at once
    holds: bool  # a program keeps its weights in shared memory
    warps: int
    stages: int
    vector: int  # the number of units is a multiple of this
    precision: str


@functools.lru_cache(256)
def choose_tiling(
    products: Products, batch: int, directions: int, dtype: torch.dtype, device: torch.device
) -> Tiling:
    """A step is mostly latency, so tiles are as small as gives every processor one."""
    n, gates, size, count = products
    width, room = 1 if gates == 1 else 4, multiprocessors(device) // directions
    rows, units = 8, 16 if gates == 1 else 8
    while ceil_div(batch, rows) * ceil_div(n, units) > room and rows * units < _LARGEST_TILE:
        if rows < batch and (rows < units * width or units >= n):
            rows *= 2
        else:
            units *= 2
    outputs, itemsize, memory = units * width, dtype.itemsize, shared_memory(device)
    # float32 is multiplied as two TF32 halves, in three products. That keeps its digits.
    halves, precision = (2, "tf32x3") if dtype == torch.float32 else (1, "ieee")
    whole = max(ceil_pow2(size), 4 * _LEAST_DEPTH)
    splits = 1 if outputs * rows > 1024 else 8 if whole * itemsize >= 2048 else 4
    warps = 8 if splits == 8 or rows * units >= 1024 else 4
    scratch = max(rows * whole * itemsize * (halves if splits == 1 else 1), splits * outputs * rows * 8)
    holds = ceil_div(n, units) <= (room if device.type == "cuda" else 1)
    holds &= count * halves * outputs * whole * itemsize + scratch < memory
    depth = whole // splits if holds else max(256 // itemsize // splits, _LEAST_DEPTH)
    return Tiling(rows, units, splits, depth, holds, warps, 3, vector_width(itemsize, [n]), precision)
