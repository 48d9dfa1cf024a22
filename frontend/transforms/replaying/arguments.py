"""Split a call's arguments into a key, and what is given anew each time: arrays, floats and offsets."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from frontend.array.conversion import common_device, convert
from frontend.array.geometry import View
from frontend.array.handle import Array
from frontend.graph.node import Hold
from frontend.graph.views import SLICE
from frontend.transforms.trees import CONTAINERS, leaves

FLOATS = (float, np.floating)


def is_window(layout: View | None) -> bool:
    """Whether it has offsets, as the next minibatch will have others."""
    return layout is not None and any(step.op is SLICE for step in layout.steps)


class Arguments:
    """Each list is in the order of a depth-first walk."""

    __slots__ = ("arrays", "cells", "containers", "given", "hosts", "key", "numbers", "seen")

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.given = (args, kwargs)
        self.key: list[Any] = [len(args), *kwargs]
        self.arrays: list[Array] = []
        self.cells: dict[Hold, int] = {}  # each one's place among the inputs
        self.numbers: list[Any] = []
        self.containers: list[Any] = []
        self.seen: dict[int, int] = {}  # by a list's or dict's id, its place in `containers`
        self.hosts: dict[int, tuple[np.ndarray, Array]] = {}  # by a NumPy array's id: it, and its copy
        self._take(args)
        if kwargs:
            self._take(kwargs.values())

    def _take(self, values: Iterable[Any]) -> None:
        key, cells = self.key, self.cells
        for value in values:
            if type(value) is not Array:  # a shared variable is known by its identity, as if closed over
                if not isinstance(value, np.ndarray):
                    self._take_other(value)
                    continue
                value = self._uploaded(value)
            self.arrays.append(value)
            cell, layout = value._cell, value._view
            key += cells.setdefault(cell, len(cells)), cell.type, value._is_scalar
            if layout is not None:
                key += [step[:2] for step in layout.steps]
                key += layout.strides, layout.writeable
                self.numbers += [start for step in layout.steps for start in step.starts or ()]

    def _take_other(self, value: Any) -> None:
        kind = type(value)
        if isinstance(value, FLOATS):
            self.key.append(kind)
            self.numbers.append(value)
        elif not isinstance(value, CONTAINERS):
            self.key.append((kind, (value.start, value.stop, value.step) if kind is slice else value))
        elif id(value) in self.seen:
            self.key.append(~self.seen[id(value)])
        else:
            if not isinstance(value, tuple):
                self.seen[id(value)] = len(self.containers)
            self.containers.append(value)
            if isinstance(value, dict):
                self.key.append((kind, *value, *map(type, value)))
                self._take(value.values())
            else:
                self.key.append((kind, len(value)))
                self._take(value)

    def _uploaded(self, values: np.ndarray) -> Array:
        if id(values) not in self.hosts:
            self.hosts[id(values)] = values, convert(values, None, common_device(leaves(self.given)))
        return self.hosts[id(values)][1]

    def unhashable(self) -> TypeError:
        for leaf in leaves(self.given):
            try:
                isinstance(leaf, Array | np.ndarray | slice) or hash(leaf)
            except TypeError:
                break
        return TypeError(
            "jit: arguments must be arrays, numbers or hashable, or lists, tuples and dicts of those, "
            f"not {type(leaf).__name__}"
        )
