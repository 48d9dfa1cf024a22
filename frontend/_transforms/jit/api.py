"""`jit`: find or make the recording for a call and replay it, or else simply call the function."""

import functools
import warnings
import weakref
from collections.abc import Callable
from typing import Any

from _tritonops.caches import remember
from frontend._core import settings, staging
from frontend._core.buffers import Unavailable
from frontend._core.cell import Cell
from frontend._core.interrupts import is_interrupt, uninterrupted
from frontend._core.location import Position, caller, decode, warning_level
from frontend._core.numbers import Sums, ValueNeeded
from frontend._runtime import debug
from frontend._transforms.jit.arguments import Arguments
from frontend._transforms.jit.delivery import deliver, input_cells
from frontend._transforms.jit.variants import Misled, Variant, recorded
from frontend._transforms.watching.reads import Event

_MOST_KEYS = 256
_MOST_VARIANTS = 8
# A recording adds 1 to a key's debt, and this many replays pay that off. At the limit, it records no more.
_REPLAYS_PER_RECORDING = 8
_DEBT_LIMIT = 8
_DEBT_OF_AN_OBSTACLE = 4  # the first may be the set-up of the function's state
_UNREPEATED_KEYS = 64


def jit(f: Callable[..., Any]) -> Callable[..., Any]:
    """A function that gives what `f` would, but records it once, and starts its work at the call.

    It records again for new shapes, dtypes, aliasing, settings or Python arguments, and when any Python
    state that `f` read has changed. Floats among the arguments may vary. If that state keeps changing, or
    `f` has a side effect, it warns once and simply calls `f`. `f` cannot read the values of arrays.
    """
    if not callable(f):
        raise TypeError(f"jit: expected a function, got {type(f).__name__}")
    function = _Jitted(f)

    @functools.wraps(f)
    def jitted(*args: Any, **kwargs: Any) -> Any:
        now = settings.current()
        if now.eager or now.check_nan or staging.current.get() is not None:
            return f(*args, **kwargs)
        return function.call(Arguments(args, kwargs, function.opened), now)

    return jitted


class _Entry:
    """The recordings for one key: one kind of arguments, under one set of settings."""

    def __init__(self, call: Arguments) -> None:
        self.variants: list[Variant] = []
        self.needed: dict[int, Position | None] = {}  # floats that cannot vary, and the lines that read them
        self.debt, self.replays = 0.0, 0
        self.objects = call.objects  # the key has their ids, which must not pass to others


class _Jitted:
    def __init__(self, f: Callable[..., Any]) -> None:
        self._f, self._name = f, getattr(f, "__name__", type(f).__name__)
        self._entries: dict[tuple[Any, ...], _Entry] = {}
        self._passed_over: dict[int, list[weakref.ref[Any]]] = {}  # by a key's hash: whose ids are in it
        self._keys = self._replays = 0
        self._has_warned = False
        # A dataclass is known by its identity until another of its class comes. The class is then opened:
        # its instances are given anew, as dicts are. If recording then fails, it is closed for good.
        self.opened: set[type] = set()
        self._closed: set[type] = set()
        self._instances: dict[type, set[int]] = {}  # their ids, in the first call that could be replayed

    def call(self, call: Arguments, now: settings.Settings) -> Any:
        key = (now, settings.is_deterministic(), *call.key)
        entry = self._entries.get(key)
        if entry is None:
            if classes := self._with_new_instances(call):
                self.opened |= classes
                return self.call(Arguments(*call.given, self.opened), now)
            return self._start(call, key)
        variants = entry.variants
        for variant in variants:
            if variant.failure() is None and (not variant.fixed or variant.has_floats(call.numbers)):
                cells = input_cells(variant.replay.recording, call)
                if cells is not None and not (variant.may_alias and variant.has_two_names(call)):
                    if variant is not variants[0]:
                        entry.variants = [variant, *(x for x in variants if x is not variant)]
                    entry.replays += 1
                    self._replays += 1
                    return deliver(variant.replay, call, cells)
        if entry.debt >= _DEBT_LIMIT:
            return self._f(*call.given[0], **call.given[1])
        return self._record(call, entry, _why(entry, call))

    def _with_new_instances(self, call: Arguments) -> set[type]:
        records = [x for x in call.could_open() if type(x) in self._instances] if self._instances else []
        return {type(x) for x in records if id(x) not in self._instances[type(x)]} - self._closed

    def _start(self, call: Arguments, key: tuple[Any, ...]) -> Any:
        """Once most calls have had new keys, only one that comes again is worth recording."""
        is_wary = self._keys >= _UNREPEATED_KEYS and self._keys > self._replays
        links = self._passed_over.pop(hash(key), None)
        if is_wary and (links is None or any(link() is None for link in links)):
            links = [weakref.ref(x) for x in call.objects if type(x).__weakrefoffset__]
            remember(self._passed_over, hash(key), links, 4 * _MOST_KEYS)
            self._warn(Event("keeps getting new shapes or Python arguments", caller()))
            return self._f(*call.given[0], **call.given[1])
        why = "its arguments or the settings are new" if self._keys else "this is its first call"
        self._keys += 1
        remember(self._entries, key, entry := _Entry(call), _MOST_KEYS)
        return self._record(call, entry, Event(why, None))

    def _record(self, call: Arguments, entry: _Entry, why: Event) -> Any:
        if debug.level:
            debug.say(f"jit records {self._name}, as {why.what}")
        for other in list(self._entries.values()):  # their guards would keep replaced data alive
            if other is entry or len(self._entries) <= _MOST_VARIANTS:
                other.variants = [x for x in other.variants if (y := x.failure()) is None or y.may_return]
        # Taken first, so that threads that record at the same time count once.
        debt = max(entry.debt - entry.replays / _REPLAYS_PER_RECORDING, 0)
        try:
            made = self._with_varying_floats(call, entry) or recorded(self._f, call, Sums(), frozenset())
        except (Misled, Unavailable) as error:
            if classes := {*map(type, call.records())}:  # as when a mask is among their fields
                self.opened, self._closed = self.opened - classes, self._closed | classes
                return self.call(Arguments(*call.given, self.opened), settings.current())
            if not isinstance(error, Misled):
                raise
            entry.debt, why, made = _DEBT_LIMIT, error.event, None
        if made is None:
            self._warn(why)
            return self._f(*call.given[0], **call.given[1])
        variant, cells = made
        try:
            if variant.obstacle is None:
                entry.variants = [variant, *entry.variants][:_MOST_VARIANTS]
                records = call.could_open()
                for cls in {*map(type, records)}:
                    self._instances.setdefault(cls, {id(x) for x in records})
            cost = 1 if variant.obstacle is None else _DEBT_OF_AN_OBSTACLE
            entry.debt, entry.replays = debt + cost, 0
            result = deliver(variant.replay, call, cells)
        except BaseException:
            uninterrupted(variant.take_back)
            raise
        if entry.debt >= _DEBT_LIMIT:
            self._warn(variant.obstacle or Event(f"is recorded again and again, as {why.what}", why.position))
        return result

    def _with_varying_floats(self, call: Arguments, entry: _Entry) -> tuple[Variant, list[Cell]] | None:
        """If only floats differ from a recording's, try to make those run-time numbers.

        Until it asks for the value of one, the function takes the path of that recording, which has no side
        effect. So the trial can be dropped there.
        """
        for model in entry.variants:
            other = model.other_floats(call.numbers)
            if not other or not other.isdisjoint(entry.needed) or model.failure() is not None:
                continue
            sums = Sums()
            try:
                if not model.sees_types:
                    variant, cells = recorded(self._f, call, sums, model.varying | other)
                    if variant.obstacle is None:
                        entry.variants = [x for x in entry.variants if x is not model]
                        return variant, cells
            except ValueNeeded:
                pass
            except Exception as error:  # if it is the function's own, it comes again with true floats
                if is_interrupt(error):
                    raise
                return None
            entry.needed |= sums.needed or dict.fromkeys(other)
        return None

    def _warn(self, event: Event) -> None:
        if not self._has_warned:
            self._has_warned = True
            code = getattr(self._f, "__code__", None)
            line = decode(event.position or (caller() if code is None else (code, 0)))
            warnings.warn(
                f"jit: {self._name} {event.what} ({line}), so it is simply called, which is slower",
                RuntimeWarning,
                warning_level(),
            )


def _why(entry: _Entry, call: Arguments) -> Event:
    for variant in entry.variants[:1]:
        if (failure := variant.failure()) is not None:
            return Event(f"{failure.what} has changed", failure.position)
        if other := variant.other_floats(call.numbers):
            lines = [entry.needed[place] for place in other if place in entry.needed]
            if lines:
                return Event("Python needs the value of a float argument that has changed", lines[0])
            return Event("a float argument has changed", None)
        return Event("an array from outside has been replaced, or is now an argument too", None)
    return Event("its last recording could not be replayed", None)
