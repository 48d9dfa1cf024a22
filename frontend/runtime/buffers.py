"""Stored values, and the faults that make them unreadable."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

from frontend.backends.backend import Verdict, counts
from frontend.graph.location import Position, decode


class Unavailable(RuntimeError):
    """Pending work depends on a value that does not exist."""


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


class Buffer:
    __slots__ = ("data", "faults", "nbytes")

    def __init__(self, data: Any, nbytes: int, faults: tuple[Fault, ...] = ()) -> None:
        self.data = data  # None once it has been overwritten
        self.nbytes = nbytes
        self.faults = faults
        counts.live_bytes += nbytes
        counts.peak_bytes = max(counts.peak_bytes, counts.live_bytes)

    def require_intact(self) -> None:
        if self.data is None:
            raise Unavailable("this array's value was lost when an update in place was interrupted")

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

    def __del__(self) -> None:
        counts.live_bytes -= self.nbytes
