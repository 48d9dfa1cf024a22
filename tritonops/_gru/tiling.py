"""Tile shapes for the GRU."""

from dataclasses import dataclass

from tritonops.runtime.devices import ceil_div, ceil_pow2


@dataclass(frozen=True)
class Tiling:
    rows: int
    columns: int
    depth: int  # how much of a product's inner axis is taken at once
    warps: int
    splits: int
    stages: int
    vector: int  # the number of units is a multiple of this
    loops: bool  # there are more units than `depth`

    def tiles(self, batch: int, n: int) -> int:
        return ceil_div(batch, self.rows) * ceil_div(n, self.columns)


def gru_tiling(batch: int, n: int, itemsize: int, processors: int) -> Tiling:
    """A phase is mostly latency, so tiles are as small as gives every processor one. Measured on an H200."""
    outputs = ceil_div(batch * n, processors)  # for each processor
    if outputs <= 128:
        rows = min(max(ceil_pow2(batch), 2), 8)
        columns, depth = 64 // max(rows, 4), 32 if n <= 32 else 1024 // itemsize
        warps, shares_sums = 4 if n <= 32 else 8, True
    else:
        rows, columns = (16, 16) if outputs <= 512 else (32, 32) if outputs <= 1024 else (64, 32)
        depth, warps, shares_sums = 64 if rows == 16 else 32, 4 if rows < 64 else 8, False
    return Tiling(rows, columns, depth, warps, shares_sums, 4 if n % 4 == 0 else 1, n > depth)
