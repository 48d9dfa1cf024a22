"""Building blocks for functions whose derivatives need formulas of their own to stay accurate."""

import math
from collections.abc import Callable, Sequence

from frontend._core.dtypes import FLOAT64
from frontend._core.node import Node
from frontend._core.primitive import per_operand
from frontend._core.views import detached
from frontend._ir import elementwise as ops
from frontend._ir.elementwise import Elementwise, Operand, partials

Formula = Callable[..., Node]


def with_partials(
    name: str, formula: Formula, *rules: Callable[..., Operand], poles: Sequence[Formula] = ()
) -> Formula:
    """`formula`, differentiated by `rules`, one partial derivative for each operand. It still fuses.

    `poles` has a function for each operand, which is zero where that partial is not finite.
    """
    op = Elementwise(
        name,
        f"{{{len(rules)}}}",
        partials(*rules, None),
        lambda params, *operands: operands[-1].copy(),
        poles=per_operand(*poles, None) if poles else None,
    )
    return lambda *operands: op(*operands, formula(*(detached(x, stops_gradient=True) for x in operands)))


def branch(condition: Node, first: Formula, second: Formula, *operands: Node) -> Node:
    """`first(*operands)` where the condition holds, else `second(*operands)`.

    The side that is not taken gets ones as operands, so that it puts no NaN into a derivative.
    """
    return ops.where(
        condition,
        first(*(ops.where(condition, x, 1) for x in operands)),
        second(*(ops.where(condition, 1, x) for x in operands)),
    )


def nan_where(condition: Node, x: Node) -> Node:
    """x, but NaN where the condition holds. Multiplying makes the derivatives NaN there too, and not 0."""
    return x * ops.where(condition, math.nan, ops.constant(1, x))


def in_float64(formula: Formula, *operands: Node) -> Node:
    return ops.cast(formula(*(ops.cast(x, FLOAT64) for x in operands)), operands[0].dtype)


def polynomial(coefficients: Sequence[float], x: Node) -> Node:
    """The constant term comes first."""
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total = (total + coefficient) * x
    return total + coefficients[0]
