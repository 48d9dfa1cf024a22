"""Write a loop as Triton source.

The source holds only structure. Sizes, strides, offsets and scalars are int64 arguments, scalars as
their bits, so a new value never compiles and float64 loses no digits.
"""

import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from frontend.backends.backend import value_of
from frontend.backends.tiling import VECTOR, Dim, Tiling, extent, tile
from frontend.compiler import linear
from frontend.compiler.linear import Linear
from frontend.compiler.plan import Address, Compute, Count, Load, Loop, Number, Reduction, Store, Value
from frontend.graph.dtypes import BOOL, FLOAT32, FLOAT64, HALVES, INT64, kind, working_dtype
from frontend.graph.indexing import Complaint
from frontend.graph.primitive import Kind
from frontend.graph.types import Type

KERNEL_NAME = "fused"
_HEADER = """import triton
import triton.language as tl
from triton.language.extra import libdevice

from frontend.backends.kernels import functions as fx
from frontend.backends.kernels import reductions as rx
"""
_LARGEST_NARROW_INDEX = 2**31 - 2**24  # leaves room for the masked lanes of the last tiles

Argument = int | Callable[[list[Any]], int]


class Kernel(NamedTuple):
    source: str
    programs: int
    slots: list[int]  # ~0 and ~1 are the step's temporaries
    numbers: list[Argument]
    complaint: Complaint | None  # if there is one, a fault word follows the slots


def generate(
    loop: Loop, types: Sequence[Type], processors: int
) -> tuple[list[Kernel], list[tuple[int, np.dtype]]]:
    """The kernels that run `loop`, and the size and dtype of each temporary between them."""
    if 0 in loop.shape:
        return [], []
    tiling = tile(loop, processors)
    slots = {value.address.slot for value in loop.body if isinstance(value, Load)}
    slots |= {store.address.slot for store in loop.stores}
    buffers = {slot: (types[slot].size, types[slot].dtype) for slot in slots}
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


class _Writer:
    def __init__(self, loop: Loop, tiling: Tiling, buffers: Mapping[int, tuple[int, np.dtype]]) -> None:
        self._loop, self._tiling, self._buffers = loop, tiling, buffers
        self._groups = {"y": tiling.y, "x": tiling.x}
        largest = max(extent(tiling.y) * extent(tiling.x), *(size for size, _ in buffers.values()))
        counted = [value.limit for value in loop.body if isinstance(value, Count)]
        largest = max(largest, extent(tiling.y) * tiling.splits, *counted)
        self._index = "tl.int64" if largest > _LARGEST_NARROW_INDEX else "tl.int32"
        self._pointers: dict[int, str] = {}
        self._numbers: list[Argument] = []
        self._complaint: Complaint | None = None
        # What does not vary across the tile comes first, so that it stays outside a reduction's loop.
        self._before: list[str] = []
        self._inside: list[str] = []
        self._varies: list[set[str]] = []  # by value: the groups that it varies along
        self._offsets: dict[Linear, tuple[str, set[str]]] = {}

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
            self._split_group("y", self._before)
        first = "start" if reduction else f"program{' % across' if tiling.y else ''} * {tiling.columns}"
        self._inside.append(f"x = {first} + tl.arange(0, {tiling.columns})[None, :]")
        self._split_group("x", self._inside)
        for number, value in enumerate(self._loop.body):
            self._define(f"v{number}", value)
        lines = self._reduce(reduction) if reduction else self._store()

        numbers = [f"a{place}" for place in range(len(self._numbers))]
        parameters = [*self._pointers.values(), *["fault"] * bool(self._complaint)]
        parameters += [f"{name}: tl.int64" for name in numbers]
        head = f"@triton.jit(do_not_specialize={numbers})\ndef {KERNEL_NAME}({', '.join(parameters)}):\n"
        source = f"{_HEADER}\n\n{head}" + "".join(f"    {line}\n" for line in lines)
        programs = tiling.programs(reduction is not None)
        return Kernel(source, programs, list(self._pointers), self._numbers, self._complaint)

    def _argument(self, number: Argument) -> str:
        self._numbers.append(number)
        return f"a{len(self._numbers) - 1}"

    def _size(self, number: int, vectors: bool = False) -> str:
        """Passed as a count of vectors, a number is known to the compiler as a multiple of one."""
        if vectors:
            return f"tl.cast({self._argument(number // VECTOR)}, {self._index}) * {VECTOR}"
        return f"tl.cast({self._argument(number)}, {self._index})"

    def _split_group(self, group: str, lines: list[str]) -> None:
        """Name the group's mask, and its index along each of its dims."""
        dims = self._groups[group]
        lines.append(f"{group}in = {group} < n{group}")
        rest = group
        for number in range(len(dims) - 1, 0, -1):
            vectors = group == self._tiling.vectorised and number == len(dims) - 1
            self._before.append(f"n{group}{number} = {self._size(dims[number].size, vectors)}")
            lines.append(f"{group}{number} = {rest} % n{group}{number}")
            rest = f"{rest} // n{group}{number}"
        if dims:
            lines.append(f"{group}0 = {rest}")

    def _offset(self, form: Linear) -> tuple[str, set[str]]:
        """A name for the form's value, and the groups that it varies along."""
        if form not in self._offsets:
            dims = [
                (group, f"{group}{i}", dim) for group in "yx" for i, dim in enumerate(self._groups[group])
            ]
            fixed = linear.fixed_part(form)
            vectors = self._is_aligned(form, [dim for _, _, dim in dims])
            terms, varies = [], set()
            for group, name, dim in dims:
                stride = dim.strides[form]
                if stride:
                    varies.add(group)
                    terms.append(name if stride == 1 else f"{name} * ({self._size(stride, vectors)})")
            if fixed:
                unit = VECTOR if vectors else 1
                start = self._argument(lambda dynamic: linear.evaluate(fixed, dynamic) // unit)
                terms.append(f"tl.cast({start}, {self._index})" + f" * {VECTOR}" * vectors)
            name = f"i{len(self._offsets)}"
            self._lines(varies).append(f"{name} = {' + '.join(terms) or f'tl.zeros([], {self._index})'}")
            self._offsets[form] = name, varies
        return self._offsets[form]

    def _is_aligned(self, form: Linear, dims: list[Dim]) -> bool:
        group = self._tiling.vectorised
        if not group or self._groups[group][-1].strides[form] != 1:
            return False
        others = [dim.strides[form] for dim in dims if dim is not self._groups[group][-1]]
        return all(step % VECTOR == 0 for step in (*others, *(step for _, step in linear.fixed_part(form))))

    def _lines(self, varies: set[str]) -> list[str]:
        return self._inside if "x" in varies else self._before

    def _pointer(self, address: Address) -> tuple[str, set[str]]:
        offset, varies = self._offset(address.form)
        terms = [self._pointers.setdefault(address.slot, f"p{len(self._pointers)}"), offset]
        for value, stride in address.indirect:
            vectors = bool(self._tiling.vectorised) and stride % VECTOR == 0
            terms.append(f"v{value} * ({self._size(stride, vectors)})")
            varies = varies | self._varies[value]
        return " + ".join(terms), varies

    def _define(self, name: str, value: Value) -> None:
        varies: set[str] = set()
        if isinstance(value, Load):
            pointer, varies = self._pointer(value.address)
            text = f"tl.load({pointer}, mask={_mask(varies)})" if varies else f"tl.load({pointer})"
            text += ".to(tl.float32)" * (value.dtype in HALVES)
        elif isinstance(value, Number):
            text = _from_bits(self._argument(_bits(value)), value.dtype)
        elif isinstance(value, Count):
            offset, varies = self._offset(value.form)
            text = f"{offset}.to(tl.int64)"
        else:
            varies = set().union(*(self._varies[operand] for operand in value.operands))
            if value.op.kind is Kind.CHECK:
                self._complaint = value.params
            text = self._template(value).format(*(f"v{i}" for i in value.operands), mask=_mask(varies))
            if value.dtype in HALVES:
                text = f"({text}).to(tl.{value.dtype.name}).to(tl.float32)"
        self._varies.append(varies)
        self._lines(varies).append(f"{name} = {text}")

    def _template(self, value: Compute) -> str:
        form, dtype = value.op.triton, self._loop.body[value.operands[-1]].dtype
        if isinstance(form, Mapping):
            return next(template for kinds, template in form.items() if kind(dtype) in kinds)
        assert form is not None
        return form(value.params, dtype) if callable(form) else form

    def _store(self) -> list[str]:
        everywhere = {"y", "x"} if self._tiling.y else {"x"}
        stores = []
        for store in self._loop.stores:
            pointer, varies = self._pointer(store.address)
            if varies != everywhere:
                pointer += f" + tl.zeros([{self._tiling.rows}, {self._tiling.columns}], tl.int32)"
            mask = _mask(everywhere) + ("" if store.condition is None else f" & v{store.condition}")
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
        start = [f"total = tl.full({shape}, {_identity(name, dtype)}, tl.{lanes})"]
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
            f"tl.store({self._pointers.setdefault(slot, f'p{len(self._pointers)}')} + {offset}, "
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

    def _narrowed(self, value: str, slot: int) -> str:
        dtype = self._buffers[slot][1]
        return f"{value}.to(tl.{dtype.name})" if dtype in HALVES else value


def _mask(varies: set[str]) -> str:
    return " & ".join(f"{group}in" for group in sorted(varies)) or "True"


def _identity(reduction: str, dtype: np.dtype) -> str:
    if reduction in ("sum", "prod"):
        return "0" if reduction == "sum" else "1"
    if kind(dtype) == "f":
        return 'float("-inf")' if reduction == "max" else 'float("inf")'
    low, high = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return str(low if reduction == "max" else high)


def _bits(number: Number) -> Argument:
    value = value_of(number)
    if kind(number.dtype) != "f":
        return lambda dynamic: (int(value(dynamic)) + 2**63) % 2**64 - 2**63
    pack, unpack = map(struct.Struct, "dq" if number.dtype == FLOAT64 else "fi")
    return lambda dynamic: unpack.unpack(pack.pack(value(dynamic)))[0]


def _from_bits(argument: str, dtype: np.dtype) -> str:
    if dtype == BOOL:
        return f"{argument} != 0"
    if working_dtype(dtype) == FLOAT32:
        return f"tl.cast({argument}, tl.int32).to(tl.float32, bitcast=True)"
    return f"tl.cast({argument}, tl.int64).to(tl.{dtype.name}{', bitcast=True' * (dtype == FLOAT64)})"
