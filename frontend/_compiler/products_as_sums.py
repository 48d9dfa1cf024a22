"""Turn products of a matrix and a vector, and those of many tiny matrices, into sums.

As sums they fuse with what makes and uses the vector, and `X.T @ f(X @ w)` reads X once. A script is also
spared the start of cuBLAS, which takes as long as thousands of them.
"""

from collections.abc import Iterable, Iterator

from frontend._compiler import elimination
from frontend._compiler.terms import Term
from frontend._core.dtypes import FLOAT32, FLOAT64
from frontend._core.views import IDENTITY, PERMUTE, RESHAPE
from frontend._ir.elementwise import multiply
from frontend._ir.products import MATMUL
from frontend._ir.reductions import SUM


def with_products_as_sums(terms: Iterable[Term]) -> Iterator[Term]:
    for term in terms:
        if term.op is MATMUL and term.type.device != "cpu" and term.dtype in (FLOAT32, FLOAT64):
            if len(term.shape) == 2 and 1 in term.shape:
                yield from _made_a_sum(term)
            elif _is_of_tiny_matrices(term):
                yield from _made_short_sums(term)
        yield term


def _is_of_tiny_matrices(product: Term) -> bool:
    """Whether a factor is tiny, and the result large. cuBLAS would pad it to a far larger tile."""
    side, (rows, columns) = elimination.LARGEST_SIDE, product.shape[-2:]
    is_tiny = product.args[0].shape[-1] <= side and (rows <= side or columns <= side)
    return is_tiny and product.size >= side * elimination.FEWEST_MATRICES


def _made_short_sums(product: Term) -> list[Term]:
    """Turn a product of tiny matrices into a sum in place, and return the new terms that it reads."""
    a, b = product.args
    elimination.require_known(a.shape[-1])
    left, right = (*a.shape, 1), (*b.shape[:-2], 1, *b.shape[-2:])
    factors = (
        product.intermediate(RESHAPE, (a,), left, left),
        product.intermediate(RESHAPE, (b,), right, right),
    )
    terms = product.intermediate(multiply.primitive, factors, (), (*a.shape, b.shape[-1]))
    product.become(SUM, (terms,), (len(a.shape) - 1,))
    return [*factors, terms]


def _made_a_sum(product: Term) -> list[Term]:
    """Turn a product with a vector into a sum in place, and return the new terms that it reads.

    The matrix keeps its own axis order, so that two sums over it can be joined.
    """
    side = 0 if product.shape[1] == 1 else 1
    matrix, vector, axis = product.args[side], product.args[1 - side], 1 - side
    while matrix.op is IDENTITY or matrix.op is PERMUTE:
        axis ^= matrix.op is PERMUTE and matrix.params == (1, 0)
        (matrix,) = matrix.args
    shape, axis = ((1, *matrix.shape), axis + 1) if side else ((*matrix.shape, 1), axis)
    along = tuple(size if one == axis else 1 for one, size in enumerate(shape))
    factors = (
        product.intermediate(RESHAPE, (matrix,), shape, shape),
        product.intermediate(RESHAPE, (vector,), along, along),
    )
    terms = product.intermediate(multiply.primitive, factors, (), shape)
    product.become(SUM, (terms,), (axis,))
    return [*factors, terms]
