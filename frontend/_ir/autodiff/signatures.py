"""What a tape keeps of an op's types and traits."""

from collections.abc import Sequence
from typing import Any

from _tritonops.caches import remember
from frontend._core.hooks import hooks
from frontend._core.node import PART, Node
from frontend._core.primitive import OUTPUT, Kind, Primitive
from frontend._core.tape import Facts
from frontend._core.types import Type
from frontend._core.views import REINDEX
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

_MOST_OPERANDS_TO_REMEMBER = 16


class Signature(Facts):
    """All of an op that its gradient depends on, but for values. Equal ones are usually one object."""

    __slots__ = ("operands", "type")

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
        self.is_repeatable = self.is_plain or op.is_declared or op is PART
        self.programs = {}
        self.may_square = bool(operands[0] & ROOT) and self._may_square()

    def _may_square(self) -> bool:
        """Whether it may be the square of its first operand, or a higher power."""
        name, last = self.op.name, self.operands[-1]
        if self.op.kind is not Kind.ELEMENTWISE:
            return False
        if name == "power":  # by a literal, or by an array that is not watched
            return bool(last & TWO_OR_MORE) or (not last and self.type.dtype.kind != "c")
        return (name == "multiply" and bool(last & ROOT)) or (name == "fixed_power" and self.params >= 2)


def _signature(node: Node, key: tuple[Any, ...]) -> Signature:
    """`key` has its parameters, whether it is a square, its operands' types, and their traits."""
    count = len(key) // 2 - 1
    types, operands = key[2 : 2 + count], key[2 + count :]
    signature = Signature(node.op, key[0], node.type, types, operands, key[1], node.dynamic is not None)
    is_worth_keeping = count <= _MOST_OPERANDS_TO_REMEMBER
    return remember(node.op.known_signatures, key, signature) if is_worth_keeping else signature


def _traits_of_source(own: int, outside: int) -> int:
    return (own & ~ROOT) | outside | WATCHED  # the gradient of a square must not go past a source


hooks.signature, hooks.traits_of, hooks.traits_of_source = _signature, of_literal, _traits_of_source
