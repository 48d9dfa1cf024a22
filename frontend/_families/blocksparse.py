"""The block-sparse kernels as primitives.

The blocks keep their own dtype, which may be narrower than the vectors': converting them would cost a pass
over all. `op` names the call in the error for a bad index, and is None if the indices are known to be good.
"""

from collections.abc import Callable
from typing import Any

from frontend._array.conversion import convert
from frontend._core.array import Array
from frontend._core.dtypes import working_dtype
from frontend._families.folding import folded
from frontend._families.lookup import engine, implementations
from frontend._ir.promotion import promote
from frontend._numpy.creation.arrays import zeros
from frontend._plugins.primitives import primitive


def transposed(blocks: Array) -> Array:
    return blocks.transpose(1, 0, 3, 2)


def _products(W: Array, h: Array, iIdx: Array, oIdx: Array, op: str | None) -> Array:
    h = convert(h, promote(h.dtype, W.dtype))
    return gemv(zeros((*oIdx.shape, W.shape[3]), h.dtype, device=h.device), W, h, iIdx, oIdx, op=op)


def _gemv_vjp(g: Array, inputs: Any, output: None, *, op: str | None) -> list[Array | None]:
    _, W, h, iIdx, oIdx = inputs
    for_W = outer(zeros(W.shape, W.dtype, device=W.device), h, g, iIdx, oIdx, 1.0, op=op)
    return [g, for_W, _products(transposed(W), g, oIdx, iIdx, op), None, None]


gemv: Callable[..., Array] = primitive(
    "sparse_block_gemv",
    type_rule=lambda o, *rest, op: o,
    overwrites=0,
    vjp=_gemv_vjp,
    batch=lambda inputs, mapped, op: folded(gemv, inputs, mapped, (0, None, 0, 0, 0), (0,), op=op),
    saves_inputs=(1, 2, 3, 4),
    saves_outputs=(),
    **implementations(lambda ops, *operands, op: engine(ops, "_blocksparse").add_products(op, *operands)),
)


def _outer_vjp(g: Array, inputs: Any, output: None, *, op: str | None) -> list[Array | None]:
    _, x, y, xIdx, yIdx, alpha = inputs
    # The products are scaled before they are rounded: float16 might not hold them otherwise.
    x, y = (convert(vectors, working_dtype(vectors.dtype)) for vectors in (x, y))
    for_x, for_y = _products(transposed(g), y, yIdx, xIdx, op), _products(g, x, xIdx, yIdx, op)
    scale = convert(alpha, for_x.dtype)
    return [g, scale * for_x, scale * for_y, None, None, (for_x * x).sum()]


outer = primitive(
    "sparse_block_outer",
    type_rule=lambda o, *rest, op: o,
    overwrites=0,
    numbers=(5,),
    vjp=_outer_vjp,
    saves_inputs=(1, 2, 3, 4, 5),
    saves_outputs=(),
    **implementations(
        lambda ops, *operands, op: engine(ops, "_blocksparse").add_outer_products(op, *operands)
    ),
)
