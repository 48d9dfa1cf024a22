"""The CTC kernels as primitives."""

import math
from collections.abc import Callable
from typing import Any

from frontend._array.conversion import convert
from frontend._core.array import Array, node_of, wrap
from frontend._core.dtypes import INT64, working_dtype
from frontend._families.folding import folded
from frontend._families.lookup import implementations, no_second_derivative
from frontend._ir.elementwise import cast, chain, equal, where
from frontend._numpy import logic
from frontend._numpy.creation.arrays import arange
from frontend._numpy.math.transcendental import exp
from frontend._plugins.primitives import ArraySpec, primitive
from frontend._transforms.tape import stop_gradient


def _batched(op: Callable[..., Any], inputs: Any, mapped: Any, output_axes: Any, static: Any) -> Any:
    if len(inputs) > 2 and inputs[1].ndim - mapped[1] == 1:  # flat labels may end in unused ones
        return None
    return folded(op, inputs, mapped, (1, 0, 0, 0), output_axes, **static)


def _loss_types(scores: ArraySpec, *integers: ArraySpec, **static: Any) -> list[ArraySpec]:
    return [ArraySpec(scores.shape[1:2], working_dtype(scores.dtype)), scores]


def _run_loss(
    ops: Any, scores: Any, *integers: Any, needed: tuple[bool, bool], softmax: bool, **options: Any
) -> Any:
    import torch

    def losses(scores: Any) -> Any:
        if softmax:
            return ops.ctc(scores, *integers, **options)
        return ops.ctc_loss(scores, *integers, reduction="none", **options)

    if not needed[1]:
        return losses(scores), None
    with torch.enable_grad():
        scores = (scores.clone() if scores.is_inference() else scores.detach()).requires_grad_()
        loss = losses(scores)
        return loss, torch.autograd.grad(loss, scores, torch.ones_like(loss))[0]


def _loss_vjp(g: Any, inputs: Any, outputs: Any, *, softmax: bool, **options: Any) -> list[Array | None]:
    if g[1] is not None:
        no_second_derivative("ctc" if softmax else "ctc_loss")()
    upstream = node_of(g[0][:, None])
    unit = cast(node_of(outputs[1]), upstream.dtype)
    # An infinite loss may send an infinite gradient, and its own is still zero. Other zeros may hide a pole.
    loss = node_of(outputs[0][:, None])
    is_flat = (equal(loss, math.inf) | equal(loss, 0)) & equal(unit, 0)
    return [wrap(where(is_flat, 0, chain(upstream, unit))), *[None] * (len(inputs) - 1)]


# The losses, and each one's gradient. Only a tape keeps the second, so without one it is never computed.
losses_and_gradients: Callable[..., Any] = primitive(
    "ctc",
    type_rule=_loss_types,
    vjp=_loss_vjp,
    batch=lambda inputs, mapped, **static: _batched(losses_and_gradients, inputs, mapped, (0, 1), static),
    saves_inputs=(),
    skips_outputs=True,
    **implementations(_run_loss),
)


def _alignment_vjp(g: Any, inputs: Any, outputs: Any, blank: int) -> list[Array | None]:
    """With the path held fixed, this is the gradient of a log-softmax."""
    symbols, upstream = outputs[0].T[..., None], g[1].T[..., None]
    on_path = symbols >= 0
    logits = logic.where(on_path, convert(inputs[0], upstream.dtype), 0)  # other frames may hold anything
    weights = exp(logits - stop_gradient(logits).max(2, keepdims=True))
    is_chosen = symbols == arange(logits.shape[2], device=logits.device)
    slopes = is_chosen - weights / weights.sum(2, keepdims=True)
    return [logic.where(on_path, upstream, 0) * slopes, *[None] * (len(inputs) - 1)]


alignment: Callable[..., Any] = primitive(
    "ctc_align",
    type_rule=lambda scores, *integers, blank: [
        ArraySpec(scores.shape[1::-1], dtype) for dtype in (INT64, working_dtype(scores.dtype))
    ],
    vjp=_alignment_vjp,
    batch=lambda inputs, mapped, **static: _batched(alignment, inputs, mapped, (0, 0), static),
    saves_inputs=(0,),
    saves_outputs=(0,),
    **implementations(lambda ops, *operands, blank: ops.ctc_align(*operands, blank=blank)),
)

greedy_decode: Callable[..., Any] = primitive(
    "ctc_greedy_decode",
    type_rule=lambda scores, *lengths, blank: [
        ArraySpec(scores.shape[1::-1], INT64),
        ArraySpec(scores.shape[1:2], INT64),
    ],
    batch=lambda inputs, mapped, **static: _batched(greedy_decode, inputs, mapped, (0, 0), static),
    **implementations(
        lambda ops, scores, *lengths, blank: ops.ctc_greedy_decode(scores, *lengths, blank=blank)
    ),
)
