"""The public CTC loss and greedy decoding."""

from typing import Any

import numpy as np
from torch import Tensor

from tritonops._ctc import operations
from tritonops._ctc.arguments import Options, checked_frames, checked_scores, describe
from tritonops._library import public
from tritonops.runtime.declaring import Library
from tritonops.runtime.devices import ceil_div
from tritonops.runtime.losses import reduced, split_reduction
from tritonops.runtime.operands import Integers, Labels


@public()
def ctc(
    lib: Library,
    activations: Tensor,
    labels: Labels,
    input_lengths: Integers | None = None,
    label_lengths: Integers | None = None,
    *,
    blank: int = 0,
    zero_infinity: bool = False,
) -> Tensor:
    """The CTC loss of each sequence, in nats, from logits (T, N, A). The softmax happens inside.

    `labels` is padded (N, L), a list of rows of any lengths, or flat (1-D, with `label_lengths`). Without
    `label_lengths`, negative entries are padding, wherever they stand. Labels and lengths may be lists,
    arrays, or tensors on either side. A sequence with no alignment has gradient 0 and loss inf, or 0 with
    `zero_infinity`. 16-bit logits give float32 losses.
    """
    return _losses(lib, "ctc", activations, (labels, input_lengths, label_lengths), blank, zero_infinity)


@public()
def ctc_loss(
    lib: Library,
    log_probs: Tensor,
    targets: Labels,
    input_lengths: Integers,
    target_lengths: Integers,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """`torch.nn.functional.ctc_loss`, with the true gradient for `log_probs`.

    torch adds `exp(log_probs)` to that gradient; behind a `log_softmax` the two agree.
    """
    op = "ctc_loss"
    inside, outside = split_reduction(lib, op, reduction)
    if target_lengths is None:
        raise TypeError(f"{op}: target_lengths are required")
    (scores,) = lib.arrays(log_probs) if lib.is_lazy else (log_probs,)
    integers: Any = targets, input_lengths, target_lengths
    if unbatched := getattr(scores, "ndim", 0) == 2:
        arrays = [x if hasattr(x, "reshape") else np.asarray(x) for x in integers]
        scores, integers = scores[:, None], [x.reshape(shape) for x, shape in zip(arrays, ((1, -1), -1, -1))]
    losses = _losses(lib, op, scores, integers, blank, zero_infinity, reduction == "mean", inside)
    return losses[0] if unbatched and reduction == "none" else reduced(losses, outside)


@public()
def ctc_greedy_decode(
    lib: Library, activations: Tensor, input_lengths: Integers | None = None, *, blank: int = 0
) -> tuple[Tensor, Tensor]:
    """Each frame's best symbol, with repeats merged and blanks dropped.

    Returns the tokens (N, T), padded with -1, and their counts (N,), both int64. A bad length on the GPU
    gives a count of -1.
    """
    op = "ctc_greedy_decode"
    scores, blank = checked_scores(lib, op, activations, blank)
    (frames,) = lib.placed(scores, checked_frames(lib, op, scores, input_lengths))
    return lib[operations.greedy_decode](scores, frames, blank)


def _losses(
    lib: Library, op: str, scores: Tensor, integers: Any, blank: int, zero_infinity: bool,
    per_label: bool = False, reduction: str = "none",
) -> Tensor:  # fmt: skip
    scores, blank = checked_scores(lib, op, scores, blank)
    labels, frames, counts, longest = describe(lib, op, scores, integers[0], integers[1], integers[2], blank)
    is_flat = labels.ndim == 1
    room = ceil_div(labels.shape[0], max(scores.shape[1], 1)) if is_flat else longest
    options = Options(
        op, blank, bool(zero_infinity), op == "ctc", per_label, reduction, is_flat, longest, room,
        lib.uses_reference(scores),
    )  # fmt: skip
    return lib[operations.losses](scores, labels, frames, counts, options, (True, False))
