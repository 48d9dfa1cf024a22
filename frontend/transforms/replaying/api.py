"""`jit`: find or make the recording for a call, and replay it."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from frontend.array.handle import Array, handle
from frontend.array.overlap import overlap
from frontend.array.reading import to_numpy
from frontend.graph import settings, staging
from frontend.graph.location import warning_level
from frontend.graph.node import Hold
from frontend.graph.numbers import worked_out
from frontend.graph.recipes import remember
from frontend.runtime import debug
from frontend.transforms.replaying.arguments import Arguments
from frontend.transforms.replaying.closures import Named
from frontend.transforms.replaying.replay import Replay
from frontend.transforms.replaying.state import UNBOUND, Place, State, has_stand_ins, with_numbers
from frontend.transforms.replaying.tracing import Recording, record
from frontend.transforms.trees import leaves

_MOST_KEYS = 256
_MOST_ALIASINGS = 8
_RECORDINGS_BEFORE_WARNING = 64


def jit(f: Callable[..., Any]) -> Callable[..., Any]:
    """A function that gives what `f` would, but records it only once, and starts its work at the call.

    It records again for new shapes, dtypes, aliasing, settings or Python arguments other than floats, and
    when a global or closure variable that `f` names is rebound. Other Python state is frozen. Closed-over
    arrays are read afresh, and writes to them and to arguments are repeated. `f` cannot read values.
    """
    if not callable(f):
        raise TypeError(f"jit: expected a function, got {type(f).__name__}")
    function = _Jitted(f)

    @functools.wraps(f)
    def jitted(*args: Any, **kwargs: Any) -> Any:
        now = settings.current()
        if now.eager or now.check_nan or staging.current.get() is not None:
            return f(*args, **kwargs)
        return function.call(Arguments(args, kwargs), now)

    return jitted


class _Jitted:
    def __init__(self, f: Callable[..., Any]) -> None:
        self._f, self._name = f, getattr(f, "__name__", type(f).__name__)
        self._named: Named | None = None
        self._replays: dict[tuple[Any, ...], list[tuple[Replay, Callable[[], bool] | None]]] = {}
        self._recordings = self._replayed = self._escapes = 0

    def call(self, call: Arguments, now: settings.Settings) -> Any:
        key = (now, settings.is_deterministic(), *call.key)
        why = "its arguments or the settings are new"
        if self._named is None or not self._named.are_unchanged():
            why = "this is its first call" if self._named is None else "a variable that it names has changed"
            self._named, self._replays = Named(self._f), {}
        try:
            known = self._replays.get(key, ())
        except TypeError:
            raise call.unhashable() from None
        for replay, guard in known:
            if (guard is None or guard()) and (cells := _input_cells(replay.recording, call)) is not None:
                self._replayed += 1
                return _deliver(replay, call, cells)
            why = "a closed-over array has been replaced, or is now an argument too"
        return self._record(call, self._named, key, why)

    def _record(self, call: Arguments, named: Named, key: tuple[Any, ...], why: str) -> Any:
        if debug.level:
            debug.say(f"jit records {self._name}, as {why}")
        state = named.state(leaf for leaf in leaves(call.given) if not isinstance(leaf, Array | np.ndarray))
        try:
            streams = named.random_states(state)
            recording, cells = record(self._f, call)
            if named.random_states(state) != streams:
                raise RuntimeError(
                    "jit: the function is recorded only once, so it cannot draw random numbers; "
                    "use random.device_rng, or draw them beforehand and pass them in"
                )
            _refuse_two_names(call, recording, state)
        except BaseException:
            state.undo()
            raise

        changes, replay = state.changes(), Replay(recording)
        escapes = bool(recording.escaped) or any(has_stand_ins(place.get()) for place, _ in changes)
        _put_numbers(changes, recording, call)
        frozen: list[Place] = []
        if not named.are_unchanged():
            self._replays = {}
        elif not escapes:
            guard = state.guard(
                {link() for link in (*(x for x, _ in recording.closed_over), *recording.passed_on)}
            )
            known = [(replay, guard), *self._replays.get(key, ())]
            remember(self._replays, key, known[:_MOST_ALIASINGS], _MOST_KEYS)
            frozen = [place for place, old in changes if old is not UNBOUND]
        del state, changes  # they hold the old arrays, which could then not be overwritten
        result = _deliver(replay, call, cells)
        self._take_stock(escapes, frozen, why)
        return result

    def _take_stock(self, escapes: bool, frozen: list[Place], why: str) -> None:
        self._recordings += 1
        self._escapes = self._escapes + 1 if escapes else 0
        if self._escapes == 2:  # once may be the set-up of its state
            self._warn(
                "is recorded again and again, as it keeps a new array or a float argument in a variable or "
                "an object; return it, or write it into an existing array with a[...] = value"
            )
        elif self._recordings == _RECORDINGS_BEFORE_WARNING > self._replayed and not self._escapes:
            self._warn(f"is recorded again and again, as {why}; pass what varies as floats or arrays")
        if frozen:
            self._warn(
                f"changed the attribute or item {frozen[0].key!r}, which later calls will neither change nor "
                "read again; keep it in an array, or pass it as a float argument"
            )

    def _warn(self, what: str) -> None:
        warnings.warn(f"jit: {self._name} {what}", RuntimeWarning, warning_level())


def _put_numbers(changes: list[tuple[Place, Any]], recording: Recording, call: Arguments) -> None:
    """Where the function left a run-time number, put its value at this call."""
    numbers = worked_out(recording.work.sums, call.numbers) if changes else []
    for place, _ in changes:
        left = place.get()
        if (value := with_numbers(left, numbers)) is not left:
            place.put(value)


def _refuse_two_names(call: Arguments, recording: Recording, state: State) -> None:
    """The function changes copies of its arguments, so it would not see the change under another name."""
    closed_over = {link() for link, _ in recording.closed_over}
    containers = [call.containers[place] for place, _ in recording.edits]
    if any(state.reaches(values) for values, _ in _written_hosts(call, recording)) or any(
        state.reaches(x) and any(isinstance(leaf, Array) and leaf._cell in closed_over for leaf in leaves(x))
        for x in containers
    ):
        raise ValueError("jit: the function changes an argument that it also reaches under another name")


def _input_cells(recording: Recording, call: Arguments) -> list[Hold] | None:
    """None if the recording's closed-over arrays are gone, or are aliased otherwise."""
    cells, has_outdated = [*call.cells], bool(staging.outdated)
    for link, place in recording.closed_over:
        cell = link()
        if cell is None or call.cells.get(cell) != place:
            return None
        if has_outdated and staging.outdated.get(cell, 0) > recording.made:
            return None
        if place is None:
            cells.append(cell)
    return cells if not recording.passed_on or all(link() for link in recording.passed_on) else None


def _deliver(replay: Replay, call: Arguments, cells: list[Hold]) -> Any:
    recording = replay.recording
    numbers = worked_out(recording.work.sums, call.numbers) if call.numbers else call.numbers
    if recording.written and set(map(type, cells)) != {Hold}:
        _refuse_shared_memory(cells, recording.written)
    changed = _written_hosts(call, recording) if call.hosts else ()
    cells += replay.run(cells, [call.arrays[place] for place in recording.windows], numbers)
    for values, array in changed:
        values[...] = to_numpy(array)
    for array, build in recording.escaped:
        made = build(call, cells, numbers)
        array._cell, array._view = made._cell, made._view
    for place, build in recording.edits:
        container, contents = call.containers[place], build(call, cells, numbers)
        container.clear()
        (container.update if isinstance(container, dict) else container.extend)(contents)
    return recording.result(call, cells, numbers)


def _refuse_shared_memory(cells: list[Hold], written: list[int]) -> None:
    """A recording takes different cells for different memory."""
    wholes = [handle(cell.root, None) for cell in cells]
    if any(
        sum(overlap(wholes[place], other, np.may_share_memory) for other in wholes) > 1 for place in written
    ):
        raise ValueError(
            "jit: the function writes to memory that it also reaches in another dtype, or by DLPack"
        )


def _written_hosts(call: Arguments, recording: Recording) -> list[tuple[np.ndarray, Any]]:
    hosts = list(call.hosts.values())
    written = [(values, array) for values, array in hosts if call.cells[array._cell] in recording.written]
    for values, _ in written:
        if not values.flags.writeable:
            raise ValueError("jit: the function writes to a NumPy argument that is read-only")
        if any(other is not values and np.shares_memory(values, other) for other, _ in hosts):
            raise ValueError("jit: the function writes to a NumPy argument that overlaps another one")
    return written
