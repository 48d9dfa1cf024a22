"""Between the nested values that a user's function takes and returns, and lists of nodes."""

import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from frontend._array.atomic import held_value
from frontend._array.conversion import convert
from frontend._core.array import Array, node_of, result
from frontend._core.cell import Cell
from frontend._core.dtypes import BOOL
from frontend._core.node import Node
from frontend._core.numbers import RunTimeNumber
from frontend._core.structures import children, leaves_like, places, require_unchanged
from frontend._core.trees import CONTAINERS, inside, leaves, with_leaves
from frontend._core.types import Type
from frontend._ir.elementwise import cast
from frontend._ir.views import reshape
from frontend._numpy.calls.foreign import as_argument

_WEAK = (bool, int, float, complex, RunTimeNumber)


def is_data(leaf: Any) -> bool:
    return isinstance(leaf, Array | numbers.Number | RunTimeNumber) or hasattr(type(leaf), "__array__")


def is_weak(leaf: Any) -> bool:
    """Whether it is one of Python's numbers, which take the dtype of what they meet."""
    return type(leaf.example if type(leaf) is RunTimeNumber else leaf) in _WEAK


class Structure:
    """A tree whose arrays and numbers vary. Any other leaf, such as a string, is a constant."""

    def __init__(self, op: str, name: str, tree: Any) -> None:
        self._op, self._name = op, name
        self._tree = with_leaves(tree, [_Slot() if is_data(leaf) else leaf for leaf in leaves(tree)])
        self.constants = [leaf for leaf in leaves(self._tree) if type(leaf) is not _Slot]
        self.constants += _shared_records(self._tree)
        self.names = [name + at for at, leaf in zip(places(tree), leaves(tree)) if is_data(leaf)]

    def filled(self, values: Iterable[Any]) -> Any:
        remaining = iter(values)
        return with_leaves(
            self._tree, [next(remaining) if type(x) is _Slot else x for x in leaves(self._tree)]
        )

    def with_arrays(self, nodes: Sequence[Node]) -> Any:
        held = [Cell(node) for node in nodes]  # all of them, before any can start a flush
        return self.filled([result(cell.node) for cell in held])

    def data_in(self, tree: Any, whose: str = "") -> list[Any]:
        """The arrays and numbers of a tree that must have this structure. `whose` is for errors."""
        op, found = f"{self._op}: {whose}" if whose else self._op, []
        given = leaves_like(op, self._tree, tree, self._name, is_exact=True)
        for at, model, leaf in zip(places(self._tree), leaves(self._tree), given):
            if type(model) is not _Slot:
                require_unchanged(op, self._name + at, model, leaf)
            elif is_data(leaf):
                found.append(leaf)
            else:
                raise TypeError(f"{op}: expected an array for {self._name + at}, got a {type(leaf).__name__}")
        return found

    def held(self, tree: Any, device: str) -> list[Cell]:
        return [held_value(as_argument(self._op, x, device)) for x in self.data_in(tree)]

    def next_values(self, tree: Any, types: Sequence[Type], who: str) -> list[Node]:
        """The nodes of `tree`, which the function `who` has returned for a state of these types."""
        nodes = [as_node(x, type) for x, type in zip(self.data_in(tree, f"in what {who} returns"), types)]
        for name, node, type in zip(self.names, nodes, types):
            if node.shape != type.shape:
                raise ValueError(
                    f"{self._op}: {name} has shape {type.shape}, but {who} returns {node.shape} for it"
                )
            if node.dtype != type.dtype:
                raise TypeError(f"{self._op}: {name} is {type.dtype}, but {who} returns {node.dtype} for it")
            if node.type.device != type.device:
                raise ValueError(
                    f"{self._op}: {name} is on {type.device}, but {who} returns it on {node.type.device}"
                )
        return nodes


def _shared_records(tree: Any, within: tuple[int, ...] = ()) -> list[Any]:
    """The dataclasses that hold no array or number. They are not copied, so a step must not write to them."""
    if (parts := children(tree, within)) is None:
        return []
    if not isinstance(tree, CONTAINERS) and _Slot not in map(type, leaves(tree)):
        return [tree]
    return [x for part in parts.values() for x in _shared_records(part, inside(tree, within))]


class _Slot:
    """Stands where the tree has an array or a number."""


def as_node(value: Any, like: Type) -> Node:
    fits = is_weak(value) and np.result_type(like.dtype, getattr(value, "example", value)) == like.dtype
    return node_of(convert(value, like.dtype if fits else None, like.device))


def as_condition(op: str, what: str, value: Any, device: str) -> Node:
    if not is_data(value):
        raise TypeError(f"{op}: {what} must be a boolean or an array of one, not {type(value).__name__}")
    array = convert(value, None, device)
    if array.size != 1:
        raise ValueError(f"{op}: {what} needs one value, got shape {array.shape}; use .any() or .all()")
    return reshape(cast(node_of(array), BOOL), ())
