"""Rewrites that take `@`, `dot` and `outer` to the dense kernels.

They apply to a product that stands alone: one with other work around it is better generated and fused.
They run after the tape has recorded the gradients, so these ops need no derivatives of their own.
"""

from typing import Any

import numpy as np

from frontend._core.array import Array
from frontend._core.dtypes import FLOAT32, FLOAT64, is_half, kind, working_dtype
from frontend._families.lookup import engine, implementations
from frontend._plugins.primitives import ArraySpec, primitive
from frontend._plugins.rewrites import Expression, built_in_rewrite


def _wide(x: np.ndarray) -> np.ndarray:
    return x.astype(working_dtype(x.dtype), copy=False)


# On `cpu` these two are NumPy's own, so that a plain program does not wait for torch to load.
_gemv = primitive(
    "gemv",
    type_rule=lambda A, x: ArraySpec(A.shape[:1], A.dtype),
    gpu=implementations(lambda ops, A, x: engine(ops, "_dense").gemv(A, x, None, 1, 1))["gpu"],
    reference=lambda A, x: (_wide(A) @ _wide(x)).astype(A.dtype, copy=False),
)
_outer = primitive(
    "outer",
    type_rule=lambda x, y: ArraySpec(x.shape + y.shape, x.dtype),
    gpu=implementations(lambda ops, x, y: engine(ops, "_dense").outer(x, y, 1))["gpu"],
    reference=lambda x, y: np.outer(x, y),
)


def _run_ger(ops: Any, A: Any, x: Any, y: Any, alpha: float = 1.0, *, sign: int) -> None:
    from tritonops.runtime.operands import apart_from

    engine(ops, "_dense").ger_(A, apart_from(A, x), apart_from(A, y), sign * alpha)


_ger = primitive(
    "ger_", type_rule=lambda A, *rest, sign: A, overwrites=0, numbers=(3,), **implementations(_run_ger)
)


@built_in_rewrite("gemv", ["matmul"], most_ops=1)
def _matrix_times_vector(product: Expression) -> Array | None:
    if product.op != "matmul" or len(product.shape) != 2 or kind(product.dtype) != "f":
        return None
    left, right = (operand.array for operand in product.inputs)
    if product.shape[1] == 1:
        return _gemv(left, right.reshape(-1)).reshape(product.shape)
    if product.shape[0] == 1:
        return _gemv(right.T, left.reshape(-1)).reshape(product.shape)
    return None


@built_in_rewrite("gemv", ["matmul"])
def _narrow_matrix_times_vector(product: Expression) -> Array | None:
    """16-bit products always use the kernel, as a generated sum would round each term to 16 bits."""
    return _matrix_times_vector(product) if is_half(product.dtype) else None


def _factors(product: Expression) -> list[Array] | None:
    if product.op != "outer" or len(product.shape) != 2 or kind(product.dtype) != "f" or 0 in product.shape:
        return None
    return [operand.array.reshape(-1) for operand in product.inputs]


@built_in_rewrite("outer", ["outer"], most_ops=1)
def _stored_outer_product(product: Expression) -> Array | None:
    factors = _factors(product) if product.is_result else None  # any other is better fused into its user
    return None if factors is None else _outer(*factors)


def _updates(total: Expression) -> list[tuple[Expression, Expression, int]]:
    """The ways to read `total` as A + sign * term, for a stored A that nothing holds any more.

    ger_ rounds once, and a 16-bit sum of a rounded product twice, so those are left to a generated kernel.
    """
    if total.op not in ("add", "subtract") or total.dtype not in (FLOAT32, FLOAT64):
        return []
    left, right = total.inputs
    ways = [(left, right, 1), (right, left, 1)] if total.op == "add" else [(left, right, -1)]
    return [way for way in ways if way[0].op == "input" and not way[0].is_held and left.shape == right.shape]


@built_in_rewrite("merge_output", ["outer"], most_ops=2)
def _add_outer_product(total: Expression) -> Array | None:
    for A, term, sign in _updates(total):
        if factors := _factors(term):
            return _ger(A.array, *factors, sign=sign)
    return None


@built_in_rewrite("merge_alpha", ["outer"], needs=("merge_output",), most_ops=3)
def _add_scaled_outer_product(total: Expression) -> Array | None:
    for A, term, sign in _updates(total):
        for alpha, product in (term.inputs, term.inputs[::-1]) if term.op == "multiply" else ():
            if alpha.op == "scalar" and (factors := _factors(product)):
                return _ger(A.array, *factors, alpha.array, sign=sign)
    return None
