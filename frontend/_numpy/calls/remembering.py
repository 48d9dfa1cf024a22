"""Cache the ops that a long formula records, by its operands' exact types.

The core's rules do the same, but they generalise over sizes, so a formula that branches on a size cannot have
them.
"""

import contextvars
import functools
from collections.abc import Callable
from typing import Any

from frontend._core import settings, staging
from frontend._core.array import Array, handle, node_of, wrap
from frontend._core.cell import Cell
from frontend._core.node import Node
from frontend._core.program import Program
from frontend._ir.program import LEARNING, remembered

Formula = Callable[..., Array]

programs: dict[Any, Program] = {}


def _of_operands(*arrays: Array, **options: Any) -> int:
    return max([array.nbytes for array in arrays])


def remembering_by(nbytes: Callable[..., int]) -> Callable[[Formula], Formula]:
    """`remembering`, with the work's size given by `nbytes`. A formula of no arrays must take a `device`."""
    return functools.partial(remembering, nbytes=nbytes)


def remembering(formula: Formula, nbytes: Callable[..., int] = _of_operands) -> Formula:
    """Cache `formula(*arrays, **options)`. It must read no value, call no plugin and give a C-order array.

    Only large work off `cpu` is cached. Its small steps are then recorded too, so they need no upload.
    """

    def on_placeholders(options: dict[str, Any], *nodes: Node) -> Node:
        with staging.staged(LEARNING):
            return node_of(formula(*(handle(Cell(node), None) for node in nodes), **options))

    @functools.wraps(formula)
    def call(*arrays: Array, **options: Any) -> Array:
        device = arrays[0].device if arrays else options["device"]
        is_small = nbytes(*arrays, **options) <= settings.host_limit(device)
        if is_small or device == "cpu" or settings.current().runs_each_op:
            return formula(*arrays, **options)
        nodes = [node_of(array) for array in arrays]
        key = (
            formula,
            settings.is_deterministic(),
            settings.current().tf32,
            *[node.type for node in nodes],
            *options.items(),
        )
        # In a copy of the context, so that no interrupt can leave the program in that stage.
        learn = functools.partial(contextvars.copy_context().run, on_placeholders, options)
        return wrap(remembered(programs, key, learn, *nodes))

    return call
