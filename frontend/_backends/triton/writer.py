"""Write the body of a loop as Triton source, whatever kernel it goes into.

The source holds only structure. Sizes, strides, offsets and scalars are int64 arguments, scalars as
their bits, so a new value never compiles and float64 loses no digits.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from frontend._backends.dims import Dim, extent
from frontend._backends.triton.arguments import Argument, bits_of, count_of, start_of
from frontend._backends.triton.drafts import Check, Draft
from frontend._backends.triton.unread_rows import guarded_loads
from frontend._compiler import linear
from frontend._compiler.linear import Linear
from frontend._compiler.plan import Address, Compute, Count, Load, Nest, Number, Reduce, Store, Value, Within
from frontend._compiler.sizes import is_multiple
from frontend._core.dtypes import BOOL, FLOAT32, FLOAT64, INT64, is_half, kind, part_dtype, working_dtype
from frontend._core.primitive import Kind, Primitive
from tritonops.runtime.devices import LARGEST_NARROW_INDEX


class Writer:
    """A subclass's lines define the indices `y` and `x` in the two groups of dims, and `yin`, `xin`."""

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
        counted = [value.limit for value in loop.body if isinstance(value, (Count, Within))]
        sizes = [size for size, _ in buffers.values()]
        reached = extent(groups["y"]) * extent(groups["x"]), scratch, *sizes, *counted
        self._index = "tl.int64" if any(x > LARGEST_NARROW_INDEX for x in reached) else "tl.int32"
        self._pointers: dict[int, str] = {}
        self._numbers: list[Argument] = []
        self._check: Check | None = None
        # What does not vary across the tile comes first, so that it stays outside a reduction's loop.
        self._before: list[str] = []
        self._inside: list[str] = []
        self._varies: dict[int, set[str]] = {}  # by value: the groups that it varies along
        self._offsets: dict[Linear, tuple[str, set[str]]] = {}
        self._masked = {"y", "x"}  # the groups in which a tile may pass the end
        self._guards = {} if loop.scan else guarded_loads(loop)

    def _parameters(self) -> list[str]:
        numbers = [f"a{place}" for place in range(len(self._numbers))]
        return [*self._pointers.values(), *["fault"] * bool(self._check), *numbers]

    def _drafted(self, lines: list[str], programs: int, options: dict[str, Any]) -> Draft:
        slots = tuple(self._pointers)
        dtypes = tuple([self._buffers[slot][1] if slot in self._buffers else INT64 for slot in slots])
        return Draft(tuple(lines), programs, slots, dtypes, tuple(self._numbers), options, self._check)

    def _pointer_to(self, slot: int) -> str:
        return self._pointers.setdefault(slot, f"p{len(self._pointers)}")

    def _define_all(self, places: Iterable[int]) -> list[str]:
        """A line for each value. The lines for their addresses go to `_before` and `_inside`."""
        lines = []
        for place in places:
            text, self._varies[place] = self._define(self._loop.body[place], self._guards.get(place))
            lines.append(f"v{place} = {text}")
        return lines

    def _mask(self, varies: set[str]) -> str:
        return " & ".join(f"{group}in" for group in sorted(varies & self._masked)) or "True"

    def _argument(self, number: Argument) -> str:
        self._numbers.append(number)
        return f"a{len(self._numbers) - 1}"

    def _size(self, number: int, vectors: bool = False) -> str:
        """An expression for a size. With `vectors` it is passed in vectors, so Triton sees it is aligned."""
        if vectors:
            return (
                f"tl.cast({self._argument(count_of(number // self._vector))}, {self._index}) * {self._vector}"
            )
        return f"tl.cast({self._argument(count_of(number))}, {self._index})"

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
        if form in self._offsets:
            return self._offsets[form]
        dims = [(group, f"{group}{i}", dim) for group in "yx" for i, dim in enumerate(self._groups[group])]
        fixed, moving = linear.fixed_part(form), linear.axis_part(form)
        vectors = self._is_aligned(form, [dim for _, _, dim in dims])
        if moving not in self._offsets:  # the loads of a stencil differ only in their starts
            strides = [(group, name, dim.strides[form]) for group, name, dim in dims if dim.strides[form]]
            terms = [name if x == 1 else f"{name} * ({self._size(x, vectors)})" for _, name, x in strides]
            self._name(moving, " + ".join(terms) or f"tl.zeros([], {self._index})", {x[0] for x in strides})
        if fixed:
            vectors = vectors and all(is_multiple(step, self._vector) for _, step in fixed)
            start = (
                f"tl.cast({self._argument(start_of(fixed, self._vector if vectors else 1))}, {self._index})"
            )
            name, varies = self._offsets[moving]
            self._name(form, f"{name} + {start}" + f" * {self._vector}" * vectors, varies)
        return self._offsets[form]

    def _name(self, form: Linear, text: str, varies: set[str]) -> None:
        name = f"i{len(self._offsets)}"
        self._lines(varies).append(f"{name} = {text}")
        self._offsets[form] = name, varies

    def _is_aligned(self, form: Linear, dims: list[Dim]) -> bool:
        """Whether every tile of the form starts at a whole vector, given that the form's start does."""
        group = self._vectorised
        if not group or self._groups[group][-1].strides[form] != 1:
            return False
        others = (dim.strides[form] for dim in dims if dim is not self._groups[group][-1])
        return all(is_multiple(stride, self._vector) for stride in others)

    def _lines(self, varies: set[str]) -> list[str]:
        return self._inside if "x" in varies else self._before

    def _pointer(self, address: Address) -> tuple[str, set[str]]:
        offset, varies = self._offset(address.form)
        terms = [self._pointer_to(address.slot), offset]
        for value, stride in address.indirect:
            vectors = bool(self._vectorised) and is_multiple(stride, self._vector)
            terms.append(f"v{value} * ({self._size(stride, vectors)})")
            varies = varies | self._varies[value]
        return self._offset_by(self._buffers[address.slot][1], *terms), varies

    def _offset_by(self, dtype: np.dtype, pointer: str, *offsets: str) -> str:
        """A complex buffer is addressed in parts. Offsets are added twice, as doubling might overflow."""
        return " + ".join([pointer, *offsets * (2 if dtype.kind == "c" else 1)])

    def _define(self, value: Value, guard: tuple[int, bool] | None) -> tuple[str, set[str]]:
        varies: set[str] = set()
        if isinstance(value, Load):
            pointer, varies = self._pointer(value.address)
            mask = self._mask(varies) + ("" if guard is None else f" & {'' if guard[1] else '~'}v{guard[0]}")
            if value.mask is not None:
                if not self._varies[value.mask] <= varies:  # a mask may not be larger than its pointers
                    pointer += f" + v{value.mask}.to(tl.int32) * 0"
                    varies = varies | self._varies[value.mask]
                mask = (
                    f"v{value.mask}"
                    if self._mask(varies) == "True"
                    else f"{self._mask(varies)} & v{value.mask}"
                )
            text = self._loaded(value.dtype, pointer, mask)
        elif isinstance(value, Number):
            parts = [_from_bits(self._argument(bits), part_dtype(value.dtype)) for bits in bits_of(value)]
            text = f"({', '.join(parts)})" if len(parts) > 1 else parts[0]
        elif isinstance(value, Count):
            offset, varies = self._offset(value.form)
            text = f"{offset}.to(tl.int64)"
        elif isinstance(value, Within):
            (offset, varies), unsigned = self._offset(value.form), self._index.replace("int", "uint")
            text = f"{offset}.to({unsigned}) < {self._size(value.limit)}.to({unsigned})"
        elif isinstance(value, Reduce):
            varies, text = {"y"}, ""  # the subclass writes it, as it depends on the tile
        else:
            assert isinstance(value, Compute)
            varies = set().union(*(self._varies[operand] for operand in value.operands))
            if value.op.kind is Kind.CHECK:
                high = self._loop.body[value.operands[2]]
                self._check = Check(value.params, high if isinstance(high, Number) else None)
            text = template(value.op, value.params, self._loop.body[value.operands[-1]].dtype).format(
                *(f"v{i}" for i in value.operands), mask=self._mask(varies)
            )
            if is_half(value.dtype):
                text = f"({text}).to(tl.{value.dtype.name}).to(tl.float32)"
        return text, varies

    def _loaded(self, dtype: np.dtype, pointer: str, mask: str) -> str:
        text = f"tl.load({pointer}, mask={mask})" if mask != "True" else f"tl.load({pointer})"
        text += ".to(tl.float32)" * is_half(dtype)
        return f"({text}, {text.replace(pointer, f'{pointer} + 1')})" if dtype.kind == "c" else text

    def _stored(self, store: Store, pointer: str, mask: str) -> str:
        dtype, order = self._buffers[store.address.slot][1], ', sem="relaxed"' * (store.mode != "store")
        value = f"v{store.value}" + f".to(tl.{dtype.name})" * is_half(dtype)
        parts = [(pointer, value)]
        if dtype.kind == "c":
            parts = [(pointer, f"{value}[0]"), (f"{pointer} + 1", f"{value}[1]")]
        return "; ".join(f"tl.{store.mode}({place}, {part}, mask={mask}{order})" for place, part in parts)


def template(op: Primitive, params: Any, dtype: np.dtype) -> str:
    """An elementwise op's expression, for operands of `dtype`."""
    form = op.triton
    if isinstance(form, Mapping):
        return next(text for kinds, text in form.items() if kind(dtype) in kinds)
    assert form is not None
    return form(params, dtype) if callable(form) else form


def literal(number: float) -> str:
    return f'float("{number}")' if isinstance(number, float) else str(number)


def _from_bits(argument: str, dtype: np.dtype) -> str:
    if dtype == BOOL:
        return f"{argument} != 0"
    if working_dtype(dtype) == FLOAT32:
        return f"tl.cast({argument}, tl.int32).to(tl.float32, bitcast=True)"
    return f"tl.cast({argument}, tl.int64).to(tl.{dtype.name}{', bitcast=True' * (dtype == FLOAT64)})"
