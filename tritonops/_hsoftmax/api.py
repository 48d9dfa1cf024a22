"""The public two-level softmax."""

import torch
from torch import Tensor

from tritonops._hsoftmax.arguments import check_step, checked_operands, checked_target
from tritonops._hsoftmax.operations import descend_, forward
from tritonops._library import autocast, public
from tritonops.runtime.declaring import Library
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.operands import Integers


@public(autocast.like("W2"))
def h_softmax(
    lib: Library, x: Tensor, batch_size: int, n_outputs: int, n_classes: int, n_outputs_per_class: int,
    W1: Tensor, b1: Tensor, W2: Tensor, b2: Tensor, target: Integers | None = None,
) -> Tensor:  # fmt: skip
    """Probabilities of outputs that lie in C classes of R: output t is slot `t % R` of class `t // R`.

        P(t) = softmax(x @ W1 + b1)[t // R] * softmax(x @ W2[t // R] + b2[t // R])[t % R]

    x is (B, d), W1 (d, C), b1 (C,), W2 (C, d, R) and b2 (C, R). With a `target` (B,) or (B, 1), the result is
    each target's probability, and only its class is read. Without, it is the first `n_outputs` of all
    C * R, not renormalised. 16-bit floats give float32. In `frontend`, `W2 -= lr * g` touches only the
    targets' classes.
    """
    sizes = batch_size, n_outputs, n_classes, n_outputs_per_class
    (x, W1, b1, W2, b2), outputs = checked_operands(lib, (x, W1, b1, W2, b2), sizes)
    dtype = working_dtype(lib.dtype(x))
    if x.itemsize == 2:
        x, W1, b1, b2 = (lib.cast(operand, dtype) for operand in (x, W1, b1, b2))
    if target is not None:
        return lib[forward](x, W1, b1, W2, b2, checked_target(lib, target, x, outputs), outputs)[0]
    # Without a target the work is two dense products, which are cuBLAS's.
    B, (C, R) = x.shape[0], b2.shape
    of_slots = lib.product(lib.xp.broadcast_to(x, (C, *x.shape)), lib.cast(W2, dtype)) + b2[:, None]
    every = lib.softmax(lib.product(x, W1) + b1)[:, :, None] * lib.softmax(of_slots).swapaxes(0, 1)
    return every.reshape(B, C * R)[:, :outputs]


@public(autocast.like("W2"), mutates=("W1", "b1", "W2", "b2"))
def h_softmax_step_(
    lib: Library, x: Tensor, batch_size: int, n_outputs: int, n_classes: int, n_outputs_per_class: int,
    W1: Tensor, b1: Tensor, W2: Tensor, b2: Tensor, target: Integers, lr: float,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """One step of SGD on `-log(h_softmax(...)).sum()`, which changes the four weights in place.

    Returns each example's loss and the gradient for x, both from before the step. It touches only the
    targets' classes, whereas autograd's gradient for W2 is as large as W2.
    """
    sizes, weights = (batch_size, n_outputs, n_classes, n_outputs_per_class), (W1, b1, W2, b2)
    with torch.no_grad():
        (x, *_), outputs = checked_operands(lib, (x, *weights), sizes)
        rate = check_step(weights, target, lr)
        return lib[descend_](x, *weights, checked_target(lib, target, x, outputs), outputs, rate)
