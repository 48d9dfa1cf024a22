"""First derivatives outside autograd, and a step of SGD with them. `engine` is `launchers` or `reference`."""

from types import ModuleType

import torch
from torch import Tensor

from tritonops.runtime.dtypes import working_dtype


def _input_gradient(
    engine: ModuleType,
    W1: Tensor,
    W2: Tensor,
    first: Tensor,
    second: Tensor,
    classes: Tensor,
    only_row: Tensor,
) -> Tensor:
    """The gradient for x, from the logits' `first` (B, C) and `second` (B, 1, R). `only_row` is zeros."""
    for_x = engine.matmul(first, W1.T)
    engine.add_products(for_x[:, None], W2.mT[:, None], second, classes, only_row, None)
    return for_x


def dense_gradients(
    engine: ModuleType, g: Tensor, x: Tensor, W1: Tensor, W2: Tensor, target: Tensor, *results: Tensor
) -> tuple[Tensor, ...]:
    probability, first, second, classes = results
    weight, only_row = (g * probability)[:, None], classes.new_zeros(classes.shape)
    first, second = weight * first, (weight * second)[:, None]
    for_x = _input_gradient(engine, W1, W2, first, second, classes, only_row)
    return for_x, engine.matmul(x.T, first), first.sum(0), second, only_row


def descend_(
    engine: ModuleType, x: Tensor, W1: Tensor, b1: Tensor, W2: Tensor, b2: Tensor, targets: Tensor,
    outputs: int, rate: float,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    dtype, working = x.dtype, working_dtype(x.dtype)
    x, wide_W1, wide_b1, wide_b2 = (
        x.to(working, copy=True),
        W1.to(working),
        b1.to(working),
        b2.to(working),
    )
    log_probability, first, second, classes = engine.forward(
        x, wide_W1, wide_b1, W2, wide_b2, targets, outputs, logarithm=True
    )
    second = second[:, None]
    for_x = _input_gradient(engine, wide_W1, W2, first, second, classes, torch.zeros_like(classes))
    for_W1 = engine.matmul(x.T, first)

    # The slopes are those of the log-probability, which is the loss's negative.
    W1.add_(for_W1, alpha=rate)
    b1.add_(first.sum(0), alpha=rate)
    engine.add_outer_products(W2[None], x[:, None], second, None, classes, rate, None)
    engine.add_outer_products(b2[None, :, None], None, second, None, classes, rate, None)
    return log_probability.neg_(), for_x.neg_().to(dtype)
