"""Stored values, and the faults that make them unreadable."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol
from weakref import ref

from frontend._core.counts import Counts, counts
from frontend._core.location import Position, decode
from frontend._core.node import INPUT, Node, new_node, stored
from frontend._core.types import Type

# Each time that arrays grow by this many bytes, pending work that keeps dead ones alive is run.
GROWTH_LIMIT = 2**27
_SMALLEST_TRACKED = 2**12


class Unavailable(RuntimeError):
    """Pending work depends on a value that does not exist."""


class Verdict(Protocol):
    """Whether a launch met bad input. `error` is final once `settled`."""

    settled: bool
    error: Exception | None

    def wait(self) -> None: ...


class Fault(NamedTuple):
    """A launch that a value depends on, and that may have met bad input."""

    verdict: Verdict
    position: Position | None


def still_possible(faults: Iterable[Fault]) -> tuple[Fault, ...]:
    """Without repeats, and without launches that are known to have gone well. One failure is enough."""
    unsettled: dict[Fault, None] = {}
    for fault in faults:
        if not fault.verdict.settled:
            unsettled[fault] = None
        elif fault.verdict.error is not None:
            return (fault,)
    return tuple(unsettled)


class _Growth:
    __slots__ = ("is_due", "low_water", "stored")

    def __init__(self) -> None:
        self.is_due = False
        self.low_water = 0  # the fewest live bytes since the last look
        self.stored: set[ref[Node]] = set()


growth = _Growth()


class Buffer:
    __slots__ = ("data", "faults", "nbytes")

    def __init__(self, data: Any, nbytes: int, faults: tuple[Fault, ...] = ()) -> None:
        self.data = data  # None once it has been overwritten
        self.nbytes = nbytes
        self.faults = faults
        before = counts.live_bytes
        counts.live_bytes = live = before + nbytes
        if live > counts.peak_bytes:
            counts.peak_bytes = live
        if before < growth.low_water:
            growth.low_water = before
        if live - growth.low_water > GROWTH_LIMIT:
            growth.is_due = True

    def require_intact(self) -> None:
        if self.data is None:
            raise Unavailable(
                "this array's value was lost: an update in place was interrupted, another thread made one "
                "just as the array was being used, or a plugin wrote to it"
            )

    def raise_faults(self) -> None:
        for verdict, position in self.faults:
            verdict.wait()
            if verdict.error is not None:
                error = copy.copy(verdict.error)
                error.args = (f"{error} (recorded at {decode(position)})",)
                raise error
        self.faults = ()

    def give_up(self) -> None:
        counts.live_bytes -= self.nbytes
        self.data, self.nbytes = None, 0

    def __del__(self, counts: Counts = counts) -> None:  # at exit, the module may be emptied first
        try:
            counts.live_bytes -= self.nbytes
        except AttributeError:  # an interrupt came before it had a size
            pass


def store(node: Node, data: Any, faults: tuple[Fault, ...] = ()) -> Node:
    nbytes = node.type.nbytes
    node.store(Buffer(data, nbytes, faults))
    if nbytes >= _SMALLEST_TRACKED:
        growth.stored.add(ref(node, growth.stored.discard))
    return node


def input_node(type: Type, data: Any, faults: tuple[Fault, ...] = ()) -> Node:
    return store(new_node(INPUT, (), (), type), data, faults)


def stand_in(type: Type) -> Node:
    """An input with no data, to plan with."""
    return stored(type, Buffer((), 0))
