"""Cells whose value lives elsewhere: in another array, or in memory that another library can reach."""

from collections.abc import Callable
from typing import Any

from frontend._array.geometry import View
from frontend._array.handle import Array, assign, cell_of, handle, node_of
from frontend._backends.devices import backend_of
from frontend._core.buffers import input_node
from frontend._core.counts import counts
from frontend._core.node import Cell, Node, blank, next_serial, tell_tapes
from frontend._core.types import Type
from frontend._ir.views import SLICE, Steps, as_slices, detached, holder, view
from frontend._runtime.flush import lock
from frontend._runtime.transfer import require_sound


class Lens(Cell):
    """An array seen in another dtype, as by `z.real`. `put` gives the array's value from ours."""

    __slots__ = ("_get", "_put", "_seen", "_value", "source")

    def __init__(self, source: Array, get: Callable[[Node], Node], put: Callable[[Node], Node]) -> None:
        self.source, self._get, self._put = source, get, put
        self._seen, self._value = Cell(source._cell.node), Cell(get(node_of(source)))
        self.serial, self.type = source._cell.serial, self._value.type

    @property
    def node(self) -> Node:  # type: ignore[override]
        if (now := self.source._cell.node) is not self._seen.node:
            self._value.replace(self._get(node_of(self.source)))
            self._seen.replace(now)  # last, or an interrupt could leave the old value for good
        return self._value.node

    @property
    def root(self) -> Cell:
        return self.source._cell.root

    def replace(self, node: Node) -> None:
        hold = Cell(node)
        assign(self.source, self._put(node))
        self._value.replace(hold.node)
        self._seen.replace(self.source._cell.node)

    def __del__(self) -> None:
        """It owns through its two holds."""


def through_lens(
    array: Array, layout: View, get: Callable[[Node], Node], put: Callable[[Array, Node], Node]
) -> Array:
    """`layout` has no steps, and the strides that NumPy would give the result."""
    source = blank(Array)  # unknown to `jit`, which would take it for an array left in Python's state
    source._cell, source._view, source._is_scalar = cell_of(array), array._view, False
    return handle(Lens(source, get, lambda node: put(source, node)), layout)


class _Memory:
    __slots__ = ("data", "history", "writeable")

    def __init__(self, data: Any, writeable: bool, history: Node | None) -> None:
        self.data, self.writeable = data, writeable
        self.history = history  # the last value written, if a tape follows it


# A plain cell becomes an exposed one in place, so both have the same slots.
_slot: Any = vars(Cell)["node"]


class Exposed(Cell):
    """Its memory may change from outside. So each read takes a copy, and each write is launched, at once."""

    __slots__ = ()

    @property
    def memory(self) -> _Memory:
        return _slot.__get__(self)

    @property
    def node(self) -> Node:  # type: ignore[override]
        return self._copy_of(self.memory.data) if (last := self.memory.history) is None else self._tied(last)

    def through(self, steps: Steps) -> Node:
        if self.memory.history is not None or not steps or steps[0].op is not SLICE:
            return view(self.node, steps)
        (_, cuts, starts), *rest = steps
        key = as_slices(cuts, starts)
        return view(self.node, steps) if key is None else view(self._copy_of(self.memory.data[key]), rest)

    def replace(self, node: Node) -> None:
        hold, memory = Cell(node), self.memory
        with lock:
            if memory.writeable:  # a tape's watch replaces the value of any array
                require_sound([hold])
                counts.copies += 1
                data = holder(node).buffer.data.reshape(self.type.shape)
                backend = backend_of(self.type.device)
                backend.follow_stream((memory.data, data))
                backend.stacks.copy([memory.data], [data])
            memory.history = node if node.marks else None

    def _copy_of(self, data: Any) -> Node:
        counts.copies += 1
        return input_node(
            self.type.with_shape(tuple(data.shape)), backend_of(self.type.device).duplicate(data)
        )

    def _tied(self, last: Node) -> Node:
        if all(tape.is_released for tape in last.marks or ()):
            self.memory.history = None
            return self.node
        node = detached(self._copy_of(self.memory.data))
        tell_tapes(node, (last,))
        return node

    def __del__(self) -> None:
        """It owns no node."""


def exposed_cell(data: Any, type: Type, writeable: bool) -> Exposed:
    cell = blank(Exposed)
    cell.type, cell.serial = type, next_serial()
    _slot.__set__(cell, _Memory(data, writeable, None))
    return cell


def expose(cell: Cell) -> Exposed:
    """Give the cell's buffer over to sharing. It is copied only if other values still need it."""
    with lock:
        if not isinstance(cell, Exposed):
            require_sound([cell])
            node = cell.node
            data = holder(node).buffer.data.reshape(cell.type.shape)
            if _has_other_users(node):
                counts.copies += 1
                data = backend_of(cell.type.device).duplicate(data)
            memory = _Memory(data, True, node if node.marks else None)
            cell.__class__ = Exposed
            _slot.__set__(cell, memory)
            node.owners -= 1
    return cell  # type: ignore[return-value]


def _has_other_users(node: Node) -> bool:
    users = node.owners - 1 + len(node.pending_readers())
    while node.buffer is None:
        node = node.args[0]
        users += node.owners + len(node.pending_readers()) - 1
    return users > 0
