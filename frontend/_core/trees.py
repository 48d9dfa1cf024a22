"""Nested lists, tuples, dicts and dataclasses. None is an empty container; anything else is a leaf.

A dataclass may refer back to one that holds it. There, that one counts as a leaf.
"""

import copy
import operator
from collections.abc import Callable, Iterable
from typing import Any

from frontend._core.records import is_record, static_attributes, varying_attributes, with_attributes

CONTAINERS = (list, tuple, dict)
_DEEPEST = 1000  # compiled code has no recursion limit of its own
_is_record = is_record


def items_of(value: Any, depth: int, within: tuple[int, ...]) -> Any:
    """None for a leaf. `within` has the ids of the dataclasses around it."""
    if depth > _DEEPEST:
        raise RecursionError(f"containers are nested more than {_DEEPEST} deep: does one hold itself?")
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, (list, tuple)):
        return value
    return varying_attributes(value).values() if _is_record(type(value)) and id(value) not in within else None


def inside(container: Any, within: tuple[int, ...]) -> tuple[int, ...]:
    return within if isinstance(container, (list, tuple, dict)) else (*within, id(container))


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    _collect(tree, found, 0, ())
    return found


def _collect(tree: Any, found: list[Any], depth: int, within: tuple[int, ...]) -> None:
    if (items := items_of(tree, depth, within)) is not None:
        within = inside(tree, within)
        for item in items:
            _collect(item, found, depth + 1, within)
    elif tree is not None:
        found.append(tree)


def tree_map(function: Callable[[Any], Any], tree: Any) -> Any:
    return _mapped(function, tree, 0, ())


def _mapped(function: Callable[[Any], Any], tree: Any, depth: int, within: tuple[int, ...]) -> Any:
    if (items := items_of(tree, depth, within)) is None:
        return None if tree is None else function(tree)
    within = inside(tree, within)
    return like(tree, [_mapped(function, item, depth + 1, within) for item in items])


def like(container: Any, items: list[Any]) -> Any:
    """A new container of the same class, and with the same keys. A dataclass that would be equal is kept."""
    if type(container) is list or type(container) is tuple:
        return type(container)(items)
    if isinstance(container, dict):
        filled = copy.copy(container)  # keeps the class, and a defaultdict's factory
        for key, item in zip(container, items):
            filled[key] = item
        if type(container) is not dict and getattr(container, "__dict__", None) is container:
            filled.__dict__ = filled  # its items are its attributes
        return filled
    if isinstance(container, list):  # its constructor may take anything
        listed = copy.copy(container)
        listed[:] = items
        return listed
    if isinstance(container, tuple):
        return container._make(items) if hasattr(container, "_make") else type(container)(items)
    old = varying_attributes(container)
    if all(map(operator.is_, old.values(), items)):
        return container
    return with_attributes(container, dict(zip(old, items)) | static_attributes(container))


def with_leaves(tree: Any, values: Iterable[Any]) -> Any:
    remaining = iter(values)
    return tree_map(lambda _: next(remaining), tree)
