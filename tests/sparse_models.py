"""Losses whose gradient touches little of the weights."""

import numpy as np
from blocksparse_cases import exactly, operands_of, problem

import frontend as fnp

OUTER = "sparse_block_outer"


class Blocks:
    """A loss of (W, x), with its value and gradients in float64."""

    step = OUTER

    def __init__(self, dtype=np.float32):
        self.W, self.x, self.y, *self.indices = problem((40, 30, 6, 5, 4, 3, 2), dtype)

    def loss(self, W, x):
        return (fnp.nn.sparse_block_gemv(self.y, W, x, *self.indices) ** 2).sum() / 2

    def exact(self, W, x):
        operands = operands_of("sparse_block_gemv", W, x, self.y, *self.indices)
        out = exactly("sparse_block_gemv", *operands)
        return (out**2).sum() / 2, *exactly("sparse_block_gemv", *operands, g=out)[2:]


class Rows:
    step = "scatter_add"

    def __init__(self, dtype=np.float32):
        rng = np.random.default_rng(0)
        self.W, self.x = (rng.standard_normal(shape).astype(dtype) for shape in ((4000, 8), (2, 3, 8)))
        self.indices = np.array([[5, -1, 5], [3999, 0, 5]])

    def loss(self, W, x):
        return ((W[self.indices] * x) ** 2).sum() / 2

    def exact(self, W, x):
        rows, x, gW = W.astype(float)[self.indices], x.astype(float), np.zeros(W.shape)
        np.add.at(gW, self.indices, rows * x * x)
        return ((rows * x) ** 2).sum() / 2, gW, rows * rows * x


class Growth:
    """How much memory the arrays have needed, beyond what they held at the start."""

    def __init__(self):
        fnp.stats(reset=True)
        self._before = fnp.stats()["peak_bytes"]

    @property
    def nbytes(self):
        return fnp.stats()["peak_bytes"] - self._before

    def is_less_than_half_of(self, array):
        return self.nbytes < array.nbytes / 2
