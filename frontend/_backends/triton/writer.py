"""Write the body of a loop as Triton source, whatever kernel it goes into.

The source holds only structure. Sizes, strides, offsets and scalars are int64 arguments, scalars as
their bits, so a new value never compiles and float64 loses no digits.
"""

import struct
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from frontend._backends.dims import Dim, extent
from frontend._backends.triton.unread_rows import guarded_loads
from frontend._compiler import linear
from frontend._compiler.linear import Linear, Symbol
from frontend._compiler.plan import Address, Count, Load, Nest, Number, Reduce, Value
from frontend._core.dtypes import BOOL, FLOAT32, FLOAT64, is_half, kind, part_dtype, working_dtype
from frontend._core.primitive import Kind, Primitive
from frontend._ir.indexing import Complaint
from tritonops.runtime.devices import LARGEST_NARROW_INDEX

KERNEL_NAME = "fused"
HEADER = """import triton
import triton.language as tl
from triton.language.extra import libdevice

from frontend._backends.triton.kernels import complex_functions as cx
from frontend._backends.triton.kernels import functions as fx
from frontend._backends.triton.kernels import reductions as rx
"""


class Given(NamedTuple):
    """An argument that each launch gets anew, packed into 8 bytes by a format of `struct`."""

    format: str
    source: int | Callable[[list[Any]], int]  # a slot of the dynamic values, or a function of them


Argument = int | Given


class Kernel(NamedTuple):
    source: str
    programs: int
    slots: list[int]  # ~0 and ~1 are the step's temporaries
    numbers: list[Argument]
    complaint: Complaint | None  # if there is one, a fault word follows the slots
    options: dict[str, Any]  # constants, and Triton's launch options


class Writer:
    """A subclass names `y` and `x`, a tile's place in the two groups of dims, and masks `yin` and `xin`."""

    def __init__(
        self,
        loop: Nest,
        groups: dict[str, list[Dim]],
        vectorised: str,
        vector: int,
        buffers: Mapping[int, tuple[int, np.dtype]],
        scratch: int,
    ) -> None:
        self._loop, self._groups, self._buffers = loop, groups, buffers
        self._vectorised, self._vector = vectorised, vector
        counted = [value.limit for value in loop.body if isinstance(value, Count)]
        sizes = [size for size, _ in buffers.values()]
        largest = max(extent(groups["y"]) * extent(groups["x"]), scratch, *sizes, *counted)
        self._index = "tl.int64" if largest > LARGEST_NARROW_INDEX else "tl.int32"
        self._pointers: dict[int, str] = {}
        self._numbers: list[Argument] = []
        self._complaint: Complaint | None = None
        # What does not vary across the tile comes first, so that it stays outside a reduction's loop.
        self._before: list[str] = []
        self._inside: list[str] = []
        self._varies: list[set[str]] = []  # by value: the groups that it varies along
        self._offsets: dict[Linear, tuple[str, set[str]]] = {}
        self._masked = {"y", "x"}  # the groups in which a tile may pass the end
        self._guards = {} if loop.scan else guarded_loads(loop)

    def _parameters(self) -> list[str]:
        numbers = [f"a{place}" for place in range(len(self._numbers))]
        return [*self._pointers.values(), *["fault"] * bool(self._complaint), *numbers]

    def _finished(self, head: str, lines: list[str], programs: int, options: dict[str, Any]) -> Kernel:
        numbers = [f"a{place}" for place in range(len(self._numbers))]
        parameters = [f"{name}: tl.int64" if name in numbers else name for name in self._parameters()]
        parameters += [f"{name}: tl.constexpr" for name in options if name.isupper()]
        signature = f"@triton.jit(do_not_specialize={numbers})\ndef {KERNEL_NAME}({', '.join(parameters)}):\n"
        source = f"{head}\n\n{signature}" + "".join(f"    {line}\n" for line in lines)
        return Kernel(source, programs, list(self._pointers), self._numbers, self._complaint, options)

    def _pointer_to(self, slot: int) -> str:
        return self._pointers.setdefault(slot, f"p{len(self._pointers)}")

    def _define_body(self) -> list[str]:
        """A line for each value. The lines for their addresses go to `_before` and `_inside`."""
        return [
            f"v{place} = {self._define(value, self._guards.get(place))}"
            for place, value in enumerate(self._loop.body)
        ]

    def _mask(self, varies: set[str]) -> str:
        return " & ".join(f"{group}in" for group in sorted(varies & self._masked)) or "True"

    def _argument(self, number: Argument) -> str:
        self._numbers.append(number)
        return f"a{len(self._numbers) - 1}"

    def _size(self, number: int, vectors: bool = False) -> str:
        """Passed as a count of vectors, a number is known to the compiler as a multiple of one."""
        if vectors:
            return f"tl.cast({self._argument(number // self._vector)}, {self._index}) * {self._vector}"
        return f"tl.cast({self._argument(number)}, {self._index})"

    def _split_group(self, group: str, lines: list[str]) -> None:
        """Name the group's index along each of its dims."""
        dims = self._groups[group]
        rest = group
        for number in range(len(dims) - 1, 0, -1):
            vectors = group == self._vectorised and number == len(dims) - 1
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
                unit = self._vector if vectors else 1
                start = self._argument(_start(fixed, unit))
                terms.append(f"tl.cast({start}, {self._index})" + f" * {self._vector}" * vectors)
            name = f"i{len(self._offsets)}"
            self._lines(varies).append(f"{name} = {' + '.join(terms) or f'tl.zeros([], {self._index})'}")
            self._offsets[form] = name, varies
        return self._offsets[form]

    def _is_aligned(self, form: Linear, dims: list[Dim]) -> bool:
        group = self._vectorised
        if not group or self._groups[group][-1].strides[form] != 1:
            return False
        others = [dim.strides[form] for dim in dims if dim is not self._groups[group][-1]]
        return all(
            step % self._vector == 0 for step in (*others, *(step for _, step in linear.fixed_part(form)))
        )

    def _lines(self, varies: set[str]) -> list[str]:
        return self._inside if "x" in varies else self._before

    def _pointer(self, address: Address) -> tuple[str, set[str]]:
        offset, varies = self._offset(address.form)
        terms = [self._pointer_to(address.slot), offset]
        for value, stride in address.indirect:
            vectors = bool(self._vectorised) and stride % self._vector == 0
            terms.append(f"v{value} * ({self._size(stride, vectors)})")
            varies = varies | self._varies[value]
        if (
            self._buffers[address.slot][1].kind == "c"
        ):  # it points to parts. Doubled, an offset might overflow
            terms += terms[1:]
        return " + ".join(terms), varies

    def _define(self, value: Value, guard: tuple[int, bool] | None) -> str:
        varies: set[str] = set()
        if isinstance(value, Load):
            pointer, varies = self._pointer(value.address)
            mask = self._mask(varies) + ("" if guard is None else f" & {'' if guard[1] else '~'}v{guard[0]}")
            text = f"tl.load({pointer}, mask={mask})" if mask != "True" else f"tl.load({pointer})"
            text += ".to(tl.float32)" * is_half(value.dtype)
            if value.dtype.kind == "c":
                text = f"({text}, {text.replace(pointer, f'{pointer} + 1')})"
        elif isinstance(value, Number):
            parts = [_from_bits(self._argument(bits), part_dtype(value.dtype)) for bits in _parts(value)]
            text = f"({', '.join(parts)})" if len(parts) > 1 else parts[0]
        elif isinstance(value, Count):
            offset, varies = self._offset(value.form)
            text = f"{offset}.to(tl.int64)"
        elif isinstance(value, Reduce):
            varies, text = {"y"}, ""  # how depends on the tile
        else:
            varies = set().union(*(self._varies[operand] for operand in value.operands))
            if value.op.kind is Kind.CHECK:
                self._complaint = value.params
            text = template(value.op, value.params, self._loop.body[value.operands[-1]].dtype).format(
                *(f"v{i}" for i in value.operands), mask=self._mask(varies)
            )
            if is_half(value.dtype):
                text = f"({text}).to(tl.{value.dtype.name}).to(tl.float32)"
        self._varies.append(varies)
        return text

    def _narrowed(self, value: str, slot: int) -> str:
        dtype = self._buffers[slot][1]
        return f"{value}.to(tl.{dtype.name})" if is_half(dtype) else value


def template(op: Primitive, params: Any, dtype: np.dtype) -> str:
    """An elementwise op's expression, for operands of `dtype`."""
    form = op.triton
    if isinstance(form, Mapping):
        return next(text for kinds, text in form.items() if kind(dtype) in kinds)
    assert form is not None
    return form(params, dtype) if callable(form) else form


def literal(number: float) -> str:
    return f'float("{number}")' if isinstance(number, float) else str(number)


def _start(fixed: Linear, unit: int) -> Argument:
    if not linear.has_symbols(fixed):
        return linear.evaluate(fixed, ()) // unit
    return Given("q", lambda dynamic: linear.evaluate(fixed, dynamic) // unit)


def _parts(number: Number) -> list[Argument]:
    """The bits of a real number, or of both parts of a complex one."""
    dtype, value = part_dtype(number.dtype), number.value
    format = "d" if dtype == FLOAT64 else {"f": "f4x", "b": "?7x", "i": "q", "u": "Q"}[kind(dtype)]
    if not isinstance(value, Symbol):
        return [struct.unpack("=q", struct.pack(f"={format}", x))[0] for x in np.frombuffer(value, dtype)]
    if dtype == number.dtype:
        return [Given(format, value.slot)]
    slot = value.slot
    return [
        Given(format, lambda dynamic: dynamic[slot].real),
        Given(format, lambda dynamic: dynamic[slot].imag),
    ]


def _from_bits(argument: str, dtype: np.dtype) -> str:
    if dtype == BOOL:
        return f"{argument} != 0"
    if working_dtype(dtype) == FLOAT32:
        return f"tl.cast({argument}, tl.int32).to(tl.float32, bitcast=True)"
    return f"tl.cast({argument}, tl.int64).to(tl.{dtype.name}{', bitcast=True' * (dtype == FLOAT64)})"
