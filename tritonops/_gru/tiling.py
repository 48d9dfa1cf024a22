"""Tile shapes for the GRU."""

from dataclasses import dataclass

from tritonops.runtime.devices import ceil_div


@dataclass(frozen=True)
class Tiling:
    rows: int
    columns: int
    splits: int  # a small tile has too few outputs for its threads, so they share each sum
    depth: int  # how much of the inner axis a split takes at once
    warps: int
    vector: int  # the number of units is a multiple of this
    loops: bool  # there are more units than the splits take at once

    def tiles(self, batch: int, n: int) -> int:
        return ceil_div(batch, self.rows) * ceil_div(n, self.columns)


def gru_tiling(batch: int, n: int, itemsize: int, processors: int) -> Tiling:
    """A phase is mostly latency, so tiles are as small as gives every processor one. Measured on an H200."""
    outputs = ceil_div(batch * n, processors)  # for each processor
    if outputs <= 128:
        rows, columns, splits, depth = 4, 16, 2 if n <= 32 else 4 if n <= 64 else 64 // itemsize, 16
    elif outputs <= 512:
        rows, columns, splits, depth = 16, 16, 1, 256 // itemsize
    else:
        rows, columns, splits, depth = 32 if outputs <= 1024 else 64, 32, 1, 128 // itemsize
    vector = 4 if n % 4 == 0 else 1
    return Tiling(rows, columns, splits, depth, 8 if rows == 64 else 4, vector, n > splits * depth)
