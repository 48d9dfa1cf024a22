"""What a tape keeps of one op."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from _tritonops.caches import remember
from frontend._core.location import caller
from frontend._core.node import SCALAR, Node
from frontend._core.primitive import OUTPUT, Kind, Primitive
from frontend._core.types import Type
from frontend._ir.autodiff.traits import (
    EXPOSED,
    FINITE,
    ROOT,
    STEEP,
    TWO_OR_MORE,
    WATCHED,
    of_literal,
    of_result,
)
from frontend._ir.views import REINDEX

_MOST_OPERANDS_TO_REMEMBER = 16
_FLOATS = frozenset((float, np.float32, np.float64))
_literals: dict[float, int] = {}


class Signature:
    """All of an op that its gradient depends on, but for values. Equal ones are usually one object."""

    __slots__ = ("is_plain", "may_square", "op", "operands", "params", "saves", "traits", "type", "types")

    def __init__(
        self, op: Primitive, params: Any, type: Type, types: Sequence[Type], operands: Sequence[int],
        is_square: bool = False, has_starts: bool = False,
    ) -> None:  # fmt: skip
        """`operands` has their traits."""
        self.op, self.params, self.type, self.types, self.operands = op, params, type, tuple(types), operands
        self.traits = of_result(op, params, type, operands, is_square)
        watched = [bool(traits & WATCHED) for traits in operands]
        wanted = [*op.reverse.saves(watched)] if op.reverse else []
        if op.poles is not None and self.traits & EXPOSED:
            wanted += op.poles.saves(watched)
        if op.name in ("add", "subtract") and self.traits & STEEP:  # it may be a mask of infinities
            wanted += [place for place, traits in enumerate(operands) if not traits & (WATCHED | FINITE)]
        # For the outputs of a node that has several, see outputs_of.
        self.saves = tuple({place: None for place in wanted if place != OUTPUT or not type.parts})
        # Other rules depend on more than types: on a slice's starts, on settings, or on the user's code.
        varies = has_starts or op.foreign or op.kind is Kind.GATHER or op is REINDEX
        self.is_plain = not (varies or type.parts or op.reverse is None)
        self.may_square = bool(operands[0] & ROOT) and self._may_square()

    def _may_square(self) -> bool:
        """Whether it may be the square of its first operand, or a higher power."""
        name, last = self.op.name, self.operands[-1]
        if self.op.kind is not Kind.ELEMENTWISE:
            return False
        if name == "power":  # by a literal, or by an array that is not watched
            return bool(last & TWO_OR_MORE) or (not last and self.type.dtype.kind != "c")
        return (name == "multiply" and bool(last & ROOT)) or (name == "fixed_power" and self.params >= 2)


class Entry:
    """One op: where its operands came from, and only those values that its rule needs, which it owns."""

    __slots__ = ("dynamic", "number", "parents", "position", "saved", "signature", "traits")
    number: int  # its place on the tape, once that is walked

    def __init__(self, node: Node, args: Sequence[Node], parents: Sequence["Entry | None"]) -> None:
        key: tuple[Any, ...]
        if len(args) == 2:
            (x, y), (first, second) = args, parents
            key = (
                node.params, x is y, x.type, y.type,
                first.traits if first else _unwatched(x),
                second.traits if second else _unwatched(y),
            )  # fmt: skip
        elif len(args) == 1:
            key = (node.params, False, args[0].type, 0 if parents[0] is None else parents[0].traits)
        else:
            traits = [_unwatched(x) if parent is None else parent.traits for x, parent in zip(args, parents)]
            key = (node.params, False, *[arg.type for arg in args], *traits)
        signature = node.op.known_signatures.get(key)
        if signature is None:
            types, operands = key[2 : -len(args)], key[-len(args) :]
            signature = Signature(
                node.op, key[0], node.type, types, operands, key[1], node.dynamic is not None
            )
            if len(args) <= _MOST_OPERANDS_TO_REMEMBER:
                remember(node.op.known_signatures, key, signature)
        self.signature: Signature = signature
        self.traits: int = signature.traits
        self.dynamic = node.dynamic
        self.parents = parents
        self.position = node.position = node.position or caller()
        self.saved: dict[Any, Node] = {}
        for place in signature.saves:
            self.saved[place] = value = node if place == OUTPUT else args[place]
            value.owners += 1


def _unwatched(x: Node) -> int:
    if x.op is not SCALAR:
        return 0
    number = x.dynamic
    if type(number) in _FLOATS:
        return _literals.get(number) or remember(_literals, number, of_literal(number))
    return of_literal(number)
