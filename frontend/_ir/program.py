"""Extract a `Program` from the graph of pending nodes."""

import math
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from _tritonops.caches import remember
from frontend._core import staging
from frontend._core.node import SCALAR, Node, literal, placeholder
from frontend._core.primitive import Kind
from frontend._core.program import Operation, Program, record
from frontend._core.views import BROADCAST, IDENTITY
from frontend._ir.elementwise import multiply
from frontend._ir.views import is_zeros

serial_of = operator.attrgetter("serial")
LEARNING = "learning"  # the stage in which a function's rule is recorded

# Nodes in topological order, with a snapshot of their `args`: another thread's flush may clear those.
Inner = dict[Node, tuple[Node, ...]]


def between(inputs: Sequence[Node], outputs: Sequence[Node], after: float = -math.inf) -> list[Node]:
    """The nodes from `inputs` (excluded) to `outputs`, operands first. Only serials above `after` count."""
    seen, stack = set(inputs), list(outputs)
    found = []  # literals share a serial, so a set would order them by their addresses
    while stack:
        node = stack.pop()
        if node not in seen and node.serial > after:
            seen.add(node)
            found.append(node)
            stack += node.args
    return sorted(found, key=serial_of)


def depending_on(variables: Sequence[Node], outputs: Sequence[Node], since: float = math.inf) -> Inner:
    """The pending nodes behind `outputs` that vary with `variables`, or have serials above `since`."""
    varying, found = set(variables), Inner()
    for node in between(variables, outputs, min([since, *map(serial_of, variables)])):
        if not varying.isdisjoint(node.args) or (node.serial > since and (node.args or _is_iota(node))):
            varying.add(node)
            found[node] = node.args
    return found


def _is_iota(node: Node) -> bool:
    return node.op.kind is Kind.IOTA and node.buffer is None


def program_of(
    inputs: Sequence[Node], inner: Inner, outputs: Sequence[Node | None], dynamic: Mapping[Node, Any] = {}
) -> Program:
    """`dynamic` overrides some nodes' run-time values, such as the starts of slices."""
    places = {node: place for place, node in enumerate([*inputs, *inner])}
    operations = [
        Operation(x.op, x.params, x.type, tuple([places[arg] for arg in args]), dynamic.get(x, x.dynamic))
        for x, args in inner.items()
    ]
    ends = tuple([-1 if node is None else places[node] for node in outputs])
    return Program(tuple([node.type for node in inputs]), tuple(operations), ends)


def cut(
    outputs: Sequence[Node], variables: Sequence[Node], since: float = math.inf
) -> tuple[Program, list[Node]]:
    """A program of the ops that `depending_on` gives, and the nodes that it captures as its last inputs."""
    inner, fills, captured = depending_on(variables, outputs, since), Inner(), dict[Node, None]()
    varying = {*variables, *inner}
    for node in [*(arg for args in inner.values() for arg in args), *outputs]:
        if node not in varying and node not in fills:
            args = node.args
            if node.op is BROADCAST and args and args[0].op is SCALAR:  # capture only the scalar
                fills[node], node = args, args[0]
            captured[node] = None
    return program_of([*variables, *captured], fills | inner, outputs), [*captured]


def with_captured(cuts: Sequence[tuple[Program, list[Node]]]) -> tuple[Any, list[Node]]:
    """Give programs that were cut for the same variables one common list of captured nodes."""
    captured = [*{node: None for _, own in cuts for node in own}]
    places, programs = {node: place for place, node in enumerate(captured)}, []
    for program, own in cuts:
        first = len(program.inputs) - len(own)
        end = first + len(captured)
        moved = [*range(first), *(first + places[x] for x in own), *range(end, end + len(program.operations))]
        operations = [x._replace(operands=tuple([moved[i] for i in x.operands])) for x in program.operations]
        inputs = (*program.inputs[:first], *(node.type for node in captured))
        programs.append(Program(inputs, tuple(operations), tuple([moved[i] for i in program.outputs])))
    return tuple(programs), captured


def program_between(inputs: Sequence[Node], outputs: Sequence[Node | None]) -> Program:
    """A program of every op behind `outputs`. Scalars that only elementwise ops read become literals."""
    nodes = between(inputs, [node for node in outputs if node is not None])
    visible = {*outputs, *(arg for x in nodes if x.op.kind is not Kind.ELEMENTWISE for arg in x.args)}
    numbers = {x: None for x in nodes if x.op is SCALAR and not is_zeros(x) and x not in visible}
    inner = {x: x.args for x in nodes if x not in numbers}
    return program_of([*inputs, *numbers], inner, outputs)._replace(
        literals=tuple([literal(x.dynamic, x.type) for x in numbers]),
        positions=tuple([x.position for x in inner]),
    )


def can_be_repeated(node: Node) -> bool:
    """A program holds no stored value, and `record` cannot give several results or stop a gradient."""
    return node.buffer is None and not node.type.parts and node.op is not IDENTITY


def remembered(known: dict[Any, Any], key: Hashable, formula: Callable[..., Node], *nodes: Node) -> Node:
    """`formula(*nodes)`, replayed from a program that is cached in `known`.

    `key` holds the nodes' types, and all else that the formula depends on.
    """
    program = known.get(key)
    if program is None and key not in known:
        if (stage := staging.current.get()) is not None and stage.op is LEARNING:  # a rule caches it anyway
            return formula(*nodes)
        stand_ins = [placeholder(node.type) for node in nodes]
        made = formula(*stand_ins)
        repeats = all(map(can_be_repeated, between(stand_ins, [made])))
        program = remember(known, key, program_between(stand_ins, [made]) if repeats else None)
    return formula(*nodes) if program is None else record(program, [*nodes])[0]  # type: ignore[return-value]


def used_inputs(program: Program) -> set[int]:
    used = {*program.outputs, *(operand for one in program.operations for operand in one.operands)}
    return {value for value in used if value < len(program.inputs)}


def squaring(program: Program, place: int) -> Program:
    """The same program, but with output number `place` squared."""
    value, square = program.outputs[place], len(program.inputs) + len(program.operations)
    operation = Operation(multiply.primitive, (), program.type_of(value), (value, value))
    outputs = (*program.outputs[:place], square, *program.outputs[place + 1 :])
    return program._replace(operations=(*program.operations, operation), outputs=outputs)
