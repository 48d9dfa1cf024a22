"""The transducer's loss and its gradient."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tritonops._library import operation
from tritonops._transducer.arguments import OP, Options
from tritonops.runtime.declaring import Library, Needed, Wanted, refuse_second_derivative
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.folding import folding
from tritonops.runtime.losses import reduced, tangents_of_losses


def _losses_gradient(
    lib: Library, g: Any, results: Any, wanted: Wanted, logits: Tensor, targets: Tensor, *args: Any
) -> Any:
    return [lib[gradient](logits, targets, results[1], g[0], args[-1])]


def _losses_tangent(
    lib: Library, moved: Any, results: Any, logits: Tensor, targets: Tensor, *args: Any
) -> Any:
    ones = lib.xp.ones(logits.shape[0], results[1].dtype, device=logits.device)
    slopes = lib[gradient](lib.cast(logits, lib.dtype(ones)), targets, results[1], ones, args[-1])
    return [tangents_of_losses(lib.xp, slopes, moved[0], (1, 2, 3))]


@operation(
    OP,
    gradient=_losses_gradient,
    reads={"logits": "logits targets"},
    saves=(1,),
    hidden=1,
    tangents=_losses_tangent,
    batch=folding((0, 0, 0, 0), (0, 0)),
)
def losses(
    logits: Tensor, targets: Tensor, frames: Tensor, counts: Tensor, options: Options, needed: Needed
) -> tuple[Tensor, Tensor | None]:
    """The losses, and four planes for `gradient`, which are 0 in the padding.

    They hold each cell's largest logit; log2 of its sum of exp(logit - largest); the share of all paths that
    leave it by the blank; and the share that leave it by its label.
    """
    (N, T, W, _), dtype = logits.shape, working_dtype(logits.dtype)
    kept = logits.new_empty((N, 4, T, W), dtype=dtype) if needed[1] else None
    return reduced(logits.new_empty(N, dtype=dtype), options.reduction), kept


def _batch_gradient(lib: Library, run: Callable[..., Any], mapped: Sequence[bool], *args: Any) -> Any:
    return folding((0, 0, 0, 0), (0,))(lib, run, mapped, *args) if args[-1].reduction == "none" else None


@operation(f"{OP}_gradient", gradient=lambda *args: refuse_second_derivative(OP), batch=_batch_gradient)
def gradient(logits: Tensor, targets: Tensor, kept: Tensor, g: Tensor, options: Options) -> Tensor:
    return torch.empty_like(logits)  # in the logits' axis order, so a transpose behind it is free
