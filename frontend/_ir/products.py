"""The matrix product. Its operands have equal batch axes and one dtype."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from frontend._core import settings
from frontend._core.dtypes import BOOL
from frontend._core.node import Node, apply
from frontend._core.primitive import Kind, Primitive, per_operand
from frontend._core.views import zeros
from frontend._ir.elementwise import conj, outer
from frontend._ir.reductions import MAX, SUM, reduce
from frontend._ir.views import broadcast, permute, reshape


def _torch_matmul(tf32: bool, a: Any, b: Any) -> Any:
    from tritonops.runtime import precision

    return precision.matmul(a, b, tf32)


def _transposed(x: Node) -> Node:
    rank = len(x.shape)
    return permute(x, (*range(rank - 2), rank - 1, rank - 2))


def _batched(tf32: bool, operands: Sequence[Node], mapped: Sequence[bool]) -> Node:
    a, b = operands
    if len(b.shape) == 2:  # one product, so that the gradient for b needs no sum
        rows = reshape(a, (a.shape[0] * a.shape[1], a.shape[2]))
        return reshape(matmul(rows, b, tf32), (*a.shape[:2], b.shape[1]))
    if len(a.shape) == 2:
        return _transposed(_batched(tf32, (_transposed(b), _transposed(a)), mapped[::-1]))
    batch = operands[mapped.index(True)].shape[:-2]
    return matmul(broadcast(a, batch + a.shape[-2:]), broadcast(b, batch + b.shape[-2:]), tf32)


MATMUL = Primitive(
    "matmul",
    Kind.CALL,
    lambda tf32, a, b: a.with_shape((*a.shape[:-1], b.shape[-1])),
    lambda tf32, a, b: np.matmul(a, b),
    torch=_torch_matmul,
    replayable=True,
    batch=_batched,
    reverse=per_operand(
        lambda g, y, call: matmul(g, _transposed(conj(y)), call.params),
        lambda g, x, call: matmul(_transposed(conj(x)), g, call.params),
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
