"""The launchers of `_hsoftmax` as torch ops."""

import torch
from torch import Tensor

from tritonops._hsoftmax import reference
from tritonops._library.engines.blocksparse import add_outer_products, products
from tritonops._library.launches import launch_op
from tritonops.runtime.dtypes import working_dtype

__all__ = ["add_outer_products", "descend_", "forward", "matmul", "products"]


@launch_op("_hsoftmax", reference)
def forward(
    x: Tensor, W1: Tensor, b1: Tensor, W2: Tensor, b2: Tensor, target: Tensor, outputs: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    B, (C, R) = x.shape[0], b2.shape
    return x.new_empty(B), x.new_empty((B, C)), x.new_empty((B, R)), x.new_empty((B, 1), dtype=torch.int64)


@launch_op("_hsoftmax", reference)
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a.new_empty((a.shape[0], b.shape[1]))


# One op, as Inductor copies all of W2 if it sees the read and the write apart.
@launch_op("_hsoftmax", reference, mutates=("W1", "b1", "W2", "b2"))
def descend_(
    x: Tensor, W1: Tensor, b1: Tensor, W2: Tensor, b2: Tensor, targets: Tensor, outputs: int, rate: float
) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape[0], dtype=working_dtype(x.dtype)), x.new_empty(x.shape)
