"""Find `X.T @ f(X @ w)`, the gradient of every linear model. As two sums it can read X once, not twice."""

from collections.abc import Callable, Hashable
from functools import partial

from frontend._compiler.fusion import can_sum_columns
from frontend._compiler.program import Program
from frontend._core.dtypes import FLOAT32, FLOAT64
from frontend._core.node import Node
from frontend._core.primitive import Kind
from frontend._ir.products import MATMUL
from frontend._ir.reductions import SUM, kept_shape, reduce
from frontend._ir.views import IDENTITY, PERMUTE, RESHAPE, permute, reshape


def products_as_sums(program: Program) -> dict[int, Callable[[Node], Node]]:
    """By instruction: a function from the product to the sum that replaces it."""
    found: dict[int, Callable[[Node], Node]] = {}
    # For a value with an element for each row: by matrix, the last product along rows that it comes from.
    sources: dict[int, dict[Hashable, tuple[int, Callable[[Node], Node]]]] = {}
    for position, (op, _, type, operands, _, _) in enumerate(program):
        if op.kind is Kind.ELEMENTWISE or op in (IDENTITY, RESHAPE):
            for operand in operands:
                if operand in sources and program[operand][2].size == type.size:
                    known = sources.setdefault(position, {})
                    known |= {
                        x: way for x, way in sources[operand].items() if way[0] > known.get(x, (-1,))[0]
                    }
        elif op is MATMUL and type.device != "cpu" and type.dtype in (FLOAT32, FLOAT64):
            if len(type.shape) != 2 or 1 not in type.shape:
                continue
            side = 0 if type.shape[1] == 1 else 1
            matrix, is_transposed = _without_transposes(program, operands[side])
            if not can_sum_columns(*program[matrix][2].shape):
                continue
            axis, name = side if is_transposed else 1 - side, _name(program, matrix)
            as_sum = partial(_as_sum, side, is_transposed, axis)
            if axis == 1:
                sources[position] = {name: (position, as_sum)}
            elif first := sources.get(operands[1 - side], {}).get(name):
                found.update([first, (position, as_sum)])
    return found


def _without_transposes(program: Program, position: int) -> tuple[int, bool]:
    is_transposed = False
    while (op := program[position][0]) in (IDENTITY, PERMUTE):
        is_transposed ^= op is PERMUTE and program[position][1] == (1, 0)
        (position,) = program[position][3]
    return position, is_transposed


def _name(program: Program, position: int) -> Hashable:
    """The same for each use of one view, such as a minibatch."""
    steps = []
    while program[position][0].kind is Kind.VIEW:
        op, params, _, (position,), slots, _ = program[position]
        steps.append((op, params, slots))
    return position, *steps


def _as_sum(side: int, is_transposed: bool, axis: int, product: Node) -> Node:
    matrix, vector = product.args[side], product.args[1 - side]
    matrix = permute(matrix, (1, 0)) if is_transposed else matrix
    terms = matrix * reshape(vector, kept_shape(matrix.shape, (1 - axis,)))
    return reshape(reduce(SUM, terms, (axis,)), product.shape)
