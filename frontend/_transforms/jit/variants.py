"""A recording, with the conditions under which it is what the function would do."""

from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._core import settings
from frontend._core.cell import Cell
from frontend._core.numbers import Sums
from frontend._core.records import is_record
from frontend._transforms.jit.arguments import FLOATS, Arguments
from frontend._transforms.jit.delivery import written_hosts
from frontend._transforms.jit.replay import Replay
from frontend._transforms.jit.tracing import Traced, record
from frontend._transforms.watching.guards import CONTENTS, Guard, compiled
from frontend._transforms.watching.reads import Event, Reads
from frontend._transforms.watching.values import MISSING, is_constant, same


class Variant:
    def __init__(self, recording: Traced, call: Arguments, reads: Reads, varying: frozenset[int]) -> None:
        self.replay, self.varying, self.sees_types = Replay(recording), varying, reads.sees_types
        self.obstacle: Event | None = reads.obstacle  # with one, it serves only the call that made it
        self.failure = compiled([] if self.obstacle else list(reads.guards.values()))
        floats = [(place, x) for place, x in enumerate(call.numbers) if type(x) in FLOATS]
        self.fixed = [(place, x) for place, x in floats if place not in varying]
        self._reached = {
            id(x) for x in reads.known.values() if isinstance(x, list | dict) or is_record(type(x))
        }
        self._changed = {id(guard.holder) for guard in reads.changes}
        self._changes = reads.changes if recording.escaped else []
        self._hosts = reads.hosts() if recording.written else []
        self.may_alias = bool(self._hosts or (self._reached and (recording.edits or call.records())))

    def take_back(self) -> None:
        """After a failed call, remove the arrays that it left in Python's state: they will get no values."""
        _undo([guard for guard in self._changes if _may_hold_stand_ins(guard)])

    def other_floats(self, numbers: list[Any]) -> set[int]:
        """The places of the floats that are fixed in this recording, and have other values in this call."""
        return {place for place, x in self.fixed if not same(numbers[place], x)}

    def has_floats(self, numbers: list[Any]) -> bool:
        for place, x in self.fixed:
            if (now := numbers[place]) is not x and not (now == x != 0 or same(now, x)):
                return False
        return True

    def has_two_names(self, call: Arguments) -> bool:
        """The function gets copies of its arguments, so it would not see a change under another name."""
        recording = self.replay.recording
        if any(id(call.containers[place]) in self._reached for place, _ in recording.edits):
            return True
        if any(id(record) in self._reached for record in call.records()):  # it may be compared or hashed
            return True
        if not self._changed.isdisjoint(call.seen.keys() | call.hosts.keys()):
            return True
        written = written_hosts(call, recording)
        return any(np.may_share_memory(values, other) for values, _ in written for other in self._hosts)


class Misled(Exception):
    """The stand-ins for its arguments have made the function do otherwise. All that it did is taken back."""

    def __init__(self, event: Event) -> None:
        self.event = event


def recorded(
    f: Callable[..., Any], call: Arguments, sums: Sums, varying: frozenset[int]
) -> tuple[Variant, list[Cell]]:
    """Runs `f` once. With `varying` floats that is a trial, which leaves no trace if it cannot be kept."""
    reads, before = Reads(), (settings.kept(), settings.current())
    try:
        recording, cells = record(f, call, reads, sums, varying)
        if recording.escaped:
            reads.cannot_guard("keeps a new array in a variable or an object")
        if before != (settings.kept(), settings.current()):
            reads.cannot_guard("changes the settings")
        variant = Variant(recording, call, reads, varying)
        if variant.has_two_names(call):
            reads.misled = Event("changes an argument that it also reaches under another name", None)
    except BaseException as error:
        if reads.misled is None or not isinstance(error, Exception):
            _undo([guard for guard in reads.changes if varying or _may_hold_stand_ins(guard)])
            raise
    finally:
        sums.is_recording = False
    if reads.misled is not None:
        _undo(reads.changes)
        if reads.can_undo:
            raise Misled(reads.misled)
        raise ValueError(f"jit: the function {reads.misled.what}, and has a side effect; call it without jit")
    if varying and variant.obstacle:
        _undo(reads.changes)
    return variant, cells


def _undo(changes: list[Guard]) -> None:
    for guard in reversed(changes):
        guard.undo()


def _may_hold_stand_ins(guard: Guard) -> bool:
    """Whether the function stored what may be a stand-in, which has no value after a failure."""
    now, before = (guard.now(), guard.value) if guard.access is CONTENTS else ([guard.now()], ())
    old = {id(MISSING), *map(id, before)}
    return not all(id(x) in old or is_constant(x) for x in now)
