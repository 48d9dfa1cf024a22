"""A function of nodes, cut out of the graph so that it can be a primitive's parameter."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from frontend._core.location import Position
from frontend._core.node import PART, SCALAR, Node, apply
from frontend._core.primitive import Primitive
from frontend._core.staging import staged
from frontend._core.types import Type
from frontend._ir.autodiff.backward import backward
from frontend._ir.autodiff.forward import forward
from frontend._ir.autodiff.masks import Mask
from frontend._ir.autodiff.recording import Recording, outputs_of
from frontend._ir.autodiff.traits import EXPOSED, HISTORY
from frontend._ir.autodiff.walking import nodes_of
from frontend._ir.elementwise import multiply
from frontend._ir.recipes import depending_on
from frontend._ir.views import BROADCAST, IDENTITY, STOPS_GRADIENT, detached


class Operation(NamedTuple):
    op: Primitive
    params: Any
    type: Type
    operands: tuple[int, ...]
    starts: Any  # of slices


class Subgraph(NamedTuple):
    """Values are numbered: the inputs, then the operations. Scalars are inputs, so new ones plan nothing."""

    inputs: tuple[Type, ...]
    operations: tuple[Operation, ...]
    outputs: tuple[int, ...]

    def type_of(self, value: int) -> Type:
        return (
            self.inputs[value] if value < len(self.inputs) else self.operations[value - len(self.inputs)].type
        )

    def used_inputs(self) -> set[int]:
        used = {*self.outputs, *(operand for operation in self.operations for operand in operation.operands)}
        return {value for value in used if value < len(self.inputs)}

    def squaring(self, place: int) -> "Subgraph":
        """With the square of one output in place of it."""
        value, square = self.outputs[place], len(self.inputs) + len(self.operations)
        operation = Operation(multiply.primitive, (), self.type_of(value), (value, value), None)
        outputs = (*self.outputs[:place], square, *self.outputs[place + 1 :])
        return Subgraph(self.inputs, (*self.operations, operation), outputs)

    def influences(self) -> list[set[int]]:
        """For each output, the inputs that its gradient can reach."""
        reach = [{place} if type.is_float else set() for place, type in enumerate(self.inputs)]
        for op, params, type, operands, _ in self.operations:
            passes = type.is_float and not (op is IDENTITY and params == STOPS_GRADIENT)
            reach.append(set().union(*(reach[operand] for operand in operands)) if passes else set())
        return [reach[output] for output in self.outputs]


def cut(outputs: Sequence[Node], variables: Sequence[Node]) -> tuple[Subgraph, list[Node]]:
    """The work that depends on `variables`, and the other nodes that it reads: its last inputs."""
    inner = depending_on(variables, outputs)
    varying = {*variables, *(node for node, _ in inner)}
    read = dict.fromkeys([*(arg for _, args in inner for arg in args), *outputs])
    captured, fills = [], []
    for node in (node for node in read if node not in varying):
        args = node.args
        if node.op is BROADCAST and args and args[0].op is SCALAR:  # inside, it needs no memory
            fills.append((node, args))
            node = args[0]
        captured.append(node)
    captured = list(dict.fromkeys(captured))

    return subgraph_of([*variables, *captured], fills + inner, outputs), captured


def subgraph_of(
    inputs: Sequence[Node], inner: Sequence[tuple[Node, tuple[Node, ...]]], outputs: Sequence[Node]
) -> Subgraph:
    """`inner` has the other nodes, operands first, each with its operands."""
    places = {node: place for place, node in enumerate([*inputs, *(node for node, _ in inner)])}
    operations = tuple(
        Operation(node.op, node.params, node.type, tuple([places[arg] for arg in args]), node.dynamic)
        for node, args in inner
    )
    return Subgraph(
        tuple([node.type for node in inputs]), operations, tuple([places[node] for node in outputs])
    )


def recorded(operation: Operation, args: Sequence[Any]) -> Any:
    """Its node, or the list of its outputs if it has several."""
    op, params, type, _, starts = operation
    if op is PART:
        return args[0][params]
    if op is IDENTITY and params == STOPS_GRADIENT:
        return detached(args[0], stops_gradient=True)
    node = apply(op, tuple(args), params, starts)
    return outputs_of(node) if type.parts else node


def inline(
    subgraph: Subgraph, inputs: Sequence[Node], positions: Sequence[Position | None] = ()
) -> list[Node]:
    """Record the subgraph on `inputs`, which may have other sizes if it is elementwise."""
    values = inlined_values(subgraph, inputs, positions)
    return [values[output] for output in subgraph.outputs]


def inlined_values(
    subgraph: Subgraph, inputs: Sequence[Node], positions: Sequence[Position | None]
) -> list[Any]:
    """The inputs, and then what `recorded` gives for each operation."""
    values: list[Any] = list(inputs)
    for operation in subgraph.operations:
        values.append(recorded(operation, [values[operand] for operand in operation.operands]))
    for value, position in zip(values[len(inputs) :], positions):
        if isinstance(value, Node):
            value.position = position
    return values


class Linearised:
    """The subgraph recorded on `inputs`, under a tape of its own that follows those at `followed`."""

    def __init__(
        self, subgraph: Subgraph, inputs: Sequence[Node], followed: Sequence[int], traits: Sequence[int]
    ) -> None:
        """`traits` tell of each input's history."""
        self._recording = Recording()
        self._recording.is_open = True
        watched = {place: self._recording.watch(inputs[place], traits[place] & HISTORY) for place in followed}
        self._sources = {place: entry for place, (_, entry) in watched.items()}
        self.outputs = inline(subgraph, [watched[i][0] if i in watched else x for i, x in enumerate(inputs)])
        self._ends = [self._recording.entry_of(output) for output in self.outputs]
        self._entries = list(self._recording.entries)
        self._recording.is_released = True  # so that the walks are not recorded on it
        self.is_exposed = any(entry.traits & EXPOSED for entry in self._entries)

    def pull_back(
        self,
        seeds: dict[int, Node],
        places: Sequence[int],
        live: Mapping[int, Mask] | None = None,
        varies: Sequence[Mask] = (),
    ) -> dict[int, Node]:
        """From gradients for some outputs, those for the inputs at `places`. Zeros are left out."""
        starts = [(end, g) for output, g in seeds.items() if (end := self._ends[output]) is not None]
        masks = [live[output] for output in seeds if self._ends[output] is not None] if live else []
        with staged("scan"):  # a plugin's rule is the user's code too
            sources = [self._sources[place] for place in places]
            found = backward(
                self._entries, starts, sources, None, masks, varies and [varies[x] for x in places]
            )
        return {place: hold.node for place, hold in zip(places, found) if hold is not None}

    def push_forward(
        self, seeds: dict[int, Node], live: Mapping[int, Mask] | None = None
    ) -> list[Node | None]:
        """From tangents for some inputs, that of each output."""
        starts = [(self._sources[place], tangent) for place, tangent in seeds.items()]
        with staged("scan"):
            found = forward(self._entries, starts, self._ends, [live[x] if live else True for x in seeds])
        return nodes_of(found)

    def release(self) -> None:
        self._recording.release()
