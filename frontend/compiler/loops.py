"""Build the body of one generated kernel."""

import numpy as np

from frontend.compiler import linear
from frontend.compiler.fusion import Fusion, operands_at
from frontend.compiler.layouts import Index, Layout
from frontend.compiler.plan import Address, Compute, Count, Load, Number, Value
from frontend.compiler.program import Symbol
from frontend.graph.node import Node
from frontend.graph.primitive import Kind


def number_of(scalar: Node) -> Number:
    # As bytes, constants compare by their bits: 0.0 is not -0.0, and a NaN is itself.
    value = scalar.dynamic
    return Number(scalar.dtype, value if isinstance(value, Symbol) else np.asarray(value).tobytes())


class Body:
    """Values in the order that they are computed. Equal ones are computed once."""

    def __init__(self, fusion: Fusion, slots: dict[Node, int]) -> None:
        self.values: list[Value] = []
        self._fusion, self._slots = fusion, slots
        self._places: dict[tuple[type, Value], int] = {}
        self._known: dict[tuple[Node, Index], int] = {}

    def add(self, value: Value) -> int:
        place = self._places.setdefault((type(value), value), len(self.values))
        if place == len(self.values):
            self.values.append(value)
        return place

    def operand(self, node: Node, index: Index) -> int:
        """An element of `node`, loaded if it is stored."""
        stack = [(node, index)]
        while stack:
            inner, at = element = stack[-1]
            if element in self._known:
                stack.pop()
            elif inner in self._fusion.stored and inner.op.kind is not Kind.SCALAR:
                self._known[element] = self._load(self._fusion.layout(inner), at)
            elif missing := [operand for operand in operands_at(inner, at) if operand not in self._known]:
                stack += reversed(missing)
            else:
                self._known[element] = self.compute(inner, at)
        return self._known[node, index]

    def compute(self, node: Node, index: Index) -> int:
        """An element of a recomputable node, from its operands."""
        kind = node.op.kind
        if kind is Kind.SCALAR:
            return self.add(number_of(node))
        if kind is Kind.IOTA:
            return self.add(Count(node.dtype, index[0], node.type.size))
        operands = tuple([self.operand(arg, inner) for arg, inner in operands_at(node, index)])
        if kind is Kind.VIEW:
            return operands[0] if operands else self._load(self._fusion.view_layout(node), index)
        if kind is Kind.GATHER:
            return self._load(self._fusion.layout(node.args[0]), index[len(node.args[1].shape) :], operands)
        return self.add(Compute(node.dtype, node.op, node.params, operands))

    def address(self, slot: int, layout: Layout, index: Index, indirect: tuple[int, ...] = ()) -> Address:
        """The leading axes of `layout` are given by the values `indirect`, and the rest by `index`."""
        form = layout.address((linear.ZERO,) * len(indirect) + index)
        return Address(slot, form, tuple(zip(indirect, layout.strides)))

    def merge(self, values: list[Value], available: dict[Address, int]) -> list[int]:
        """Add another body's values, reading `available` places from here. Returns where each went."""
        places: list[int] = []
        for value in values:
            if isinstance(value, Compute):
                value = value._replace(operands=tuple(places[operand] for operand in value.operands))
            elif isinstance(value, Load):
                if value.address in available:
                    places.append(available[value.address])
                    continue
                indirect = tuple((places[operand], stride) for operand, stride in value.address.indirect)
                value = value._replace(address=value.address._replace(indirect=indirect))
            places.append(self.add(value))
        return places

    def _load(self, layout: Layout, index: Index, indirect: tuple[int, ...] = ()) -> int:
        source = layout.source
        return self.add(Load(source.dtype, self.address(self._slots[source], layout, index, indirect)))
