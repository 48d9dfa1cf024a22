"""Stages: the state while `jit`, `vmap` or a loop records a user's function on placeholders."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple
from weakref import ref

from frontend._core import settings
from frontend._core.cell import Cell
from frontend._core.node import Node, next_serial, placeholder


class Mirror(NamedTuple):
    """A copy that stands for a view whose offset is not known until the function runs."""

    base: Cell
    copy: Cell
    pull: Callable[[], None]  # take the copy from the base again
    push: Callable[[], None]  # write it to the base


class Trace:
    """What `jit` learns of its function. Cells from outside are never touched: each has a stand-in."""

    def __init__(self, on_draw: Callable[[str], None], give_up: Callable[[str], None]) -> None:
        """Both callbacks are told what the function does. After `give_up`, it runs unrecorded."""
        self.on_draw, self.give_up = on_draw, give_up
        self.start = next_serial()
        self.stand_ins: dict[Cell, Cell] = {}
        self.inputs: dict[Cell, Cell] = {}  # by outside cell: the placeholder that its stand-in began with
        self.closed_over: dict[Cell, None] = {}
        self.checks: list[Callable[[], bool]] = []  # guards that must hold for each replay
        self.effects: list[Cell] = []
        self.arrays: list[ref[Any]] = []  # all that the function has made

    def stand_in(self, cell: Cell) -> Cell:
        if cell not in self.stand_ins:
            node: Node = placeholder(cell.type)
            self.inputs[cell], self.stand_ins[cell] = Cell(node), Cell(node)
            self.stand_ins[cell].serial = self.start
        return self.stand_ins[cell]


class Stage(NamedTuple):
    op: str
    start: int  # cells and tapes with lower serials belong to the program outside
    mirrors: list[Mirror]
    trace: Trace | None  # of the `jit` that this is, or is inside
    ops: frozenset[str]  # its own, and those of the stages that it is inside
    arrays: list[ref[Any]] | None  # in a checkpoint, all that the function has made

    def propagate(self, written: Cell) -> None:
        for mirror in self.mirrors:
            if mirror.copy is written:
                mirror.push()
        self._refresh(written)

    def _refresh(self, changed: Cell) -> None:
        for mirror in self.mirrors:
            if mirror.base is changed:
                mirror.pull()
                self._refresh(mirror.copy)


current: ContextVar[Stage | None] = settings.stage


@contextmanager
def staged(op: str, trace: Trace | None = None) -> Iterator[Stage]:
    start = next_serial() if trace is None else trace.start
    outer = current.get()
    ops = frozenset((op, *(outer.ops if outer else ())))
    arrays = None if op != "checkpoint" else [] if outer is None or outer.arrays is None else outer.arrays
    stage = Stage(op, start, [], trace or current_trace(), ops, arrays)
    settings.count_stages(1)
    try:
        current.set(stage)
        yield stage
    finally:
        current.set(outer)
        settings.count_stages(-1)


def current_trace() -> Trace | None:
    stage = current.get()
    return stage and stage.trace


def is_in(op: str) -> bool:
    stage = current.get()
    return stage is not None and op in stage.ops


def is_outside(serial: int) -> bool:
    stage = current.get()
    return stage is not None and serial < stage.start


def refuse(what: str, remedy: str, unless: Collection[str] = ()) -> None:
    """Raise, while a function is being recorded, for what would happen once and not at every step."""
    stage = current.get()
    if stage is not None and not stage.ops.issubset(unless):
        raise RuntimeError(f"{stage.op}: the function is recorded only once, so it cannot {what}; {remedy}")


def host_draw(what: str = "draw random numbers on the host") -> None:
    """Note a random draw. `jit` can call its function each time. `vmap` and `scan` cannot, and raise."""
    refuse(what, "draw for all steps or examples beforehand, and pass that in", ["jit", "checkpoint"])
    if (trace := current_trace()) is not None:
        trace.on_draw("draws random numbers on the host")
