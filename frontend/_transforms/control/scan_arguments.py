"""`scan`'s sequences and fed-back outputs, with their taps."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from frontend._core.array import Array
from frontend._core.cell import Cell
from frontend._core.node import Node
from frontend._core.trees import leaves
from frontend._ir.control.loop import rows
from frontend._ir.views import reshape
from frontend._transforms.control.states import Structure


class Tapped(NamedTuple):
    """One entry: an array, or a dict or a dataclass of them."""

    structure: Structure
    values: list[Cell]
    taps: tuple[int, ...]

    @property
    def span(self) -> tuple[int, int]:
        return min(0, *self.taps), max(0, *self.taps)

    def trees(self, nodes: Sequence[Node]) -> list[Any]:
        """What the step gets for each tap. `nodes` has all the taps of one array, then those of the next."""
        return [self.structure.with_arrays(nodes[place :: len(self.taps)]) for place in range(len(self.taps))]


def entries(given: Any) -> Sequence[Any]:
    return [] if given is None else given if isinstance(given, list | tuple) else [given]


def as_entry(name: str, value: Any) -> Any:
    """A list of numbers is one array. A tuple of arrays would be stacked, which nobody means."""
    if not isinstance(value, list | tuple):
        return value
    if any(isinstance(leaf, Array | np.ndarray) for leaf in leaves(value)):
        raise TypeError(
            f"scan: {name} holds several arrays; give each an entry of its own, or put them in a dict"
        )
    return np.array(value)


def integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"scan: {name} must be an integer, not {type(value).__name__}") from None


def _tapped(name: str, entry: Any, key: str, default: int, device: str) -> Tapped:
    value = entry
    taps: tuple[int, ...] = (default,)
    if isinstance(entry, dict) and (entry.keys() & {"tap", "taps"} or [*entry] == [key]):
        if key not in entry or not entry.keys() <= {key, "taps"}:
            raise ValueError(f"scan: {name} must have the key {key!r} and may have 'taps', got {list(entry)}")
        value, given = entry[key], entry.get("taps", default)
        taps = tuple(integer(f"a tap of {name}", tap) for tap in (given if np.ndim(given) else [given]))
        if not taps:
            raise ValueError(f"scan: {name} has no taps")
    structure = Structure("scan", name, value := as_entry(name, value))
    if not structure.names:
        raise TypeError(f"scan: {name} holds no array")
    return Tapped(structure, structure.held(value, device), taps)


def sequence(name: str, entry: Any, device: str) -> Tapped:
    found = _tapped(name, entry, "input", 0, device)
    for at, value in zip(found.structure.names, found.values):
        if not (shape := value.type.shape):
            raise ValueError(f"scan: {at} has no axis to walk along; a list is taken for several sequences")
        if shape[0] < found.span[1] - found.span[0]:
            raise ValueError(f"scan: {at} has {shape[0]} rows, too few for its taps {list(found.taps)}")
    return found


def feedback(name: str, entry: Any, device: str) -> Tapped:
    """An entry of `outputs_info`. Each of its values stacks the initial steps."""
    found = _tapped(name, entry, "initial", -1, device)
    if max(taps := found.taps) >= 0:
        raise ValueError(f"scan: the taps of {name} must be negative, got {list(taps)}")
    for at, value in zip(found.structure.names, found.values):
        if taps != (-1,) and value.type.shape[:1] != (-min(taps),):
            raise ValueError(
                f"scan: {at} has taps {list(taps)}, so its initial value must stack {-min(taps)} steps, "
                f"but its shape is {value.type.shape}"
            )
    if taps == (-1,):
        return found._replace(values=[Cell(reshape(x.node, (1, *x.type.shape))) for x in found.values])
    return found


def step_count(n_steps: Any, sequences: Sequence[Tapped]) -> int:
    offered = {
        name: value.type.shape[0] + entry.span[0] - entry.span[1]
        for entry in sequences
        for name, value in zip(entry.structure.names, entry.values)
    }
    if n_steps is None:
        if not offered:
            raise ValueError("scan: n_steps is required when there are no sequences")
        return min(offered.values())
    steps = integer("n_steps", n_steps)
    if steps < 0:
        raise ValueError(f"scan: n_steps must not be negative, got {steps}")
    for name, most in offered.items():
        if steps > most:
            raise ValueError(f"scan: n_steps is {steps}, but {name} offers only {most}")
    return steps


def tap_rows(entry: Tapped, steps: int, backwards: bool) -> list[Node]:
    """A sequence for each tap of each array."""
    low, high = entry.span
    return [
        rows(x.node, x.type.shape[0] - 1 - high + tap, steps, -1)
        if backwards
        else rows(x.node, tap - low, steps)
        for x in entry.values
        for tap in entry.taps
    ]
