"""Rebuild a program as a private graph, applying the named rewrites on the way."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from frontend._compiler.streaming import streamed
from frontend._core.node import Node, new_node, placeholder
from frontend._core.primitive import Kind
from frontend._core.program import Program
from frontend._core.views import IDENTITY, PERMUTE, RESHAPE
from frontend._core.walk import DEAD, Needs
from frontend._ir.control.loop import LOOP
from frontend._ir.program import serial_of

# Passes of the compiler that can be excluded as if they were rewrites.
BUILT_IN = ("fuse", "inplace")
_MOST_REWRITES_OF_A_NODE = 8


class NodeNeeds(dict[Node, int]):
    """What needs each node after the plan. `saw_sizes` is set once a rewrite may have depended on a size."""

    saw_sizes = False


class Rewrite(NamedTuple):
    name: str
    needs: tuple[str, ...]  # excluding any of these names excludes this rewrite too
    rule: Callable[[Node, NodeNeeds], Node | None]
    # A built-in rewrite is tried only on programs that have one of these ops, and at most so many in all.
    only_with: frozenset[str] | None = None
    most_ops: int | None = None


class Graph(NamedTuple):
    homes: list[Node]  # by value: the node whose buffer it would get
    needs: NodeNeeds
    origins: dict[Node, int]  # every node, operands first: its value


def rewritten(program: Program, needs: Needs, rewrites: Sequence[Rewrite]) -> Graph:
    names = [x.op.name for x in program.operations if x.op.kind not in (Kind.VIEW, Kind.SCALAR)]
    rewrites = [x for x in rewrites if x.only_with is None or not x.only_with.isdisjoint(names)]
    rewrites = [x for x in rewrites if x.most_ops is None or len(names) <= x.most_ops]
    images = [placeholder(type) for type in program.inputs]  # by value: the node that stands for it
    graph = Graph([*images], NodeNeeds(zip(images, needs)), {x: value for value, x in enumerate(images)})
    for position, (op, params, type, operands, dynamic) in enumerate(program.operations, len(images)):
        need = needs[position]
        if op.kind is Kind.PART and (whole := images[operands[0]]).op.kind is Kind.OVERRIDE:
            node = new_node(IDENTITY, (whole.args[params],), (), type)
        else:
            node = new_node(op, tuple([images[operand] for operand in operands]), params, type, dynamic)
        node.depth = 0  # nothing here is pending work, and it must not start a flush
        graph.needs[node] = need
        if type.parts:
            image = streamed(node) if op is LOOP else node
        else:
            image = _rewrite(node, rewrites, graph.needs) if rewrites else node
        home = image
        while home.op is RESHAPE and image is not node and home.args[0].serial > node.serial:
            home = home.args[0]
        graph.needs[home] = need
        images.append(image)
        graph.homes.append(home)
        if image is node:
            graph.origins[node] = position
        else:
            _adopt(image, position, graph)
    for position in program.outputs:
        if graph.homes[position].op is PERMUTE:
            _take_over_a_call(position, graph)
    return graph


def _take_over_a_call(position: int, graph: Graph) -> None:
    """Give an output the buffer of the call that it transposes, if the transposes cancel.

    Nothing else may use the call's result. A call cannot write through a view, so the transposes would
    otherwise cost a copy.
    """
    view = source = graph.homes[position]
    axes, chain = list(range(len(view.shape))), set()
    while source.op is PERMUTE and graph.needs[source.args[0]] == DEAD:
        axes, source = [source.params[axis] for axis in axes], source.args[0]
        chain.add(source)
    origin = graph.origins[source]
    if source.op.kind is not Kind.CALL or axes != sorted(axes) or graph.homes[origin] is not source:
        return
    if sum(arg in chain for node in graph.origins for arg in node.args) == len(chain):
        graph.homes[position], graph.homes[origin] = source, view
        graph.needs[source], graph.needs[view] = graph.needs[view], DEAD


def _rewrite(node: Node, rewrites: Sequence[Rewrite], needs: NodeNeeds) -> Node:
    for _ in range(_MOST_REWRITES_OF_A_NODE):
        for name, _, rule, *_ in rewrites:
            replacement = rule(node, needs)
            if replacement is not None and replacement is not node:
                if replacement.type is not node.type:
                    raise TypeError(
                        f"rewrite {name!r} replaced {node.op.name}, a {node.type} on {node.type.device}, "
                        f"with a {replacement.type} on {replacement.type.device}"
                    )
                break
        else:
            break
        if replacement.serial < node.serial:  # two values must not share a buffer
            replacement = new_node(IDENTITY, (replacement,), (), node.type)
        needs[replacement] = needs[node]
        node = replacement
    return node


def _adopt(image: Node, position: int, graph: Graph) -> None:
    """Enter the nodes that a rewrite made into the graph."""
    fresh, stack = dict[Node, None](), [image]
    while stack:
        node = stack.pop()
        if node not in graph.origins and node not in fresh:
            if node.buffer is not None or (node.op.kind is Kind.INPUT and node not in graph.needs):
                raise ValueError("a rewrite may use only the expression's own arrays, and Python numbers")
            fresh[node] = None
            stack.extend(node.args)
    for node in sorted(fresh, key=serial_of):
        graph.origins[node] = position
        graph.needs.setdefault(node, DEAD)
