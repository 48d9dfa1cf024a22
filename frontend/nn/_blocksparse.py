"""Block-sparse products on arrays, which are promoted to one floating-point dtype."""

import numbers
from typing import Any

import numpy as np

from frontend._array.atomic import atomic
from frontend._array.conversion import common_device, convert
from frontend._core.array import Array
from frontend._core.dtypes import FLOAT64
from frontend._families import blocksparse
from frontend.nn._operands import as_float, float_dtype, indices, uploaded


@atomic
def sparse_block_gemv(o: Any, W: Any, h: Any, iIdx: Any, oIdx: Any) -> Array:
    """`o[b, j] + sum(h[b, i] @ W[iIdx[b, i], oIdx[b, j]] for i in range(nI))`.

    o is (B, nO, Q), W (I, O, P, Q), h (B, nI, P), iIdx (B, nI) and oIdx (B, nO). The gradient for W is never
    formed if it only goes into an update such as `W -= lr * g`.
    """
    from tritonops._blocksparse.arguments import GEMV

    o, W, h = _arrays((o, W, h), iIdx, oIdx)
    return _gemv(o, W, h, *_checked("sparse_block_gemv", GEMV, W, h.shape, o.shape, iIdx, oIdx))


@atomic
def sparse_block_outer(o: Any, x: Any, y: Any, xIdx: Any, yIdx: Any, alpha: Any = 1) -> Array:
    """o, with `alpha * outer(x[b, i], y[b, j])` added to each block `[xIdx[b, i], yIdx[b, j]]`.

    o is (I, O, P, Q), x (B, nI, P), y (B, nO, Q), xIdx (B, nI) and yIdx (B, nO). Repeats add up. The result
    takes over o's memory if nothing else needs that.
    """
    from tritonops._blocksparse.arguments import OUTER

    arrays = o, x, y = _arrays((o, x, y), xIdx, yIdx, alpha)
    op, *places = _checked("sparse_block_outer", OUTER, o, x.shape, y.shape, xIdx, yIdx)
    is_array = isinstance(alpha, Array | np.ndarray | np.generic)
    if alpha.dtype.kind in "cOSU" if is_array else not isinstance(alpha, numbers.Real):
        raise TypeError(f"sparse_block_outer: alpha must be a real number, not {alpha!r}")
    dtype, scale = float_dtype(arrays), convert(alpha, FLOAT64, o.device)
    if scale.shape:
        raise ValueError(f"sparse_block_outer: alpha must be a scalar, got shape {scale.shape}")
    return blocksparse.outer(*(convert(array, dtype) for array in arrays), *places, scale, op=op)


@atomic
def sparse_block_dot(W: Any, h: Any, iIdx: Any, b: Any, oIdx: Any) -> Array:
    """`sparse_block_gemv(b[oIdx], W, h, iIdx, oIdx)`, for a bias b (O, Q).

    A 2-D h with 1-D indices is a batch of one, and the result keeps that axis.
    """
    from tritonops._blocksparse.arguments import GEMV, check_dot_shapes

    op, (W, h, b) = "sparse_block_dot", _arrays((W, h, b), iIdx, oIdx)
    iIdx, oIdx = indices(op, "iIdx", iIdx, W.device), indices(op, "oIdx", oIdx, W.device)
    if check_dot_shapes(W.shape, h.shape, iIdx.shape, b.shape, oIdx.shape):
        h, iIdx, oIdx = h[None], iIdx[None], oIdx[None]
    checked = _checked(op, GEMV, W, h.shape, (*oIdx.shape, W.shape[3]), iIdx, oIdx)
    return _gemv(b[oIdx], W, h, *checked)


def _arrays(floats: tuple[Any, ...], *others: Any) -> list[Array]:
    device = common_device((floats, others))
    return [convert(value, None, device) for value in floats]


def _gemv(o: Array, W: Array, h: Array, op: str | None, iIdx: Array, oIdx: Array) -> Array:
    dtype = float_dtype((o, W, h))
    return blocksparse.gemv(convert(o, dtype), as_float(W, dtype), convert(h, dtype), iIdx, oIdx, op=op)


def _checked(
    op: str,
    names: Any,
    blocks: Array,
    inputs: tuple[int, ...],
    outputs: tuple[int, ...],
    iIdx: Any,
    oIdx: Any,
) -> tuple[str | None, Array, Array]:
    """The indices on the device, after the op's name if the kernel has yet to check them."""
    from tritonops._blocksparse.arguments import check_shapes, require_blocks

    device, (first, second) = blocks.device, names[3:]
    iIdx, oIdx = indices(op, first, iIdx, device), indices(op, second, oIdx, device)
    check_shapes(op, names, blocks.shape, inputs, outputs, iIdx.shape, oIdx.shape)
    return (
        op if isinstance(iIdx, Array) or isinstance(oIdx, Array) else None,
        uploaded(iIdx, device, lambda known: require_blocks(op, first, known, blocks.shape[0])),
        uploaded(oIdx, device, lambda known: require_blocks(op, second, known, blocks.shape[1])),
    )
