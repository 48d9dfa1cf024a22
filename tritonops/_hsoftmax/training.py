"""First derivatives outside autograd, and a step of SGD with them. `engine` is `launchers` or `reference`."""

from collections.abc import Sequence
from types import ModuleType

import torch
from torch import Tensor

from tritonops._hsoftmax.arguments import check_step, check_tensors
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.operands import Integers


def input_gradient(
    engine: ModuleType,
    W1: Tensor,
    W2: Tensor,
    first: Tensor,
    second: Tensor,
    classes: Tensor,
    only_row: Tensor,
) -> Tensor:
    """From those for the logits, `first` (B, C) and `second` (B, 1, R). `only_row` is (B, 1) zeros."""
    for_x = engine.matmul(first, W1.T)
    engine.add_products(None, for_x[:, None], W2.mT[:, None], second, classes, only_row)
    return for_x


@torch.no_grad()
def step_(
    engine: ModuleType,
    operands: Sequence[Tensor],
    sizes: Sequence[int],
    target: Integers,
    lr: float,
    on_host: bool,
) -> tuple[Tensor, Tensor]:
    outputs, targets = check_tensors(operands, sizes, target, on_host)
    rate = check_step(operands, target, lr)
    torch.autograd.graph.increment_version(operands[1:])
    return engine.descend_(*operands, targets, outputs, rate)


def descend_(
    engine: ModuleType, x: Tensor, W1: Tensor, b1: Tensor, W2: Tensor, b2: Tensor, targets: Tensor,
    outputs: int, rate: float,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The step on checked operands."""
    dtype, working = x.dtype, working_dtype(x.dtype)
    x, wide_W1, wide_b1, wide_b2 = (
        x.to(working, copy=True),
        W1.to(working),
        b1.to(working),
        b2.to(working),
    )
    with torch.autocast(x.device.type, enabled=False):
        log_probability, first, second, classes = engine.forward(
            x, wide_W1, wide_b1, W2, wide_b2, targets, outputs, logarithm=True
        )
    second = second[:, None]
    for_x = input_gradient(engine, wide_W1, W2, first, second, classes, torch.zeros_like(classes))
    for_W1 = engine.matmul(x.T, first)

    # The slopes are those of the log-probability, which is the loss's negative.
    W1.add_(for_W1, alpha=rate)
    b1.add_(first.sum(0), alpha=rate)
    engine.add_outer_products(None, W2[None], x[:, None], second, None, classes, rate)
    engine.add_outer_products(None, b2[None, :, None], None, second, None, classes, rate)
    return log_probability.neg_(), for_x.neg_().to(dtype)
