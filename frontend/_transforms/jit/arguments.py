"""Split a call's arguments into a key, and what is given anew each time: arrays, floats and offsets."""

from collections import defaultdict
from collections.abc import Container, Iterable
from typing import Any

import numpy as np

from frontend._array.conversion import common_device, convert
from frontend._array.handle import PLAIN
from frontend._array.tails import shed_stack
from frontend._core.array import Array
from frontend._core.cell import Cell
from frontend._core.dtypes import kind
from frontend._core.records import attributes, is_record, varying_attributes
from frontend._core.trees import CONTAINERS, leaves
from frontend._core.views import SLICE, View
from frontend._transforms.watching.values import SIMPLE, exact, own

FLOATS = frozenset({float, np.float16, np.float32, np.float64, np.longdouble})
_BUILT_IN = frozenset(CONTAINERS)


def is_uploaded(value: Any) -> bool:
    """Whether it is a plain NumPy array of numbers, which the function gets as one of our arrays."""
    return type(value) in (np.ndarray, np.memmap) and value.dtype.isnative and kind(value.dtype) in "biufc"


def is_window(layout: View | None) -> bool:
    """Whether it is a slice, whose offsets may differ at each call, as a minibatch's do."""
    return layout is not None and any(step.op is SLICE for step in layout.steps)


def holds_arrays(value: Any) -> bool:
    return any(type(leaf) in PLAIN for leaf in leaves(value))


def given_anew(record: Any) -> list[str]:
    """The attributes of a dataclass that are taken as a dict's values are. The others are Python's state."""
    varying = varying_attributes(record)
    names = [name for name, value in varying.items() if type(value) in FLOATS or holds_arrays(value)]
    return names if any(type(varying[name]) not in FLOATS for name in names) else []


class Arguments:
    """Each list is in the order of a depth-first walk."""

    __slots__ = (
        "arrays", "cells", "containers", "given", "hosts", "key", "numbers", "objects", "opened", "seen",
    )  # fmt: skip

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], opened: Container[type]) -> None:
        """Dataclasses of the `opened` classes are known by their contents, and others by their identity."""
        self.given, self.opened = (args, kwargs), opened
        self.key: list[Any] = [len(args), *kwargs]
        self.arrays: list[Array] = []
        self.cells: dict[Cell, int] = {}  # each one's place among the inputs
        self.numbers: list[Any] = []
        self.containers: list[Any] = []
        self.objects: list[Any] = []  # the function gets these as they are, so they need guards
        self.seen: dict[int, int] = {}  # by a mutable container's id, its place in `containers`
        self.hosts: dict[int, tuple[np.ndarray, Array]] = {}  # by a NumPy array's id: it, and its copy
        self._take(args)
        if kwargs:
            self._take(kwargs.values())

    def records(self) -> list[Any]:
        """The dataclasses that were opened."""
        return [x for x in self.containers if not isinstance(x, CONTAINERS)]

    def could_open(self) -> list[Any]:
        """The other dataclasses that hold our arrays."""
        return [x for x in self.objects if is_record(type(x)) and given_anew(x)]

    def _take(self, values: Iterable[Any]) -> None:
        key, cells = self.key, self.cells
        for value in values:
            if type(value) not in PLAIN:  # a shared variable is known by its identity, as if closed over
                if not isinstance(value, np.ndarray) or not is_uploaded(value):
                    self._take_other(value)
                    continue
                value = self._uploaded(value)
            self.arrays.append(value)
            cell, layout = value._cell, value._view
            if layout is not None and cell.tail is not None:
                del cell, layout
                shed_stack(value)
                cell, layout = value._cell, value._view
            key += cells.setdefault(cell, len(cells)), cell.type, value._is_scalar
            if layout is not None:
                key += layout.structure
                key += layout.strides, layout.writeable
                self.numbers += [start for starts in layout.starts for start in starts or ()]

    def _take_other(self, value: Any) -> None:
        cls = type(value)
        if cls in FLOATS:
            self.key.append(cls)
            self.numbers.append(value)
        elif cls in SIMPLE:
            self.key.append((cls, value))
        elif id(value) in self.seen:
            self.key.append(~self.seen[id(value)])
        elif not issubclass(cls, CONTAINERS):
            if cls in self.opened and (names := given_anew(value)):
                self._take_record(value, names)
            else:
                self.key.append(exact(value, self.objects))
        else:
            if not isinstance(value, tuple):
                self.seen[id(value)] = len(self.containers)
            self.containers.append(value)
            if cls not in _BUILT_IN:
                self._take_subclass(value)
            if isinstance(value, dict):
                self.key.append((cls, *[x if type(x) is str else (exact(x, self.objects),) for x in value]))
                self._take(value.values())
            else:
                self.key.append((cls, len(value)))
                self._take(value)

    def _take_record(self, record: Any, names: list[str]) -> None:
        self.seen[id(record)] = len(self.containers)
        self.containers.append(record)
        self.objects.append(type(record))
        values = attributes(record)
        others = [(name, exact(x, self.objects)) for name, x in values.items() if name not in names]
        self.key.append((type(record), *names, *others))
        self._take([values[name] for name in names])

    def _take_subclass(self, container: Any) -> None:
        """The function gets a copy that shares the class and the attributes, so those need guards."""
        self.objects.append(type(container))
        if (extra := own(container)) and extra is not container:
            self.key.append(exact(tuple(extra.items()), self.objects))
        if isinstance(container, defaultdict):
            self.key.append(exact(container.default_factory, self.objects))

    def _uploaded(self, values: np.ndarray) -> Array:
        if id(values) not in self.hosts:
            self.hosts[id(values)] = values, convert(values, None, common_device(leaves(self.given)))
        return self.hosts[id(values)][1]
