"""The matrix product. Its operands have equal batch axes and one dtype."""

from typing import Any

import numpy as np

from frontend.graph import settings
from frontend.graph.dtypes import BOOL
from frontend.graph.elementwise import outer
from frontend.graph.node import Node, apply
from frontend.graph.primitive import Kind, Primitive, per_operand
from frontend.graph.reductions import MAX, SUM, reduce
from frontend.graph.views import permute, reshape, zeros


def _torch_matmul(tf32: bool, a: Any, b: Any) -> Any:
    from tritonops.runtime import precision

    return precision.matmul(a, b, tf32)


def _transposed(x: Node) -> Node:
    rank = len(x.shape)
    return permute(x, (*range(rank - 2), rank - 1, rank - 2))


MATMUL = Primitive(
    "matmul",
    Kind.CALL,
    lambda tf32, a, b: a.with_shape((*a.shape[:-1], b.shape[-1])),
    lambda tf32, a, b: np.matmul(a, b),
    torch=_torch_matmul,
    replayable=True,
    reverse=per_operand(
        lambda g, y, call: matmul(g, _transposed(y), call.params),
        lambda g, x, call: matmul(_transposed(x), g, call.params),
    ),
)


def matmul(a: Node, b: Node, tf32: bool | None = None) -> Node:
    if a.shape[-1] == 1:
        return outer(a, b)
    if a.type.size == 0 or b.type.size == 0:
        return zeros(a.type.with_shape((*a.shape[:-1], b.shape[-1])))
    if not a.type.is_float and a.type.device != "cpu":
        # cuBLAS has no integers, and the products fuse into their sum.
        products = reshape(a, (*a.shape, 1)) * reshape(b, (*b.shape[:-2], 1, *b.shape[-2:]))
        return reduce(MAX if a.dtype == BOOL else SUM, products, (len(a.shape) - 1,))
    return apply(MATMUL, (a, b), settings.current().tf32 if tf32 is None else tf32)
