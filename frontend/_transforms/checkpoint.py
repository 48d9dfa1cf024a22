"""`checkpoint`: trade memory for computing part of a function twice."""

import functools
from collections.abc import Callable, Iterator, KeysView, Sequence
from contextlib import contextmanager
from typing import Any

from frontend._array.handle import require_writeable
from frontend._array.tails import shed_stack
from frontend._core import staging
from frontend._core.array import Array, cell_of, handle, replace
from frontend._core.cell import Cell
from frontend._core.node import Node, next_serial, placeholder
from frontend._core.program import Program
from frontend._core.trees import leaves
from frontend._core.views import detached
from frontend._ir.control.inlining import inline
from frontend._ir.control.overrides import overridden
from frontend._ir.program import cut, used_inputs
from frontend._ir.views import without_watches
from frontend._transforms.streams import Streams, finish


def checkpoint(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, but a tape keeps only its arguments: the gradient computes the values inside it again.

    `f` is called once for each call, so its random draws are kept. It cannot read values that depend on its
    arguments, nor write to arrays from outside that are not among them.
    """

    @functools.wraps(f)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        given, outer = [x for x in leaves((args, kwargs)) if isinstance(x, Array)], staging.current.get()
        families = _families(_cells(given), outer.mirrors if outer else [])
        inputs = [cell for family in families for cell in family]
        with (streams := Streams()).recording("checkpoint") as draws, _emptied(inputs) as variables:
            stage = draws.stage
            first = len(stage.arrays or ())
            returned = f(*args, **kwargs)
            # Whatever is still alive is a result, wherever `f` has put it.
            alive = [array for link in (stage.arrays or [])[first:] if (array := link()) is not None]
            for array in alive:
                shed_stack(array)
            unchanged = [cell for cell, x in zip(inputs, variables) if without_watches(cell.node) is x]
            cells = [cell for cell in [*inputs, *_cells([*given, *alive])] if cell not in unchanged]
            outputs = {cell: cell.node for cell in cells if cell.node.serial > stage.start}
        written = [handle(cell, None) for cell in inputs if cell in outputs]
        for array in written:
            require_writeable(array)
        program, captured = cut([*outputs.values(), *draws.ends()], [*variables, *streams.variables.values()])
        touched = {*outputs, *(inputs[place] for place in used_inputs(program) if place < len(inputs))}
        if any(len(family & touched) > 1 and not family.isdisjoint(outputs) for family in families):
            raise ValueError(
                "checkpoint: here it cannot write to a slice that it also reaches in another way"
            )
        operands = [*(cell.node for cell in inputs), *streams.positions(), *captured]
        values = _recomputable(program, operands) if program.outputs else []
        finish(streams, [value.node for value in values[len(outputs) :]], draws.counts())
        for cell, value in zip(outputs, values):
            cell.replace(value.node)
        # Only now may one of them start a flush.
        for array in written if outer else [handle(cell, None) for cell in outputs]:
            replace(array, array._cell.node)
        return returned

    return wrapped


def _cells(arrays: Sequence[Array]) -> list[Cell]:
    return [cell for cell in dict.fromkeys(cell_of(array).root for array in arrays) if cell.proxy is None]


def _families(cells: Sequence[Cell], mirrors: Sequence[staging.Mirror]) -> list[KeysView[Cell]]:
    """Each cell with its mirrors: copies that `jit` or a loop keeps equal to it, but not in a checkpoint."""
    bases = {mirror.copy: mirror.base for mirror in mirrors}

    def origin(cell: Cell) -> Cell:
        return origin(bases[cell].root) if cell in bases else cell

    return [
        dict.fromkeys([base, *(copy for copy in bases if origin(copy) is base)]).keys()
        for base in dict.fromkeys(map(origin, cells))
        if base.proxy is None
    ]


@contextmanager
def _emptied(cells: Sequence[Cell]) -> Iterator[list[Node]]:
    """The function gets its very arguments, with all their aliases. Only the values in their cells change."""
    before = [(cell, Cell(cell.node), cell.serial) for cell in cells]
    try:
        for cell in cells:
            cell.replace(placeholder(cell.type))
            cell.serial = next_serial()  # as if made inside, so that it may be written
        yield [cell.node for cell in cells]
    finally:
        for cell, value, serial in before:
            cell.replace(value.node)
            cell.serial = serial


def _recomputable(program: Program, inputs: Sequence[Node]) -> list[Cell]:
    values = inline(program, [detached(x, stops_gradient=True) if x.type.is_float else x for x in inputs])
    return [Cell(node) for node in overridden("checkpoint", program, values, inputs)]
