"""The op that adds scaled sparse terms to an array, with the values of the dense sum.

Its operands are the array, the factors, and then each term's own. A term's factors are multiplied together
and applied to the weights that it touches. Where that would give another value, the sum is formed densely.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from frontend._core.array import Array
from frontend._core.types import Shape
from frontend._families.lookup import engine, implementations, is_reference
from frontend._plugins.primitives import primitive

# A partial product further than this from both 1 and the whole may take ordinary gradients out of range.
_WIDEST_DETOUR = 2.0**32
_NORMAL_RANGES = [(float(one.tiny), float(one.max)) for one in (np.finfo(np.float32), np.finfo(np.float64))]
_MOST_NUMBERS = 4096
_BLOCK, _MOST_PROGRAMS = 2048, 128


class Factor(NamedTuple):
    place: int  # among the operands after the array
    divides: bool
    dtype: str  # of the product


class Term(NamedTuple):
    """One sparse term, whose own operands are `operands[start:stop]`.

    Those are the operands of `sparse_block_outer`, or else values and one or two flat indices.
    """

    start: int
    stop: int
    view: tuple[Shape, Shape]  # the array as a grid of blocks
    sign: int
    factors: tuple[Factor, ...]  # outermost first
    op: str | None


def _prepared(ops: Any, A: Any, operands: Sequence[Any], term: Term, scale: Any) -> Callable[[], None]:
    """A function that adds the term, and needs no more memory."""
    own = operands[term.start : term.stop]
    if len(own) > 3:
        *own, alpha = own
        scale = _applied(scale, alpha, False)
    else:
        values, *rows, columns = own
        pairs = values.reshape(columns.numel(), 1, -1)
        own = (None, pairs, rows[0].reshape(-1, 1) if rows else None, columns.reshape(-1, 1))
    scale = scale if term.sign > 0 else -scale
    return engine(ops, "_blocksparse").prepare_outer_products(A.as_strided(*term.view), *own, scale, term.op)


def _applied(scale: Any, factor: Any, divides: bool) -> Any:
    """`scale` times or over `factor`, in float64. Each is a Python float or a 0-d tensor."""
    if not isinstance(factor, float):
        factor = factor.double()
    elif factor == 1:
        return scale
    elif divides and not factor:
        return scale * math.copysign(math.inf, factor)
    if divides:
        return scale / factor
    return factor if isinstance(scale, float) and scale == 1 else scale * factor


def _partial_products(operands: Sequence[Any], factors: Sequence[Factor]) -> list[Any]:
    products = [1.0]
    for factor in reversed(factors):
        products.append(_applied(products[-1], operands[factor.place], factor.divides))
    return products


def _is_ordinary(products: list[float], A: Any, count: int) -> bool:
    """Whether the last product, applied to each of `count` terms, does what the factors do in turn."""
    tiny, largest = _NORMAL_RANGES[A.element_size() == 8]
    if count > 1:  # terms could overflow where their sum does not
        largest = _WIDEST_DETOUR
    whole = abs(products[-1])
    if not (tiny <= whole <= largest or whole == 0):
        return False
    if len(products) <= 2:
        return True
    low, high = min(whole, 1) / _WIDEST_DETOUR, min(max(whole, 1) * _WIDEST_DETOUR, largest)
    return all(low <= abs(x) <= high and not 0 < abs(x) < tiny for x in products)


def _dense_sum(ops: Any, total: Any, operands: Sequence[Any], terms: Sequence[Term], depth: int = 0) -> None:
    """Add the terms to `total`, with their factors from `depth` on applied one by one."""
    import torch

    for outermost, group in itertools.groupby(terms, lambda term: term.factors[depth : depth + 1]):
        if not outermost:
            for term in group:
                _prepared(ops, total, operands, term, 1.0)()
            continue
        place, divides, dtype = outermost[0]
        inner, factor = total.new_zeros(total.shape, dtype=getattr(torch, dtype)), operands[place]
        _dense_sum(ops, inner, operands, list(group), depth + 1)
        factor = inner.new_full((), factor) if isinstance(factor, float) else factor
        total += inner.div_(factor) if divides else inner.mul_(factor)


def _untouched_to_nan(A: Any, scale: Any) -> None:
    """Make the untouched weights NaN if `scale` is not finite. A kernel checks, so the host need not wait."""
    from frontend._backends.triton.kernels.scaling import untouched_to_nan_kernel
    from tritonops.runtime.launcher import launch

    programs = min(1 + A.numel() // (16 * _BLOCK), _MOST_PROGRAMS)
    launch(untouched_to_nan_kernel, (programs,), A, scale, A.numel(), BLOCK=_BLOCK)


def _run(ops: Any, A: Any, *operands: Any, terms: tuple[Term, ...]) -> None:
    if is_reference(ops):
        operands = (*map(float, operands[: terms[0].start]), *operands[terms[0].start :])
    scales = {}
    for term in terms:
        if term.factors not in scales:
            products = _partial_products(operands, term.factors)
            if isinstance(products[-1], float) and not _is_ordinary(products, A, len(terms)):
                total = A.clone() if len(terms) > 1 else A  # memory may run out between the terms
                _dense_sum(ops, total, operands, terms)
                A.copy_(total)
                return
            scales[term.factors] = products[-1]
    # All are prepared before any is added, so a lack of memory leaves the array as it was.
    for add in [_prepared(ops, A, operands, term, scales[term.factors]) for term in terms]:
        add()
    for scale in scales.values():
        if not isinstance(scale, float):
            _untouched_to_nan(A, scale)


def _named(name: str) -> Callable[..., Array]:
    return primitive(
        name,
        type_rule=lambda A, *operands, terms: A,
        overwrites=0,
        numbers=range(1, _MOST_NUMBERS),
        **implementations(_run),
    )


# One op, under the name that a plan shows for its last term.
add_blocks, add_rows = _named("sparse_block_outer"), _named("scatter_add")
