"""Allocate and launch for the two-level softmax. Arguments are already checked."""

import functools
import sys

import torch
from torch import Tensor

from tritonops._blocksparse.launchers import add_outer_products, add_products, products
from tritonops._hsoftmax import training
from tritonops._hsoftmax.arguments import OP
from tritonops._hsoftmax.kernels import classes_kernel, softmax_kernel
from tritonops.runtime.devices import ceil_div
from tritonops.runtime.faults import Messages, fault_word
from tritonops.runtime.launcher import launch
from tritonops.runtime.precision import matmul

__all__ = ["add_outer_products", "add_products", "dense_gradients", "descend_", "forward", "matmul"]

_MESSAGES: Messages = {1: (IndexError, "target holds {value}, which is out of range")}

dense_gradients = functools.partial(training.dense_gradients, sys.modules[__name__])
descend_ = functools.partial(training.descend_, sys.modules[__name__])


def forward(
    x: Tensor,
    W1: Tensor,
    b1: Tensor,
    W2: Tensor,
    b2: Tensor,
    target: Tensor,
    outputs: int,
    logarithm: bool = False,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """See `reference.forward`."""
    batch, (C, R), stride = len(x), b2.shape, target.stride(0)
    classes = x.new_empty((batch, 1), dtype=torch.int64)
    word = fault_word(OP, _MESSAGES, x.device)
    launch(
        classes_kernel, (ceil_div(batch, 128),), classes, target, word, batch, stride, outputs, R, BLOCK=128
    )
    second = products(None, W2[None], x[:, None], None, classes, None)
    first = matmul(x, W1)
    results = x.new_empty(batch), x.new_empty((batch, C)), x.new_empty((batch, R))
    launch(
        softmax_kernel, (batch,), *results, first, second, b1.contiguous(), b2.contiguous(), target,
        stride, outputs, C, R, int(logarithm), BLOCK=1024,
    )  # fmt: skip
    return *results, classes
