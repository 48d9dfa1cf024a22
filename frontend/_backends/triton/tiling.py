"""Lay a loop's iteration space over a grid of two-dimensional tiles.

Axes fall into two groups, each flattened: `y`, down a tile, and `x`, across it. A reduction loops
over `x`, unless a row fits. Sizes are arguments, and small loops share a few tiles, so few sizes compile.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from frontend._backends.dims import Dim, collapsed, distance, extent, long_axes, map_dims, merged
from frontend._backends.triton.unread_rows import guarded_loads
from frontend._compiler.fusion import SMALL_LOOP
from frontend._compiler.linear import Linear
from frontend._compiler.plan import Load, Nest, Reduce, Value, Within
from frontend._compiler.sizes import hint, is_multiple, is_symbolic
from frontend._compiler.values import column_sums, is_scaled_product, needs_whole_rows
from frontend._core.dtypes import COMPLEX128, FLOAT64
from tritonops.runtime.devices import ceil_pow2

# Sizes and strides that are multiples of this are marked so, which lets Triton move 16 bytes at a time.
VECTOR = 8
_MAP_TILE, _UNALIGNED_TILE = 1024, (4, 256)
_WIDE_MAP_TILE, _WIDE_UNALIGNED_TILE = 512, (2, 256)  # a float64 takes two registers
_HEAVY_BODY, _HEAVY_TILE = 96, 256  # with more values, a thread takes fewer elements, to spare registers
_HEAVY_REDUCTION, _HEAVY_REDUCTION_TILE = 20, 1024
_REDUCTION_TILE, _SMALL_TILE, _LONG_ROW_TILE = 2048, 1024, 8192
_ELEMENTS_A_WARP = 512
_MOST_BYTES_HELD = 2**17  # of one row's loads: half a multiprocessor's registers
_LINES_TILE, _SWEEPS_A_PROCESSOR = 128, 4
_PAIR_ROWS, _PAIR_WARPS = 512, 4
_GUARDED_ROWS = 512
_PROGRAMS_A_PROCESSOR = 8
# For kernels with column sums. Every warp of a row repeats that row's scalar work, so a row gets few warps.
_COLUMNS_A_WARP, _WALKED_A_WARP, _WALKING_WARPS_A_PROCESSOR = 256, 512, 16
_PARTIAL_SUMS_TILE = (8, 512)
# Each lane of a reduction adds at most this many terms in a row, which bounds its rounding error.
_LONGEST_RUN = 1024


class Tiling(NamedTuple):
    y: list[Dim]
    x: list[Dim]
    rows: int
    columns: int
    vectorised: str  # the group whose innermost size is a multiple of VECTOR and contiguous, or ""
    splits: int = 1  # programs that share one reduction
    warps: int = 4
    holds_rows: bool = False  # a tile is as wide as a row, so no loop is needed
    copies: int = 1  # of a scatter's target, so that its atomics seldom meet
    has_bins: bool = False  # the copies are each program's own, in shared memory
    joins_stores: bool = False  # a tiny matrix's entries are stored at once
    joined_loads: tuple[tuple[int, ...], ...] = ()  # for each tiny matrix, the loads that become vectors
    walkers: int = 0  # programs that share all the rows, each with running sums of the columns

    def programs(self, reduces: bool) -> int:
        if self.walkers:
            return self.walkers
        across = self.splits if reduces else _blocks(self.x, self.columns)
        return _blocks(self.y, self.rows) * across


def tile(loop: Nest, processors: int) -> Tiling:
    dims, loads, forms = long_axes(loop)
    if not loop.reduced:
        return _tile_map(map_dims(loop), loads, loop.body)

    def span(form: Linear) -> int:
        return math.prod(hint(dim.size) for dim in dims.values() if hint(dim.strides[form]))

    lead = max([*loads, *(store.address.form for store in loop.stores)] if loads else forms, key=span)
    kept = collapsed([dim for axis, dim in dims.items() if axis not in loop.reduced], lead)
    reduced = collapsed([dim for axis, dim in dims.items() if axis in loop.reduced], lead)
    if column_sums(loop.stores):
        return _tile_column_sums(kept, reduced, processors)
    tiling = _tile_reduction(loop, kept, reduced, lead)
    if tiling.holds_rows or needs_whole_rows(loop.body, loop.stores, loop.reduced):
        return tiling
    turns, tiles = hint(_blocks(reduced, tiling.columns)), hint(_blocks(kept, tiling.rows))
    to_fill_the_device = min(_PROGRAMS_A_PROCESSOR * processors // tiles, turns // 8)
    return tiling._replace(splits=max(to_fill_the_device, -(-turns // _LONGEST_RUN)))


def tile_lines(loop: Nest) -> Tiling:
    """A flat tiling in axis order, so that loops of one shape give each program the same iterations."""
    return Tiling([], merged(long_axes(loop)[0].values()), 1, _LINES_TILE, "")


def resident_programs(loop: Nest, processors: int) -> int | None:
    """A cap on the grid of a strided sweep, so that its cache lines last until they are reused, or None."""
    dims = tile_lines(loop).x
    most = _SWEEPS_A_PROCESSOR * processors
    is_across = bool(dims) and any(abs(hint(stride)) > 1 for stride in dims[-1].strides.values())
    return most if is_across and hint(_blocks(dims, _LINES_TILE)) > most else None


def _blocks(dims: Sequence[Dim], block: int) -> int:
    return (extent(dims) + (block - 1)) // block


def _holds(columns: int, terms: int) -> bool:
    """Whether a tile is as wide as a row. With symbols, only the answer yes leaves a guard."""
    return hint(terms) <= columns and terms <= columns


def _vectorised(name: str, dims: list[Dim]) -> str:
    return name if dims and is_multiple(dims[-1].size, VECTOR) else ""


def _tile_map(dims: list[Dim], loads: list[Linear], body: Sequence[Value]) -> Tiling:
    # With bounds, loads are shifted against the stores, and must not be spread over the threads as vectors.
    has_bounds = any(isinstance(value, Within) for value in body)
    is_wide = any(value.dtype in (FLOAT64, COMPLEX128) for value in body)
    vectorised = "" if has_bounds else _vectorised("x", dims)
    if len(dims) > 1:
        *outer, inner = dims
        for dim in outer:
            # A transposed operand is read along one side of a square tile, and written along the other.
            crosses = any(distance(dim, form) == 1 < abs(hint(inner.strides[form])) for form in loads)
            if crosses and min(hint(dim.size), hint(inner.size)) >= 16:
                return Tiling(
                    [*(other for other in outer if other is not dim), dim], [inner], 32, 32, vectorised
                )
        if not vectorised and hint(inner.size) >= 512:  # flattened, it would cost a division for each element
            return Tiling(outer, [inner], *(_WIDE_UNALIGNED_TILE if is_wide else _UNALIGNED_TILE), "")
    columns = _HEAVY_TILE if len(body) > _HEAVY_BODY else _WIDE_MAP_TILE if is_wide else _MAP_TILE
    return Tiling([], dims, 1, columns, vectorised)


def _tile_column_sums(kept: list[Dim], reduced: list[Dim], processors: int) -> Tiling:
    columns = ceil_pow2(hint(extent(reduced)))
    holds_rows = _holds(columns, extent(reduced))
    warps = min(max(columns // _COLUMNS_A_WARP, 1), 8)
    rows = max(warps * _WALKED_A_WARP // columns, 1)
    tiles = hint(_blocks(kept, rows))
    to_fill_the_device = min(_WALKING_WARPS_A_PROCESSOR * processors // warps, tiles // 4)
    walkers = max(to_fill_the_device, -(-tiles // _LONGEST_RUN))
    return Tiling(
        kept, reduced, rows, columns, _vectorised("x", reduced), 1, warps, holds_rows, walkers=walkers
    )


def tile_partial_sums(loop: Nest) -> Tiling:
    """The tiling that adds up partial column sums. They are too short to split, so its tiles are narrow."""
    dims, (lead, *_), _ = long_axes(loop)
    down = [dims.pop(0)] if 0 in dims else []
    return Tiling(collapsed(list(dims.values()), lead), down, *_PARTIAL_SUMS_TILE, "")


def _columns_for_registers(body: Sequence[Value]) -> int:
    """The width of a long row's tile. With over 64 registers a thread, not all programs are resident."""
    reductions = [value for value in body if isinstance(value, Reduce)]
    totals = {(value.name.removeprefix("arg"), value.operands[0]) for value in reductions}
    has_pair = any(len(value.operands) > 1 or is_scaled_product(value) for value in reductions)
    has_several = len(totals) > 1 and any(value.dtype in (FLOAT64, COMPLEX128) for value in body)
    if has_pair or has_several or len(body) > _HEAVY_REDUCTION:
        return _HEAVY_REDUCTION_TILE // (2 if has_pair and has_several else 1)
    return _REDUCTION_TILE


def _tile_reduction(loop: Nest, kept: list[Dim], reduced: list[Dim], lead: Linear) -> Tiling:
    length = extent(reduced)
    outputs, terms = hint(extent(kept)), hint(length)
    is_small = outputs * terms <= SMALL_LOOP
    accesses = [(value.address, value.dtype.itemsize) for value in loop.body if isinstance(value, Load)]
    accesses += [(store.address, 0) for store in loop.stores]
    in_full = [
        itemsize
        for address, itemsize in accesses
        if address.indirect
        or all(any(hint(dim.strides[address.form]) for dim in dims) for dims in (kept, reduced))
    ]
    if not (is_small or in_full) and outputs >= _PAIR_ROWS:
        # An all-pairs loop. A thread keeps its rows' operands, and all threads take one term at a time.
        return Tiling(kept, reduced, _PAIR_ROWS, 1, "", warps=_PAIR_WARPS)

    if kept and distance(kept[-1], lead) < distance(reduced[-1], lead) and (terms > 8 or not is_small):
        # A small loop takes as long as one program does, so it gets more programs and fewer turns.
        rows = 4 if outputs <= 4 else 16 if outputs <= 16 or (is_small and terms > 32) else 64
        if outputs >= _GUARDED_ROWS and guarded_loads(loop):  # each term of a tile costs a condition's load
            rows = _GUARDED_ROWS
        if is_small:
            return Tiling(kept, reduced, rows, _REDUCTION_TILE // rows, "")
        columns = min(_REDUCTION_TILE // rows, ceil_pow2(terms))
        vectorised = _vectorised("y", kept)
        return Tiling(
            kept,
            reduced,
            _REDUCTION_TILE // columns,
            columns,
            vectorised,
            holds_rows=_holds(columns, length),
        )

    if is_small:
        columns = _SMALL_TILE if not kept or terms > 512 else 128 if terms > 32 else 32
        holds_rows = columns == 32 and not is_symbolic(length)
        return Tiling(kept, reduced, _SMALL_TILE // columns, columns, "", holds_rows=holds_rows)
    columns = _REDUCTION_TILE
    if needs_whole_rows(loop.body, loop.stores, loop.reduced):
        fits = ceil_pow2(terms) * max(sum(max(size, 4) for size in in_full if size), 8) <= _MOST_BYTES_HELD
        columns = ceil_pow2(terms) if fits else _LONG_ROW_TILE // (2 if len(in_full) > 2 else 1)
    elif (fewer := _columns_for_registers(loop.body)) < columns < terms:
        return Tiling(kept, reduced, 1, fewer, _vectorised("x", reduced))
    columns = min(columns, ceil_pow2(terms))
    rows = max(_REDUCTION_TILE // columns, 1) if kept else 1
    warps = min(max(rows * columns // _ELEMENTS_A_WARP, 1), 16)
    return Tiling(
        kept,
        reduced,
        rows,
        columns,
        _vectorised("x", reduced),
        1,
        warps,
        _holds(columns, length),
    )
