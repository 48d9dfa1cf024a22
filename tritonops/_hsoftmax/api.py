"""The public two-level softmax, and its gradient."""

from typing import Any

import torch
from torch import Tensor

from tritonops._blocksparse.api import gemv, outer_, transposed
from tritonops._hsoftmax import reference, training
from tritonops._hsoftmax.arguments import OP, check_tensors
from tritonops._hsoftmax.formulas import logit_gradients
from tritonops.runtime import precision
from tritonops.runtime.devices import runs_kernels
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.families import launchers_of
from tritonops.runtime.faults import raise_reported
from tritonops.runtime.gradients import apply, needs_autograd
from tritonops.runtime.operands import Integers


def h_softmax(
    x: Tensor, batch_size: int, n_outputs: int, n_classes: int, n_outputs_per_class: int,
    W1: Tensor, b1: Tensor, W2: Tensor, b2: Tensor, target: Integers | None = None,
) -> Tensor:  # fmt: skip
    """Probabilities of outputs that lie in C classes of R: output t is slot `t % R` of class `t // R`.

        P(t) = softmax(x @ W1 + b1)[t // R] * softmax(x @ W2[t // R] + b2[t // R])[t % R]

    x is (B, d), W1 (d, C), b1 (C,), W2 (C, d, R) and b2 (C, R). With a `target` (B,) or (B, 1), the result is
    each target's probability, and only its class is read. Without, it is the first `n_outputs` of all
    C * R, not renormalised. 16-bit floats give float32.
    """
    sizes = batch_size, n_outputs, n_classes, n_outputs_per_class
    # Without a target the work is two dense products, which are cuBLAS's.
    if target is None or not isinstance(x, Tensor) or not runs_kernels(OP, x):
        return reference.h_softmax(x, *sizes, W1, b1, W2, b2, target)
    raise_reported()
    outputs, targets = check_tensors((x, W1, b1, W2, b2), sizes, target, False)
    if x.element_size() == 2:
        x, W1, b1, b2 = (tensor.to(working_dtype(x.dtype)) for tensor in (x, W1, b1, b2))
    if needs_autograd(x, W1, b1, W2, b2):
        return apply(_Chosen, x, W1, b1, W2, b2, targets, outputs)[0]
    return launchers_of("_hsoftmax").forward(x, W1, b1, W2, b2, targets, outputs)[0]


def h_softmax_step_(
    x: Tensor, batch_size: int, n_outputs: int, n_classes: int, n_outputs_per_class: int,
    W1: Tensor, b1: Tensor, W2: Tensor, b2: Tensor, target: Integers, lr: float,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """One step of SGD on `-log(h_softmax(...)).sum()`, which changes the four weights in place.

    Returns each example's loss and the gradient for x, both from before the step. It touches only the
    targets' classes, whereas autograd's gradient for W2 is as large as W2.
    """
    sizes = batch_size, n_outputs, n_classes, n_outputs_per_class
    if not isinstance(x, Tensor) or not runs_kernels(OP, x):
        return reference.h_softmax_step_(x, *sizes, W1, b1, W2, b2, target, lr)
    raise_reported()
    return training.step_(launchers_of("_hsoftmax"), (x, W1, b1, W2, b2), sizes, target, lr, on_host=False)


def _product(a: Tensor, b: Tensor) -> Tensor:
    if not needs_autograd(a, b):
        return precision.matmul(a, b)
    with torch.autocast(a.device.type, enabled=False):
        return a @ b


class _Chosen(torch.autograd.Function):
    """The slopes are results too, so that the backward pass can be differentiated through them."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, W1: Tensor, b1: Tensor, W2: Tensor, b2: Tensor, target: Tensor, outputs: int
    ) -> tuple[Tensor, ...]:
        *results, classes = launchers_of("_hsoftmax").forward(x, W1, b1, W2, b2, target, outputs)
        ctx.save_for_backward(x, W1, W2, target, classes, *results)
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *g: Tensor | None) -> tuple[Tensor | None, ...]:
        x, W1, W2, target, classes, *results = ctx.saved_tensors
        C, _, R = W2.shape
        first, second = logit_gradients(
            g,
            results,
            target,
            lambda hot, size: (hot == torch.arange(size, device=x.device)).to(x.dtype),
        )
        wants, only_row = ctx.needs_input_grad, torch.zeros_like(classes)
        gradients: list[Tensor | None] = [None] * len(wants)
        if wants[0]:
            of_classes = _product(first, W1.T)[:, None]
            gradients[0] = gemv(None, of_classes, transposed(W2[None]), second[:, None], classes, only_row)[
                :, 0
            ]
        if wants[1]:
            gradients[1] = _product(x.T, first)
        if wants[2]:
            gradients[2] = first.sum(0)
        if wants[3]:
            zeros = W2.new_zeros((1, *W2.shape))
            gradients[3] = outer_(None, zeros, x[:, None], second[:, None], only_row, classes, 1).squeeze(0)
        if wants[4]:
            zeros, ones = x.new_zeros((1, C, 1, R)), x.new_ones((len(x), 1, 1))
            gradients[4] = outer_(None, zeros, ones, second[:, None], only_row, classes, 1).view(C, R)
        return tuple(gradients)
