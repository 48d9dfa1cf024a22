"""The forced and the greedy path, their gradient, and the spans of a path."""

from typing import Any

import torch
from torch import Tensor

from tritonops._align.arguments import Scoring
from tritonops._ctc.operations import batch_unless_flat
from tritonops._library import operation
from tritonops.runtime.declaring import Library, Wanted
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.folding import folding


def _path_gradient(lib: Library, g: Any, results: Any, wanted: Wanted, scores: Tensor, *args: Any) -> Any:
    """With the path held fixed, this is the gradient of picking from a log-softmax, or from the scores."""
    xp, scoring = lib.xp, args[-1]
    symbols, upstream = results[0].T[..., None], g[1].T[..., None]
    on_path = symbols >= 0
    upstream = xp.where(on_path, upstream, 0)
    if scoring.wildcard >= 0:
        symbols = xp.where(symbols == scoring.wildcard, lib.detached(scores).argmax(2)[..., None], symbols)
    gradient = xp.where(symbols == xp.arange(scores.shape[2], device=scores.device), upstream, 0)
    if scoring.normalize:
        logits = xp.where(on_path, scores, 0)  # other frames may hold anything
        gradient = gradient - upstream * lib.softmax(lib.cast(logits, lib.dtype(upstream)))
    return [gradient]


def _new_path(scores: Tensor) -> tuple[Tensor, Tensor]:
    T, N, _ = scores.shape
    return scores.new_empty((N, T), dtype=torch.int64), scores.new_empty(
        (N, T), dtype=working_dtype(scores.dtype)
    )


@operation(
    "ctc_align", gradient=_path_gradient, reads={"scores": "scores"}, saves=(0,), batch=batch_unless_flat
)
def forced_path(
    scores: Tensor,
    labels: Tensor,
    frames: Tensor | None,
    counts: Tensor | None,
    longest: int,
    scoring: Scoring,
) -> tuple[Tensor, Tensor]:
    """No sequence has more labels than `longest`."""
    return _new_path(scores)


@operation(
    "ctc_greedy_path",
    gradient=_path_gradient,
    reads={"scores": "scores"},
    saves=(0,),
    batch=folding((1, 0), (0, 0)),
)
def greedy_path(scores: Tensor, frames: Tensor | None, scoring: Scoring) -> tuple[Tensor, Tensor]:
    return _new_path(scores)


@operation("ctc_spans", batch=folding((0, 0), (0,) * 7))
def spans(path: Tensor, log_probs: Tensor, blank: int, delimiter: int) -> tuple[Tensor, ...]:
    """The fields of `Spans`. A negative delimiter stands for none."""
    tokens, starts, ends, token_starts, token_ends = (
        log_probs.new_empty(path.shape, dtype=torch.int64) for _ in range(5)
    )
    confidences = log_probs.new_empty(path.shape, dtype=working_dtype(log_probs.dtype))
    return tokens, starts, ends, confidences, tokens.new_empty(path.shape[0]), token_starts, token_ends
