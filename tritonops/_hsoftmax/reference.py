"""The two-level softmax in plain torch. 16-bit floats give float32 probabilities."""

import functools
import sys

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from tritonops._blocksparse.reference import add_outer_products, add_products, products
from tritonops._hsoftmax import training
from tritonops._hsoftmax.arguments import check_tensors, require_outputs
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.operands import Integers
from tritonops.runtime.precision import matmul

__all__ = [
    "add_outer_products",
    "add_products",
    "descend_",
    "forward",
    "h_softmax",
    "h_softmax_step_",
    "matmul",
]

descend_ = functools.partial(training.descend_, sys.modules[__name__])


def h_softmax(
    x: Tensor, batch_size: int, n_outputs: int, n_classes: int, n_outputs_per_class: int,
    W1: Tensor, b1: Tensor, W2: Tensor, b2: Tensor, target: Integers | None = None,
) -> Tensor:  # fmt: skip
    """See `tritonops.h_softmax`."""
    sizes = batch_size, n_outputs, n_classes, n_outputs_per_class
    outputs, targets = check_tensors((x, W1, b1, W2, b2), sizes, target, True)
    x, W1, b1, b2 = (tensor.to(working_dtype(x.dtype)) for tensor in (x, W1, b1, b2))
    with torch.autocast(x.device.type, enabled=False):
        if targets is not None:
            return forward(x, W1, b1, W2, b2, targets, outputs)[0]
        within = torch.softmax(torch.bmm(x.expand(len(W2), -1, -1), W2.to(x.dtype)) + b2[:, None], 2)
        return (torch.softmax(x @ W1 + b1, 1)[:, :, None] * within.transpose(0, 1)).flatten(1)[:, :outputs]


def h_softmax_step_(
    x: Tensor, batch_size: int, n_outputs: int, n_classes: int, n_outputs_per_class: int,
    W1: Tensor, b1: Tensor, W2: Tensor, b2: Tensor, target: Integers, lr: float,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """See `tritonops.h_softmax_step_`."""
    sizes = batch_size, n_outputs, n_classes, n_outputs_per_class
    return training.step_(sys.modules[__name__], (x, W1, b1, W2, b2), sizes, target, lr, on_host=True)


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
    """The probabilities or their logarithms, the slopes of those for each level's logits, and the classes.

    `target` is (B,) or (B, 1). All floats but W2 have the working dtype.
    """
    require_outputs(target.cpu().numpy(), outputs)
    (C, R), target = b2.shape, target.long().reshape(len(x), 1)
    classes, slots = target // R, target % R
    first = x @ W1 + b1
    second = products(None, b2[classes], W2[None], x[:, None], None, classes)[:, 0]
    shares = first.softmax(1), second.softmax(1)
    if logarithm:
        chosen = first.log_softmax(1).gather(1, classes) + second.log_softmax(1).gather(1, slots)
    else:
        chosen = shares[0].gather(1, classes) * shares[1].gather(1, slots)
    return chosen[:, 0], one_hot(classes[:, 0], C) - shares[0], one_hot(slots[:, 0], R) - shares[1], classes
