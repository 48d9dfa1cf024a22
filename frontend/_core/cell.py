"""The cell: where an array's current value is kept."""

from typing import Any

import cython

from frontend._core.dtypes import FLOAT64, as_dtype
from frontend._core.locking import lock

if not cython.compiled:
    from frontend._core.node import Node, host_node, next_serial
    from frontend._core.types import Type, array_type
    from frontend._core.views import View

FRESH = _FRESH = -1  # the patience of a cell that has made no trip


@cython.no_gc
@cython.freelist(64)
class Cell:
    """Holds one of: a node, which it co-owns; a host value, which it alone may change; or a proxy.

    A flush may overwrite a buffer that has no owner and no pending reader, so code that keeps a node across
    anything that can flush must keep it in a cell.
    """

    __slots__ = (
        "__weakref__", "_node", "_type", "debt", "device", "host", "moved", "outdated", "patience", "proxy",
        "serial", "tail",
    )  # fmt: skip
    _node: Any
    _type: Any  # None until a host value or a selection is asked for it
    host: Any  # a row-major NumPy array, or a scalar
    proxy: Any  # for a value that lives elsewhere. It has a cell's `node`, `through`, `replace` and `root`
    device: str
    serial: int
    outdated: int  # a serial from when one of its arrays last changed its layout or its cell
    patience: int  # the trips left before the value moves to the host: see `placement`
    debt: int  # the host accesses still needed to pay for its move to the host
    moved: str | None  # the reason, if its value has moved to the host
    tail: Any  # if it holds a loop's stacked states: the last ones, which are available with no stack

    def __init__(self, node: Node) -> None:
        _start(self, node.type.device)
        self._type = node.type
        node.owners += 1
        self._node = node

    @property
    def type(self) -> Type:
        return self.get_type()

    def get_type(self) -> Type:
        if self._type is None:
            values: Any = self.host
            if isinstance(values, float):
                self._type = array_type((), FLOAT64, self.device)
            elif values is not None:
                self._type = array_type(values.shape, as_dtype(values.dtype), self.device)
            else:  # a selection, or else another thread has just made its node
                _resolve(self)
        return self._type  # type: ignore[return-value]

    @property
    def node(self) -> Node:
        """The value as a node. A host value passes to that node, and so no longer changes."""
        return self.get_node()

    def get_node(self) -> Node:
        node = self._node
        if node is not None:
            return node
        if self.proxy is not None:
            return self.proxy.node
        with lock:
            if self._node is None:
                self.replace(host_node(self.get_type(), self.host))
            return self._node

    @property
    def root(self) -> "Cell":
        """The cell whose memory this one shows."""
        return self if self.proxy is None else self.proxy.root or self

    def through(self, view: View) -> Node:
        return view.of(self.get_node()) if self.proxy is None else self.proxy.through(view)

    def replace(self, node: Node) -> None:
        if self.proxy is not None:
            return self.proxy.replace(node)
        node.owners += 1
        old, self._node, self.host = self._node, node, None
        if old is not None:
            old.owners -= 1

    def take(self, values: Any, proxy: Any) -> None:
        """Replace the node by a host value or a proxy."""
        old, self._node, self.host, self.proxy = self._node, None, values, proxy
        if old is not None:
            old.owners -= 1

    def __del__(self) -> None:
        try:  # and no test of `cython.compiled`, as globals are None at exit
            node = self._node
        except AttributeError:  # uncompiled, and interrupted while it was made
            return
        if node is not None:
            node.owners -= 1
            self._node = None


def _start(cell: Cell, device: str) -> None:
    if not cython.compiled:  # compiled, fields start as these
        cell._node = cell._type = cell.host = cell.proxy = cell.moved = cell.tail = None
        cell.outdated = cell.debt = 0
    cell.device, cell.serial, cell.patience = device, next_serial(), _FRESH


def _resolve(cell: Cell) -> None:
    with lock:
        if cell._type is None:
            node = cell.proxy.resolved()
            node.owners += 1
            cell._node, cell._type, cell.proxy = node, node.type, None


def node_cell(node: Node) -> Cell:
    """As `Cell(node)`, with no call through Python."""
    cell = Cell.__new__(Cell)
    _start(cell, node.type.device)
    cell._type = node.type
    node.owners += 1
    cell._node = node
    return cell


def host_cell(values: Any, device: str) -> Cell:
    cell = Cell.__new__(Cell)
    _start(cell, device)
    cell.host = values
    return cell


def proxy_cell(proxy: Any, type: Type) -> Cell:
    cell = host_cell(None, type.device)
    cell._type, cell.proxy = type, proxy
    return cell


def selection_cell(selection: Any, device: str) -> Cell:
    """A cell of unknown length. Asking for its type makes it a plain cell of `selection.resolved()`."""
    cell = host_cell(None, device)
    cell.proxy = selection
    return cell
