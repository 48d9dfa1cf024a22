"""Wrap the code for one tile of rows in a loop over many tiles, which keeps running sums of the columns."""

import re
from collections.abc import Sequence

from frontend._backends.triton.tiling import Tiling

_TILES_IN_FLIGHT = 3


def added_to_sums(slot: int, value: str) -> str:
    return f"sums{~slot} += tl.where(xin & yin, {value}, 0.0)"


def walking(lines: list[str], tiling: Tiling, temporaries: Sequence[tuple[int, str, str]]) -> list[str]:
    """The whole kernel. In `lines`, `program` numbers the tile. A temporary is (slot, pointer, dtype)."""
    once, each_time = _split_by_need(lines, {"program", *(f"sums{~slot}" for slot, _, _ in temporaries)})
    tile, tiles = f"[{tiling.rows}, {tiling.columns}]", f"tl.cdiv(ny, {tiling.rows})"
    return [
        *once,
        *(f"sums{~slot} = tl.zeros({tile}, tl.{dtype})" for slot, _, dtype in temporaries),
        f"for program in tl.range(walker, {tiles}, tl.num_programs(0), num_stages={_TILES_IN_FLIGHT}):",
        *(f"    {line}" for line in each_time),
        f"places = tl.arange(0, {tiling.columns})",
        *(
            f"tl.store({pointer} + walker * nx + places, tl.sum(sums{~slot}, 0), mask=places < nx)"
            for slot, pointer, _ in temporaries
        ),
    ]


def _split_by_need(lines: list[str], changing: set[str]) -> tuple[list[str], list[str]]:
    """The loop-invariant assignments, and the other lines. Triton itself hoists no load past a store."""
    parsed = [(line, set(re.findall(r"\w+", line)), re.match(r"([\w, ]+) = ", line)) for line in lines]
    for _, names, assignment in parsed:
        if assignment and names & changing:
            changing.update(assignment[1].split(", "))
    fixed = [bool(assignment) and not names & changing for _, names, assignment in parsed]
    return [x for x, keep in zip(lines, fixed) if keep], [x for x, keep in zip(lines, fixed) if not keep]
