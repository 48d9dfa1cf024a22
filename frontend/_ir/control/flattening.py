"""In a loop's body, a small branch becomes both its sides and a `where`, so that no step has to wait."""

from collections.abc import Sequence
from typing import Any

from frontend._core.node import Node
from frontend._core.primitive import Kind
from frontend._core.program import Operation, Program
from frontend._ir.control.inlining import inline, recorded
from frontend._ir.control.switch import SWITCH, is_small, selected
from frontend._ir.elementwise import where
from frontend._ir.indexing import IN_RANGE


def _is_light(operation: Operation) -> bool:
    """Whether it is a branch that can do no harm where it is not taken, once its checks are off."""
    if operation.op is not SWITCH or operation.params.counts or not is_small(operation.params.programs):
        return False
    return all(
        x.op.kind is not Kind.CALL or (x.op.replayable and not x.op.reports) or _is_light(x)
        for program in operation.params.programs
        for x in program.operations
    )


def flattened(program: Program, inputs: Sequence[Node], is_taken: Node | None = None) -> list[Node]:
    """As `inline`. Where `is_taken` is false, an index out of range is no fault."""

    def make(operation: Operation, args: Sequence[Any]) -> Any:
        if operation.op is IN_RANGE and is_taken is not None:
            args = (where(is_taken, args[0], args[1]), *args[1:])
        elif operation.op is SWITCH and args[0].type.device != "cpu" and _is_light(operation):
            condition, *operands = args
            sides = [
                flattened(side, operands, takes if is_taken is None else takes & is_taken)
                for side, takes in zip(operation.params.programs, (~condition, condition))
            ]
            return selected(condition, *sides)
        return recorded(operation, args)

    return inline(program, [*inputs], make)
