"""The launchers of `_hsoftmax` as torch ops."""

from typing import Any

import torch
from torch import Tensor

from tritonops._hsoftmax import reference
from tritonops._library.engines.blocksparse import add_outer_products, add_products, products
from tritonops._library.launches import launch_op

__all__ = ["add_outer_products", "add_products", "forward", "matmul", "products"]


def forward(*operands: Any, logarithm: bool = False) -> tuple[Tensor, ...]:
    return _forward(*operands, logarithm)


@launch_op("_hsoftmax", reference, lambda engine, *args: engine.forward(*args))
def _forward(
    x: Tensor, W1: Tensor, b1: Tensor, W2: Tensor, b2: Tensor, target: Tensor, outputs: int, logarithm: bool
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    B, (C, R) = x.shape[0], b2.shape
    return x.new_empty(B), x.new_empty((B, C)), x.new_empty((B, R)), x.new_empty((B, 1), dtype=torch.int64)


@launch_op("_hsoftmax", reference)
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a.new_empty((a.shape[0], b.shape[1]))
