"""Build the body of one generated kernel."""

from collections.abc import Sequence

import numpy as np

from frontend._compiler import linear
from frontend._compiler.fusion import Fusion, operands_at
from frontend._compiler.layouts import Index, Layout
from frontend._compiler.linear import Symbol
from frontend._compiler.piecewise import Bound, Piece, pieces_at
from frontend._compiler.plan import Address, Compute, Count, Load, Number, Within
from frontend._compiler.terms import Term
from frontend._compiler.values import Values
from frontend._core.dtypes import BOOL, working_dtype
from frontend._core.primitive import Kind
from frontend._core.types import Shape
from frontend._ir.elementwise import CAST, FIXED_POWER, add, bitwise_and, maximum, minimum, multiply, where
from frontend._ir.reductions import MAX, MIN, PROD, SUM

_FOLDS = {SUM: add, PROD: multiply, MAX: maximum, MIN: minimum}

# A term, an index in it, and the conditions under which that index is valid.
_Element = tuple[Term, Index, tuple[Bound, ...]]


def number_of(scalar: Term) -> Number:
    # As bytes, constants compare by their bits: 0.0 is not -0.0, and a NaN is itself.
    value = scalar.dynamic
    return Number(
        scalar.dtype, value if isinstance(value, Symbol) else np.asarray(value, scalar.dtype).tobytes()
    )


class Body(Values):
    def __init__(self, fusion: Fusion, slots: dict[Term, int], shape: Shape) -> None:
        super().__init__()
        self._fusion, self._slots, self._shape = fusion, slots, shape
        self._known: dict[_Element, int] = {}

    def operand(self, term: Term, index: Index) -> int:
        """An element of `term`, loaded if it is stored."""
        return self._evaluated((term, index, ()), None)

    def compute(self, term: Term, index: Index) -> int:
        """An element of a recomputable term, from its operands."""
        return self._evaluated((term, index, ()), term)

    def address(self, slot: int, layout: Layout, index: Index, indirect: tuple[int, ...] = ()) -> Address:
        """The leading axes of `layout` are given by the values `indirect`, and the rest by `index`."""
        form = layout.address((linear.ZERO,) * len(indirect) + index)
        return Address(slot, form, tuple(zip(indirect, layout.strides)))

    def _evaluated(self, root: _Element, unstored: Term | None) -> int:
        """Add an element's values to the body, depth first. `unstored` is computed even if it is stored."""
        stored, results = self._fusion.stored, list[int]()
        stack: list[tuple[_Element, list[Piece] | None]] = [(root, None)]
        while stack:
            element, pieces = stack.pop()
            term, index, bounds = element
            if pieces is not None:
                first = len(results) - len(pieces)
                results[first:] = [
                    self._known.setdefault(element, self._of(element, pieces, results[first:]))
                ]
            elif (known := self._found(element)) is not None:
                results.append(known)
            elif term in stored and term is not unstored and term.kind is not Kind.SCALAR:
                layout = self._fusion.layout(term)
                address = self.address(self._slots[term], layout, index)._replace(line=layout.line(index))
                results.append(self._known.setdefault(element, self._load(term, address, bounds)))
            else:
                if term.kind is Kind.PIECEWISE:
                    pieces = pieces_at(term, index)
                    bounds = () if bounds and self._is_inside(term, index) else bounds
                else:
                    pieces = [Piece(arg, inner, ()) for arg, inner in operands_at(term, index)]
                stack.append((element, pieces))
                stack += [((arg, inner, bounds + more), None) for arg, inner, more in reversed(pieces)]
        return results[0]

    def _is_inside(self, term: Term, index: Index) -> bool:
        """Whether the index lies in the term at every iteration."""
        for form, size in zip(index, term.shape):
            if (place := linear.constant(form)) is not None:
                if not 0 <= place < size:
                    return False
            elif len(form) > 1 or form[0][0] < 0 or form[0][1] != 1 or self._shape[form[0][0]] != size:
                return False
        return True

    def _found(self, element: _Element) -> int | None:
        """The element's value, if the body has it under the same or fewer bounds.

        In `a[1:] += x`, the masked read of `a` can reuse the load of the whole array.
        """
        term, index, bounds = element
        for count in range(len(bounds)):
            if (known := self._known.get((term, index, bounds[:count]))) is not None:
                return known
        return self._known.get(element)

    def _of(self, element: _Element, pieces: list[Piece], operands: Sequence[int]) -> int:
        term, index, bounds = element
        kind = term.kind
        if kind is Kind.ELEMENTWISE or kind is Kind.CHECK:
            return self.add(Compute(term.dtype, term.op, term.params, tuple(operands)))
        if kind is Kind.SCALAR:
            return self.add(number_of(term))
        if kind is Kind.IOTA:
            return self.add(Count(term.dtype, index[0], term.size))
        if kind is Kind.REDUCE:
            return self._folded(term, operands)
        if kind is Kind.PIECEWISE:
            return self._chosen(term, pieces, operands)
        if kind is Kind.VIEW and operands:
            return operands[0]
        layout = self._fusion.view_layout(term) if kind is Kind.VIEW else self._fusion.layout(term.args[0])
        rest = index if kind is Kind.VIEW else index[len(term.args[1].shape) :]
        address = self.address(self._slots[layout.source], layout, rest, tuple(operands))
        return self._load(layout.source, address, bounds)

    def _folded(self, term: Term, terms: Sequence[int]) -> int:
        """An unrolled reduction, from left to right."""
        if term.op not in _FOLDS:  # argmax or argmin of one element
            return self.add(Number(term.dtype, bytes(8)))
        working = working_dtype(term.dtype)
        # As in NumPy, a sum is never -0.0, so it starts at 0.0. A sum of squares needs no such help.
        if term.op is SUM and working.kind in "fc" and not self._is_square(terms[0]):
            terms = [self.add(Number(working, bytes(working.itemsize))), *terms]
        total = terms[0]
        for other in terms[1:]:
            total = self.add(Compute(working, _FOLDS[term.op].primitive, (), (total, other)))
        return total if working == term.dtype else self.add(Compute(term.dtype, CAST, term.dtype, (total,)))

    def _is_square(self, place: int) -> bool:
        value = self.values[place]
        if not isinstance(value, Compute) or value.dtype.kind == "c":
            return False
        if value.op is FIXED_POWER:
            return value.params == 2
        return value.op is multiply.primitive and value.operands[0] == value.operands[1]

    def _chosen(self, term: Term, pieces: list[Piece], operands: Sequence[int]) -> int:
        if not operands:  # the index is out of bounds, so the value is never selected
            return self.add(Number(term.dtype, bytes(term.dtype.itemsize)))
        value = operands[0]
        for piece, operand in zip(pieces[1:], operands[1:]):
            value = self.add(
                Compute(term.dtype, where.primitive, (), (self._all(piece.bounds), operand, value))
            )
        return value

    def _all(self, bounds: Sequence[Bound]) -> int:
        condition, *others = [self.add(Within(BOOL, *bound)) for bound in bounds]
        for other in others:
            condition = self.add(Compute(BOOL, bitwise_and.primitive, (), (condition, other)))
        return condition

    def _load(self, source: Term, address: Address, bounds: Sequence[Bound]) -> int:
        if bounds and not (address.indirect or linear.axes_of(address.form)):  # all lanes load one element
            bounds = [bound for bound in bounds if not linear.axes_of(bound[0])]
        return self.add(Load(source.dtype, address, self._all(bounds) if bounds else None))
