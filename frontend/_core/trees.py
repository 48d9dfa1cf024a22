"""Nested lists, tuples and dicts. None is an empty container; anything else is a leaf."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

CONTAINERS = (list, tuple, dict)
_DEEPEST = 1000  # compiled code has no recursion limit of its own


def _items_of(value: Any, depth: int) -> Any:
    """None for a leaf."""
    if depth > _DEEPEST:
        raise RecursionError(f"containers are nested more than {_DEEPEST} deep: does one hold itself?")
    return value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else None


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    _collect(tree, found, 0)
    return found


def _collect(tree: Any, found: list[Any], depth: int) -> None:
    if (items := _items_of(tree, depth)) is not None:
        for item in items:
            _collect(item, found, depth + 1)
    elif tree is not None:
        found.append(tree)


def tree_map(function: Callable[[Any], Any], tree: Any) -> Any:
    return _mapped(function, tree, 0)


def _mapped(function: Callable[[Any], Any], tree: Any, depth: int) -> Any:
    if (items := _items_of(tree, depth)) is None:
        return None if tree is None else function(tree)
    return like(tree, [_mapped(function, item, depth + 1) for item in items])


def like(container: Any, items: list[Any]) -> Any:
    """A new container of the same class, and with the same keys."""
    if type(container) is list or type(container) is tuple:
        return type(container)(items)
    if isinstance(container, dict):
        filled = copy.copy(container)  # keeps the class, and a defaultdict's factory
        for key, item in zip(container, items):
            filled[key] = item
        if type(container) is not dict and getattr(container, "__dict__", None) is container:
            filled.__dict__ = filled  # its items are its attributes
        return filled
    if isinstance(container, list) and type(container) is not list:  # its constructor may take anything
        listed = copy.copy(container)
        listed[:] = items
        return listed
    return container._make(items) if hasattr(container, "_make") else type(container)(items)


def with_leaves(tree: Any, values: Iterable[Any]) -> Any:
    remaining = iter(values)
    return tree_map(lambda _: next(remaining), tree)


def leaves_like(op: str, model: Any, tree: Any) -> list[Any]:
    """The parts of `tree` that stand where `model` has its leaves."""
    if model is None:
        return []
    if isinstance(model, dict):
        if isinstance(tree, dict) and tree.keys() == model.keys():
            return [leaf for key in model for leaf in leaves_like(op, model[key], tree[key])]
        raise ValueError(f"{op}: expected a dict with keys {list(model)}")
    if isinstance(model, list | tuple):
        if isinstance(tree, list | tuple) and len(tree) == len(model):
            return [leaf for part, other in zip(model, tree) for leaf in leaves_like(op, part, other)]
        raise ValueError(f"{op}: expected a sequence of {len(model)} items")
    return [tree]
