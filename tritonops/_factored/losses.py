"""The built-in losses of (chosen outputs, sum of squares, sum), on tensors or on frontend's arrays.

Each has a value for each example. `idx` is the step's own: a negative one is padding, and counts for nothing.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tritonops._factored.arguments import OP

Loss = Callable[[Any, Any, Any], Any]
# Relative to the squared mean. float32 sums give a smaller variance fewer than three correct digits.
_LEAST_VARIANCE = 2.0**-12


class Library(NamedTuple):
    where: Callable[..., Any]
    log: Callable[..., Any]
    sqrt: Callable[..., Any]
    softplus: Callable[..., Any]
    cast: Callable[..., Any]


def squared_error(xp: Library, idx: Any, values: Any) -> Loss:
    def loss(A: Any, q: Any, s: Any) -> Any:
        if len(values.shape) > 2 or any(a not in (1, b) for a, b in zip(values.shape[::-1], A.shape[::-1])):
            raise ValueError(f"{OP}: values {tuple(values.shape)} do not broadcast to idx {tuple(A.shape)}")
        totals = targets = xp.where(_chosen(idx, A), xp.cast(values, A.dtype), 0)
        if A.shape[1] > 1:  # the values at a repeated index add up
            totals = xp.where(idx[:, :, None] == idx[:, None, :], targets[:, None, :], 0).sum(2)
        return q + (targets * (totals - 2 * A)).sum(1)

    return loss


def spherical_softmax(xp: Library, idx: Any, outputs: int, eps: float) -> Loss:
    def loss(A: Any, q: Any, s: Any) -> Any:
        shares = xp.where(_chosen(idx, A), (A * A + eps) / (q[:, None] + outputs * eps), 1)
        return -xp.log(shares).sum(1)

    return loss


def z_loss(xp: Library, idx: Any, outputs: int) -> Loss:
    def loss(A: Any, q: Any, s: Any) -> Any:
        mean = s / outputs
        variance = q / outputs - mean * mean
        if q.dtype.itemsize < 8:
            variance = xp.where(variance < _LEAST_VARIANCE * mean * mean, math.nan, variance)
        flat = variance <= 0  # equal outputs have no spread to differentiate, and may round below zero
        spread = xp.where(flat, 0, xp.sqrt(xp.where(flat, 1, variance)))
        terms = xp.softplus((mean[:, None] - A) / (spread[:, None] + 1e-12))
        return xp.where(_chosen(idx, A), terms, 0).sum(1)

    loss._needs_float64 = True  # type: ignore[attr-defined]
    return loss


def needs_float64(loss: Loss) -> bool:
    """Whether the loss takes a variance from q and s, which in float32 cancels if the mean is large."""
    return getattr(loss, "_needs_float64", False)


def _chosen(idx: Any, A: Any) -> Any:
    if idx.shape != A.shape:
        raise ValueError(
            f"{OP}: the loss's idx {tuple(idx.shape)} does not match the step's {tuple(A.shape)}"
        )
    return idx >= 0
