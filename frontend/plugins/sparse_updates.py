"""Rewrites that add a sparse gradient straight to its array, so that an update costs what it touches.

A term is a scatter or a block-sparse outer product into zeros. `merge_output` takes a sum of terms into the
array that it is added to, and `merge_alpha` does so when they are scaled too. Both see through reshapes,
transposes and changes of dtype. They run after the tape has recorded the gradients.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from frontend.array.handle import Array
from frontend.graph.dtypes import kind
from frontend.graph.types import Shape, dense_strides
from frontend.graph.views import RESHAPE, inverse_permutation, strides_after
from frontend.namespace.creation import zeros
from frontend.plugins import blocksparse
from frontend.plugins.families import engine, implementations
from frontend.plugins.primitives import primitive
from frontend.plugins.rewrites import Expression, rewrite

_MOST_VISITS = 4096
_MOST_FACTORS = 8
_FEW_INDICES = 16384


class _Term(NamedTuple):
    expression: Expression
    strides: Shape  # where its elements lie in the whole sum
    sign: int = 1
    factors: tuple[Expression, ...] = ()
    powers: tuple[int, ...] = ()  # of each factor, 1 or -1


def _adder(name: str, vectors_and_indices: int, arrange: Callable[..., Any]) -> Callable[..., Array]:
    """An op on (array, vectors and indices, factors) that adds a term to a view of the array."""

    def run(ops: Any, A: Any, *rest: Any, view: Any, sign: int, powers: Shape, op: str | None) -> None:
        alpha: Any = float(sign)
        for factor, power in zip(rest[vectors_and_indices:], powers):
            if isinstance(factor, float):
                alpha = alpha * (
                    factor if power > 0 else 1 / factor if factor else math.copysign(math.inf, factor)
                )
            else:
                alpha = alpha * factor.double() ** power
        operands = arrange(*rest[:vectors_and_indices])
        engine(ops, "_blocksparse").add_outer_products(op, A.as_strided(*view), *operands, alpha)

    return primitive(
        name,
        type_rule=lambda A, *rest, **static: A,
        overwrites=0,
        numbers=range(1 + vectors_and_indices, 2 + vectors_and_indices + _MOST_FACTORS),
        **implementations(run),
    )


_add_blocks = _adder("sparse_block_outer", 4, lambda *operands: operands)
_add_rows = _adder("scatter_add", 2, lambda values, rows: _as_pairs(values, None, rows))
_add_cells = _adder("scatter_add", 3, lambda *operands: _as_pairs(*operands))


def _as_pairs(values: Any, rows: Any, columns: Any) -> tuple[Any, ...]:
    count = columns.numel()
    return (
        None,
        values.reshape(count, 1, -1),
        None if rows is None else rows.reshape(-1, 1),
        columns.reshape(-1, 1),
    )


def _added(A: Array, term: _Term) -> Array:
    expression, strides, sign, factors, powers = term
    _, *operands = (operand.array for operand in expression.inputs)
    scales = [factor.array.reshape(()) if factor.shape else factor.array for factor in factors]
    if expression.op is blocksparse.outer:
        static = {"view": (expression.shape, strides), "powers": (1, *powers), **expression.static}
        return _add_blocks(A, *operands, *scales, sign=sign, **static)
    (values, _, *indices), grid = operands, _as_grid(term)
    assert grid is not None
    cut, view = grid
    groups = [
        _flat(indices[part], expression.shape[part])
        for part in (slice(cut), slice(cut, None))
        if indices[part]
    ]
    add = _add_cells if cut else _add_rows
    return add(A, values, *groups, *scales, view=view, sign=sign, powers=powers, op=None)


def _flat(indices: list[Array], sizes: Shape) -> Array:
    flat = indices[0]
    for more, size in zip(indices[1:], sizes[1:]):
        flat = flat * size + more
    return flat


def _as_grid(term: _Term) -> tuple[int, tuple[Shape, Shape]] | None:
    """A scatter's destination as a grid of blocks, if its strides allow that and it pays.

    Gives the number of indices that choose a row of the grid, and the grid's shape and strides.
    """
    shape, (_, values, _, *indices) = term.expression.shape, term.expression.inputs
    indexed, rest = shape[: len(indices)], shape[len(indices) :]
    count, width = math.prod(indices[0].shape), math.prod(rest)
    # So many indices touch much of the array anyway, and atomics then beat sorting them.
    if 0 in values.shape or (count > _FEW_INDICES and count * max(width, 16) > math.prod(shape)):
        return None
    for cut, inner_cut in itertools.product(range(len(indexed)), range(max(len(rest), 1))):
        grid = tuple(map(math.prod, (indexed[:cut], indexed[cut:], rest[:inner_cut], rest[inner_cut:])))
        if (strides := strides_after(RESHAPE, grid, shape, term.strides)) is not None:
            return cut, (grid, strides)
    return None


def _terms(total: Expression, dtype: np.dtype, sign: int = 1) -> list[_Term] | None:
    """`total` as a sum of terms, for an array of `dtype`. None if it is anything else."""
    terms: list[_Term] = []
    stack = [_Term(total, dense_strides(total.shape), sign)]
    for _ in range(_MOST_VISITS):
        if not stack:
            return terms[::-1] or None
        term = stack.pop()
        expression = term.expression
        if kind(expression.dtype) != "f" or len(term.factors) > _MOST_FACTORS:
            return None
        if expression.op is blocksparse.outer or (_is_scatter(expression) and _as_grid(term)):
            terms.append(term)
            stack.append(term._replace(expression=expression.inputs[0]))
        elif not expression.is_zero:
            parts = _parts(term, dtype)
            if parts is None:
                return None
            stack += parts
    return None


def _is_scatter(expression: Expression) -> bool:
    return (
        expression.op in ("scatter_add", "sorted_scatter_add")
        and not expression.static["view"]
        and expression.inputs[2].op == "scalar"
    )


def _parts(term: _Term, dtype: np.dtype) -> Sequence[_Term] | None:
    """What `term` is the sum of, one op further in."""
    expression, op = term.expression, term.expression.op
    inputs = [term._replace(expression=operand) for operand in expression.inputs]
    whole = [operand.expression.shape == expression.shape for operand in inputs]
    if op == "add" and all(is_whole or x.expression.is_zero for is_whole, x in zip(whole, inputs)):
        return inputs
    if op == "subtract" and all(whole):
        return [inputs[0], inputs[1]._replace(sign=-term.sign)]
    if op == "negative":
        return [inputs[0]._replace(sign=-term.sign)]
    if op == "astype":  # a rounding coarser than the array's own must stay
        return inputs if expression.dtype == dtype or expression.dtype.itemsize > dtype.itemsize else None
    if op == "permute":
        order = inverse_permutation(expression.static["axes"])
        return [inputs[0]._replace(strides=tuple(term.strides[axis] for axis in order))]
    if op == "reshape":
        strides = strides_after(RESHAPE, inputs[0].expression.shape, expression.shape, term.strides)
        return None if strides is None else [inputs[0]._replace(strides=strides)]
    for scaled in {"multiply": (0, 1), "divide": (0,)}.get(op, ()):
        factor = inputs[1 - scaled].expression
        if whole[scaled] and math.prod(factor.shape) == 1:
            powers = (*term.powers, 1 if op == "multiply" else -1)
            return [inputs[scaled]._replace(factors=(*term.factors, factor), powers=powers)]
    return None


def _update(total: Expression) -> tuple[Expression, list[_Term]] | None:
    """`total` as a dense array plus terms."""
    dtype = total.dtype
    # A rate that is a NumPy float64 widens the whole update, and the assignment narrows it again.
    narrowed = total.op == "astype"
    total = total.inputs[0] if narrowed else total
    if total.op not in ("add", "subtract") or kind(dtype) != "f" or 0 in total.shape:
        return None
    left, right = total.inputs
    ways = [(left, right, 1), (right, left, 1)] if total.op == "add" else [(left, right, -1)]
    for A, change, sign in ways if left.shape == right.shape else ():
        if (source := _before_widening(A)) is not None and narrowed and source.dtype == dtype:
            A = source
        elif narrowed or source is not None:
            continue
        # A sum of terms waits for the array that it is added to.
        if (terms := _terms(change, dtype, sign)) and (
            total.is_result or not (A.is_zero or _terms(A, dtype))
        ):
            return A, terms
    return None


def _before_widening(A: Expression) -> Expression | None:
    widens = A.op == "astype" and A.inputs[0].dtype.itemsize < A.dtype.itemsize
    return A.inputs[0] if widens else None


def _merged(A: Array, terms: list[_Term]) -> Array:
    for term in terms:
        A = _added(A, term)
    return A


def _is_scaled(terms: list[_Term]) -> bool:
    return any(term.factors for term in terms)


@rewrite("merge_output")
def _add_terms(total: Expression) -> Array | None:
    update = _update(total)
    return None if update is None or _is_scaled(update[1]) else _merged(update[0].array, update[1])


@rewrite("merge_alpha", needs=("merge_output",))
def _add_scaled_terms(total: Expression) -> Array | None:
    update = _update(total)
    return _merged(update[0].array, update[1]) if update is not None and _is_scaled(update[1]) else None


@rewrite("merge_alpha")
def _scale_terms(product: Expression) -> Array | None:
    if product.op not in ("multiply", "divide") or not product.is_result:  # any other fuses into its user
        return None
    terms = _terms(product, product.dtype)
    return (
        None if terms is None else _merged(zeros(product.shape, product.dtype, device=product.device), terms)
    )
