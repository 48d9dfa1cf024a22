"""Learn a function's rule for some types, by calling it on placeholders."""

from collections.abc import Callable, Sequence
from typing import Any

from frontend._core.array import Array, handle
from frontend._core.cell import Cell
from frontend._core.dispatch import Rule
from frontend._core.dtypes import BOOL
from frontend._core.hooks import hooks
from frontend._core.node import SCALAR, Node, placeholder
from frontend._core.primitive import Kind
from frontend._core.settings import HostOff
from frontend._core.types import Type
from frontend._core.views import IDENTITY
from frontend._ir.program import between, program_between


def learn(
    general: Callable[..., Any], specs: Sequence[Any], options: Sequence[Any], keywords: dict[str, Any]
) -> Rule | None:
    """In `specs`, a Type is an array and a class is a number."""
    if any(isinstance(spec, Type) and spec.dtype == BOOL and not spec.shape for spec in specs):
        return None  # a scalar's power differs from a 0-d array's
    given = [
        handle(Cell(placeholder(spec)), None) if isinstance(spec, Type) else spec(place + 1)
        for place, spec in enumerate(specs)
    ]
    arrays = {x._cell.node: place for place, x in enumerate(given) if isinstance(x, Array)}
    try:
        with HostOff():
            made = general(*given, *options, **keywords)
    except Exception:  # it is raised again, for the true operands
        return None
    if type(made) is not Array or made._view is not None or any(made is x for x in given):
        return None
    node = made._cell.node
    rule = _one_op(node, arrays, len(given), made._is_scalar)
    if rule is not None or len(arrays) < len(given):
        return rule
    # A program is recorded as it stands, so it could not stop a gradient.
    if any(x.type.parts or x.buffer is not None or x.op is IDENTITY for x in between([*arrays], [node])):
        return None
    program = program_between([*arrays], [node])._replace(positions=())
    return Rule(node.op, (), node.type, tuple(arrays.values()), None, program, made._is_scalar)


def _one_op(node: Node, arrays: dict[Node, int], count: int, is_scalar: bool) -> Rule | None:
    """If its operands are the arrays and the numbers as they are. A number's value tells its place."""
    scalars = [arg for arg in node.args if arg.op is SCALAR]
    numbers = {place + 1: place for place in range(count) if place not in arrays.values()}
    order = tuple(numbers.get(x.dynamic, -1) if x in scalars else arrays.get(x, -1) for x in node.args)
    types = {arg.type for arg in scalars}
    if node.op.kind is not Kind.ELEMENTWISE or {*order} != {*range(count)}:
        return None
    if len(types) > 1 or any(type.dtype == BOOL for type in types):
        return None
    return Rule(node.op, node.params, node.type, order, next(iter(types), None), None, is_scalar)


hooks.learn = learn
