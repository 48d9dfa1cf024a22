"""Turn a walk over pending work into a program for the compiler."""

import itertools
from collections.abc import Callable, Collection
from typing import Any

from frontend._compiler.linear import Symbol
from frontend._core.location import Position
from frontend._core.node import SCALAR, Node, new_node
from frontend._core.program import Program
from frontend._core.walk import DEAD, WANTED, Needs, Walk, walk
from frontend._ir.program import Inner, program_of, serial_of
from frontend._ir.views import map_starts

# From a value of a program to the user's line.
Locator = Callable[[int], Position | None]


def describe(found: Walk) -> tuple[Program, Needs, list[int]]:
    """The program, in the order of recording, and for each value its need and its place in the walk.

    Its scalars and slice starts are symbols, so that one plan serves for all.
    """
    places, taken = {node: place for place, node in enumerate(found.nodes)}, set[int]()
    components = {*map(id, found.components)}
    pending = [node for node in found.nodes if node.buffer is None]

    def symbols(starts: Any) -> tuple[Symbol | int, ...]:
        taken.update(slots := range(found.slots[id(starts)], found.slots[id(starts)] + len(starts)))
        is_known = id(starts) in components
        return (*map(Symbol, slots[:-1]), starts[-1] if is_known else Symbol(slots[-1]))

    dynamic = {x: map_starts(symbols, x.op, x.dynamic) for x in pending if x.args and x.dynamic is not None}
    # The walk gives the other slots to the scalars, and then to each use of a literal.
    free = (Symbol(slot) for slot in itertools.count() if slot not in taken)
    dynamic |= {x: next(free) for x in pending if x.op is SCALAR}
    args = {
        x: tuple([arg if arg in places else new_node(SCALAR, (), (), arg.type, next(free)) for arg in x.args])
        for x in pending
    }
    inner, order = Inner(), places.copy()
    for node in sorted(pending, key=serial_of):
        for x in [*[arg for arg in args[node] if arg not in places], node]:
            inner[x], order[x] = args.get(x, ()), places[node]  # a literal's reader stands for it
    inputs = [*{arg: None for read in inner.values() for arg in read if arg.buffer is not None}]
    walked = found.needs
    needs = {x: walked[places[x]] if x in places else DEAD for x in [*inputs, *inner]}
    program = program_of(inputs, inner, [x for x in inner if needs[x] == WANTED], dynamic)
    return program, tuple(needs.values()), [order[x] for x in needs]


def capture(targets: Collection[Node]) -> tuple[Program, Needs, list[Node], list[Any]]:
    """The program and its needs, the node for each of its values, and the number for each symbol."""
    found = walk(targets)
    program, needs, order = describe(found)
    return program, needs, [found.nodes[place] for place in order], found.dynamic


def position_of(nodes: Any, value: int) -> Position | None:
    """The user's line. The inner nodes of a composed op take that of its result."""
    for place in range(value, len(nodes)):
        node = nodes[place]
        if node.position is not None and node.buffer is None:
            return node.position
    return nodes[value].position
