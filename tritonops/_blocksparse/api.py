"""The public block-sparse products.

W (I, O, P, Q) is a grid of P x Q blocks, and each of B examples names its active rows and columns.
"""

from typing import Any

from torch import Tensor

from tritonops._blocksparse.arguments import GEMV, OUTER, check_dot_shapes, checked_indices, checked_scale
from tritonops._blocksparse.operations import add_outer_products, add_products, products
from tritonops._library import autocast, public
from tritonops.runtime.declaring import Library
from tritonops.runtime.gradients import needs_autograd
from tritonops.runtime.operands import Integers, apart_from, assigned, require_overwritable


@public(autocast.like("W"))
def sparse_block_gemv(
    lib: Library, o: Tensor, W: Tensor, h: Tensor, iIdx: Integers, oIdx: Integers
) -> Tensor:
    """`o[b, j] + sum(h[b, i] @ W[iIdx[b, i], oIdx[b, j]] for i in range(nI))`.

    o is (B, nO, Q), W (I, O, P, Q), h (B, nI, P), iIdx (B, nI) and oIdx (B, nO). In `frontend`, the gradient
    for W is never formed if it only goes into an update such as `W -= lr * g`.
    """
    # frontend copies o only if something else needs it.
    return lib[add_products if lib.is_lazy else products](
        *_gemv_arguments(lib, "sparse_block_gemv", o, W, h, iIdx, oIdx)
    )


@public(autocast.like("o"), mutates=("o",))
def sparse_block_gemv_(
    lib: Library, o: Tensor, W: Tensor, h: Tensor, iIdx: Integers, oIdx: Integers
) -> Tensor:
    """`sparse_block_gemv`, added to o in place. Returns o."""
    _, W, h, *rest = _gemv_arguments(lib, "sparse_block_gemv_", o, W, h, iIdx, oIdx)
    require_overwritable("sparse_block_gemv_", "o", o)
    return assigned(o, lib[add_products](o, apart_from(o, W), apart_from(o, h), *rest))


@public(autocast.like("o"))
def sparse_block_outer(
    lib: Library, o: Tensor, x: Tensor, y: Tensor, xIdx: Integers, yIdx: Integers, alpha: float | Tensor = 1
) -> Tensor:
    """A copy of o, with `alpha * outer(x[b, i], y[b, j])` added to each block `[xIdx[b, i], yIdx[b, j]]`.

    o is (I, O, P, Q), x (B, nI, P), y (B, nO, Q), xIdx (B, nI) and yIdx (B, nO). Repeats add up. In
    `frontend`, the result takes over o's memory if nothing else needs that.
    """
    o, *rest = _outer_arguments(lib, "sparse_block_outer", o, x, y, xIdx, yIdx, alpha)
    return lib[add_outer_products](lib.copied(o), *rest)


@public(autocast.like("o"), mutates=("o",))
def sparse_block_outer_(
    lib: Library, o: Tensor, x: Tensor, y: Tensor, xIdx: Integers, yIdx: Integers, alpha: float | Tensor = 1
) -> Tensor:
    """`sparse_block_outer` in place, reading and writing only the blocks that are named. Returns o."""
    _, x, y, xIdx, yIdx, alpha, op = _outer_arguments(lib, "sparse_block_outer_", o, x, y, xIdx, yIdx, alpha)
    require_overwritable("sparse_block_outer_", "o", o)
    alpha = apart_from(o, alpha) if isinstance(alpha, Tensor) else alpha
    return assigned(o, lib[add_outer_products](o, apart_from(o, x), apart_from(o, y), xIdx, yIdx, alpha, op))


@public(autocast.like("W"))
def sparse_block_dot(lib: Library, W: Tensor, h: Tensor, iIdx: Integers, b: Tensor, oIdx: Integers) -> Tensor:
    """`sparse_block_gemv(b[oIdx], W, h, iIdx, oIdx)`, for a bias b (O, Q).

    A 2-D h with 1-D indices is a batch of one, and the result keeps that axis.
    """
    op = "sparse_block_dot"
    W, h, b = lib.alike(op, {"W": W, "h": h, "b": b}, large="W")
    rows, columns = lib.integers(op, "iIdx", iIdx, W), lib.integers(op, "oIdx", oIdx, W)
    if check_dot_shapes(W.shape, h.shape, rows.shape, b.shape, columns.shape):
        h, rows, columns = h[None], rows[None], columns[None]
    if 0 in h.shape and isinstance(columns, Tensor):  # no kernel runs, but the bias is still indexed
        columns = lib.integers(op, "oIdx", columns.tolist(), W).reshape(columns.shape)
    rows, columns, unchecked = checked_indices(
        lib, op, GEMV, W, h, (*columns.shape, W.shape[3]), rows, columns
    )
    return lib[add_products if lib.is_lazy else products](
        _biases(lib, b, columns), W, h, rows, columns, unchecked
    )


def _biases(lib: Library, b: Tensor, oIdx: Tensor) -> Tensor:
    """`b[oIdx]`, without torch's device-side assert on a bad index. The product that follows reports it."""
    if lib.is_lazy:
        return b[oIdx]
    if not needs_autograd(b):
        return b[oIdx.clamp(-b.shape[0], b.shape[0] - 1)]
    # As a product with blocks of one row, a bad index makes the gradient NaN, and adds to no other row.
    ones, only_row = b.new_ones((oIdx.shape[0], 1, 1)), oIdx.new_zeros((oIdx.shape[0], 1))
    return lib[products](None, b[None, :, None], ones, only_row, oIdx, None)


def _gemv_arguments(lib: Library, op: str, o: Tensor, W: Tensor, h: Tensor, iIdx: Any, oIdx: Any) -> Any:
    W, h, o = lib.alike(op, {"W": W, "h": h, "o": o}, large="W")
    iIdx, oIdx = lib.integers(op, "iIdx", iIdx, W), lib.integers(op, "oIdx", oIdx, W)
    return o, W, h, *checked_indices(lib, op, GEMV, W, h, o.shape, iIdx, oIdx)


def _outer_arguments(
    lib: Library, op: str, o: Tensor, x: Tensor, y: Tensor, xIdx: Any, yIdx: Any, alpha: Any
) -> Any:
    o, x, y = lib.alike(op, {"o": o, "x": x, "y": y})
    alpha = alpha if type(alpha) is float else checked_scale(lib, op, alpha, o)
    xIdx, yIdx = lib.integers(op, "xIdx", xIdx, o), lib.integers(op, "yIdx", yIdx, o)
    xIdx, yIdx, unchecked = checked_indices(lib, op, OUTER, o, x, y.shape, xIdx, yIdx)
    return o, x, y, xIdx, yIdx, alpha, unchecked
