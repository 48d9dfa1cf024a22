"""The compiler's output. A slot is a number that names one dense, row-major buffer."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from frontend._compiler.linear import Linear
from frontend._core.primitive import Primitive
from frontend._core.program import Program
from frontend._core.types import Shape, Type

# An array's shape, and the part of an address that comes from the axes along which a loop moves in it.
# Accesses with the same line, such as `a[:, j]` and `a[:, k]`, can overlap only within one iteration.
Line = tuple[Shape, Linear]
Location = tuple[int, Linear, tuple[tuple[int, int], ...]]


class Address(NamedTuple):
    slot: int
    form: Linear
    indirect: tuple[tuple[int, int], ...] = ()  # (value, stride) pairs to add
    line: Line | None = None

    @property
    def location(self) -> Location:
        """What decides the element that is accessed. The line is only an aid to alias analysis."""
        return self[:3]


# The values in a loop's body. Each refers to earlier ones by their place in the body.
class Load(NamedTuple):
    dtype: np.dtype
    address: Address
    mask: int | None = None  # a value. Where it is false, the address may lie outside the buffer


class Number(NamedTuple):
    dtype: np.dtype
    value: Any  # a Symbol, or a constant's bytes
    shape: Shape = ()  # what a NumPy call sees it broadcast to


class Count(NamedTuple):
    """An index as a value."""

    dtype: np.dtype
    form: Linear
    limit: int  # its values lie below this


class Within(NamedTuple):
    """Whether an index lies from 0 up to a length."""

    dtype: np.dtype
    form: Linear
    limit: int


class Compute(NamedTuple):
    dtype: np.dtype
    op: Primitive
    params: Any
    operands: tuple[int, ...]


class Reduce(NamedTuple):
    """Over the loop's reduced axes. An arg-reduction's second operand is the position to pick."""

    dtype: np.dtype
    name: str
    operands: tuple[int, ...]


class Scanned(NamedTuple):
    """A result of the loop's scan."""

    dtype: np.dtype
    part: int  # its place among the combiner's results


Value = Load | Number | Count | Within | Compute | Reduce | Scanned


COLUMN_SUM = "column_sum"  # a store of the sum over all rows, to an address that varies only along a row


class Store(NamedTuple):
    address: Address
    value: int
    mode: str = "store"  # or COLUMN_SUM, or the name of an atomic
    condition: int | None = None


class Scan(NamedTuple):
    combiner: str | Program  # a built-in kind, or the user's
    axis: int
    reverse: bool
    exclusive: bool
    values: tuple[int, ...]  # what is scanned


class Nest(NamedTuple):
    """One iteration space, to become one generated kernel."""

    shape: Shape
    body: tuple[Value, ...]
    stores: tuple[Store, ...]
    reduced: tuple[int, ...] = ()  # a row is all places that differ only along these axes
    scan: Scan | None = None


# How the nests of a bundle share a launch.
SIDE_BY_SIDE = "side by side"  # none depends on another, and they have one structure
IN_ONE_PROGRAM = "in one program"  # they are tiny, and run one after another
BY_LINES = "by lines"  # one after another on each tile, as an iteration needs only its own earlier results


class Bundle(NamedTuple):
    how: str
    nests: tuple[Nest, ...]


class Strided(NamedTuple):
    """An operand of a call: a view of a slot."""

    slot: int
    type: Type
    strides: Shape
    offset: Linear


class Invocation(NamedTuple):
    """One call of NumPy, torch or a plugin. With no op, a copy of its one operand."""

    op: Primitive | None
    params: Any
    operands: tuple[Strided | Number, ...]
    results: tuple[tuple[int | None, Type], ...]  # None for an output that nothing needs
    several: bool = False  # the results come as a tuple, even if there is one


@dataclass
class Step:
    name: str
    device: str
    work: Nest | Bundle | Invocation
    origin: int  # the program's value that it is named for
    produces: list[int]  # slots that this step is the first to write
    completes: list[int]  # slots that hold their values after it
    # For each slot that the step produces, the slots whose buffers it could take if they are dead.
    may_overwrite: dict[int, list[int]] = field(default_factory=dict)
    overwrites: dict[int, int] = field(default_factory=dict)  # new slot: the slot whose buffer it takes
    frees: list[int] = field(default_factory=list)
    is_copy: bool = False
    copy_reason: str | None = None  # why an update could not overwrite its array

    @property
    def inplace(self) -> bool:
        return bool(self.overwrites)

    def nests(self) -> tuple[Nest, ...]:
        work = self.work
        return () if isinstance(work, Invocation) else work.nests if isinstance(work, Bundle) else (work,)

    def writes(self) -> set[int]:
        stored = [store.address.slot for nest in self.nests() for store in nest.stores]
        return {*self.produces, *self.completes, *stored}

    def reads(self) -> set[int]:
        if isinstance(self.work, Invocation):
            return {operand.slot for operand in self.work.operands if isinstance(operand, Strided)}
        return {x.address.slot for nest in self.nests() for x in nest.body if type(x) is Load}


@dataclass
class Plan:
    steps: list[Step]
    types: list[Type]  # by slot
    inputs: dict[int, int]  # the program's value: slot
    overwritten: dict[int, int]  # the inputs whose buffers a step takes over
    homes: dict[int, int]  # value: slot, for every one that the plan stores at some time
    outputs: dict[int, int]  # the homes that outlive the plan
    passed_over: list[int]  # values that are still needed, and stay pending
    blocked: list[int]  # values that nobody owns, which only pending readers keep from being overwritten
    sources: list[int]  # by slot: a bit for each input, check and plugin that its value depends on
    source_bits: dict[int, int]  # slot: its bit
    extra_bytes: int  # the most that it allocates at once
    is_piecewise: bool  # if so, a step may skip an operand of which it selects no element
    copies: int

    def completed_by(self, steps: int) -> set[int]:
        """The slots that have had their values once this many steps have run."""
        return {slot for step in self.steps[:steps] for slot in step.completes}
