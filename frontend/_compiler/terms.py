"""The compiler's own graph. Its passes may change it, and its shapes may hold symbols."""

import math
from collections.abc import Mapping
from typing import Any

from frontend._compiler.rewrites import Graph
from frontend._compiler.sizes import SizedType, with_shape
from frontend._core.node import Node
from frontend._core.primitive import Kind, Primitive
from frontend._core.types import Shape, Type
from frontend._core.views import BROADCAST, RESHAPE, SLICE
from frontend._core.walk import DEAD


class Term:
    """A mutable copy of a node.

    `origin` is the program's value that it comes from, `serial` its position in the plan, and `need` says
    what uses it after the plan.
    """

    __slots__ = (
        "args", "boxes", "dtype", "dynamic", "is_generated", "kind", "need", "op", "origin", "params",
        "serial", "shape", "size", "type",
    )  # fmt: skip

    def __init__(
        self, op: Primitive, args: tuple["Term", ...], params: Any, type: Type, dynamic: Any, origin: int
    ) -> None:
        self.type, self.shape, self.dtype, self.size = type, type.shape, type.dtype, math.prod(type.shape)
        self.dynamic, self.origin, self.need, self.serial = dynamic, origin, DEAD, 0
        self.boxes: tuple[Any, ...] = ()  # if it is piecewise: where each operand lies in it
        self.become(op, args, params)

    def become(self, op: Primitive, args: tuple["Term", ...], params: Any) -> None:
        self.op, self.args, self.params, self.kind = op, args, params, op.kind
        # If it is stored, a generated kernel computes it, rather than a call.
        self.is_generated = self.type.device != "cpu" and op.torch is None and op.kind not in _CALLED

    def intermediate(self, op: Primitive, args: tuple["Term", ...], params: Any, shape: Shape) -> "Term":
        """A new term of the same dtype, which serves to compute this one."""
        return Term(op, args, params, with_shape(self.type, shape), None, self.origin)

    def __repr__(self) -> str:
        return f"<{self.op.name} {self.type}>"


_CALLED = (Kind.CALL, Kind.PART)


def terms_of(graph: Graph, symbols: Mapping[int, Any]) -> dict[Node, Term]:
    """Operands first. A size that is among `symbols` becomes its symbol."""
    terms: dict[Node, Term] = {}
    for node, origin in graph.origins.items():
        op, params, type = node.op, node.params, node.type
        if symbols:
            params, type = _sized_params(op, params, symbols), _sized_type(type, symbols)
        term = terms[node] = Term(
            op, tuple([terms[x] for x in node.args]), params, type, node.dynamic, origin
        )
        term.need = graph.needs[node]
    return terms


def _sized_type(type: Any, symbols: Mapping[int, Any]) -> Any:
    if type.parts:
        return SizedType((), type.dtype, type.device, tuple([_sized_type(x, symbols) for x in type.parts]))
    return with_shape(type, tuple([symbols.get(size, size) for size in type.shape]))


def _sized_params(op: Primitive, params: Any, symbols: Mapping[int, Any]) -> Any:
    """An op's parameters with symbols, in the same places where `_core.outline` takes sizes out of a key."""
    if op is RESHAPE or op is BROADCAST:
        return tuple([symbols.get(size, size) for size in params])
    if op is SLICE:
        return tuple([cut and (symbols.get(cut[0], cut[0]), cut[1]) for cut in params])
    if op.kind is Kind.UPDATE:
        return tuple([(step, _sized_params(step, inner, symbols)) for step, inner in params])
    return _sized_type(params, symbols) if op.kind is Kind.IOTA else params


def behind_views(term: Term) -> Term:
    while term.kind is Kind.VIEW:
        term = term.args[0]
    return term
