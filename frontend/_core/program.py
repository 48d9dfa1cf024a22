"""A list of ops with no nodes in it, and the loop that records it on some."""

from collections.abc import Callable
from typing import Any, NamedTuple

import cython

from frontend._core.location import Position
from frontend._core.node import INPUT
from frontend._core.primitive import Primitive
from frontend._core.types import Type

if not cython.compiled:
    from frontend._core.node import Node, recorded


class Operation(NamedTuple):
    """A node, with the numbers of values in place of its `args`."""

    op: Primitive
    params: Any
    type: Type
    operands: tuple[int, ...]
    dynamic: Any = None


class Program(NamedTuple):
    """Values are numbered: the inputs, then the operations. It can be a key, or an op's parameter."""

    inputs: tuple[Type, ...]
    operations: tuple[Operation, ...]
    outputs: tuple[int, ...]  # -1 for one that is absent, as a gradient of zero is
    literals: tuple[Any, ...] = ()  # nodes: the last inputs, which are the same every time
    positions: tuple[Position | None, ...] = ()  # by operation; a key has none, as any line may use its plan

    def operation_of(self, value: int) -> Operation:
        count = len(self.inputs)
        return (
            Operation(INPUT, (), self.inputs[value], ()) if value < count else self.operations[value - count]
        )

    def type_of(self, value: int) -> Type:
        return self.operation_of(value).type


def record(
    program: Program, inputs: list[Node], make: Callable[[Operation, Any], Any] | None = None
) -> list[Node | None]:
    """The outputs, on the graph and on the tapes that follow `inputs`. That list grows to hold every value.

    `make(operation, args)` gives each value. Without it an operation becomes a node as it stands, so the
    inputs must have the program's types, and no op may have several results or stop a gradient.
    """
    _, operations, outputs, literals, _ = _fields_of(program)
    values = inputs
    if literals:
        values += literals
    for operation in operations:
        op, params, type, operands, dynamic = _fields_of(operation)
        if len(operands) == 2:
            first, second = operands
            args: tuple[Node, ...] = (values[first], values[second])
        elif len(operands) == 1:
            (first,) = operands
            args = (values[first],)
        else:
            args = tuple([values[operand] for operand in operands])
        values.append(recorded(op, args, params, type, dynamic) if make is None else make(operation, args))
    return [values[output] if output >= 0 else None for output in outputs]


def _fields_of(named: Any) -> tuple[Any, ...]:
    """Cython would unpack a named tuple through an iterator."""
    return cython.cast(tuple, named) if cython.compiled else named
