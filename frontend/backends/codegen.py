"""Turn a loop into kernels: a map or a reduction over two-dimensional tiles, or a scan."""

from collections.abc import Mapping, Sequence

import numpy as np

from frontend.backends.scan_codegen import generate_scan
from frontend.backends.tiling import VECTOR, Tiling, extent, tile
from frontend.backends.writer import HEADER, Kernel, Writer, literal, mask_of
from frontend.compiler import linear
from frontend.compiler.plan import Address, Load, Loop, Reduction, Store
from frontend.graph.dtypes import BOOL, INT64, working_dtype
from frontend.graph.host_scans import identity
from frontend.graph.types import Type


def generate(
    loop: Loop, types: Sequence[Type], processors: int
) -> tuple[list[Kernel], list[tuple[int, np.dtype]]]:
    """The kernels that run `loop`, and the size and dtype of each temporary between them."""
    if 0 in loop.shape:
        return [], []
    slots = {value.address.slot for value in loop.body if isinstance(value, Load)}
    slots |= {store.address.slot for store in loop.stores}
    buffers = {slot: (types[slot].size, types[slot].dtype) for slot in slots}
    if loop.scan is not None:
        return generate_scan(loop, buffers, processors)
    tiling = tile(loop, processors)
    if loop.reduction is None or tiling.splits == 1:
        return [_Writer(loop, tiling, buffers).kernel()], []

    # Each program stores a partial result, and a second kernel combines those in a fixed order.
    (store,) = loop.stores
    outputs, dtype = extent(tiling.y), working_dtype(loop.body[store.value].dtype)
    picks = loop.reduction.position is not None
    temporaries = [(outputs * tiling.splits, dtype), (outputs * tiling.splits, INT64)][: 1 + picks]
    buffers |= {~number: temporary for number, temporary in enumerate(temporaries)}
    shape = (tiling.splits, outputs)
    index = linear.every_axis(shape)
    partials = linear.combine(index, (outputs, 1))
    second = Loop(
        shape,
        tuple(Load(dtype, Address(~number, partials)) for number, (_, dtype) in enumerate(temporaries)),
        (Store(Address(store.address.slot, index[1]), 0),),
        Reduction(loop.reduction.name, (0,), 1 if picks else None),
    )
    finish = _Writer(second, tile(second, processors)._replace(splits=1), buffers)
    return [_Writer(loop, tiling, buffers).kernel(), finish.kernel()], temporaries


class _Writer(Writer):
    def __init__(self, loop: Loop, tiling: Tiling, buffers: Mapping[int, tuple[int, np.dtype]]) -> None:
        groups = {"y": tiling.y, "x": tiling.x}
        super().__init__(loop, groups, tiling.vectorised, VECTOR, buffers, extent(tiling.y) * tiling.splits)
        self._tiling = tiling

    def kernel(self) -> Kernel:
        tiling, reduction = self._tiling, self._loop.reduction
        for group in "yx":
            self._before.append(
                f"n{group} = {self._size(extent(self._groups[group]), group == tiling.vectorised)}"
            )
        across = self._size(tiling.splits) if reduction else f"tl.cdiv(nx, {tiling.columns})"
        self._before += [f"across = {across}", f"program = tl.program_id(0).to({self._index})"]
        if tiling.y or reduction:
            self._before.append(
                f"y = program // across * {tiling.rows} + tl.arange(0, {tiling.rows})[:, None]"
            )
            self._before.append("yin = y < ny")
            self._split_group("y", self._before)
        first = "start" if reduction else f"program{' % across' if tiling.y else ''} * {tiling.columns}"
        self._inside.append(f"x = {first} + tl.arange(0, {tiling.columns})[None, :]")
        self._inside.append("xin = x < nx")
        self._split_group("x", self._inside)
        self._define_body()
        lines = self._reduce(reduction) if reduction else self._store()
        return self._finished(HEADER, lines, tiling.programs(reduction is not None), {})

    def _store(self) -> list[str]:
        everywhere = {"y", "x"} if self._tiling.y else {"x"}
        stores = []
        for store in self._loop.stores:
            pointer, varies = self._pointer(store.address)
            if varies != everywhere:
                pointer += f" + tl.zeros([{self._tiling.rows}, {self._tiling.columns}], tl.int32)"
            mask = mask_of(everywhere) + ("" if store.condition is None else f" & v{store.condition}")
            order = "" if store.mode == "store" else ', sem="relaxed"'
            value = self._narrowed(f"v{store.value}", store.address.slot)
            stores.append(f"tl.{store.mode}({pointer}, {value}, mask={mask}{order})")
        return self._before + self._inside + stores

    def _reduce(self, reduction: Reduction) -> list[str]:
        tiling, (store,) = self._tiling, self._loop.stores
        dtype = working_dtype(self._loop.body[store.value].dtype)
        name, shape = reduction.name.removeprefix("arg"), f"[{tiling.rows}, {tiling.columns}]"
        # Booleans are reduced as int8, which Triton can shuffle.
        value = f"v{store.value}" + ".to(tl.int8)" * (dtype == BOOL)
        lanes = "int8" if dtype == BOOL else dtype.name
        start = [f"total = tl.full({shape}, {literal(identity(name, dtype))}, tl.{lanes})"]
        if reduction.position is None:
            turn = f"total = tl.where(xin, rx.{name}_step(total, {value}), total)"
            finish, results = f"result = rx.{name}_finish(total)", ["result"]
        else:
            start.append(f"place = tl.full({shape}, rx.NOWHERE, tl.int64)")
            candidate = f"{value}, v{reduction.position}"
            turn = f"total, place = rx.pick_step(total, place, {candidate}, xin, {name == 'max'})"
            finish, results = (
                f"result, where = rx.pick_finish(total, place, {name == 'max'})",
                ["result", "where"],
            )

        offset, _ = self._offset(store.address.form)
        targets = [(store.address.slot, results[-1])]
        if tiling.splits > 1:
            offset += " + program % across * ny"
            targets = [(~number, result) for number, result in enumerate(results)]
        offset += "" if tiling.y else " + y"
        stores = [
            f"tl.store({self._pointer_to(slot)} + {offset}, "
            f"{self._narrowed(f'{result}[:, None]', slot)}, mask=yin)"
            for slot, result in targets
        ]
        loop = f"for start in range(program % across * {tiling.columns}, nx, across * {tiling.columns}):"
        return [
            *self._before,
            *start,
            loop,
            *(f"    {line}" for line in (*self._inside, turn)),
            finish,
            *stores,
        ]
