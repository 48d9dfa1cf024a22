"""When a cell's value moves to the host. It follows from sizes and counts alone, so a run repeats.

A trip is a small op that must be recorded because an operand is on a device. Each takes one from the
patience of those operands' cells, and its result inherits what is left. When all have none, they move.
Large work restores a cell's patience.
"""

import sys
from typing import Any

import cython
import numpy as np

from frontend._core.cell import FRESH
from frontend._core.hooks import hooks

if not cython.compiled:
    from frontend._core.cell import Cell
    from frontend._core.evaluation import free_of_small_readers, known
    from frontend._core.node import is_watched
    from frontend._core.types import Type

_FRESH, _CPU, _ndarray = FRESH, sys.intern("cpu"), np.ndarray
_LEAST_PATIENCE, _LIMIT_OVER_LARGEST_TRIP = 32, 4
# The bytes that could be copied in the time of one trip: with a new plan, and with a known one.
_BYTES_A_FIRST_TRIP, _BYTES_A_TRIP = 2**20, 2**14


def values_in(cell: Cell) -> Any:
    """The cell's host value, to read. None if it has none, or if a tape must see what is done with it."""
    if cell.host is not None:
        return cell.host
    node = cell._node
    return None if node is None or (node.marks and is_watched(node)) else known(node)


def is_remote(cell: Cell, limit: int) -> bool:
    """Whether the host neither has the cell's value nor can compute it as small work."""
    node = cell._node
    if node is None:
        return False
    if node.buffer is None and node.span <= limit and node.type.nbytes <= limit:
        return False
    return known(node) is None


def is_a_trip(operand: Type, limit: int) -> bool:
    """Whether an op on `operand` counts. Near the limit, NumPy is slower than an asynchronous launch."""
    return (1 if operand.device is _CPU else _LIMIT_OVER_LARGEST_TRIP) * operand.nbytes <= limit


def claim(cell: Cell, limit: int) -> bool:
    """Make the cell's value one that the host may change. False if the write should be recorded."""
    if cell.host is not None:
        return isinstance(cell.host, _ndarray)
    values = values_in(cell)
    if not isinstance(values, _ndarray):
        return False
    node = cell._node
    if node.type.nbytes <= limit:
        cell.take(values.copy(), None)
        return True
    costs_a_copy = node.owners > 1 or node.uses or (node.buffer.is_uploaded and cell.device is not _CPU)
    if costs_a_copy and cell.patience:
        return False
    if node.owners == 1:
        free_of_small_readers(node, limit)
    if node.owners > 1 or node.uses:
        cell.take(values.copy(), None)
    else:
        cell.take(values, None)
        node.buffer.give_up()
    return True


def trip(cells: list[Cell], limit: int) -> int:
    """Count a trip on `cells`, and return the patience for its result to inherit: 0 if they have moved."""
    left = 0
    for cell in cells:
        if cell.patience == _FRESH:
            cell.patience = _full_patience(cell)
        cell.patience = max(cell.patience - 1, 0)
        # A result is more patient than a large array that it is cut from, so that the array moves first.
        is_large = cell.patience and cell.get_type().nbytes > limit
        left = max(left, cell.patience + (_LEAST_PATIENCE if is_large else 0))
    if left == 0 and not move(cells, limit, "Python works through it in small steps"):
        return _FRESH
    return left


def move(cells: list[Cell], limit: int, why: str) -> bool:
    has_moved = hooks.fetch([cell.get_node() for cell in cells], limit, why)
    for cell in cells:
        type = cell.get_type()
        cell.moved = why if has_moved else None
        if not has_moved or type.nbytes <= limit:
            cell.patience = _FRESH
        elif cell.device is not _CPU:  # wasted until it has spared as many trips as it cost
            cell.debt = type.nbytes // _BYTES_A_TRIP
            type.wasted_moves += 1
    return has_moved


def repay(cell: Cell) -> None:
    """Count an access on the host against the cost of the cell's move."""
    cell.debt -= 1
    if not cell.debt:
        cell.get_type().wasted_moves = 0


def _full_patience(cell: Cell) -> int:
    """Arrays whose moves were wasted, as in a program that alternates, wait four times as long each time."""
    if cell.device is _CPU:
        return _LEAST_PATIENCE
    type = cell.get_type()
    at_first = type.nbytes // _BYTES_A_FIRST_TRIP
    return _LEAST_PATIENCE + min(at_first << 2 * min(type.wasted_moves, 3), type.nbytes // _BYTES_A_TRIP)
