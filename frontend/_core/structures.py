"""Name the leaves of a tree, and match one tree against another."""

import types
from collections.abc import Iterator
from typing import Any

from frontend._core.records import static_attributes, varying_attributes
from frontend._core.trees import CONTAINERS, inside, items_of, leaves


def children(value: Any, within: tuple[int, ...] = ()) -> dict[Any, Any] | None:
    """A container's items, by key, place or attribute. None for a leaf."""
    if items_of(value, 0, within) is None:
        return None
    if isinstance(value, CONTAINERS):
        return dict(value.items() if isinstance(value, dict) else enumerate(value))
    return varying_attributes(value)


def _subscript(container: Any, key: Any) -> str:
    if not isinstance(container, CONTAINERS):
        return f".{key}"
    return f"[{key!r}]" if prints_plainly(key) else "[...]"


def prints_plainly(key: Any) -> bool:
    """Whether its repr is the same in every process."""
    return all(map(prints_plainly, key)) if isinstance(key, tuple) else isinstance(key, str | int | float)


def places(tree: Any, prefix: str = "", within: tuple[int, ...] = ()) -> Iterator[str]:
    """For each leaf, the subscripts that reach it."""
    if (parts := children(tree, within)) is not None:
        for key, item in parts.items():
            yield from places(item, prefix + _subscript(tree, key), inside(tree, within))
    elif tree is not None:
        yield prefix


def outline(tree: Any, within: tuple[int, ...] = ()) -> Any:
    """Equal for trees that differ only in their leaves."""
    if (parts := children(tree, within)) is None:
        return tree is None
    statics = () if isinstance(tree, CONTAINERS) else static_attributes(tree).values()
    return (
        type(tree),
        *[(type(x), x) if isinstance(x, str | int) else id(x) for x in statics],
        *[(key, outline(item, inside(tree, within))) for key, item in parts.items()],
    )


def describe(value: Any) -> str:
    if isinstance(value, dict):
        return f"a dict with keys {list(value)}"
    if isinstance(value, list | tuple):
        return f"a sequence of {len(value)} items"
    if (parts := children(value)) is not None:
        return f"a {type(value).__name__} with attributes {list(parts)}"
    return "None" if value is None else "one value"


def leaves_like(op: str, model: Any, tree: Any, name: str = "", is_exact: bool = False) -> list[Any]:
    """The parts of `tree` that stand where `model` has its leaves. `name` is the tree's, for an error.

    If it `is_exact`, those are leaves too, and static fields are the same.
    """
    return [*_matched(op, model, tree, name, is_exact, ())]


def _matched(op: str, model: Any, tree: Any, at: str, is_exact: bool, within: Any) -> Iterator[Any]:
    expected, given = children(model, within), children(tree)
    if expected is None:
        if is_exact and tree is not model and (given is not None or (tree is None) != (model is None)):
            raise _mismatch(op, model, tree, at)
        yield from [tree] * (model is not None)
    elif tree is None and not is_exact and not isinstance(model, CONTAINERS):
        yield from [None] * len(leaves(model))
    elif given is None or given.keys() != expected.keys() or _kind(model) != _kind(tree):
        raise _mismatch(op, model, tree, at)
    elif is_exact and hasattr(model, "_fields") and getattr(tree, "_fields", model._fields) != model._fields:
        raise ValueError(
            f"{op}: expected the fields {model._fields}{f' for {at}' * bool(at)}, got {tree._fields}"
        )
    else:
        if is_exact and not isinstance(model, CONTAINERS):
            for key, old in static_attributes(model).items():
                require_unchanged(op, f"{at}.{key}", old, getattr(tree, key, None))
        for key, part in expected.items():
            deeper = at + _subscript(model, key)
            yield from _matched(op, part, given[key], deeper, is_exact, inside(model, within))


def _kind(container: Any) -> Any:
    """A dataclass counts by its name, as one from `restore` may have a new class."""
    return isinstance(container, dict) if isinstance(container, CONTAINERS) else type(container).__name__


def _mismatch(op: str, model: Any, tree: Any, at: str) -> ValueError:
    return ValueError(f"{op}: expected {describe(model)}{f' for {at}' * bool(at)}, got {describe(tree)}")


def require_unchanged(op: str, at: str, old: Any, new: Any) -> None:
    if type(old) is type(new) is types.MethodType:  # each copy of a dataclass has its own
        old, new = old.__func__, new.__func__
    if new is not old and not (type(old) is type(new) and (new == old) is True):
        raise ValueError(f"{op}: {at} is no array, so it cannot change, but it is both {old!r} and {new!r}")
