"""The public two-level softmax, and its gradient."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from tritonops._blocksparse.api import gemv, outer_, transposed
from tritonops._hsoftmax import reference, training
from tritonops._hsoftmax.arguments import OP, check_tensors
from tritonops._hsoftmax.formulas import logit_gradients
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.families import engine_chooser
from tritonops.runtime.gradients import apply, needs_autograd
from tritonops.runtime.operands import Integers

_engine_for = engine_chooser("_hsoftmax", reference)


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
    if target is None or (engine := _engine_for(OP, x)) is reference:
        return reference.h_softmax(x, *sizes, W1, b1, W2, b2, target)
    outputs, targets = check_tensors((x, W1, b1, W2, b2), sizes, target, False)
    if x.element_size() == 2:
        x, W1, b1, b2 = (tensor.to(working_dtype(x.dtype)) for tensor in (x, W1, b1, b2))
    if needs_autograd(x, W1, b1, W2, b2):
        return apply(_Chosen, x, W1, b1, W2, b2, targets, outputs, engine)[0]
    return engine.forward(x, W1, b1, W2, b2, targets, outputs)[0]


def h_softmax_step_(
    x: Tensor, batch_size: int, n_outputs: int, n_classes: int, n_outputs_per_class: int,
    W1: Tensor, b1: Tensor, W2: Tensor, b2: Tensor, target: Integers, lr: float,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """One step of SGD on `-log(h_softmax(...)).sum()`, which changes the four weights in place.

    Returns each example's loss and the gradient for x, both from before the step. It touches only the
    targets' classes, whereas autograd's gradient for W2 is as large as W2.
    """
    sizes = batch_size, n_outputs, n_classes, n_outputs_per_class
    engine = _engine_for(OP, x)
    return training.step_(engine, (x, W1, b1, W2, b2), sizes, target, lr, on_host=engine is reference)


def _product(engine: ModuleType, a: Tensor, b: Tensor) -> Tensor:
    if not needs_autograd(a, b):
        return engine.matmul(a, b)
    with torch.autocast(a.device.type, enabled=False):
        return a @ b


class _Chosen(torch.autograd.Function):
    """The slopes are results too, so that the backward pass can be differentiated through them."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, W1: Tensor, b1: Tensor, W2: Tensor, b2: Tensor, target: Tensor, outputs: int,
        engine: ModuleType,
    ) -> tuple[Tensor, ...]:  # fmt: skip
        *results, classes = engine.forward(x, W1, b1, W2, b2, target, outputs)
        ctx.engine = engine
        ctx.save_for_backward(x, W1, W2, target, classes, *results)
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *g: Tensor | None) -> tuple[Tensor | None, ...]:
        x, W1, W2, target, classes, *results = ctx.saved_tensors
        (C, _, R), engine = W2.shape, ctx.engine
        first, second = logit_gradients(
            g,
            results,
            target,
            lambda hot, size: (hot == torch.arange(size, device=x.device)).to(x.dtype),
        )
        wants, only_row, second = ctx.needs_input_grad, torch.zeros_like(classes), second[:, None]
        gradients: list[Tensor | None] = [None] * len(wants)
        if wants[0]:
            of_classes = _product(engine, first, W1.T)[:, None]
            for_x = gemv(engine, None, of_classes, transposed(W2[None]), second, classes, only_row)
            gradients[0] = for_x[:, 0]
        if wants[1]:
            gradients[1] = _product(engine, x.T, first)
        if wants[2]:
            gradients[2] = first.sum(0)
        if wants[3]:
            zeros = W2.new_zeros((1, *W2.shape))
            gradients[3] = outer_(engine, None, zeros, x[:, None], second, only_row, classes, 1).squeeze(0)
        if wants[4]:
            zeros, ones = x.new_zeros((1, C, 1, R)), x.new_ones((x.shape[0], 1, 1))
            gradients[4] = outer_(engine, None, zeros, ones, second, only_row, classes, 1).view(C, R)
        return tuple(gradients)
