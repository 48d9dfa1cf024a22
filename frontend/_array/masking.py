"""Reads and writes by a mask that need no indices, and so no wait."""

from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._array.conversion import convert
from frontend._array.handle import assign
from frontend._array.keys import flattened
from frontend._core.array import Array, handle, node_of, selection_of, type_of
from frontend._core.cell import Cell
from frontend._core.dtypes import is_supported
from frontend._core.hooks import hooks
from frontend._core.interrupts import is_interrupt
from frontend._core.locking import lock
from frontend._core.node import Node, placeholder
from frontend._core.numbers import RunTimeNumber
from frontend._core.types import broadcasts_to
from frontend._ir.elementwise import cast, where
from frontend._ir.views import reshape
from frontend._runtime.masks import Mask
from frontend._runtime.selections import ROWS, Selection, Source, is_formula

_NUMBERS = (bool, int, float, complex, RunTimeNumber)


def selected(array: Array, mask: Mask) -> Array:
    """`array[mask]`, for a mask of its leading axes."""
    node, rank = node_of(array), len(mask.shape)
    rows = placeholder(node.type.with_shape((ROWS, *node.shape[rank:])))
    source = Source(Cell(node), True, flattened(array, rank) is not None)
    return handle(Selection(mask, rows, {rows: source}).in_a_cell(), None)


def write_where(array: Array, mask: Node, value: Node) -> None:
    chosen = reshape(mask, mask.shape + (1,) * (array.ndim - len(mask.shape)))
    assign(array, where(chosen, cast(value, array.dtype), node_of(array)))


def write_back(array: Array, mask: Mask, selection: Selection) -> bool:
    """`array[mask] = selection`. False, with nothing done, if that needs the selection's length."""
    row, given = array.shape[len(mask.shape) :], selection.formula.shape[1:]
    if len(given) != len(row) or not broadcasts_to(given, row) or not selection.goes_with(mask):
        return False
    try:
        selection.is_being_written = True
        write_where(array, mask.node, selection.everywhere())
    finally:
        selection.is_being_written = False
    return True


def on_selections(
    function: Callable[..., Any],
    operands: tuple[Any, ...],
    options: tuple[Any, ...],
    keywords: dict[str, Any],
) -> Array | None:
    """The result of an elementwise function, as another selection. None if it needs their length."""
    with lock:
        selections = [found for x in operands if (found := selection_of(x)) is not None]
        if not selections:  # another thread has resolved them
            return None
        mask, rank = selections[0].mask, len(selections[0].formula.shape)
        if not all(len(one.formula.shape) == rank and one.goes_with(mask) for one in selections):
            return None
        sources = {x: source for one in selections for x, source in one.sources.items()}
        given = [_stand_in(x, rank, mask.device, sources) for x in operands]
        if any(x is NotImplemented for x in given):
            return None
        try:
            made = function(*given, *options, **keywords)
        except Exception as error:  # it is raised again, with the true shapes
            if is_interrupt(error):
                raise
            return None
        if type(made) is not Array or made._view is not None:
            return None
        if not is_formula(formula := made._cell.node, rank, sources):
            return None
        cell = Selection(mask, formula, sources).in_a_cell()
        if made is not given[0]:
            return handle(cell, None)
        operands[0]._become(cell, None)  # an operator in place. A selection has no views yet
        return operands[0]


def _stand_in(value: Any, rank: int, device: str, sources: dict[Node, Source]) -> Any:
    """What the function gets for an operand, or NotImplemented. An array is added to `sources`."""
    if (selection := selection_of(value)) is not None:
        return handle(Cell(selection.formula), None)
    if value is None or type(value) in _NUMBERS or isinstance(value, np.number | np.bool_):
        return value
    if type(value) is np.ndarray and value.ndim < rank and is_supported(value.dtype):
        value = convert(value, None, device)
    # An operand of full rank must match the unknown length. A view's layout might pass to the result.
    if not isinstance(value, Array) or value.ndim >= rank or (value.ndim > 1 and value._view is not None):
        return NotImplemented
    shared = placeholder(type_of(value))
    sources[shared] = Source(Cell(node_of(value)))
    return handle(Cell(shared), None, value._is_scalar)


hooks.on_selections = on_selections
