"""How a pool's units are taken in steps: one unit a step with channels last, else a piece of a row."""

from dataclasses import dataclass

from tritonops._pool.tiling import Tile, tile_for
from tritonops.runtime.devices import ceil_div, ceil_pow2
from tritonops.runtime.shapes import Shape

_MOST_IN_REGISTERS = 25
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
    across = min(ceil_pow2(pool[1]), 32) if channels is None else 1
    steps_a_row = ceil_div(pool[1], across)
    steps = pool[0] * steps_a_row
    chunk = steps if steps <= _MOST_IN_REGISTERS else _STEPS_A_TURN
    if channels is None:
        lanes = max(128 * vector // across, 256 // (across * pool[0]), 1)
        tile = tile_for(2, None, across, vector, wide, ceil_pow2(lanes))
    else:
        tile = tile_for(2, channels, 1, vector, wide, 128)
    return Pool(pool[0], pool[1], steps_a_row, steps, chunk), tile


def widest_vector(pool: Shape) -> int:
    """A thread holds all units of its channels, so large pools leave room for few of those."""
    return 8 if pool[0] * pool[1] <= 4 else 4 if pool[0] * pool[1] <= 9 else 2
