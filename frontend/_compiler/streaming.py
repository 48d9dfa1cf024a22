"""Compute the rows of a backward loop's sequences inside its body, so that the sequences need no buffers.

A gradient's loop often reads an elementwise function of a stack, or a state's initial values concatenated
with its stack.
"""

from frontend._core.node import Node, apply, placeholder
from frontend._core.primitive import Kind
from frontend._core.views import BROADCAST, RESHAPE
from frontend._ir.control.inlining import inline
from frontend._ir.control.loop import LOOP, Loop, row_type
from frontend._ir.program import cut
from frontend._ir.views import broadcast, reshape

_LEAST_BYTES = 2**18  # of a sequence. A smaller one is best computed for all steps at once
_MOST_OPS = 32


class _Rows:
    """Rebuilds a sequence as an expression for one row. `sequences` collects what must still be passed in."""

    def __init__(self, steps: int) -> None:
        self.sequences: dict[Node, Node] = {}  # by the placeholder for a row
        self._steps, self._known = steps, dict[Node, Node]()

    def of(self, x: Node) -> Node:
        if x not in self._known:
            if (row := self._computed(x)) is None:
                self.sequences[row := placeholder(row_type(x.type))] = x
            self._known[x] = row
        return self._known[x]

    def _computed(self, x: Node) -> Node | None:
        if len(self._known) > _MOST_OPS or x.type.nbytes < _LEAST_BYTES:
            return None
        if x.op.kind is Kind.ELEMENTWISE:
            return apply(x.op, tuple([self._operand(arg, len(x.shape)) for arg in x.args]), x.params)
        if x.op is BROADCAST:
            return broadcast(self._operand(x.args[0], len(x.shape)), x.shape[1:])
        if x.op is RESHAPE and x.args[0].shape[:1] == x.shape[:1]:
            return reshape(self.of(x.args[0]), x.shape[1:])
        return None

    def _operand(self, x: Node, rank: int) -> Node:
        if len(x.shape) < rank:
            return x
        return self.of(x) if x.shape[0] == self._steps else reshape(x, x.shape[1:])


def streamed(node: Node) -> Node:
    loop: Loop = node.params
    if not loop.backwards or loop.steps == 1:
        return node
    sequences, initials, captured = loop.split(node.args)
    rows, taps = _Rows(loop.steps), [placeholder(loop.body.inputs[place]) for place in loop.taps]
    outputs = inline(loop.body, [*map(rows.of, sequences), *taps, *captured])
    body, constants = cut(outputs, [*rows.sequences, *taps])
    pieces = [
        x.args if x.op.kind is Kind.CONCATENATE and x.params == 0 else (x,) for x in rows.sequences.values()
    ]
    loop = loop._replace(body=body, sequences=len(pieces), pieces=tuple(map(len, pieces)))
    return apply(LOOP, (*(x for some in pieces for x in some), *initials, *constants), loop)
