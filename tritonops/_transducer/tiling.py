"""Block shapes for the transducer's kernels. There are few buckets, so that all sizes share few kernels."""

from typing import NamedTuple

STRIP = 32  # the columns of one warp in the recursion
SHARES_BLOCK, SHARES_WARPS = 1024, 8


class RowTiling(NamedTuple):
    rows: int
    lanes: int  # threads side by side in a row, each with one vector
    chunks: int  # vectors of a row that a thread has in flight
    warps: int


class RecursionTiling(NamedTuple):
    strips: int  # a warp each; longer targets take several sweeps
    unroll: int  # steps loaded ahead, and steps between two barriers


def row_tiling(vectors: int) -> RowTiling:
    """For both passes over the logits, whose rows are `vectors` long."""
    if vectors <= 8:
        return RowTiling(64, 4, 2, 4)
    return RowTiling(32, 8, 4, 4) if vectors <= 64 else RowTiling(8, 16, 8, 4)


def recursion_tiling(columns: int, double: bool) -> RecursionTiling:
    # A multiprocessor runs four warps at once, so fewer would be no faster.
    strips = 4 if columns <= 4 * STRIP else 8 if columns <= 8 * STRIP else 16
    return RecursionTiling(strips, 2 if double else 8 if strips < 16 else 4)
