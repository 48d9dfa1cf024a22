"""The scans in plain torch. Floats are computed in float64 and rounded once."""

from typing import Any

import torch
from torch import Tensor

from tritonops._scan import loops
from tritonops._scan.arguments import Scan, identity
from tritonops._scan.formulas import chain, gradients, shifted
from tritonops._scan.kinds import LARGEST_GROWTH


def backward(
    x: Tensor, g: Tensor, initial: None, result: Tensor, scale: None, scan: Scan, wants_first: bool
) -> tuple[Tensor, None]:
    """The gradient of a product. The others are those of `formulas`."""

    def run(scan: Scan, first: Tensor, second: Tensor | None = None) -> Tensor:
        return forward(first, second, None, scan, torch.float64)

    wide, incoming = x.double(), g.double()
    gradient, _ = gradients(run, scan, wide, incoming, None, run(scan, wide))
    incoming = shifted(incoming, scan, 1, 0) if scan.exclusive else incoming
    operands = (_steps_first(tensor, scan) for tensor in (wide, incoming, gradient))
    return _steps_back(loops.mended(loops.product_gradient, loops.HUGE, *operands), scan).to(g.dtype), None


def _steps_first(tensor: Tensor, scan: Scan) -> Tensor:
    return (tensor.flip(scan.axis) if scan.reverse else tensor).movedim(scan.axis, 0)


def _steps_back(tensor: Tensor, scan: Scan) -> Tensor:
    tensor = tensor.movedim(0, scan.axis)
    return tensor.flip(scan.axis) if scan.reverse else tensor


def forward(first: Tensor, second: Any, initial: Tensor | None, scan: Scan, dtype: torch.dtype) -> Tensor:
    # torch has little unsigned arithmetic. Sums and products wrap alike, and this bit restores the order.
    offset = -(2**63) if first.dtype == torch.uint64 and scan.kind in ("max", "min") else 0

    def prepared(tensor: Tensor) -> Tensor:
        return _steps_first(tensor.double() if dtype.is_floating_point else tensor.long() ^ offset, scan)

    x = prepared(first)
    if scan.exclusive:
        x = shifted(x, Scan(scan.kind, 0, False), -1, identity(scan.kind, first.dtype) + offset)
    if second is not None:
        b = prepared(second).clone()
        if scan.kind == "recurrence":
            b = torch.where(x.isnan(), x, b)
        if initial is not None:
            b[:1] += chain(prepared(initial), x[:1])
        y = _by_pairs(x, b.clone())
        if dtype.is_floating_point:
            y = loops.mended(loops.recurrence, LARGEST_GROWTH, x, b, y)
    elif scan.kind in ("max", "min"):
        y = getattr(torch, f"cum{scan.kind}")(x, 0).values
    else:
        y = {"sum": torch.cumsum, "prod": torch.cumprod, "logsumexp": torch.logcumsumexp}[scan.kind](x, 0)
    y = _steps_back(y, scan)
    return torch.empty_like(first if second is None else second, dtype=dtype).copy_(
        y ^ offset if offset else y
    )


def _by_pairs(a: Tensor, b: Tensor) -> Tensor:
    """The recurrence along axis 0, from that of its odd steps. It overwrites b."""
    if len(b) > 1:
        even = slice(0, len(b) - 1, 2)
        b[1::2] = _by_pairs(chain(a[even], a[1::2]), chain(b[even], a[1::2]) + b[1::2])
        b[2::2] += chain(b[1:-1:2], a[2::2])
    return b
