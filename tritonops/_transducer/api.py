"""The public transducer loss."""

from torch import Tensor

from tritonops._library import public
from tritonops._transducer import operations
from tritonops._transducer.arguments import OP, checked_integers, checked_options
from tritonops.runtime.declaring import Library
from tritonops.runtime.losses import reduced, split_reduction
from tritonops.runtime.operands import Integers, Labels


@public()
def rnnt_loss(
    lib: Library,
    logits: Tensor,
    targets: Labels,
    logit_lengths: Integers,
    target_lengths: Integers,
    blank: int = -1,
    clamp: float = -1,
    reduction: str = "mean",
    fused_log_softmax: bool = True,
) -> Tensor:
    """The RNN transducer's loss in nats, from logits (N, T, U + 1, A), with torchaudio's signature.

    `targets` is padded (N, U), or a list of rows. It and the lengths may be lists, arrays, or tensors on
    either side. A negative `blank` counts from the end. A positive `clamp` bounds each entry of a sequence's
    own gradient. Without `fused_log_softmax`, `logits` are log-probabilities. A sequence with no alignment
    has loss inf and gradient 0. 16-bit logits give float32 losses.
    """
    inside, outside = split_reduction(lib, OP, reduction)
    (logits,) = lib.alike(OP, {"logits": logits})
    options = checked_options(logits.shape, blank, clamp, fused_log_softmax, inside)
    integers = checked_integers(lib, logits, targets, logit_lengths, target_lengths, options.blank)
    return reduced(lib[operations.losses](logits, *integers, options, (True, False)), outside)
