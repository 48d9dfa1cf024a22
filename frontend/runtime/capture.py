"""Walk the pending work behind some targets, and describe it as a program."""

import operator
from collections.abc import Collection
from typing import Any, NamedTuple

from frontend.compiler.program import DEAD, OWNED, READ, WANTED, Instruction, Program
from frontend.graph.location import Position
from frontend.graph.node import INPUT, PART, PLACEHOLDER, SCALAR, Node
from frontend.graph.primitive import Kind
from frontend.graph.sparsity import is_sparse
from frontend.graph.views import SLICE
from frontend.runtime.buffers import Unavailable

# A held chain this long is stored when a second flush needs it, so that it is not recomputed for ever.
_DEPTH_WORTH_STORING = 8
_serial = operator.attrgetter("serial")


class Captured(NamedTuple):
    program: Program
    nodes: list[Node]  # by instruction
    dynamic: list[Any]  # by slot of a Symbol

    def position(self, instruction: int) -> Position | None:
        """The user's line. The inner nodes of a composed op take that of its result."""
        for place in range(instruction, len(self.nodes)):
            node = self.nodes[place]
            if node.position is not None and node.buffer is None:
                return node.position
        return self.nodes[instruction].position


def capture(targets: Collection[Node]) -> Captured:
    """`targets` are pending."""
    pending = set(targets)
    stack = list(pending)
    while stack:
        node = stack.pop()
        neighbours: Any = node.args
        if node.op is PART:  # a call runs once, so it must yield every output that is still alive
            neighbours = [node.args[0], *filter(None, (reader() for reader in tuple(node.args[0].readers)))]
        elif node.op is PLACEHOLDER:
            raise Unavailable(
                "this array stands for a value that does not exist yet, and cannot be read. In the function "
                "of a scan, values cannot decide branches, shapes or slices, or go to NumPy: use where, "
                "until or an index array, and return what you want to see"
            )
        for neighbour in neighbours:
            if neighbour.buffer is None and neighbour not in pending:
                pending.add(neighbour)
                stack.append(neighbour)

    program: list[Instruction] = []
    places: dict[Node, int] = {}
    dynamic: list[Any] = []
    first_slots: dict[int, int] = {}

    def need(node: Node) -> int:
        if node.owners:
            return OWNED
        if len(node.readers) > len(pending):
            return READ
        for reader in tuple(node.readers):
            if reader() not in pending:
                return READ
        return DEAD

    def slot_of(starts: tuple[int, ...]) -> int:
        # A read and a write through one view share their symbols, which shows that they coincide.
        slot = first_slots.setdefault(id(starts), len(dynamic))
        if slot == len(dynamic):
            dynamic.extend(starts)
        return slot

    for node in sorted(pending, key=_serial):
        operands = []
        for arg in node.args:
            place = places.get(arg)
            if place is None:
                arg.buffer.require_intact()
                place = places[arg] = len(program)
                program.append((INPUT, (), arg.type, (), None, need(arg)))
            operands.append(place)
        op = node.op
        slots: Any = None
        if op is SCALAR:
            slots = len(dynamic)
            dynamic.append(node.dynamic)
        elif op is SLICE:
            slots = slot_of(node.dynamic)
        elif op.kind is Kind.UPDATE:
            slots = tuple([starts and slot_of(starts) for starts in node.dynamic])
        status = WANTED if node in targets else need(node)
        if status and node.passed_over and _is_worth_storing(node):
            status = WANTED
        places[node] = len(program)
        program.append((op, node.params, node.type, tuple(operands), slots, status))
    return Captured(tuple(program), list(places), dynamic)


def _is_worth_storing(node: Node) -> bool:
    return node.depth > _DEPTH_WORTH_STORING and node.op.kind is Kind.ELEMENTWISE and not is_sparse(node)
