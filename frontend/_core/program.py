"""`Program`, a list of ops on numbered values with no nodes in it, and how one is recorded on nodes."""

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
    positions: tuple[Position | None, ...] = ()  # by operation; empty in a cache key, which any line may use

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
    """Record the program on `inputs` and the tapes that follow them, and return its outputs.

    The list `inputs` is extended with every value. `make(operation, args)` gives each one. Without it an
    operation becomes a node as it stands, so the inputs must have the program's types, and no op may have
    several results or stop a gradient.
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
    """A named tuple as a plain one, which Cython unpacks with no iterator."""
    return cython.cast(tuple, named) if cython.compiled else named
