"""Values that decide a shape under `jit`: those that follow from arrays which the function closes over.

The function sees only placeholders for them. So the value is computed from the true arrays, and gets a guard.
"""

from typing import Any
from weakref import ref

import numpy as np

from frontend._core import staging
from frontend._core.cell import Cell
from frontend._core.interrupts import is_interrupt
from frontend._core.locking import lock
from frontend._core.node import PLACEHOLDER, Node
from frontend._core.numbers import RunTimeNumber
from frontend._core.primitive import Kind
from frontend._core.program import Program
from frontend._core.settings import DEFAULT_HOST_LIMIT
from frontend._core.views import detached
from frontend._ir.control.inlining import inline
from frontend._ir.program import between, cut
from frontend._runtime.transfer import to_host

_MAY_RUN_USERS_CODE = (Kind.CALL, Kind.PART, Kind.OVERRIDE)


def pin(node: Node) -> None:
    """Keep `jit` from updating the node in place, which it does to a node with one owner."""
    node.owners += 1


class Unchanged:
    """A guard that a value computed from closed-over arrays is still the same.

    After a write to those arrays, a small value is computed again and compared, and a large one fails.
    """

    def __init__(self, program: Program, cells: list[Cell], constants: list[Node]) -> None:
        self._program, self._constants = program, [*map(Cell, constants)]
        self._cells = [*map(ref, cells)]
        self._seen: list[ref[Node]] = []
        self._values: np.ndarray | None = None

    def start(self, cells: list[Cell]) -> Cell:
        hold = self._computed(cells)
        if hold.type.nbytes <= DEFAULT_HOST_LIMIT:
            self._values = to_host(hold.node)
        self._note(cells)
        return hold

    def __call__(self) -> bool:
        cells: list[Any] = [link() for link in self._cells]
        if None in cells:
            return False
        with lock:
            if all(cell.node is link() for cell, link in zip(cells, self._seen)):
                return True
            try:
                if self._values is None or (to_host(self._computed(cells).node) != self._values).any():
                    return False
            except Exception as error:  # recording raises it again
                if is_interrupt(error):
                    raise
                return False
            self._note(cells)
        return True

    def _computed(self, cells: list[Cell]) -> Cell:
        nodes = [cell.node for cell in (*cells, *self._constants)]
        return Cell(inline(self._program, [detached(x, True) if x.marks else x for x in nodes])[0])

    def _note(self, cells: list[Cell]) -> None:
        nodes = [cell.node for cell in cells]
        for node in nodes:
            pin(node)
        self._seen = [*map(ref, nodes)]


def true_value(node: Node) -> Cell:
    """The value that `node` stands for, if it depends on closed-over arrays alone. Otherwise `node`."""
    trace = staging.current_trace()
    if trace is None:
        return Cell(node)
    outside = {trace.inputs[cell].node: cell for cell in trace.closed_over}
    behind = between((), [node])
    variables = [x for x in behind if x.op is PLACEHOLDER]
    if not variables or not all(x in outside for x in variables) or not all(map(_is_fixed, behind)):
        return Cell(node)
    program, constants = cut([node], variables)
    cells = [outside[x] for x in variables]
    guard = Unchanged(program, cells, constants)
    hold = guard.start(cells)
    trace.checks.append(guard)
    return hold


def _is_fixed(node: Node) -> bool:
    return not (node.args and node.op.kind in _MAY_RUN_USERS_CODE) and not _varies(node.dynamic)


def _varies(dynamic: Any) -> bool:
    return any(map(_varies, dynamic)) if type(dynamic) is tuple else type(dynamic) is RunTimeNumber
