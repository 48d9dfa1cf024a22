"""`solve` and `det` for a stack of tiny matrices: Gaussian elimination, with a thread for each."""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from frontend._compiler import linear
from frontend._compiler.layouts import Index
from frontend._compiler.plan import Compute, Number
from frontend._compiler.sizes import NeedsKnownSizes, is_symbolic
from frontend._compiler.terms import Term
from frontend._compiler.values import Values
from frontend._core.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from frontend._core.primitive import Kind, Primitive
from frontend._core.types import Shape
from frontend._ir import elementwise as ops
from frontend._ir.indexing import IN_RANGE, Complaint

LARGEST_SIDE = 4
FEWEST_MATRICES = 1024  # fewer are not worth a compile

_SINGULAR = Complaint("solve", np.linalg.LinAlgError, "Singular matrix")
# The parameter of these primitives says whether a singular matrix raises.
_BY_ROUTINE = {
    name: Primitive(name, Kind.ELIMINATION, lambda raises, *types: types[-1], reports=name == "solve")
    for name in ("solve", "det")
}


def make_eliminations(terms: Iterable[Term]) -> None:
    """Turn library calls of `solve` and `det` on many tiny matrices into generated terms."""
    for term in terms:
        if term.op.is_trusted and term.op.name in _BY_ROUTINE and term.type.device != "cpu":
            is_tiny = all(1 <= side <= LARGEST_SIDE for arg in term.args for side in arg.shape[-2:])
            if is_tiny and term.dtype in (FLOAT32, FLOAT64) and math.prod(stack_of(term)) >= FEWEST_MATRICES:
                require_known(*(side for arg in term.args for side in arg.shape[-2:]))
                term.become(_BY_ROUTINE[term.op.name], term.args, term.params.get("raises", False))


def require_known(*sides: int) -> None:
    """Loops over these sizes are unrolled, so they cannot be symbols."""
    if any(map(is_symbolic, sides)):
        raise NeedsKnownSizes


def stack_of(term: Term) -> Shape:
    return term.args[0].shape[:-2]


def entries(term: Term, of: Term) -> Iterator[list[Index]]:
    """Row by row, the indices of one matrix's entries in `of`, which is `term` or one of its operands."""
    stack, (rows, columns) = linear.every_axis(stack_of(term)), of.shape[-2:]
    for row in range(rows):
        yield [(*stack, linear.offset(row), linear.offset(column)) for column in range(columns)]


class Elimination:
    """Appends an unrolled elimination with partial pivoting to a loop's body.

    `rows` is the augmented matrix, as positions of values in the body.
    """

    def __init__(self, body: Values, rows: Sequence[Sequence[int]]) -> None:
        self._body, self._rows, self._size = body, [list(row) for row in rows], len(rows)
        self._dtype = body.values[rows[0][0]].dtype
        self._zero = self._number(self._dtype)
        self._swaps: list[int] = []
        for column in range(self._size - 1):
            self._bring_up_the_largest(column)
            self._clear_below(column)

    def _number(self, dtype: np.dtype, value: int = 0) -> int:
        return self._body.add(Number(dtype, dtype.type(value).tobytes()))

    def _compute(self, op: ops.Elementwise, *operands: int, dtype: Any = None) -> int:
        return self._body.add(Compute(dtype or self._dtype, op.primitive, (), operands))

    def _bring_up_the_largest(self, column: int) -> None:
        top = self._rows[column]
        for row in self._rows[column + 1 :]:
            sizes = [self._compute(ops.absolute, one[column]) for one in (top, row)]
            self._swaps.append(swaps := self._compute(ops.less, *sizes, dtype=BOOL))
            for place in range(column, len(top)):
                top[place], row[place] = self._swapped(swaps, top[place], row[place])

    def _swapped(self, swaps: int, first: int, second: int) -> tuple[int, int]:
        return self._compute(ops.where, swaps, second, first), self._compute(ops.where, swaps, first, second)

    def _clear_below(self, column: int) -> None:
        top = self._rows[column]
        for row in self._rows[column + 1 :]:
            # Below a zero pivot there are only zeros or NaN. Using them as the factor avoids 0 / 0.
            quotient = self._compute(ops.divide, row[column], top[column])
            factor = self._compute(ops.where, self._is_zero(top[column]), row[column], quotient)
            for place in range(column + 1, len(top)):
                row[place] = self._compute(
                    ops.subtract, row[place], self._compute(ops.multiply, factor, top[place])
                )

    def _is_zero(self, value: int) -> int:
        return self._compute(ops.equal, value, self._zero, dtype=BOOL)

    def _pivots(self) -> list[int]:
        return [row[place] for place, row in enumerate(self._rows)]

    def _product(self, factors: list[int]) -> int:
        """Alternate between factors above and below 1 where possible, so partial products stay in range."""
        one = self._number(self._dtype, 1)
        product, *rest = factors
        while rest:
            factor, *rest = rest
            for place, other in enumerate(rest):
                sides = [
                    self._compute(ops.less, self._compute(ops.absolute, x), one, dtype=BOOL)
                    for x in (product, factor)
                ]
                factor, rest[place] = self._swapped(
                    self._compute(ops.equal, *sides, dtype=BOOL), factor, other
                )
            product = self._compute(ops.multiply, product, factor)
        return product

    def determinant(self) -> int:
        product = self._product(self._pivots())
        for swaps in self._swaps:
            product = self._compute(ops.where, swaps, self._compute(ops.negative, product), product)
        return self._compute(ops.add, product, self._zero)  # as in NumPy, a singular matrix gives no -0.0

    def solution(self, raises: bool) -> list[list[int]]:
        if raises:
            either = functools.partial(self._compute, ops.bitwise_or, dtype=BOOL)
            is_singular = functools.reduce(either, map(self._is_zero, self._pivots()))
            count, none = self._body.add(Compute(INT64, ops.CAST, INT64, (is_singular,))), self._number(INT64)
            self._body.add(Compute(INT64, IN_RANGE, _SINGULAR, (count, none, none)))
        found: list[list[int]] = []
        for place, row in reversed(list(enumerate(self._rows))):
            sides = row[self._size :]
            for factor, later in zip(row[place + 1 : self._size], found):
                sides = [
                    self._compute(ops.subtract, b, self._compute(ops.multiply, factor, x))
                    for b, x in zip(sides, later)
                ]
            found.insert(0, [self._compute(ops.divide, side, row[place]) for side in sides])
        return found
