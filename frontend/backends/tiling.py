"""Lay a loop's iteration space over a grid of two-dimensional tiles.

Axes fall into two groups, each flattened: `y`, down a tile, and `x`, across it. A reduction loops
over `x`. Tile shapes come in a few buckets and sizes are arguments, so new sizes seldom compile.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from frontend.backends.guards import guarded_loads
from frontend.compiler import linear
from frontend.compiler.linear import Linear
from frontend.compiler.plan import Count, Load, Loop

# Sizes and strides that are multiples of this are marked so, which lets Triton move 16 bytes at a time.
VECTOR = 8
_REDUCTION_TILE = 2048
_GUARDED_ROWS = 512
_PROGRAMS_A_PROCESSOR = 8
# Each lane of a reduction adds at most this many terms in a row, which bounds its rounding error.
_LONGEST_RUN = 1024


class Dim(NamedTuple):
    size: int
    strides: dict[Linear, int]  # for each form in the loop


class Tiling(NamedTuple):
    y: list[Dim]
    x: list[Dim]
    rows: int
    columns: int
    vectorised: str  # the group whose innermost size is a multiple of VECTOR and contiguous, or ""
    splits: int = 1  # programs that share one reduction

    def programs(self, reduces: bool) -> int:
        across = self.splits if reduces else _blocks(self.x, self.columns)
        return _blocks(self.y, self.rows) * across


def extent(dims: Sequence[Dim]) -> int:
    return math.prod(dim.size for dim in dims)


def _dims(loop: Loop) -> tuple[dict[int, Dim], list[Linear], list[Linear]]:
    """The axes that are longer than one; the forms of the loads; and every form."""
    loads = [value.address.form for value in loop.body if isinstance(value, Load)]
    forms = [*loads, *(value.form for value in loop.body if isinstance(value, Count))]
    forms += [store.address.form for store in loop.stores]
    strides = {form: linear.strides(form, len(loop.shape)) for form in forms}
    dims = {
        axis: Dim(size, {form: by_axis[axis] for form, by_axis in strides.items()})
        for axis, size in enumerate(loop.shape)
        if size > 1
    }
    return dims, loads, forms


def scan_dims(loop: Loop) -> tuple[list[Dim], list[Dim], int]:
    """A scan's lanes, its steps, and how many lanes lie side by side in its result."""
    assert loop.scan is not None
    dims, lead = _dims(loop)[0], loop.stores[0].address.form
    steps = [dims.pop(loop.scan.axis)] if loop.scan.axis in dims else []
    lanes = _collapsed(list(dims.values()), lead)
    return lanes, steps, lanes[-1].size if lanes and lanes[-1].strides[lead] == 1 else 1


def tile(loop: Loop, processors: int) -> Tiling:
    dims, loads, forms = _dims(loop)
    if loop.reduction is None:
        return _tile_map(_collapsed(list(dims.values()), loop.stores[0].address.form), loads)

    def span(form: Linear) -> int:
        return math.prod(dim.size for dim in dims.values() if dim.strides[form])

    lead = max(loads or forms, key=span)
    kept = _collapsed([dim for axis, dim in dims.items() if axis not in loop.reduction.axes], lead)
    reduced = _collapsed([dim for axis, dim in dims.items() if axis in loop.reduction.axes], lead)
    return _tile_reduction(kept, reduced, lead, processors, bool(guarded_loads(loop)))


def _distance(dim: Dim, form: Linear) -> float:
    return abs(dim.strides[form]) or math.inf


def _collapsed(dims: list[Dim], lead: Linear) -> list[Dim]:
    """In the memory order of `lead`, with neighbours merged wherever every form runs straight across them."""
    merged: list[Dim] = []
    for dim in sorted(dims, key=lambda dim: -_distance(dim, lead)):
        if merged and all(
            merged[-1].strides[form] == stride * dim.size for form, stride in dim.strides.items()
        ):
            dim = Dim(merged.pop().size * dim.size, dim.strides)
        merged.append(dim)
    return merged


def _blocks(dims: Sequence[Dim], block: int) -> int:
    return -(-extent(dims) // block)


def _vectorised(name: str, dims: list[Dim]) -> str:
    return name if dims and dims[-1].size % VECTOR == 0 else ""


def _tile_map(dims: list[Dim], loads: list[Linear]) -> Tiling:
    vectorised = _vectorised("x", dims)
    if len(dims) > 1:
        *outer, inner = dims
        for dim in outer:
            # A transposed operand is read along one side of a square tile, and written along the other.
            crosses = any(abs(dim.strides[form]) == 1 < abs(inner.strides[form]) for form in loads)
            if crosses and min(dim.size, inner.size) >= 16:
                return Tiling(
                    [*(other for other in outer if other is not dim), dim], [inner], 32, 32, vectorised
                )
        if not vectorised and inner.size >= 512:  # flattened, it would cost a division for each element
            return Tiling(outer, [inner], 4, 256, "")
    return Tiling([], dims, 1, 1024, vectorised)


def _tile_reduction(
    kept: list[Dim], reduced: list[Dim], lead: Linear, processors: int, guarded: bool
) -> Tiling:
    outputs, terms = extent(kept), extent(reduced)
    if kept and reduced and _distance(kept[-1], lead) < _distance(reduced[-1], lead) and terms > 8:
        rows, vectorised = (4 if outputs <= 4 else 16 if outputs <= 16 else 64), _vectorised("y", kept)
        if guarded and outputs >= _GUARDED_ROWS:  # each term of a tile costs a condition's load
            rows = _GUARDED_ROWS
    else:
        columns = 8 if terms <= 8 else 32 if terms <= 64 else 256 if terms < 2048 else 2048
        rows, vectorised = _REDUCTION_TILE // columns, _vectorised("x", reduced)
    columns = _REDUCTION_TILE // rows
    turns = _blocks(reduced, columns)
    to_fill_the_device = min(_PROGRAMS_A_PROCESSOR * processors // _blocks(kept, rows), turns // 8)
    return Tiling(
        kept, reduced, rows, columns, vectorised, max(to_fill_the_device, -(-turns // _LONGEST_RUN))
    )
