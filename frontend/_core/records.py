"""Look into an instance of a dataclass, and make another like it without running its constructor."""

import dataclasses
import functools
import types
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

_Result = TypeVar("_Result")
# Each is told when our code reads a dataclass's attributes: `jit` needs guards on those.
observers: ContextVar[tuple[Callable[[Any], None], ...]] = ContextVar("frontend observers", default=())


class _Class(NamedTuple):
    slots: tuple[str, ...]
    static: frozenset[str]
    cached: frozenset[str]


def _by_class(function: Callable[[Any], _Result]) -> Callable[[type], _Result]:
    """`lru_cache`, with a type that mypy lets classes into."""
    return functools.lru_cache(256)(function)


@_by_class
def _facts(cls: Any) -> _Class:
    members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
    return _Class(
        tuple(name for name, member in members.items() if type(member) is types.MemberDescriptorType),
        frozenset(field.name for field in dataclasses.fields(cls) if field.metadata.get("static")),
        frozenset(name for name, member in members.items() if isinstance(member, functools.cached_property)),
    )


@_by_class
def is_record(cls: Any) -> bool:
    """Whether it is a dataclass whose attributes are all of its state, and that is no array itself."""
    return dataclasses.is_dataclass(cls) and cls.__new__ is object.__new__ and not hasattr(cls, "__array__")


def attributes(record: Any) -> dict[str, Any]:
    """Its fields, and whatever else was assigned to it."""
    for observer in observers.get():
        observer(record)
    slots = {name: getattr(record, name) for name in _facts(type(record)).slots if hasattr(record, name)}
    return slots | getattr(record, "__dict__", {})


def static_attributes(record: Any) -> dict[str, Any]:
    """The fields that were declared with `metadata={"static": True}`. They hold no leaves."""
    return {name: getattr(record, name) for name in sorted(_facts(type(record)).static)}


def varying_attributes(record: Any) -> dict[str, Any]:
    facts = _facts(type(record))
    return {name: x for name, x in attributes(record).items() if name not in facts.static | facts.cached}


def refill(record: Any, values: Mapping[str, Any]) -> None:
    """Give it exactly these attributes, even if it is frozen."""
    slots = _facts(type(record)).slots
    for name in attributes(record).keys() - values.keys():
        object.__delattr__(record, name)
    for name, value in values.items():
        if name in slots:
            object.__setattr__(record, name, value)
        else:
            vars(record)[name] = value


def with_attributes(record: Any, values: Mapping[str, Any]) -> Any:
    """A copy with these attributes. Methods among them that are bound to the record go to the copy."""
    other = object.__new__(type(record))
    own = {name: x for name, x in values.items() if type(x) is types.MethodType and x.__self__ is record}
    refill(other, {**values, **{name: types.MethodType(x.__func__, other) for name, x in own.items()}})
    return other
