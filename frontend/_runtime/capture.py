"""Walk the pending work behind some targets. The walk gives a key; only a new key needs a program."""

import itertools
from collections.abc import Callable, Collection, Container
from typing import Any, NamedTuple

from frontend._compiler.program import DEAD, OWNED, READ, WANTED, Instruction, Program
from frontend._core import staging
from frontend._core.location import Position
from frontend._core.node import INPUT, PART, PLACEHOLDER, SCALAR, Node
from frontend._core.primitive import Kind
from frontend._ir.recipes import serial_of
from frontend._ir.sparsity import is_sparse
from frontend._ir.views import SLICE
from frontend._runtime.buffers import Unavailable

# A held chain this long is stored when a second flush needs it, so that it is not recomputed for ever.
_DEPTH_WORTH_STORING = 8

# From an instruction of a program to the user's line.
Locator = Callable[[int], Position | None]


class Walk(NamedTuple):
    key: tuple[Any, ...]  # equal for walks that one plan can serve
    nodes: list[Node]  # the targets first
    dynamic: list[Any]  # by slot of a Symbol
    needs: dict[int, int]  # by place in `nodes`, for those that are not dead
    slots: dict[int, int]  # by the id of a slice's starts


class Captured(NamedTuple):
    program: Program
    nodes: list[Node]  # by instruction
    dynamic: list[Any]


def walk(targets: Collection[Node]) -> Walk:
    """`targets` are pending and distinct. This runs for every op of every flush, so each line counts."""
    nodes = list(targets)
    places = {node: place for place, node in enumerate(nodes)}
    key: list[Any] = []
    dynamic: list[Any] = []
    slots: dict[int, int] = {}
    literals: list[Any] = []
    shared: list[Node] = []  # those that something outside the walk may need
    count = wanted = len(nodes)
    for node in nodes:
        if node.owners or len(node.readers) > 1:
            shared.append(node)
        args = node.args
        if not args:
            if node.buffer is not None:
                node.buffer.require_intact()
                key.append(node.type)
            elif node.op is SCALAR:
                key += node.params, node.type
                dynamic.append(node.dynamic)
            elif node.op is PLACEHOLDER:
                raise _unreadable()
            else:
                key += node.op, node.params
            continue
        key += node.op, node.params
        for arg in args:
            if arg in places:
                key.append(places[arg])
            elif arg.serial < 0:
                key.append(arg.params)
                literals.append(arg.dynamic)
            else:
                places[arg] = count
                count += 1
                nodes.append(arg)
                key.append(None)
        if node.dynamic is not None:
            for starts in (node.dynamic,) if node.op is SLICE else filter(None, node.dynamic):
                # A read and a write through one view share their symbols, which shows that they coincide.
                key.append(~slots.setdefault(id(starts), len(dynamic)))
                if ~key[-1] == len(dynamic):
                    dynamic += starts
        elif node.op is PART:  # a call runs once, so it must yield every output that is still alive
            for part in args[0].pending_readers():
                if part not in places:
                    places[part] = count
                    count += 1
                    nodes.append(part)
                    shared.append(part)
                    key.append(PART.kind)

    needs = dict.fromkeys(range(wanted), WANTED)
    for node in shared:
        if (need := need_of(node, places)) != DEAD:
            needs.setdefault(places[node], need)
    return Walk((tuple(key), *needs.items()), nodes, dynamic + literals, needs, slots)


def need_of(node: Node, walked: Container[Node]) -> int:
    """What needs a node that is no target, once the walked ones have run."""
    need = OWNED
    if not node.owners:
        for link in node.readers:
            reader = link()
            if reader is not None and reader not in walked and reader.args:
                need = READ
                break
        else:
            return DEAD
    return WANTED if node.passed_over and _is_worth_storing(node) else need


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


def _is_worth_storing(node: Node) -> bool:
    return node.depth > _DEPTH_WORTH_STORING and node.op.kind is Kind.ELEMENTWISE and not is_sparse(node)


def _unreadable() -> Unavailable:
    stage = staging.current.get()
    if stage is not None and stage.op == "jit":
        return Unavailable(
            "jit: the function is recorded only once, so its values cannot be read: they cannot be printed, "
            "decide a branch or a shape, or go to NumPy. Use where in place of if or a boolean index, and "
            "return what you want to see; or call the function without jit"
        )
    if stage is not None and stage.op in ("vmap", "checkpoint"):
        return Unavailable(
            f"{stage.op}: the function is recorded on placeholders, so its values cannot be read: they "
            "cannot be printed, decide a branch or a shape, or go to NumPy. Use where in place of if or a "
            "boolean index"
        )
    return Unavailable(
        "this array stands for a value that does not exist yet, and cannot be read. In the function "
        "of a scan, values cannot decide branches, shapes or slices, or go to NumPy: use where, "
        "until or an index array, and return what you want to see"
    )
