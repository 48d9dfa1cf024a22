"""What the block-sparse tests share: random problems, and the definitions to judge them by."""

import numpy as np
import torch
from implementations import through_torch

from frontend.testing import assert_close


class Definition:
    """One block at a time. torch's autograd gives the gradients."""

    @staticmethod
    def sparse_block_gemv(o, W, h, iIdx, oIdx):
        for i in range(iIdx.shape[1]):
            o = o + torch.einsum("bp,bjpq->bjq", h[:, i], W[iIdx[:, i, None], oIdx])
        return o

    @staticmethod
    def sparse_block_outer(o, x, y, xIdx, yIdx, alpha=1):
        for i in range(xIdx.shape[1]):
            products = alpha * x[:, i, None, :, None] * y[:, :, None, :]
            o = o.index_put((xIdx[:, i, None], yIdx), products, accumulate=True)
        return o

    @classmethod
    def sparse_block_dot(cls, W, h, iIdx, b, oIdx):
        return cls.sparse_block_gemv(b[oIdx], W, h, iIdx, oIdx)


by_definition = through_torch(Definition, "cuda" if torch.cuda.is_available() else "cpu")


def problem(sizes, dtype=np.float32, skew=False, seed=0):
    """For (I, O, P, Q, nI, nO, B): W, input and output vectors, and indices with repeats and negatives."""
    rows, columns, P, Q, nI, nO, B = sizes
    rng = np.random.default_rng(seed)
    floats = [
        rng.standard_normal(shape).astype(dtype) for shape in ((rows, columns, P, Q), (B, nI, P), (B, nO, Q))
    ]
    draw = (
        (lambda size, shape: rng.zipf(1.5, shape) % size)
        if skew
        else lambda size, shape: rng.integers(-size, size, shape)
    )
    return *floats, draw(rows, (B, nI)), draw(columns, (B, nO))


def operands_of(name, W, x, y, iIdx, oIdx):
    if name == "sparse_block_dot":
        return W, x, iIdx, W[0, :, 0], oIdx
    return (y, W, x, iIdx, oIdx) if name == "sparse_block_gemv" else (W, x, y, iIdx, oIdx)


def exactly(name, *operands, g=None, sizes=False):
    """In float64. With `sizes`, the sums of the terms' absolute values, which rounding is relative to."""

    def wide(x):
        if x is None or np.asarray(x).dtype.kind == "i":
            return x
        x = x if type(x) is float else x.astype(np.float64)
        return abs(x) if sizes else x

    return by_definition(name, *map(wide, operands), g=wide(g))


def check(call, name, *operands, gradients=True):
    dtype, shape = operands[0].dtype, exactly(name, *operands).shape
    g = np.random.default_rng(1).standard_normal(shape).astype(dtype) if gradients else None
    found = (
        call(name, *operands, g=g),
        exactly(name, *operands, g=g),
        exactly(name, *operands, g=g, sizes=True),
    )
    for place, (result, expected, size) in enumerate(zip(*found) if gradients else [found]):
        assert result.dtype == dtype
        assert_close(result, expected, magnitude=size, err_msg=f"{name}, output {place}")
