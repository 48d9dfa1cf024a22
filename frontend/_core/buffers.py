"""Stored values, and the faults that make them unreadable."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol
from weakref import ref

import cython

from frontend._core.counts import counts
from frontend._core.hooks import hooks
from frontend._core.location import Position, decode


class Unavailable(RuntimeError):
    """Pending work depends on a value that does not exist."""


class Verdict(Protocol):
    """Whether a launch met bad input. `error` is final once `settled` is true."""

    settled: bool
    error: Exception | None

    def wait(self) -> None: ...


class Fault(NamedTuple):
    """A launch that a value depends on, and that may have met bad input."""

    verdict: Verdict
    position: Position | None


def still_possible(faults: Iterable[Fault]) -> tuple[Fault, ...]:
    """`faults` without repeats or launches known to have succeeded. A known failure is returned alone."""
    unsettled: dict[Fault, None] = {}
    for fault in faults:
        if not fault.verdict.settled:
            unsettled[fault] = None
        elif fault.verdict.error is not None:
            return (fault,)
    return tuple(unsettled)


class Growth:
    """The thresholds and state by which `_runtime.triggers` flushes before too much work piles up."""

    def __init__(self) -> None:
        self.depth_limit = 256  # of a pending chain
        self.limit = 2**27  # each time live bytes grow by this, work that keeps dead buffers alive is run
        self.is_due = False
        self.low_water = 0  # the fewest live bytes since the last check
        self.stored: set[ref[Any]] = set()  # the stored nodes, except tiny ones


growth = _growth = Growth()
_counts, _hooks = counts, hooks


@cython.no_gc
@cython.freelist(64)
class Buffer:
    """A value on its device, on the host, or on both. With neither, it has been overwritten."""

    __slots__ = ("_data", "device", "faults", "host", "nbytes")
    _data: Any
    host: Any  # a row-major NumPy array of the node's shape, which never changes
    device: str
    nbytes: int
    faults: tuple[Fault, ...]

    @property
    def data(self) -> Any:
        """The value on its device. One that only the host has is uploaded first."""
        return self.on_device()

    @data.setter
    def data(self, data: Any) -> None:
        self._data, self.host = data, None

    def on_device(self) -> Any:
        if self._data is None and self.host is not None:
            self._data = _hooks.upload(self.host, self.device)
        return self._data

    @property
    def is_uploaded(self) -> bool:
        return self._data is not None

    def require_intact(self) -> None:
        if self._data is None and self.host is None:
            raise Unavailable(
                "this array's value was lost: an update in place failed half way, or a plugin wrote to it"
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
        _counts.live_bytes -= self.nbytes
        self._data, self.host, self.nbytes = None, None, 0

    def __del__(self) -> None:
        try:
            _counts.live_bytes -= self.nbytes
        except AttributeError:  # uncompiled: at exit, or interrupted while it was made
            return


def new_buffer(data: Any, host: Any, device: str, nbytes: int, faults: tuple[Fault, ...]) -> Buffer:
    buffer = Buffer.__new__(Buffer)
    buffer._data, buffer.host, buffer.device, buffer.faults = data, host, device, faults
    before = _counts.live_bytes
    _counts.live_bytes = live = before + nbytes
    buffer.nbytes = nbytes
    if live > _counts.peak_bytes:
        _counts.peak_bytes = live
    if before < _growth.low_water:
        _growth.low_water = before
    if live - _growth.low_water > _growth.limit:
        _growth.is_due = True
    return buffer
