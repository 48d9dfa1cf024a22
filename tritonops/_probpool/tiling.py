"""How a pool's units are taken in steps: one unit a step with channels last, else a piece of a row."""

from dataclasses import dataclass

from tritonops._pool.tiling import Tile, tile_for
from tritonops.runtime.devices import ceil_div, ceil_pow2
from tritonops.runtime.shapes import Shape

_MOST_IN_REGISTERS = 36
_STEPS_A_TURN = 8


@dataclass(frozen=True)
class Pool:
    rows: int
    columns: int
    steps_a_row: int
    steps: int
    chunk: int  # steps that are loaded together. If that is all of them, each unit is loaded once


def tiling_for(pool: Shape, channels: int | None, vector: int, wide: bool) -> tuple[Pool, Tile]:
    """`channels` is None in planes."""
    # With three columns, a thread to a pool beats lanes side by side, whose loads could not be vectors.
    across = min(ceil_pow2(pool[1]), 32) if channels is None and pool[1] not in (1, 3) else 1
    steps_a_row = ceil_div(pool[1], across)
    steps = pool[0] * steps_a_row
    chunk = steps if steps <= _MOST_IN_REGISTERS else _STEPS_A_TURN
    if channels is None:
        lanes = max(128 * vector // across, 256 // (pool[0] * pool[1]), 1)
        tile = tile_for(2, None, across, vector, wide, ceil_pow2(lanes))
    else:
        tile = tile_for(2, channels, 1, vector, wide, 128)
    return Pool(pool[0], pool[1], steps_a_row, steps, chunk), tile


def widest_vector(pool: Shape) -> int:
    """The channels of a thread. It holds each one's units in registers, so large pools allow few."""
    units = pool[0] * pool[1]
    return 8 if units <= 4 else 4 if units <= 9 or units > _MOST_IN_REGISTERS else 2 if units <= 25 else 1
