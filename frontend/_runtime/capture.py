"""Turn a walk over pending work into a program for the compiler."""

import itertools
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from frontend._compiler.program import DEAD, Instruction, Program
from frontend._core.location import Position
from frontend._core.node import INPUT, SCALAR, Node
from frontend._core.primitive import Kind
from frontend._ir.recipes import serial_of
from frontend._ir.views import SLICE
from frontend._runtime.walk import Walk, walk

# From an instruction of a program to the user's line.
Locator = Callable[[int], Position | None]


class Captured(NamedTuple):
    program: Program
    nodes: list[Node]  # by instruction
    dynamic: list[Any]


def describe(found: Walk) -> tuple[Program, list[int]]:
    """The program, in the order of recording, and the place in the walk of each instruction."""
    nodes = found.nodes
    places = {node: place for place, node in enumerate(nodes)}
    first_slots: dict[Node, int] = {}
    next_slot = 0
    for node in nodes:
        if node.op is SCALAR and node.buffer is None:
            first_slots[node] = next_slot
            next_slot += 1
        elif node.args and node.dynamic is not None:
            for starts in (node.dynamic,) if node.op is SLICE else filter(None, node.dynamic):
                next_slot = max(next_slot, found.slots[id(starts)] + len(starts))

    for node in nodes:
        if node.args:
            first_slots[node] = next_slot  # of its literals
            next_slot += sum(arg not in places for arg in node.args)

    program: list[Instruction] = []
    order: list[int] = []
    positions: dict[Node, int] = {}
    for node in sorted((node for node in nodes if node.buffer is None), key=serial_of):
        operands, literal_slots = [], itertools.count(first_slots.get(node, 0))
        for arg in node.args:
            if arg not in positions:
                if arg in places:
                    positions[arg] = len(program)
                    program.append((INPUT, (), arg.type, (), None, found.needs.get(places[arg], DEAD)))
                else:  # a literal is never stored, so its reader can stand for it
                    program.append((SCALAR, (), arg.type, (), next(literal_slots), DEAD))
                order.append(places.get(arg, places[node]))
            operands.append(positions.get(arg, len(program) - 1))
        slots: Any = first_slots[node] if node.op is SCALAR else None
        if node.op is SLICE:
            slots = found.slots[id(node.dynamic)]
        elif node.op.kind is Kind.UPDATE:
            slots = tuple([starts and found.slots[id(starts)] for starts in node.dynamic])
        positions[node] = len(program)
        order.append(places[node])
        need = found.needs.get(places[node], DEAD)
        program.append((node.op, node.params, node.type, tuple(operands), slots, need))
    return tuple(program), order


def capture(targets: Collection[Node]) -> Captured:
    found = walk(targets)
    program, order = describe(found)
    return Captured(program, [found.nodes[place] for place in order], found.dynamic)


def position_of(nodes: Any, instruction: int) -> Position | None:
    """The user's line. The inner nodes of a composed op take that of its result."""
    for place in range(instruction, len(nodes)):
        node = nodes[place]
        if node.position is not None and node.buffer is None:
            return node.position
    return nodes[instruction].position
