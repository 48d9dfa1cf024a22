"""When a call must go through torch's autograd."""

import torch
from torch.autograd import forward_ad


def needs_autograd(*tensors: torch.Tensor | None) -> bool:
    """False if the kernel can be launched bare, which saves the host several microseconds."""
    # A bare launch would drop a tangent in silence; a Function with no forward rule refuses it.
    if forward_ad._current_level >= 0:
        return True
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return False
