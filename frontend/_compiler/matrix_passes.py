"""Find `X.T @ f(X @ w)`, the gradient of every linear model. As two sums it can read X once, not twice."""

from collections.abc import Callable, Hashable
from functools import partial

from frontend._compiler.fusion import can_sum_columns
from frontend._core.dtypes import FLOAT32, FLOAT64
from frontend._core.node import Node
from frontend._core.primitive import Kind
from frontend._core.program import Program
from frontend._core.views import IDENTITY, PERMUTE, RESHAPE
from frontend._ir.products import MATMUL
from frontend._ir.reductions import SUM, kept_shape, reduce
from frontend._ir.views import permute, reshape


def products_as_sums(program: Program) -> dict[int, Callable[[Node], Node]]:
    """By value: a function from the product to the sum that replaces it."""
    found: dict[int, Callable[[Node], Node]] = {}
    # For a value with an element for each row: by matrix, the last product along rows that it comes from.
    sources: dict[int, dict[Hashable, tuple[int, Callable[[Node], Node]]]] = {}
    for position, (op, _, type, operands, _) in enumerate(program.operations, len(program.inputs)):
        if op.kind is Kind.ELEMENTWISE or op in (IDENTITY, RESHAPE):
            for operand in operands:
                if operand in sources and program.type_of(operand).size == type.size:
                    known = sources.setdefault(position, {})
                    known |= {
                        x: way for x, way in sources[operand].items() if way[0] > known.get(x, (-1,))[0]
                    }
        elif op is MATMUL and type.device != "cpu" and type.dtype in (FLOAT32, FLOAT64):
            if len(type.shape) != 2 or 1 not in type.shape:
                continue
            side = 0 if type.shape[1] == 1 else 1
            matrix, is_transposed = _without_transposes(program, operands[side])
            if not can_sum_columns(*program.type_of(matrix).shape):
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
    while (step := program.operation_of(position)).op in (IDENTITY, PERMUTE):
        is_transposed ^= step.op is PERMUTE and step.params == (1, 0)
        (position,) = step.operands
    return position, is_transposed


def _name(program: Program, position: int) -> Hashable:
    """The same for each use of one view, such as a minibatch."""
    steps = []
    while (step := program.operation_of(position)).op.kind is Kind.VIEW:
        steps.append((step.op, step.params, step.dynamic))
        (position,) = step.operands
    return position, *steps


def _as_sum(side: int, is_transposed: bool, axis: int, product: Node) -> Node:
    matrix, vector = product.args[side], product.args[1 - side]
    matrix = permute(matrix, (1, 0)) if is_transposed else matrix
    terms = matrix * reshape(vector, kept_shape(matrix.shape, (1 - axis,)))
    return reshape(reduce(SUM, terms, (axis,)), product.shape)
