"""The CTC loss, its gradient, and greedy decoding."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tritonops._ctc.arguments import Options
from tritonops._ctc.tiling import kept_size
from tritonops._library import operation
from tritonops.runtime.declaring import Library, Needed, Wanted, refuse_second_derivative
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.folding import folding
from tritonops.runtime.losses import reduced, tangents_of_losses


def _losses_gradient(lib: Library, g: Any, results: Any, wanted: Wanted, scores: Tensor, *args: Any) -> Any:
    return [lib[gradient](scores, results[1], g[0], args[-1])]


def _losses_tangent(lib: Library, moved: Any, results: Any, scores: Tensor, *args: Any) -> Any:
    ones = lib.xp.ones(scores.shape[1], results[1].dtype, device=scores.device)
    slopes = lib[gradient](lib.cast(scores, lib.dtype(ones)), results[1], ones, args[-1])
    return [tangents_of_losses(lib.xp, slopes, moved[0], (0, 2))]


def batch_unless_flat(lib: Library, run: Callable[..., Any], mapped: Sequence[bool], *args: Any) -> Any:
    """A rule for `vmap` that loops over flat labels: joined, they would hide lengths that do not add up."""
    return None if args[1].ndim - mapped[1] == 1 else folding((1, 0, 0, 0), (0, 0))(lib, run, mapped, *args)


@operation(
    "ctc",
    gradient=_losses_gradient,
    reads={"scores": "scores"},
    saves=(1,),
    hidden=1,
    tangents=_losses_tangent,
    batch=batch_unless_flat,
)
def losses(
    scores: Tensor,
    labels: Tensor,
    frames: Tensor | None,
    counts: Tensor | None,
    options: Options,
    needed: Needed,
) -> tuple[Tensor, Tensor | None]:
    """The losses, and a workspace for `gradient`, whose layout is up to the implementation."""
    (T, N, A), dtype = scores.shape, working_dtype(scores.dtype)
    size = T * A if options.is_reference else kept_size(T, A, options.room)
    kept = scores.new_empty((N, size), dtype=dtype) if needed[1] else None
    return reduced(scores.new_empty(N, dtype=dtype), options.reduction), kept


def _batch_gradient(lib: Library, run: Callable[..., Any], mapped: Sequence[bool], *args: Any) -> Any:
    """The workspace fits only the batch that it was made for, so this folds only if `losses` did."""
    return None if args[3].is_flat or not mapped[1] else folding((1, 0, 0), (1,))(lib, run, mapped, *args)


@operation(
    "ctc_gradient", gradient=lambda *args: refuse_second_derivative(args[-1].op), batch=_batch_gradient
)
def gradient(scores: Tensor, kept: Tensor, g: Tensor, options: Options) -> Tensor:
    return torch.empty_like(scores)  # in the scores' axis order, so a transpose behind it is free


@operation("ctc_greedy_decode", batch=folding((1, 0), (0, 0)))
def greedy_decode(scores: Tensor, frames: Tensor | None, blank: int) -> tuple[Tensor, Tensor]:
    T, N, _ = scores.shape
    return scores.new_empty((N, T), dtype=torch.int64), scores.new_empty(N, dtype=torch.int64)
