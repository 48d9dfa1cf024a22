"""Whether a user's reverse rule is linear in its gradient. Only then does its transpose mean anything."""

from collections.abc import Sequence

from frontend._core.node import Node
from frontend._core.primitive import Kind
from frontend._ir.autodiff.traits import passes_gradients
from frontend._ir.elementwise import CHAINS
from frontend._ir.program import depending_on

_ADDITIVE = {
    "add",
    "subtract",
    "negative",
    "where",
    "astype",
    "real",
    "imag",
    "complex",
    "conjugate",
    "ldexp",
    "at_pole",
    "sum",
    "cumsum",
}
_PRODUCTS = {"multiply", "outer", "matmul", *CHAINS}


def is_linear(results: Sequence[Node], variables: Sequence[Node]) -> bool:
    """As far as pending work shows. Library calls and plugins are taken on trust."""
    inner = depending_on(variables, results)
    varying = {*variables, *inner}
    return all(_keeps_linear(node, [arg in varying for arg in args]) for node, args in inner.items())


def _keeps_linear(node: Node, varies: Sequence[bool]) -> bool:
    name = node.op.name
    if not passes_gradients(node.op, node.params, node.type):
        return False
    if name in _PRODUCTS:
        return sum(varies) == 1
    if name == "divide":
        return not varies[1]
    return name in _ADDITIVE or node.op.kind not in (Kind.ELEMENTWISE, Kind.REDUCE)
