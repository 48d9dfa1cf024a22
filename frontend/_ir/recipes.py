"""Record a composed op, or a derivative rule, again without working it out again."""

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from _tritonops.caches import remember
from frontend._core.node import SCALAR, Node, literal, new_node, placeholder, tell_tapes
from frontend._core.primitive import Kind
from frontend._ir.views import is_zeros

serial_of = operator.attrgetter("serial")


def picker(places: Sequence[int]) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
    """A function that takes these items of a sequence, always as a tuple."""
    if len(places) > 1:
        return operator.itemgetter(*places)
    if not places:
        return lambda items: ()
    place = places[0]
    return lambda items: (items[place],)


def between(inputs: Sequence[Node], outputs: Sequence[Node]) -> list[Node]:
    """The other nodes that `outputs` are made of, operands first."""
    given = set(inputs)
    found = set(outputs) - given
    stack = list(found)
    while stack:
        for arg in stack.pop().args:
            if arg not in found and arg not in given:
                found.add(arg)
                stack.append(arg)
    return sorted(found, key=serial_of)


def depending_on(variables: Sequence[Node], outputs: Sequence[Node]) -> list[tuple[Node, tuple[Node, ...]]]:
    """The pending nodes behind `outputs` that vary with `variables`, each with its operands, in order."""
    oldest = min(map(serial_of, variables), default=None)
    varying, seen, stack = set(variables), set(variables), list(outputs)
    while stack:
        node = stack.pop()
        if node not in seen and oldest is not None and node.serial > oldest:
            seen.add(node)
            stack += node.args

    found = []
    for node in sorted(seen - varying, key=serial_of):
        if not varying.isdisjoint(node.args):
            varying.add(node)
            found.append((node, node.args))
    return found


class Recipe:
    """The ops that lead from some placeholders to `outputs`. Each has one result."""

    __slots__ = ("_literals", "_outputs", "_steps", "marked")

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node | None]) -> None:
        inner = between(inputs, [node for node in outputs if node is not None])
        visible = {*outputs, *(arg for x in inner if x.op.kind is not Kind.ELEMENTWISE for arg in x.args)}
        numbers = {
            node: None for node in inner if node.op is SCALAR and not is_zeros(node) and node not in visible
        }
        inner = [node for node in inner if node not in numbers]
        places: dict[Node | None, int] = {x: place for place, x in enumerate([*inputs, *numbers, *inner])}
        self._literals = [literal(node.dynamic, node.type) for node in numbers]
        # The places that `follow` gives the nodes that had a position, with that position.
        self.marked: list[tuple[int, Any]] = [
            (places[node], node.position) for node in inner if node.position is not None
        ]
        self._steps = [
            (node.op, picker([places[arg] for arg in node.args]), node.params, node.type, node.dynamic)
            for node in inner
        ]
        self._outputs = picker([places.get(node, -1) for node in outputs])

    def follow(self, values: list[Any]) -> tuple[Any, ...]:
        """The outputs, for inputs of the same types. It adds to the list."""
        values += self._literals
        for op, pick, params, type, dynamic in self._steps:
            args = pick(values)
            node = new_node(op, args, params, type, dynamic)
            for arg in args:
                if arg.marks:
                    tell_tapes(node, args)
                    break
            values.append(node)
        values.append(None)
        return self._outputs(values)


def by_recipe(known: dict[Any, Recipe], key: Hashable, formula: Callable[..., Node], *nodes: Node) -> Node:
    """`formula(*nodes)`. `key` holds the nodes' types, and all else that the formula depends on."""
    recipe = known.get(key)
    if recipe is None:
        stand_ins = [placeholder(node.type) for node in nodes]
        recipe = remember(known, key, Recipe(stand_ins, [formula(*stand_ins)]))
    return recipe.follow([*nodes])[0]
