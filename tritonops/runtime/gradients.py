"""When a call must go through torch's autograd."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad


def needs_autograd(*tensors: torch.Tensor | None) -> bool:
    """False if the kernel can be launched bare, which saves the host several microseconds."""
    # A bare launch would drop a tangent in silence; a Function with no forward rule refuses it.
    if forward_ad._current_level >= 0:
        return True
    for tensor in tensors:
        if tensor is not None and tensor.requires_grad:
            return torch.is_grad_enabled()
    return False


def apply(function: type[torch.autograd.Function], *args: Any) -> Any:
    """`function.apply(*args)`, less its Python preamble, which only torch.func's transforms need."""
    if torch._C._are_functorch_transforms_active():
        return function.apply(*args)
    return super(torch.autograd.Function, function).apply(*args)  # type: ignore[misc]


def final(op: str, gradients: Callable[..., Any], *args: Any, advice: str = "") -> Any:
    """`gradients(*args)` in a backward pass. Their own derivative is refused, and not taken for zero."""
    if not torch.is_grad_enabled():
        return gradients(*args)
    return _Final.apply(f"{op}: the second derivative is not implemented{advice}", gradients, *args)


class _Final(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, refusal: str, gradients: Callable[..., Any], *args: Any) -> Any:
        ctx.refusal = refusal
        return gradients(*args)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> None:
        raise NotImplementedError(ctx.refusal)
