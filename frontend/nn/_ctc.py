"""CTC on arrays. tritonops checks the arguments, here at the call wherever the host knows them."""

import operator
from typing import Any

import numpy as np

from frontend._array.atomic import atomic
from frontend._array.conversion import convert
from frontend._core.array import Array
from frontend._families import ctc as primitives
from frontend._numpy.manipulation.shaping import reshape
from frontend._numpy.math.arithmetic import maximum
from frontend.nn._operands import placed


@atomic
def ctc(
    activations: Any,
    labels: Any,
    input_lengths: Any,
    label_lengths: Any = None,
    *,
    blank: int = 0,
    zero_infinity: bool = False,
) -> Array:
    """The CTC loss of each sequence, from logits (T, N, A). See `tritonops.ctc`."""
    return _losses("ctc", convert(activations), labels, input_lengths, label_lengths, blank, zero_infinity)


@atomic
def ctc_loss(
    log_probs: Any,
    targets: Any,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Array:
    """torch's `ctc_loss`, with the true gradient. See `tritonops.ctc_loss`."""
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"ctc_loss: reduction must be 'none', 'mean' or 'sum', got {reduction!r}")
    if target_lengths is None:
        raise TypeError("ctc_loss: target_lengths are required")
    log_probs = convert(log_probs)
    unbatched = log_probs.ndim == 2
    if unbatched:
        log_probs = log_probs[:, None]
        targets, input_lengths, target_lengths = (
            reshape(x, shape) if isinstance(x, Array) else np.reshape(x, shape)
            for x, shape in ((targets, (1, -1)), (input_lengths, -1), (target_lengths, -1))
        )
    losses = _losses("ctc_loss", log_probs, targets, input_lengths, target_lengths, blank, zero_infinity)
    if reduction == "none":
        return losses[0] if unbatched else losses
    if reduction == "sum":
        return losses.sum()
    return (losses / maximum(convert(target_lengths, losses.dtype, losses.device), 1)).mean()


@atomic
def ctc_align(
    activations: Any, labels: Any, input_lengths: Any, label_lengths: Any = None, *, blank: int = 0
) -> tuple[Array, Array]:
    """Each frame's symbol and log-probability on the best path. See `tritonops.ctc_align`."""
    scores, blank = convert(activations), operator.index(blank)
    integers = _checked_integers("ctc_align", scores, labels, input_lengths, label_lengths, blank)
    return primitives.alignment(scores, *integers, blank=blank)


@atomic
def ctc_greedy_decode(activations: Any, input_lengths: Any = None, *, blank: int = 0) -> tuple[Array, Array]:
    """Tokens (N, T), padded with -1, and their counts. See `tritonops.ctc_greedy_decode`."""
    from tritonops._ctc.arguments import check_input_lengths, check_scores

    op, scores = "ctc_greedy_decode", convert(activations)
    blank = check_scores(op, _outline(scores), blank)
    if input_lengths is None:
        return primitives.greedy_decode(scores, blank=blank)
    lengths = placed(op, input_lengths, scores.device)
    checked = check_input_lengths(op, _outline(scores), _outline(lengths), on_host=False)
    return primitives.greedy_decode(scores, _either(lengths, checked), blank=blank)


def _losses(
    op: str, scores: Array, labels: Any, frames: Any, counts: Any, blank: int, zero_infinity: bool
) -> Array:
    blank = operator.index(blank)
    integers = _checked_integers(op, scores, labels, frames, counts, blank)
    options = {"softmax": op == "ctc", "blank": blank, "zero_infinity": bool(zero_infinity)}
    return primitives.losses_and_gradients(scores, *integers, **options)[0]


def _checked_integers(op: str, scores: Array, labels: Any, frames: Any, counts: Any, blank: int) -> list[Any]:
    from tritonops._ctc.arguments import describe

    labels, frames, counts = (placed(op, values, scores.device) for values in (labels, frames, counts))
    call = op, blank, False, False, False
    problem = describe(
        _outline(scores), _outline(labels), _outline(frames), _outline(counts), call, on_host=False
    )
    labels, counts = _either(labels, problem.labels), _either(counts, problem.label_lengths)
    if isinstance(counts, np.ndarray):
        labels = _narrowest_padding(labels, counts, problem.longest)
    return [labels, _either(frames, problem.input_lengths), *([] if counts is None else [counts])]


def _outline(value: Any) -> Any:
    """An Array as a tensor with its shape and dtype, and no data."""
    if not isinstance(value, Array):
        return value
    import torch

    from frontend._backends.triton.tensors import torch_dtype

    return torch.empty(value.shape, dtype=torch_dtype(value.dtype), device="meta")


def _either(given: Any, checked: Any) -> Any:
    return checked if isinstance(checked, np.ndarray) else given


def _narrowest_padding(labels: Any, counts: np.ndarray, longest: int) -> Any:
    """The kernel takes its size from the labels' shape, as it is given the counts on the device."""
    if labels.ndim == 2:
        return labels[:, :longest]
    starts = np.cumsum(counts) - counts
    return labels[np.minimum(starts[:, None] + np.arange(longest), max(labels.shape[0] - 1, 0))]
