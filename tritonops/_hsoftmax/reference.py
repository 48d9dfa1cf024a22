"""The two-level softmax in plain torch. 16-bit floats give float32 probabilities."""

import functools
import sys

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from tritonops._blocksparse.reference import add_outer_products, add_products, products
from tritonops._hsoftmax import training
from tritonops._hsoftmax.arguments import require_outputs
from tritonops.runtime.precision import matmul

__all__ = ["add_outer_products", "add_products", "dense_gradients", "descend_", "forward", "matmul"]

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
    """The probabilities or their logs, the log-probability's gradient at each level, and the classes.

    `target` is (B,) or (B, 1). All floats but W2 have the working dtype.
    """
    require_outputs(target.cpu().numpy(), outputs)
    (C, R), target = b2.shape, target.long().reshape(len(x), 1)
    classes, slots = target // R, target % R
    with torch.autocast(x.device.type, enabled=False):
        first = x @ W1 + b1
    second = products(b2[classes], W2[None], x[:, None], None, classes, None)[:, 0]
    shares = first.softmax(1), second.softmax(1)
    if logarithm:
        chosen = first.log_softmax(1).gather(1, classes) + second.log_softmax(1).gather(1, slots)
    else:
        chosen = shares[0].gather(1, classes) * shares[1].gather(1, slots)
    return chosen[:, 0], one_hot(classes[:, 0], C) - shares[0], one_hot(slots[:, 0], R) - shares[1], classes
