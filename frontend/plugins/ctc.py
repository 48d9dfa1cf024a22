"""The CTC kernels as primitives."""

from typing import Any

from frontend.array.handle import Array, node_of, wrap
from frontend.graph.dtypes import INT64, working_dtype
from frontend.graph.elementwise import cast, chain, equal, where
from frontend.plugins.families import implementations
from frontend.plugins.primitives import ArraySpec, primitive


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
    with torch.inference_mode(False), torch.enable_grad():
        scores = (scores.clone() if scores.is_inference() else scores.detach()).requires_grad_()
        loss = losses(scores)
        return loss, torch.autograd.grad(loss, scores, torch.ones_like(loss))[0]


def _loss_vjp(g: Any, inputs: Any, outputs: Any, *, softmax: bool, **options: Any) -> list[Array | None]:
    if g[1] is not None:
        raise NotImplementedError(
            f"{'ctc' if softmax else 'ctc_loss'}: the second derivative is not implemented"
        )
    upstream = node_of(g[0][:, None])
    unit = cast(node_of(outputs[1]), upstream.dtype)
    # An infinite loss may send an infinite gradient, and its own is still zero.
    return [wrap(where(equal(unit, 0), 0, chain(upstream, unit))), *[None] * (len(inputs) - 1)]


# The losses, and each one's gradient. Only a tape keeps the second, so without one it is never computed.
losses_and_gradients = primitive(
    "ctc",
    type_rule=_loss_types,
    vjp=_loss_vjp,
    saves_inputs=(),
    saves_outputs=(1,),
    skips_outputs=True,
    **implementations(_run_loss),
)

greedy_decode = primitive(
    "ctc_greedy_decode",
    type_rule=lambda scores, *lengths, blank: [
        ArraySpec(scores.shape[1::-1], INT64),
        ArraySpec(scores.shape[1:2], INT64),
    ],
    **implementations(
        lambda ops, scores, *lengths, blank: ops.ctc_greedy_decode(scores, *lengths, blank=blank)
    ),
)
