"""Where a `device_rng` stands, while a function is recorded once for many steps or examples.

Inside such a function the position is one more argument and result, so every call of it draws new numbers.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from frontend._core import staging
from frontend._core.cell import Cell
from frontend._core.dtypes import UINT64
from frontend._core.flush import flush
from frontend._core.node import SCALAR, Node, placeholder, scalar
from frontend._ir import elementwise as ops
from frontend._ir.structure import iota


class Position(NamedTuple):
    base: Node
    drawn: int = 0  # numbers after `base`

    @property
    def node(self) -> Node:
        return self.base + self.drawn % 2**64 if self.drawn else self.base


class Streams:
    """The streams that a recorded function draws from, each known by the cell that holds its position."""

    def __init__(self) -> None:
        self.variables: dict[Cell, Node] = {}  # the position at a function's start

    def start(self, cell: Cell) -> Position:
        if cell not in self.variables:
            self.variables[cell] = placeholder(cell.type)
        return Position(self.variables[cell])

    @contextmanager
    def recording(self, op: str) -> Iterator["Draws"]:
        """As `staging.staged`, and note the draws that are made meanwhile."""
        outer = _current.get()
        with staging.staged(op) as stage:
            try:
                _current.set(draws := Draws(self, stage))
                yield draws
            finally:
                _current.set(outer)

    def positions(self) -> list[Node]:
        """Where each stream stands now, outside the recorded function."""
        return [position_of(cell) for cell in self.variables]


class Draws:
    """What one function has drawn."""

    def __init__(self, streams: Streams, stage: staging.Stage) -> None:
        self._streams, self.stage, self.moved = streams, stage, dict[Cell, Position]()

    def at(self, cell: Cell) -> Position:
        return self.moved.get(cell) or self._streams.start(cell)

    def ends(self) -> list[Node]:
        return [self.at(cell).node for cell in self._streams.variables]

    def counts(self) -> list[int | None]:
        """How many numbers it draws from each stream, or None if that depends on values."""
        pairs = [(self.at(cell), start) for cell, start in self._streams.variables.items()]
        return [end.drawn if end.base is start else None for end, start in pairs]


_current: ContextVar[Draws | None] = ContextVar("frontend draws", default=None)


def _draws_for(cell: Cell) -> Draws | None:
    """The draws of the function being recorded, or None if the cell itself has the position."""
    stage, draws = staging.current.get(), _current.get()
    if stage is None or stage.op == "jit":
        return None
    if draws is None or draws.stage is not stage:
        staging.refuse("draw random numbers", "draw them beforehand, and pass them in")
    return draws if cell.serial < stage.start else None


def position_of(cell: Cell) -> Node:
    draws = _draws_for(cell)
    return cell.node if draws is None else draws.at(cell).node


def advance(cell: Cell, count: int) -> None:
    if (draws := _draws_for(cell)) is not None:
        base, drawn = draws.at(cell)
        draws.moved[cell] = Position(base, drawn + count)
    elif (start := cell.node).op is SCALAR and start.buffer is None:  # the host knows the position
        cell.replace(scalar((int(start.dynamic) + count) % 2**64, UINT64, cell.device))
    else:
        cell.replace(start + count)
        if staging.current.get() is None:
            flush([cell.node], "a device_rng advances", take_readers=False)


def finish(streams: Streams, ends: list[Node], counts: list[int | None]) -> None:
    """Move each stream past a call: by its count, or to its end if that is None."""
    for cell, end, count in zip(streams.variables, ends, counts):
        if count is not None:
            advance(cell, count)
        elif (draws := _draws_for(cell)) is not None:
            draws.moved[cell] = Position(end)
        else:
            cell.replace(end)


def starts_of_examples(streams: Streams, counts: list[int | None], size: int) -> list[Node]:
    """A position for each example of a batch, as a loop over them would have. The streams move past all."""
    found = []
    for cell, count in zip(streams.variables, counts):
        numbers = ops.cast(iota(size, cell.device), UINT64)
        starts = position_of(cell) + numbers * (1 if count is None else count % 2**64)
        found.append(_scattered(starts) if count is None else starts)
        advance(cell, size * (1 if count is None else count))
    return found


def _scattered(x: Node) -> Node:
    """Where examples draw unequal numbers, each starts at a place of its own among the stream's 2**64."""
    x = x + 0x9E3779B97F4A7C15  # SplitMix64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = ops.bitwise_xor(x, ops.right_shift(x, shift)) * factor
    return ops.bitwise_xor(x, ops.right_shift(x, 31))
