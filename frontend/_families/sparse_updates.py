"""Rewrites that add a sparse gradient straight to its array, so that an update costs what it touches.

A term is a scatter or a block-sparse outer product into zeros. `merge_output` takes a sum of terms into the
array that it is added to, and `merge_alpha` does so when they are scaled too. Both see through reshapes,
transposes and changes of dtype. They run after the tape has recorded the gradients.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from frontend._core.array import Array
from frontend._core.dtypes import kind
from frontend._core.types import Shape, dense_strides
from frontend._core.views import RESHAPE, strides_after
from frontend._families.sparse_sums import Factor, Term, add_blocks, add_rows
from frontend._ir.views import inverse_permutation
from frontend._numpy.creation.arrays import zeros
from frontend._plugins.rewrites import Expression, built_in_rewrite

_OUTER = "sparse_block_outer"
_SCATTERS = ("scatter_add", "sorted_scatter_add")
_TERMS = (*_SCATTERS, _OUTER)
_MOST_VISITS = 4096
_MOST_FACTORS = 8
_FEW_INDICES = 16384


class _Scaling(NamedTuple):
    product: Expression  # or quotient
    factor: Expression


class _Term(NamedTuple):
    expression: Expression
    strides: Shape  # where its elements lie in the whole sum
    sign: int = 1
    scalings: tuple[_Scaling, ...] = ()  # outermost first


def _operands(term: _Term) -> tuple[list[Array], tuple[Shape, Shape]]:
    """The term's own operands, and the shape and strides of the grid that it is added to."""
    expression = term.expression
    _, *operands = (operand.array for operand in expression.inputs)
    if expression.op == _OUTER:
        return operands, (expression.shape, term.strides)
    (values, _, *indices), grid = operands, _as_grid(term)
    assert grid is not None
    cut, view = grid
    groups = [
        _flat(indices[part], expression.shape[part])
        for part in (slice(cut), slice(cut, None))
        if indices[part]
    ]
    # A scalar would arrive as a Python number.
    return [x if x.ndim else x.reshape(1) for x in (values, *groups)], view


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
    stack, met = [_Term(total, dense_strides(total.shape), sign)], set[_Scaling]()
    for _ in range(_MOST_VISITS):
        if not stack:
            # Refuse if a factor multiplies only zeros: it would be dropped, though it may be NaN.
            return terms[::-1] if terms and met == {x for term in terms for x in term.scalings} else None
        term = stack.pop()
        met.update(term.scalings)
        expression = term.expression
        if kind(expression.dtype) != "f" or len(term.scalings) > _MOST_FACTORS:
            return None
        if expression.op == _OUTER or (_is_scatter(expression) and _as_grid(term)):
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
        expression.op in _SCATTERS and not expression.static["view"] and expression.inputs[2].op == "scalar"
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
            return [inputs[scaled]._replace(scalings=(*term.scalings, _Scaling(expression, factor)))]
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
        # If `A` is itself zeros or sparse terms, wait for the later sum that brings in the dense array.
        if (terms := _terms(change, dtype, sign)) and (
            total.is_result or not (A.is_zero or _terms(A, dtype))
        ):
            return A, terms
    return None


def _before_widening(A: Expression) -> Expression | None:
    widens = A.op == "astype" and A.inputs[0].dtype.itemsize < A.dtype.itemsize
    return A.inputs[0] if widens else None


def _merged(A: Array, terms: list[_Term]) -> Array:
    scalings = dict.fromkeys(scaling for term in terms for scaling in term.scalings)
    factors = {
        scaling: Factor(place, scaling.product.op == "divide", scaling.product.dtype.name)
        for place, scaling in enumerate(scalings)
    }
    operands = [factor.array.reshape(()) if factor.shape else factor.array for _, factor in scalings]
    described = []
    for term in terms:
        (own, view), start = _operands(term), len(operands)
        operands += own
        chain = tuple(factors[scaling] for scaling in term.scalings)
        described.append(Term(start, len(operands), view, term.sign, chain, term.expression.static.get("op")))
    add = add_blocks if terms[-1].expression.op == _OUTER else add_rows
    return add(A, *operands, terms=tuple(described))


def _is_scaled(terms: list[_Term]) -> bool:
    return any(term.scalings for term in terms)


@built_in_rewrite("merge_output", _TERMS)
def _add_terms(total: Expression) -> Array | None:
    update = _update(total)
    if update is None or _is_scaled(update[1]):
        return None
    A, terms = update
    if not (A.is_zero or _terms(A, total.dtype)):  # a failure between two ops would lose the array
        return _merged(A.array, terms)
    # With an op for each term, each term's operands are freed sooner.
    return functools.reduce(lambda A, term: _merged(A, [term]), terms, A.array)


@built_in_rewrite("merge_alpha", _TERMS, needs=("merge_output",))
def _add_scaled_terms(total: Expression) -> Array | None:
    update = _update(total)
    return _merged(update[0].array, update[1]) if update is not None and _is_scaled(update[1]) else None


@built_in_rewrite("merge_alpha", _TERMS)
def _scale_terms(product: Expression) -> Array | None:
    if product.op not in ("multiply", "divide") or not product.is_result:  # any other fuses into its user
        return None
    terms = _terms(product, product.dtype)
    return (
        None if terms is None else _merged(zeros(product.shape, product.dtype, device=product.device), terms)
    )
