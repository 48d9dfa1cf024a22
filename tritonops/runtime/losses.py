"""What the losses over sequences share: their reduction over the batch, and their forward derivative."""

from typing import Any

from torch import Tensor

from tritonops.runtime.declaring import Library
from tritonops.runtime.shapes import Shape
from tritonops.runtime.tracing import is_transformed


def split_reduction(lib: Library, op: str, reduction: str) -> tuple[str, str]:
    """The reduction that the operation makes itself, and the one that is left to its caller.

    On torch's tape, a separate reduction costs the host as much as the loss. But `vmap` must see each loss.
    """
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"{op}: reduction must be 'none', 'mean' or 'sum', got {reduction!r}")
    return ("none", reduction) if lib.is_lazy or is_transformed() else (reduction, "none")


def reduced(losses: Tensor, reduction: str) -> Tensor:
    return losses if reduction == "none" else losses.mean() if reduction == "mean" else losses.sum()


def divisor(reduction: str, batch: int) -> int:
    """What the reduction divides each loss's gradient by."""
    return max(batch, 1) if reduction == "mean" else 1


def tangents_of_losses(xp: Any, slopes: Any, moved: Any, axes: Shape) -> Any:
    """Each loss's tangent: the sum over `axes` of its gradient `slopes` times the input's tangent `moved`.

    A zero slope times an infinite tangent gives NaN, unless the loss's whole gradient is zero.
    """
    return xp.where((slopes != 0).any(axes), xp.where(moved == 0, 0, slopes * moved).sum(axes), 0)
