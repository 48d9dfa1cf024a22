"""Helpers for torch's autograd: when a call needs it, how to enter it quickly, and refused gradients."""

from typing import Any

import torch
from torch.autograd import forward_ad

from tritonops.runtime.tracing import is_transformed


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
    if is_transformed():
        return function.apply(*args)
    return super(torch.autograd.Function, function).apply(*args)  # type: ignore[misc]


def refused(refusal: str, result: torch.Tensor, *sources: torch.Tensor) -> torch.Tensor:
    """`result`, which depends on `sources` in a way that autograd has not seen. Its gradient raises.

    Under torch.compile it is NaN instead.
    """
    return _Refused.apply(refusal, result, *sources) if needs_autograd(*sources) else result


class _Refused(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(refusal: str, result: torch.Tensor, *sources: torch.Tensor) -> torch.Tensor:
        return result.clone()  # autograd forbids in-place writes to an input that is returned as it is

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        ctx.refusal, ctx.shapes = inputs[0], [source.shape for source in inputs[2:]]

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        if type(gradient) is torch.Tensor and not torch.compiler.is_compiling():
            raise NotImplementedError(ctx.refusal)
        # torch.compile traces this pass whether or not it will run, and gives unused results zeros.
        spoilt = torch.where((gradient != 0).any(), torch.nan, gradient.new_zeros(()))
        return None, None, *[spoilt.expand(shape) for shape in ctx.shapes]
