"""The scans in plain torch. Floats are computed in float64 and rounded once."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tritonops._scan.arguments import Scan, identity
from tritonops._scan.formulas import absorbing, chain, shifted
from tritonops._scan.functions import cumulative, recurrence

_ENGINE = sys.modules[__name__]


def cumsum(x: Tensor, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False) -> Tensor:
    """See `tritonops.cumsum`."""
    return cumulative(_ENGINE, "cumsum", x, axis, reverse, exclusive)


def cumprod(x: Tensor, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False) -> Tensor:
    """See `tritonops.cumprod`."""
    return cumulative(_ENGINE, "cumprod", x, axis, reverse, exclusive)


def cummax(x: Tensor, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False) -> Tensor:
    """See `tritonops.cummax`."""
    return cumulative(_ENGINE, "cummax", x, axis, reverse, exclusive)


def cummin(x: Tensor, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False) -> Tensor:
    """See `tritonops.cummin`."""
    return cumulative(_ENGINE, "cummin", x, axis, reverse, exclusive)


def logcumsumexp(
    x: Tensor, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False
) -> Tensor:
    """See `tritonops.logcumsumexp`."""
    return cumulative(_ENGINE, "logcumsumexp", x, axis, reverse, exclusive)


def linear_recurrence(
    a: Tensor | float,
    b: Tensor | float,
    axis: int = 0,
    *,
    initial: Tensor | float | None = None,
    reverse: bool = False,
) -> Tensor:
    """See `tritonops.linear_recurrence`."""
    return recurrence(_ENGINE, a, b, axis, initial, reverse)


def has_backward(first: Tensor) -> bool:
    """Its gradients are those of `formulas`."""
    return False


def forward(scan: Scan, first: Tensor, second: Any, initial: Tensor | None, dtype: torch.dtype) -> Tensor:
    # torch has little unsigned arithmetic. Sums and products wrap alike, and this bit restores the order.
    offset = -(2**63) if first.dtype == torch.uint64 and scan.kind in ("max", "min") else 0

    def prepared(tensor: Tensor) -> Tensor:
        tensor = tensor.double() if dtype.is_floating_point else tensor.long() ^ offset
        return (tensor.flip(scan.axis) if scan.reverse else tensor).movedim(scan.axis, 0)

    x = prepared(first)
    if scan.exclusive:
        x = shifted(x, Scan(scan.kind, 0, False), -1, identity(scan.kind, first.dtype) + offset)
    if second is not None:
        b = prepared(second).clone()
        if scan.kind == "recurrence":
            b = torch.where(x.isnan(), x, b)
        if initial is not None:
            b[:1] += chain(prepared(initial), x[:1])
        y = _by_pairs(x, b, absorbing if scan.kind == "product_adjoint" else chain)
    elif scan.kind in ("max", "min"):
        y = getattr(torch, f"cum{scan.kind}")(x, 0).values
    else:
        y = {"sum": torch.cumsum, "prod": torch.cumprod, "logsumexp": torch.logcumsumexp}[scan.kind](x, 0)
    y = y.movedim(0, scan.axis)
    y = y.flip(scan.axis) if scan.reverse else y
    return torch.empty_like(first if second is None else second, dtype=dtype).copy_(
        y ^ offset if offset else y
    )


def _by_pairs(a: Tensor, b: Tensor, times: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """The recurrence along axis 0, from that of its odd steps. It overwrites b."""
    if len(b) > 1:
        even = slice(0, len(b) - 1, 2)
        b[1::2] = _by_pairs(times(a[even], a[1::2]), times(b[even], a[1::2]) + b[1::2], times)
        b[2::2] += times(b[1:-1:2], a[2::2])
    return b
