"""Matrix, inner and outer products."""

import math
from typing import Any

from frontend._array.conversion import convert_all
from frontend._core import settings
from frontend._core.array import Array, node_of, result, wrap
from frontend._core.dtypes import as_dtype
from frontend._core.node import Node
from frontend._core.program import Program
from frontend._core.types import broadcast_shapes
from frontend._ir import elementwise, products
from frontend._ir.program import remembered
from frontend._ir.promotion import promote
from frontend._ir.views import broadcast, permute, reshape
from frontend._numpy.calls.arguments import deliver, require_cast
from frontend._numpy.math.arithmetic import multiply

_programs: dict[Any, Program] = {}


def _operands(a: Any, b: Any) -> tuple[Node, Node]:
    if type(a) is not Array or type(b) is not Array:
        a, b = convert_all(a, b)
    return node_of(a), node_of(b)


def _promoted(a: Node, b: Node) -> tuple[Node, Node]:
    dtype = promote(a.dtype, b.dtype)
    return elementwise.cast(a, dtype), elementwise.cast(b, dtype)


def _require_match(op: str, a: Node, b: Node) -> None:
    if not a.shape or not b.shape:
        raise ValueError(f"{op}: operands need at least one dimension, got shapes {a.shape} and {b.shape}")
    left, right = a.shape[-1], b.shape[-2:][0]
    if left != right:
        raise ValueError(f"{op}: shapes {a.shape} and {b.shape} are not aligned: {left} != {right}")


def _rows_times(a: Node, b: Node) -> Node:
    """Every row of `a` times one matrix or vector. As one product, its gradient for `b` needs no sum."""
    matrix = reshape(b, (b.shape[0], math.prod(b.shape[1:])))
    rows = reshape(a, (math.prod(a.shape[:-1]), a.shape[-1]))
    return reshape(products.matmul(rows, matrix), a.shape[:-1] + b.shape[1:])


def matmul(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None, casting: str = "same_kind") -> Array:
    """Float32 products are IEEE unless `config(tf32=True)` is in force."""
    a, b = _operands(x1, x2)
    if dtype is not None:
        require_cast("matmul", promote(a.dtype, b.dtype), as_dtype(dtype), casting)
        a, b = (elementwise.cast(x, as_dtype(dtype)) for x in (a, b))
    product = result(remembered(_programs, (a.type, b.type, settings.current().tf32), _matmul, a, b))
    return product if out is None else deliver("matmul", product, out, casting=casting)


def _matmul(a: Node, b: Node) -> Node:
    a, b = _promoted(a, b)
    _require_match("matmul", a, b)
    if len(b.shape) <= 2:
        return _rows_times(a, b)
    matrices = reshape(a, (1, *a.shape)) if len(a.shape) == 1 else a
    try:
        batch = broadcast_shapes("matmul", matrices.shape[:-2], b.shape[:-2])
    except ValueError:
        raise ValueError(
            f"matmul: the batch axes of shapes {a.shape} and {b.shape} do not broadcast"
        ) from None
    product = products.matmul(
        broadcast(matrices, batch + matrices.shape[-2:]), broadcast(b, batch + b.shape[-2:])
    )
    return reshape(product, batch + a.shape[-2:-1] + b.shape[-1:])


def dot(a: Any, b: Any, out: Any = None) -> Array:
    a, b = convert_all(a, b)
    if not a.shape or not b.shape:
        return deliver("dot", multiply(a, b), out)
    left, right = _promoted(*_operands(a, b))
    _require_match("dot", left, right)
    if b.ndim > 2:
        right = permute(right, (b.ndim - 2, *range(b.ndim - 2), b.ndim - 1))
    return deliver("dot", result(_rows_times(left, right)), out)


def outer(a: Any, b: Any, out: Any = None) -> Array:
    left, right = _promoted(*_operands(a, b))
    product = elementwise.outer(reshape(left, (left.type.size, 1)), reshape(right, (1, right.type.size)))
    return deliver("outer", wrap(product), out)
