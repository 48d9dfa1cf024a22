"""What `nn.CTCLoss` calls: `ctc_loss`, with torch's speed on the CPU and torch's types of error."""

from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling

from tritonops._ctc import api, on_cpu
from tritonops.runtime.operands import FLOATS


def ctc_loss(log_probs: Tensor, targets: Any, frames: Any, counts: Any, *options: Any) -> Tensor:
    """The options are `blank`, `reduction` and `zero_infinity`."""
    if is_compiling():
        return api.ctc_loss(log_probs, targets, frames, counts, *options)
    if isinstance(log_probs, Tensor) and not log_probs.numel():
        raise RuntimeError(f"ctc_loss: log_probs must not be empty, got shape {tuple(log_probs.shape)}")
    family = on_cpu if on_cpu.takes(log_probs, targets, frames, counts, options[1]) else api
    try:
        return family.ctc_loss(log_probs, targets, frames, counts, *options)
    except (TypeError, ValueError, IndexError) as error:
        if kind := _torchs_error(log_probs, targets, frames, counts, *options):
            raise kind(str(error)) from None
        raise


def _torchs_error(log_probs: Any, targets: Any, *rest: Any) -> type[RuntimeError] | None:
    """The subclass of RuntimeError that torch raises for these arguments. Its other errors match ours."""
    if not (isinstance(log_probs, Tensor) and isinstance(targets, Tensor)):
        return None
    # torch has no 16-bit form, and would follow a bad label out of bounds.
    dtype = torch.float32 if log_probs.dtype in FLOATS else log_probs.dtype
    scores = torch.zeros((), dtype=dtype, device="cpu").expand(log_probs.shape)
    try:
        torch.nn.functional.ctc_loss(scores, torch.zeros_like(targets, device="cpu"), *rest)
    except (RuntimeError, TypeError, ValueError) as error:
        return type(error) if isinstance(error, RuntimeError) else None
    return None
