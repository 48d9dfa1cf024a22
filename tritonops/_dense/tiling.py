"""Tile shapes for the dense kernels."""

from typing import NamedTuple

from tritonops.runtime.devices import ceil_div, ceil_pow2


class Tiling(NamedTuple):
    rows: int
    columns: int
    warps: int
    splits: int = 1


def gemv_tiling(M: int, K: int, row_major: bool, itemsize: int, aligned: bool, processors: int) -> Tiling:
    inner = min(ceil_pow2(K if row_major else M), 512)
    rows, columns = (4096 // inner, inner) if row_major else (inner, 4096 // inner)
    splits = max(1, min(8 * processors // ceil_div(M, rows), ceil_div(K, columns) // 4))
    return Tiling(rows, columns, 4, splits)


def outer_tiling(N: int, itemsize: int, aligned: bool, accumulate: bool) -> Tiling:
    inner = min(ceil_pow2(N), 1024)
    return Tiling(4096 // inner, inner, 4)
