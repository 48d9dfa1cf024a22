"""The state from outside that a running function has reached, and the guards on it.

An object from outside is *held* while every use of it is seen, as in `cfg["lr"]`: only what is read gets a
guard. Once it goes where it cannot be followed, as into code in C or a new list, it is *exposed*: all of a
container's contents get a guard, and so does any attribute whose name is read from an unknown object.
Each guard is taken before the instruction that could change its value.
"""

import collections
import io
import types
from collections.abc import Callable, Container
from typing import Any, NamedTuple

import numpy as np

from frontend._core.array import Array
from frontend._core.interrupts import is_interrupt
from frontend._core.location import Position
from frontend._transforms.watching import guards as by
from frontend._transforms.watching.attributes import Attributes, Getter
from frontend._transforms.watching.exposure import look_into
from frontend._transforms.watching.guards import Access, Guard
from frontend._transforms.watching.libraries import TRUSTED, package_of
from frontend._transforms.watching.values import (
    METHODS_IN_C,
    MISSING,
    UNKNOWN,
    exact,
    inherited,
    is_atom,
    is_constant,
    is_native,
    same,
)

_MOST_SLICES = 16  # of one NumPy array that get a guard each. After that, the whole array gets one


class Event(NamedTuple):
    what: str  # completes "the function ..."
    position: Position | None


class Reads:
    def __init__(self) -> None:
        self.attributes = Attributes(self)
        self.guards: dict[Any, Guard] = {}
        self.known: dict[int, Any] = {}  # all that is from outside, by id
        self.obstacle: Event | None = None  # the first thing that the function did that no guard can cover
        self.advance: Event | None = None  # its first random draw, or its first step of an iterator
        self.sees_types = False  # the function may have called `type` on a float
        self.stand_ins: Container[int] = ()  # the ids of what the function gets in place of its arguments
        self.misled: Event | None = None  # where a stand-in may have changed the function's control flow
        self.changes: list[Guard] = []  # the guards that the function itself broke: its side effects
        self.can_undo = False
        self.frame: types.FrameType | None = None
        self.in_library = False
        self.exposed: set[int] = set()
        self._scopes: dict[int, Any] = {}  # globals that the function made itself, for `exec`
        # Held functions that have not run yet, by their code's id. A special method has its class and name.
        self._uncalled: dict[int, list[tuple[Any, type | None, str]]] = {}
        self._slice_counts: collections.Counter[int] = collections.Counter()
        self._queue: list[Any] | None = None

    def position(self) -> Position | None:
        return None if self.frame is None else (self.frame.f_code, max(self.frame.f_lasti, 0))

    def cannot_guard(self, what: str) -> None:
        self.obstacle = self.obstacle or Event(what, self.position())

    def advances(self, what: str) -> None:
        self.advance = self.advance or Event(what, self.position())
        self.cannot_guard(what)

    def asks_identity(self) -> None:
        if self.stand_ins and not self.in_library:
            self.note_misled("asks which object an argument is")

    def note_misled(self, what: str) -> None:
        self.misled = self.misled or Event(what, self.position())

    def finish(self) -> None:
        """Find the function's side effects, once it has returned or raised."""
        self._scopes.clear()
        self.changes = [guard for guard in self.guards.values() if not guard.holds()]
        self.can_undo = self.obstacle is None and all(guard.access.put for guard in self.changes)
        for guard in sorted(self.changes, key=lambda guard: guard.is_cache)[:1]:
            self.obstacle = self.obstacle or Event(guard.change(), guard.position)

    def hosts(self) -> list[np.ndarray]:
        return [x for x in self.known.values() if issubclass(type(x), np.ndarray)]

    def shares_memory(self, values: np.ndarray) -> bool:
        return any(np.may_share_memory(values, other) for other in self.hosts())

    def read(self, access: Access, holder: Any, key: Any = None, is_cache: bool = False) -> Any:
        """Read a value, and guard it if this is the first read."""
        value, place = access.get(holder, key), (access, id(holder), key if type(key) is str else exact(key))
        if place not in self.guards:
            self.guards[place] = Guard(
                access, holder, key, value, self.position(), is_cache or self.in_library
            )
            if access is by.CONTENTS:
                for item in value:
                    self.hold(item, is_guarded=True)
            elif access.agrees is same:
                self.hold(value, is_guarded=True)
        return value

    def hold(self, value: Any, is_guarded: bool = False) -> Any:
        """Register `value` as an object from outside, and return it."""
        if id(value) in self.known or value is MISSING or is_atom(value):
            return value
        self.known[id(value)], kind = value, type(value)
        if kind is types.FunctionType:
            self._uncalled.setdefault(id(value.__code__), []).append((value, None, ""))
        elif kind is types.MethodType:
            self.expose(value)
        elif issubclass(kind, Array):
            if not is_guarded:  # a guard on an array covers its layout
                self.read(by.LAYOUT, value)
        elif issubclass(kind, type) and package_of(value) not in TRUSTED:
            self._hold_special_methods(value)
        if not is_native(kind):
            self.hold(kind)
        return value

    def _hold_special_methods(self, kind: type) -> None:
        """Python calls special methods implicitly, so the bytecode shows no attribute read for them."""
        for name in {name for base in kind.__mro__ if not is_native(base) for name in vars(base)}:
            if name.startswith("__") and name.endswith("__"):
                method = inherited(kind, name)
                function = method.__func__ if type(method) in (staticmethod, classmethod) else method
                if package_of(function) == "torch" and hasattr(kind, "data_ptr"):
                    continue  # a tensor's data has a guard of its own
                if type(function) is types.FunctionType and package_of(function) not in TRUSTED:
                    self._uncalled.setdefault(id(function.__code__), []).append((function, kind, name))
                elif name in ("__call__", "__getitem__") and type(method) not in METHODS_IN_C:
                    self.expose(self.read(by.INHERITED, kind, name))

    def expects(self, code: types.CodeType) -> bool:
        return id(code) in self._uncalled

    def enter(self, frame: types.FrameType) -> None:
        """A frame does not say which function it runs, so all that have its code are guarded."""
        code, scope, back = frame.f_code, frame.f_globals, frame.f_back
        if (
            code.co_name == "<module>"
            and id(scope) not in self.known
            and back
            and scope is not back.f_globals
        ):
            self._scopes[id(scope)] = scope
        for function, kind, name in self._uncalled.pop(id(code), ()):
            if kind is not None:
                self.read(by.ATTRIBUTE if name == "__call__" else by.INHERITED, kind, name)
            self.read(by.ATTRIBUTE, function, "__code__")
            if function.__defaults__:
                for default in self.read(by.ATTRIBUTE, function, "__defaults__"):
                    self.hold(default)
            if function.__kwdefaults__:
                self.read(by.CONTENTS, self.read(by.ATTRIBUTE, function, "__kwdefaults__"))
            for variable, cell in zip(code.co_freevars, function.__closure__ or ()):
                self.read(by.CELL, cell, variable)

    def variable(self, frame: types.FrameType, name: str) -> Any:
        scope = frame.f_globals
        value = scope.get(name, MISSING) if id(scope) in self._scopes else self.read(by.VARIABLE, scope, name)
        return self.read(by.VARIABLE, frame.f_builtins, name) if value is MISSING else value

    def is_key(self, value: Any) -> bool:
        """Whether a dict looks it up in the same way at each call, and runs no code of the user's for it."""
        if id(value) in self.known and inherited(type(value), "__hash__") is vars(object)["__hash__"]:
            return True
        return type(value) is not slice and is_constant(value)

    def item(self, holder: Any, key: Any) -> Any:
        if id(holder) in self.known:
            method = inherited(type(holder), "__getitem__")
            if method is vars(dict)["__getitem__"] and self.is_key(key):
                if (value := self.read(by.ITEM, holder, key)) is not MISSING:
                    return value
            elif method is vars(tuple)["__getitem__"] or method is vars(list)["__getitem__"]:
                if type(key) is int and type(holder) in (list, tuple) and -len(holder) <= key < len(holder):
                    return (
                        self.read(by.INDEX, holder, key) if type(holder) is list else self.hold(holder[key])
                    )
            elif type(holder) is np.ndarray and is_constant(key) and self._guard_slice(holder, key):
                return UNKNOWN
        elif type(holder) in (list, tuple) and type(key) is int and -len(holder) <= key < len(holder):
            return holder[key]
        elif type(holder) is dict and type(key) is str:
            return holder.get(key, UNKNOWN)
        self.use(holder)
        self.use(key)
        return UNKNOWN

    def _guard_slice(self, values: np.ndarray, key: Any) -> bool:
        """Guard only a slice of an array, which may be a whole data set."""
        self._slice_counts[id(values)] += 1
        if (
            values.dtype.hasobject
            or id(values) in self.exposed
            or self._slice_counts[id(values)] > _MOST_SLICES
        ):
            return False
        try:
            self.read(by.DATA, values, key)
        except (IndexError, TypeError, ValueError):  # the function is about to get that error
            return False
        return True

    def length(self, holder: Any) -> Any:
        if type(holder) not in (list, tuple, dict, set, collections.deque, np.ndarray) or (
            type(holder) is np.ndarray and not holder.ndim
        ):
            self.use(holder)
            return UNKNOWN
        return self.read(by.LENGTH, holder) if id(holder) in self.known else len(holder)

    def use(self, value: Any, is_direct: bool = True) -> None:
        """The function hands `value` to code that is not followed, which exposes it."""
        if type(value) is Getter:
            value = value.holder
        elif value is id:
            self.asks_identity()
        elif type(value) is types.ModuleType:  # it may come straight from an import
            self.hold(value)
        if id(value) in self.known:
            kind = type(value)
            is_direct = is_direct and not self.in_library
            if (
                is_direct
                and hasattr(kind, "__next__")
                and is_native(kind)
                and not issubclass(kind, io.IOBase)
            ):
                self.advances("takes from an iterator")
            self.expose(value)

    def expose(self, *values: Any) -> None:
        if self._queue is not None:  # chains of objects may be too long for recursion
            self._queue += values
            return
        self._queue = queue = [*values]
        try:
            while queue:
                if id(value := queue.pop()) in self.known and id(value) not in self.exposed:
                    self.exposed.add(id(value))
                    self.attempt(look_into, self, value)
        finally:
            self._queue = None

    def attempt(self, look: Callable[..., None], *args: Any) -> None:
        """Call `look`. An object that cannot be examined prevents replays, but must not fail the function."""
        try:
            look(*args)
        except Exception as error:
            if is_interrupt(error):
                raise
            self.cannot_guard(f"reads something that cannot be examined ({error!r})")
