"""Build the body of one generated kernel."""

import numpy as np

from frontend._compiler import linear
from frontend._compiler.fusion import Fusion, operands_at
from frontend._compiler.layouts import Index, Layout
from frontend._compiler.linear import Symbol
from frontend._compiler.plan import Address, Compute, Count, Load, Number
from frontend._compiler.values import Values
from frontend._core.dtypes import working_dtype
from frontend._core.node import Node
from frontend._core.primitive import Kind
from frontend._ir.elementwise import CAST, add, maximum, minimum, multiply
from frontend._ir.reductions import MAX, MIN, PROD, SUM

_FOLDS = {SUM: add, PROD: multiply, MAX: maximum, MIN: minimum}


def number_of(scalar: Node) -> Number:
    # As bytes, constants compare by their bits: 0.0 is not -0.0, and a NaN is itself.
    value = scalar.dynamic
    return Number(
        scalar.dtype, value if isinstance(value, Symbol) else np.asarray(value, scalar.dtype).tobytes()
    )


class Body(Values):
    def __init__(self, fusion: Fusion, slots: dict[Node, int]) -> None:
        super().__init__()
        self._fusion, self._slots = fusion, slots
        self._known: dict[tuple[Node, Index], int] = {}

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
        if kind is Kind.REDUCE:
            return self._folded(node, operands)
        if kind is Kind.GATHER:
            return self._load(self._fusion.layout(node.args[0]), index[len(node.args[1].shape) :], operands)
        return self.add(Compute(node.dtype, node.op, node.params, operands))

    def address(self, slot: int, layout: Layout, index: Index, indirect: tuple[int, ...] = ()) -> Address:
        """The leading axes of `layout` are given by the values `indirect`, and the rest by `index`."""
        form = layout.address((linear.ZERO,) * len(indirect) + index)
        return Address(slot, form, tuple(zip(indirect, layout.strides)))

    def _folded(self, node: Node, terms: tuple[int, ...]) -> int:
        """A short reduction, from left to right."""
        if node.op not in _FOLDS:  # the position among one
            return self.add(Number(node.dtype, bytes(8)))
        total, working = terms[0], working_dtype(node.dtype)
        for term in terms[1:]:
            total = self.add(Compute(working, _FOLDS[node.op].primitive, (), (total, term)))
        return total if working == node.dtype else self.add(Compute(node.dtype, CAST, node.dtype, (total,)))

    def _load(self, layout: Layout, index: Index, indirect: tuple[int, ...] = ()) -> int:
        source = layout.source
        return self.add(Load(source.dtype, self.address(self._slots[source], layout, index, indirect)))
