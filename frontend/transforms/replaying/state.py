"""The Python state that a function can reach, as it was before the function was recorded.

It shows where closed-over arrays came from, and what the function changed that a replay would not.
"""

import contextlib
import functools
import types
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from frontend.array.handle import Array
from frontend.graph.node import Hold
from frontend.graph.numbers import RunTimeNumber
from frontend.transforms.trees import leaves, tree_map

UNBOUND: Any = object()
_LONGEST_CONTAINER, _MOST_PLACES = 4096, 2**16  # more than that is data, not a model
_OPAQUE = (type, types.ModuleType, types.FunctionType, Array)


class Place(NamedTuple):
    """An item of a list or dict, or an attribute of anything else."""

    holder: Any
    key: Any

    def get(self) -> Any:
        holder, key = self
        try:
            return holder[key] if isinstance(holder, list) else _entry(holder, key)
        except (IndexError, ValueError):  # the second is from an empty closure cell
            return UNBOUND

    def put(self, value: Any) -> None:
        holder, key = self
        if not isinstance(holder, list | dict):
            delattr(holder, key) if value is UNBOUND else object.__setattr__(holder, key, value)
        elif value is UNBOUND:
            del holder[key]
        else:
            holder[key] = value


def _entry(holder: Any, key: Any) -> Any:
    return holder.get(key, UNBOUND) if isinstance(holder, dict) else getattr(holder, key, UNBOUND)


class _Found(NamedTuple):
    place: Place
    value: Any
    parent: "_Found | None"


class State:
    def __init__(self, variables: Iterable[Place], objects: Iterable[Any]) -> None:
        self._found = [_Found(place, place.get(), None) for place in variables]
        self._found += [_Found(Place([value], 0), value, None) for value in objects]
        self._variables = len(self._found)
        self._holders: dict[int, Any] = {}
        for found in self._found:
            if id(found.value) not in self._holders and len(self._found) < _MOST_PLACES:
                self._holders[id(found.value)] = found.value
                self._found += [_Found(place, place.get(), found) for place in _places_in(found.value)]
        self._searched = [x for x in self._holders.values() if _is_short(x) and not isinstance(x, tuple)]

    def values(self) -> Iterable[Any]:
        return self._holders.values()

    def reaches(self, value: Any) -> bool:
        return id(value) in self._holders

    def guard(self, cells: Collection[Hold | None]) -> Callable[[], bool] | None:
        """A test that the arrays of these cells are still where they were found."""
        path: dict[int, _Found] = {}
        for found in self._found[self._variables :]:
            if isinstance(found.value, Array) and found.value._cell in cells:
                while found.parent is not None:
                    path[id(found)], found = found, found.parent
        # Weakly, so as not to keep their memory.
        arrays = [(x.place.get, weakref.ref(x.value)) for x in path.values() if isinstance(x.value, Array)]
        others = [(x.place.get, x.value) for x in path.values() if not isinstance(x.value, Array)]

        def holds() -> bool:
            return all(get() is value for get, value in others) and all(get() is x() for get, x in arrays)

        return holds if path else None

    def changes(self) -> list[tuple[Place, Any]]:
        """Each place that has another value now, with its old one. New items come last first."""
        changed = [(x.place, x.value) for x in self._found if x.place.get() is not x.value]
        known = {(id(x.place.holder), x.place.key) for x in self._found}
        now = (place for holder in self._searched for place in _places_in(holder))
        added = [place for place in now if (id(place.holder), place.key) not in known]
        return changed + [(place, UNBOUND) for place in reversed(added)] * (len(self._found) < _MOST_PLACES)

    def undo(self) -> None:
        """After a failure, take back the arrays and numbers that have no value."""
        for place, old in self.changes():
            if has_stand_ins(place.get()):
                with contextlib.suppress(LookupError, AttributeError):
                    place.put(old)


def has_stand_ins(value: Any) -> bool:
    return any(isinstance(leaf, Array | RunTimeNumber) for leaf in leaves(value))


def with_numbers(value: Any, numbers: list[Any]) -> Any:
    """`value`, with what its run-time numbers are at this call."""
    if not any(type(leaf) is RunTimeNumber for leaf in leaves(value)):
        return value
    return tree_map(lambda leaf: numbers[leaf.place] if type(leaf) is RunTimeNumber else leaf, value)


def _is_short(value: Any) -> bool:
    return not isinstance(value, list | tuple | dict) or len(value) <= _LONGEST_CONTAINER


def _places_in(value: Any) -> Iterator[Place]:
    kind = type(value)
    is_ours = str(kind.__module__).startswith("frontend.") and not hasattr(kind, "_holds_arrays")
    if isinstance(value, _OPAQUE) or not _is_short(value) or is_ours:
        return
    if isinstance(value, list | dict):
        yield from (Place(value, key) for key in (range(len(value)) if isinstance(value, list) else [*value]))
    elif isinstance(value, tuple):
        yield from (Place(items, key) for items in [list(value)] for key in range(len(items)))
    elif kind is types.MethodType:
        yield Place(value, "__self__")
    elif kind is functools.partial:
        yield from (Place(value, name) for name in ("func", "args", "keywords"))
    else:
        attributes = getattr(value, "__dict__", None)
        if type(attributes) is dict:
            yield from (Place(attributes, name) for name in [*attributes])
        for base in kind.__mro__:
            slots = vars(base).items() if "__slots__" in vars(base) else ()
            yield from (Place(value, name) for name, x in slots if type(x) is types.MemberDescriptorType)
