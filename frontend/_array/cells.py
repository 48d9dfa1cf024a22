"""Proxies, for cells whose value lives in another array, or in memory that another library can reach."""

from collections.abc import Callable
from typing import Any

from frontend._array.handle import assign
from frontend._backends.devices import backend_of
from frontend._core.array import Array, blank, cell_of, handle, node_of
from frontend._core.cell import Cell, proxy_cell
from frontend._core.counts import counts
from frontend._core.locking import lock
from frontend._core.node import Node, input_node, is_watched, tell_tapes
from frontend._core.types import Type
from frontend._core.views import SLICE, View, detached, holder
from frontend._ir.views import as_slices, view
from frontend._runtime.transfer import require_sound


class Lens:
    """An array seen in another dtype, as by `z.real`. `get` maps the source's value, and `put` maps back."""

    def __init__(self, source: Array, get: Callable[[Node], Node], put: Callable[[Node], Node]) -> None:
        self.source, self._get, self._put = source, get, put
        self._seen, self._value = Cell(source._cell.node), Cell(get(node_of(source)))

    @property
    def node(self) -> Node:
        with lock:
            if (now := self.source._cell.node) is not self._seen.node:
                self._value.replace(self._get(node_of(self.source)))
                self._seen.replace(now)  # last, or an interrupt could leave the old value for good
            return self._value.node

    @property
    def root(self) -> Cell:
        return self.source._cell.root

    def through(self, layout: View) -> Node:
        return layout.of(self.node)

    def replace(self, node: Node) -> None:
        hold = Cell(node)
        assign(self.source, self._put(node))
        self._value.replace(hold.node)
        self._seen.replace(self.source._cell.node)


def through_lens(
    array: Array, layout: View, get: Callable[[Node], Node], put: Callable[[Array, Node], Node]
) -> Array:
    """A view of `array` through a `Lens`. `layout` has no steps, and the strides that NumPy would give."""
    source = blank()  # unknown to `jit`, which would take it for an array left in Python's state
    source._become(cell_of(array), array._view)
    lens = Lens(source, get, lambda node: put(source, node))
    cell = proxy_cell(lens, lens.node.type)
    cell.serial = source._cell.serial
    return handle(cell, layout)


class Exposed:
    """Memory that may change from outside. So each read takes a copy, and each write is launched, at once."""

    root = None

    def __init__(self, data: Any, type: Type, writeable: bool, history: Node | None = None) -> None:
        self.data, self._type, self.writeable = data, type, writeable
        self._history = history  # the last value written, if a tape follows it

    @property
    def node(self) -> Node:
        return self._copy_of(self.data) if (last := self._history) is None else self._tied(last)

    def through(self, layout: View) -> Node:
        steps = layout.steps
        if self._history is not None or not steps or steps[0].op is not SLICE:
            return layout.of(self.node)
        (_, cuts, starts), *rest = steps
        key = as_slices(cuts, starts)
        return layout.of(self.node) if key is None else view(self._copy_of(self.data[key]), rest)

    def replace(self, node: Node) -> None:
        hold = Cell(node)
        with lock:
            if self.writeable:  # a tape's watch replaces the value of any array
                require_sound([hold])
                counts.copies += 1
                data = holder(node).buffer.data.reshape(self._type.shape)
                backend = backend_of(self._type.device)
                backend.follow_stream((self.data, data))
                backend.stacks.copy([(self.data, data)])
            self._history = node if node.marks else None

    def _copy_of(self, data: Any) -> Node:
        counts.copies += 1
        type = self._type.with_shape(tuple(data.shape))
        return input_node(type, backend_of(type.device).duplicate(data))

    def _tied(self, last: Node) -> Node:
        if not is_watched(last):
            self._history = None
            return self.node
        node = detached(self._copy_of(self.data))
        tell_tapes(node, (last,))
        return node


def expose(cell: Cell) -> Exposed:
    """Give the cell's buffer over to sharing. It is copied only if other values still need it."""
    with lock:
        if cell.proxy is None:
            require_sound([cell])
            node = cell.node
            data = holder(node).buffer.data.reshape(cell.type.shape)
            if _has_other_users(node):
                counts.copies += 1
                data = backend_of(cell.type.device).duplicate(data)
            cell.take(None, Exposed(data, cell.type, True, node if node.marks else None))
    return cell.proxy


def _has_other_users(node: Node) -> bool:
    users = node.owners - 1 + node.uses
    while node.buffer is None:
        node = node.args[0]
        users += node.owners + node.uses - 1
    return users > 0
