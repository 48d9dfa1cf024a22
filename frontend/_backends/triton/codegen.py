"""Turn a loop into kernels: a map or reductions over two-dimensional tiles, or a scan."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from frontend._backends.dims import extent
from frontend._backends.triton import matrix_entries, private_bins
from frontend._backends.triton.column_sums import added_to_sums, walking
from frontend._backends.triton.drafts import Draft, Temporary
from frontend._backends.triton.reshaping import (
    copies_for,
    split_in_two,
    with_components_unrolled,
    with_copies_of_the_target,
    with_partial_column_sums,
    with_short_axis_unrolled,
)
from frontend._backends.triton.scan_codegen import generate_scan
from frontend._backends.triton.tiling import VECTOR, Tiling, tile, tile_lines, tile_partial_sums
from frontend._backends.triton.writer import Writer, literal
from frontend._compiler.plan import COLUMN_SUM, Count, Load, Nest, Reduce, Store
from frontend._compiler.values import column_sums, is_per_row, is_scaled_product, operands_of, stages
from frontend._core.dtypes import BOOL, is_half, working_dtype
from frontend._core.types import Type
from frontend._ir.host_scans import identity

_TERMS_A_TURN = 4  # the unroll factor of a reduction whose tile is one column wide


def drafts_of(loop: Nest, types: Sequence[Type], processors: int) -> tuple[list[Draft], list[Temporary]]:
    """The kernels that run `loop`, and the temporaries between them."""
    if 0 in loop.shape:
        return [], []
    buffers = _buffers_of(loop, types)
    if loop.scan is not None:
        return generate_scan(loop, buffers, processors)
    is_of_matrices = len({store.address.slot for store in loop.stores}) < len(loop.stores)
    loop = with_components_unrolled(with_short_axis_unrolled(loop))
    tiling, target = tile(loop, processors), buffers[loop.stores[0].address.slot][0]
    joins_stores = is_of_matrices and matrix_entries.can_join_stores(loop.stores, tiling)
    if (loads := matrix_entries.loads_to_join(loop, tiling)) or joins_stores:
        columns = matrix_entries.MATRICES_A_TILE
        tiling = tiling._replace(columns=columns, joins_stores=joins_stores, joined_loads=loads)
        return [_Writer(loop, tiling, buffers).draft()], []
    if tiling.walkers:
        first, second, temporaries = with_partial_column_sums(loop, tiling.x, tiling.walkers)
        tilings = (tiling, tile_partial_sums(second))
    elif tiling.splits > 1:
        first, second, temporaries = split_in_two(loop, tiling.splits)
        tilings = (
            tile(first, processors)._replace(splits=tiling.splits, holds_rows=False),
            tile(second, processors)._replace(splits=1),
        )
    elif (binned := private_bins.with_bins(loop, tiling, target)) is not None:
        programs = private_bins.programs_for(loop, target, processors)
        return [_Writer(loop, binned, buffers).draft()._replace(programs=programs)], []
    elif (copies := copies_for(loop, target)) > 1:
        first, second, temporaries = with_copies_of_the_target(loop, target, copies)
        tilings = (tiling._replace(copies=copies), tile(second, processors)._replace(splits=1))
    else:
        return [_Writer(loop, tiling, buffers).draft()], []
    buffers |= {~number: temporary[:2] for number, temporary in enumerate(temporaries)}
    return [_Writer(part, how, buffers).draft() for part, how in zip((first, second), tilings)], temporaries


def on_lines(loop: Nest, types: Sequence[Type]) -> Draft:
    """The draft for a member of a bundle `BY_LINES`."""
    return _Writer(loop, tile_lines(loop), _buffers_of(loop, types)).draft()


def _buffers_of(loop: Nest, types: Sequence[Type]) -> dict[int, tuple[int, np.dtype]]:
    slots = {value.address.slot for value in loop.body if isinstance(value, Load)}
    slots |= {store.address.slot for store in loop.stores}
    return {slot: (types[slot].size, types[slot].dtype) for slot in slots}


class _Writer(Writer):
    def __init__(self, loop: Nest, tiling: Tiling, buffers: Mapping[int, tuple[int, np.dtype]]) -> None:
        groups = {"y": tiling.y, "x": tiling.x}
        super().__init__(loop, groups, tiling.vectorised, VECTOR, buffers, extent(tiling.y) * tiling.splits)
        self._tiling, self._tile = tiling, f"[{tiling.rows}, {tiling.columns}]"

    def draft(self) -> Draft:
        tiling, reduces = self._tiling, bool(self._loop.reduced)
        for group in "yx":
            self._before.append(
                f"n{group} = {self._size(extent(self._groups[group]), group == tiling.vectorised)}"
            )
        across = f"tl.cdiv(nx, {tiling.columns})"
        if reduces:
            across = "1" if tiling.splits == 1 else self._size(tiling.splits)
        program = "walker" if tiling.walkers else "program"
        self._before += [f"across = {across}", f"{program} = pid.to({self._index})"]
        if tiling.y or reduces:
            self._before.append(
                f"y = program // across * {tiling.rows} + tl.arange(0, {tiling.rows})[:, None]"
            )
            self._before.append("yin = y < ny")
            self._split_group("y", self._before)
        if reduces and tiling.columns == 1:
            self._masked = {"y"}
            self._inside.append(f"x = tl.cast(start, {self._index})")
        else:
            first = f"program{' % across' if tiling.y else ''} * {tiling.columns}"
            if reduces:
                first = "0" if tiling.holds_rows else "start"
            self._inside += [f"x = {first} + tl.arange(0, {tiling.columns})[None, :]", "xin = x < nx"]
            if tiling.holds_rows:
                self._inside.insert(1, f"x = x.to({self._index})")
        self._split_group("x", self._inside)
        definitions = self._define_all(range(len(self._loop.body)))
        for places in tiling.joined_loads:
            self._join_loads(places, definitions)
        if tiling.joins_stores:
            lead = self._loop.stores[0]
            stores = {lead: matrix_entries.joined_store(self._loop.stores, self._pointer(lead.address)[0])}
        else:
            stores = {store: self._store(store) for store in self._loop.stores}
        if reduces and not tiling.holds_rows:
            lines = self._in_passes(definitions, stores)
        else:
            lines = self._at_once(definitions, stores)
        if slots := [store.address.slot for store in column_sums(stores)]:
            temporaries = [(slot, self._pointer_to(slot), self._buffers[slot][1].name) for slot in slots]
            lines = walking(lines, tiling, temporaries)
        if tiling.has_bins:
            slot = self._loop.stores[0].address.slot
            sizes = self._buffers[slot][0], tiling.copies, tiling.programs(False)
            lines = private_bins.around(lines, self._pointer_to(slot), *map(self._size, sizes))
        draft = self._drafted(lines, tiling.programs(reduces), {"num_warps": tiling.warps})
        return draft._replace(head=draft.head + private_bins.HEADER) if tiling.has_bins else draft

    def _join_loads(self, places: Sequence[int], definitions: list[str]) -> None:
        lead = self._loop.body[places[0]]
        assert isinstance(lead, Load)
        buffer = self._pointer_to(lead.address.slot)
        for place in places:
            definitions[place] = ""
        definitions[places[0]] = matrix_entries.joined_loads(places, buffer, lead.dtype.itemsize)

    def _store(self, store: Store) -> str:
        if store.mode == COLUMN_SUM:
            return added_to_sums(store.address.slot, f"v{store.value}")
        pointer, varies = self._pointer(store.address)
        everywhere = {"y", "x"} if self._tiling.y else {"x"}
        if self._is_per_row(store):
            everywhere = {"y"}
            if store.address.slot < 0:
                pointer = self._offset_by(
                    self._buffers[store.address.slot][1], pointer, "program % across * ny"
                )
            pointer += " + y" * (not varies)
        elif (copies := self._tiling.copies) > 1 and not self._tiling.has_bins:
            pointer += f" + (x + program) % {copies} * {self._size(self._buffers[~0][0] // copies)}"
            pointer += f" + tl.zeros({self._tile}, tl.int32)"
        elif varies != everywhere:
            pointer += f" + tl.zeros({self._tile}, tl.int32)"
        mask = self._mask(everywhere) + ("" if store.condition is None else f" & v{store.condition}")
        if self._tiling.has_bins:
            return f"bx.add(bins, copies, x, {pointer.partition(' + ')[2]}, v{store.value}, {mask})"
        return self._stored(store, pointer, mask)

    def _is_per_row(self, store: Store) -> bool:
        return bool(self._loop.reduced) and is_per_row(store.address, self._loop.reduced)

    def _barrier(self, stores: Iterable[Store]) -> list[str]:
        """A barrier, if the stores may overwrite what other warps have not loaded yet.

        Every warp of a row loads that row's own operands. And a load that serves another output may be
        spread over the warps otherwise than this store is.
        """
        loaded = {value.address.slot for value in self._loop.body if isinstance(value, Load)}
        is_shared = len(self._loop.stores) > 1 or any(x.dtype.kind == "c" for x in self._loop.body)
        overwrites = any(s.address.slot in loaded and (is_shared or self._is_per_row(s)) for s in stores)
        return ["tl.debug_barrier()"] * overwrites

    def _at_once(self, definitions: list[str], stores: dict[Store, str]) -> list[str]:
        """The kernel's lines if it needs no loop: for a map, or for rows that fit one tile."""
        lines = self._before + self._inside
        for place, value in enumerate(self._loop.body):
            if isinstance(value, Reduce):
                start, turn, finish = self._reduction(place, value)
                lines += [*start, turn, finish]
            else:
                lines.append(definitions[place])
        return [*lines, *self._barrier(stores), *stores.values()]

    def _in_passes(self, definitions: list[str], stores: dict[Store, str]) -> list[str]:
        """One loop over the row for each stage. What varies along the row is computed again in each."""
        body, stage = self._loop.body, stages(self._loop.body)
        along = [store for store in stores if not self._is_per_row(store)]
        # Stores along the row wait for the last pass, as they may overwrite what earlier passes read.
        last = max([max(stage) - 1, *(stage[store.value] for store in along)])
        lines = list(self._before)
        for now in range(max(stage) + 1):
            lines += [
                definitions[place]
                for place, value in enumerate(body)
                if stage[place] == now and "x" not in self._varies[place] and not isinstance(value, Reduce)
            ]
            due = {i: x for i, x in enumerate(body) if isinstance(x, Reduce) and stage[i] == now + 1}
            storing = along if now == last else []
            if not due and not storing:
                continue
            parts = [self._reduction(place, value) for place, value in due.items()]
            roots = [*(i for value in due.values() for i in value.operands), *(s.value for s in storing)]
            inside = [*self._inside, *(definitions[place] for place in self._along_row(roots))]
            inside += [
                *(turn for _, turn, _ in parts),
                *self._barrier(storing),
                *(stores[s] for s in storing),
            ]
            lines += [*(line for start, _, _ in parts for line in start), self._loop_line()]
            lines += [*(f"    {line}" for line in inside), *(finish for _, _, finish in parts)]
        # The latest value first: otherwise Triton 3.6 may fail with "operand does not dominate this use".
        per_row = sorted((store for store in stores if store not in along), key=lambda store: -store.value)
        return [*lines, *self._barrier(per_row), *(stores[store] for store in per_row)]

    def _loop_line(self) -> str:
        columns = self._tiling.columns
        bounds = f"program % across * {columns}, nx, across * {columns}"
        if columns == 1:
            return f"for start in tl.range({bounds}, loop_unroll_factor={_TERMS_A_TURN}):"
        return f"for start in range({bounds}):"

    def _along_row(self, roots: Iterable[int]) -> list[int]:
        """The values that `roots` depend on and that vary along the row, in order."""
        found, stack = set(), list(roots)
        while stack:
            place = stack.pop()
            if place not in found and "x" in self._varies[place]:
                found.add(place)
                stack += (*operands_of(self._loop.body[place]), *self._guards.get(place, ())[:1])
        return sorted(found)

    def _reduction(self, place: int, reduction: Reduce) -> tuple[list[str], str, str]:
        """The lines that start a reduction, that add a tile to it, and that finish it across the lanes."""
        if is_scaled_product(reduction):
            return self._scaled_product(place, reduction)
        body, name, inside = self._loop.body, reduction.name.removeprefix("arg"), self._mask({"x"})
        dtype = working_dtype(body[reduction.operands[0]].dtype)
        # Booleans are reduced as int8, which Triton can shuffle.
        value = f"v{reduction.operands[0]}" + ".to(tl.int8)" * (dtype == BOOL)
        total, lanes = f"total{place}", "int8" if dtype == BOOL else dtype.name
        start = [f"{total} = tl.full({self._tile}, {literal(identity(name, dtype))}, tl.{lanes})"]
        if name == reduction.name:
            added = value if self._tiling.holds_rows else f"rx.{name}_step({total}, {value})"
            turn = f"{total} = {added if inside == 'True' else f'tl.where(xin, {added}, {total})'}"
            result = f"rx.{name}_finish({total})"
        else:
            best, position = f"best{place}", reduction.operands[1]
            width = self._index if isinstance(body[position], Count) else "tl.int64"
            nowhere = 2 ** (int(width[-2:]) - 1) - 1
            start.append(f"{best} = tl.full({self._tile}, {nowhere}, {width})")
            candidate = f"{value}, v{position}.to({width}), {inside}"
            turn = f"{total}, {best} = rx.pick_step({total}, {best}, {candidate}, {name == 'max'})"
            result = f"rx.pick_finish({total}, {best}, {nowhere}, {name == 'max'})"
        rounding = " != 0" if reduction.dtype == BOOL else f".to(tl.{reduction.dtype.name})"
        return (
            start,
            turn,
            f"v{place} = {result}[:, None]{rounding}" + ".to(tl.float32)" * is_half(reduction.dtype),
        )

    def _scaled_product(self, place: int, reduction: Reduce) -> tuple[list[str], str, str]:
        """As `_reduction`, for a product of floats.

        A partial result is stored as a complex number, whose parts are its fraction and its exponent.
        """
        value, total, exponent = f"v{reduction.operands[0]}", f"total{place}", f"exponent{place}"
        is_partial = self._loop.body[reduction.operands[0]].dtype.kind == "c"
        factor, inside = f"factor{place}", self._mask({"x"})
        start = [
            f"{total} = tl.full({self._tile}, 1.0, tl.float64)",
            f"{exponent} = tl.zeros({self._tile}, tl.{'float64' if is_partial else 'int32'})",
        ]
        kept = f"tl.where({inside}, {factor}[0], 1.0), tl.where({inside}, {factor}[1], 0)"
        turn = f"{factor} = {value if is_partial else f'rx.scaled({value})'}"
        turn += f"; {total}, {exponent} = rx.scaled_step({total}, {exponent}, {kept})"
        result = f"{total}[:, None], {exponent}[:, None]"
        if reduction.dtype.kind != "c":
            result = f"rx.unscaled({result}).to(tl.{working_dtype(reduction.dtype).name})"
            result += f".to(tl.{reduction.dtype.name}).to(tl.float32)" * is_half(reduction.dtype)
        return (
            start,
            turn,
            f"{total}, {exponent} = rx.scaled_finish({total}, {exponent}); v{place} = {result}",
        )
