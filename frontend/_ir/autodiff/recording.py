"""What a tape needs beside the core's recording."""

from frontend._core.hooks import hooks
from frontend._core.node import PART, Node, apply
from frontend._core.primitive import OUTPUT
from frontend._core.tape import UNRECORDED
from frontend._ir.autodiff.squares import past_the_root


def is_followed(node: Node) -> bool:
    """Whether an open tape would record an op on `node`."""
    return any(tape.is_open and not tape.is_released for tape in node.marks or ())


def outputs_of(whole: Node) -> list[Node]:
    """The outputs of a node that has several. Tapes that recorded it keep those that its rule reads."""
    op, count = whole.op, len(whole.type.parts)
    parts = [apply(PART, (whole,), index) for index in range(count)]
    if op.reverse is not None:
        for entry in (whole.marks or {}).values():
            if entry is not UNRECORDED:
                traits = entry.signature.operands
                for index in range(count) if op.saved_parts is None else op.saved_parts(whole.params, traits):
                    parts[index].owners += 1
                    entry.saved[OUTPUT, index] = parts[index]
    return parts


hooks.past_the_root = past_the_root
