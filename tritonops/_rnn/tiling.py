"""Tile shapes for the persistent recurrent kernels."""

from dataclasses import dataclass
from typing import NamedTuple

import torch

from tritonops.runtime.devices import ceil_div, ceil_pow2, multiprocessors, vector_width

COUNTER_SPACING = 16  # int64 to a cache line


class Products(NamedTuple):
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
    holds: bool
    warps: int
    stages: int
    vector: int  # the number of units is a multiple of this
    precision: str


def choose_tiling(
    products: Products, batch: int, directions: int, dtype: torch.dtype, device: torch.device
) -> Tiling:
    n = products.n
    holds = n <= 16
    return Tiling(
        8,
        16,
        4,
        16,
        holds,
        4,
        3,
        vector_width(dtype.itemsize, [n]),
        "tf32x3" if dtype == torch.float32 else "ieee",
    )
