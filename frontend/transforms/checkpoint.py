"""`checkpoint`: trade memory for computing part of a function twice."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from frontend.array.handle import Array, cell_of, handle, replace, require_writeable
from frontend.graph import staging
from frontend.graph.node import Hold, Node, next_serial, placeholder
from frontend.graph.views import detached, without_watches
from frontend.recurrences.overrides import Recomputed, overridden
from frontend.recurrences.subgraph import cut, inline
from frontend.transforms.trees import leaves


def checkpoint(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, but a tape keeps only its arguments: the gradient computes the values inside it again.

    `f` is called once for each call, so its random draws are kept. It cannot read values that depend on its
    arguments, nor write to arrays from outside that are not among them.
    """

    @functools.wraps(f)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        given, outer = [x for x in leaves((args, kwargs)) if isinstance(x, Array)], staging.current.get()
        mirrors = outer.mirrors if outer else []
        inputs = _cells(given, mirrors)
        with staging.staged("checkpoint") as stage, _emptied(inputs, stage, mirrors) as variables:
            first = len(stage.arrays or ())
            returned = f(*args, **kwargs)
            # Whatever is still alive is a result, wherever `f` has put it.
            alive = [array for link in (stage.arrays or [])[first:] if (array := link()) is not None]
            unchanged = [cell for cell, x in zip(inputs, variables) if without_watches(cell.node) is x]
            cells = [cell for cell in _cells([*given, *alive], mirrors) if cell not in unchanged]
            outputs = {cell: cell.node for cell in cells if cell.node.serial > stage.start}
        written = [handle(cell, None) for cell in inputs if cell in outputs]
        for array in written:
            require_writeable(array)
        values = _recomputable(list(outputs.values()), variables, [cell.node for cell in inputs])
        for cell, value in zip(outputs, values):
            cell.replace(value.node)
        # Only now may one of them start a flush.
        for array in written if outer else [handle(cell, None) for cell in outputs]:
            replace(array, array._cell.node)
        return returned

    return wrapped


def _cells(arrays: Sequence[Array], mirrors: Sequence[staging.Mirror]) -> list[Hold]:
    """Those that hold the arrays' values themselves, and not a copy of part of another's."""
    bases = {mirror.copy: mirror.base for mirror in mirrors}
    found = {}
    for array in arrays:
        cell = cell_of(array).root
        while cell in bases:
            cell = bases[cell].root
        if type(cell) is Hold:
            found[cell] = None
    return list(found)


@contextmanager
def _emptied(
    inputs: Sequence[Hold], stage: staging.Stage, mirrors: Sequence[staging.Mirror]
) -> Iterator[list[Node]]:
    """The function gets its very arguments, with all their aliases. Only the values in their cells change."""
    cells = list(inputs)
    for mirror in mirrors:
        if mirror.base.root in cells:
            cells.append(mirror.copy)
            stage.mirrors.append(mirror)
    before = [(cell, Hold(cell.node), cell.serial) for cell in cells]
    try:
        variables = [placeholder(cell.type) for cell in inputs]
        for cell, variable in zip(inputs, variables):
            cell.replace(variable)
            stage.propagate(cell)
        for cell in cells:
            cell.serial = next_serial()  # as if made inside, so that it may be written
        yield variables
    finally:
        for cell, value, serial in before:
            cell.replace(value.node)
            cell.serial = serial


def _recomputable(outputs: Sequence[Node], variables: Sequence[Node], given: Sequence[Node]) -> list[Hold]:
    if not outputs:
        return []
    subgraph, captured = cut(outputs, variables)
    inputs = [*given, *captured]
    values = inline(subgraph, [detached(x, stops_gradient=True) if x.type.is_float else x for x in inputs])
    return [Hold(node) for node in overridden("checkpoint", Recomputed(subgraph), values, inputs)]
