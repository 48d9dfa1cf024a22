"""`scan(...)[-1]` with no stack. A loop gives its last states as results of their own: the stack's tail."""

import sys
from typing import NamedTuple
from weakref import ref

from frontend._core.array import Array, cell_of
from frontend._core.cell import Cell
from frontend._core.hooks import hooks
from frontend._core.locking import lock
from frontend._core.node import Node, is_watched
from frontend._core.tape import UNRECORDED
from frontend._core.views import SLICE, holder
from frontend._ir.views import view


class Tail(NamedTuple):
    stack: ref[Node]
    last_rows: Cell


def set_tail(stack: Array, last_rows: Node) -> None:
    stack._cell.tail = Tail(ref(stack._cell.node), Cell(last_rows))


def _from_tail(array: Array) -> Node | None:
    """None unless it is a view that lies in its cell's tail."""
    cell, layout = cell_of(array), array._view
    if cell.tail is None or layout is None:
        return None
    stack = cell.tail.stack()
    # Once it is stored, only a tape gains: the tail's gradient needs no stack of zeros.
    if (
        cell.host is not None
        or cell.node is not stack
        or not (holder(stack).buffer is None or is_watched(stack))
    ):
        cell.tail = None
        return None
    if not layout.steps or (first := layout.steps[0]).op is not SLICE or first.params[0] is None:
        return None
    last_rows, (length, step) = cell.tail.last_rows.node, first.params[0]
    start, *others = first.starts or ()
    start += last_rows.shape[0] - stack.shape[0]
    if not length or min(start, start + (length - 1) * step) < 0:
        return None
    return view(last_rows, [first._replace(starts=(start, *others)), *layout.steps[1:]])


def shed_stack(array: Array) -> Node | None:
    """Its value, if that lies in a tail. If nothing else can reach the stack, the array lets go of it."""
    with lock:
        node = _from_tail(array)
        # Each count is the array's own reference, and the argument. Code that is using either has a third.
        if node is not None and sys.getrefcount(array._cell) == sys.getrefcount(array._view) == 2:
            # A tape that is closed now could still be asked for this view's gradient.
            is_lost = UNRECORDED in (node.marks or {}).values()
            if array.flags.writeable and array.flags.c_contiguous and not is_lost:
                cell = Cell(node)
                cell.serial = array._cell.serial
                array._become(cell, None)
        return node


hooks.through_tail = lambda array: shed_stack(array) or cell_of(array).through(array._view)
