"""The scans in plain torch. Floats are computed in float64 and rounded once."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from _tritonops.sequences import side_by_side
from tritonops._scan import loops
from tritonops._scan.arguments import Scan, empty_state, identity, state_dtype
from tritonops._scan.formulas import chain, gradients, shifted, widened
from tritonops._scan.kinds import LARGEST_GROWTH


def backward(
    x: Tensor, g: Tensor, initial: None, resets: Any, result: Tensor, scale: None, final_g: None, scan: Scan,
    wants_first: bool, wants_initial: bool,
) -> tuple[Tensor, None, None]:  # fmt: skip
    """Only the gradient of a product. The other kinds use `formulas.gradients`."""
    gradient = functools.partial(_product_gradient, scan._replace(axis=0, reverse=False))
    operands = (_steps_first(tensor.double(), scan) for tensor in (x, g))
    return (
        _steps_back(_by_sequence(gradient, _flags(resets, x, scan), *operands), scan).to(g.dtype),
        None,
        None,
    )


def _product_gradient(scan: Scan, x: Tensor, g: Tensor) -> Tensor:
    def run(scan: Scan, first: Tensor, second: Tensor | None = None, resets: None = None) -> Tensor:
        return forward(first, second, None, None, scan, torch.float64)

    (gradient,) = gradients(run, scan, x, g, run(scan, x), None, None)
    g = shifted(g, scan, 1, 0) if scan.exclusive else g
    return loops.mended(loops.product_gradient, loops.HUGE, x, g, gradient)


def _steps_first(tensor: Tensor, scan: Scan) -> Tensor:
    return (tensor.flip(scan.axis) if scan.reverse else tensor).movedim(scan.axis, 0)


def _steps_back(tensor: Tensor, scan: Scan) -> Tensor:
    tensor = tensor.movedim(0, scan.axis)
    return tensor.flip(scan.axis) if scan.reverse else tensor


def _flags(resets: Tensor | None, like: Tensor, scan: Scan) -> Tensor | None:
    return None if resets is None else _steps_first(resets.expand_as(like), scan)


def _by_sequence(function: Callable[..., Tensor], resets: Tensor | None, *operands: Tensor) -> Tensor:
    """`function` of each sequence by itself, with zeros after its end. Steps run along axis 0."""
    if resets is None:
        return function(*operands)
    flat = [torch.cat([x.movedim(0, -1).reshape(-1), x.new_zeros(1)]) for x in operands]
    result, resets = torch.empty_like(flat[0]), resets.movedim(0, -1)
    for places in side_by_side(resets.cpu().numpy()):
        index = torch.from_numpy(places).to(result.device)
        result[index] = function(*(x[index] for x in flat))
    return result[:-1].view(resets.shape).movedim(-1, 0)


def forward(first: Tensor, second: Any, initial: Any, resets: Any, scan: Scan, dtype: torch.dtype) -> Tensor:
    # uint64 is scanned as int64. Sums and products wrap alike, and flipping the sign bit keeps the order.
    offset = -(2**63) if first.dtype == torch.uint64 and scan.kind in ("max", "min") else 0
    is_float = dtype.is_floating_point or dtype.is_complex

    def prepared(tensor: Tensor) -> Tensor:
        return _steps_first(widened(tensor) if is_float else tensor.long() ^ offset, scan)

    def cumulative(x: Tensor) -> Tensor:
        if scan.exclusive:
            x = shifted(x, Scan(scan.kind, 0, False), -1, identity(scan.kind, first.dtype) + offset)
        if scan.kind in ("max", "min"):
            return getattr(torch, f"cum{scan.kind}")(x, 0).values
        return {"sum": torch.cumsum, "prod": torch.cumprod, "logsumexp": torch.logcumsumexp}[scan.kind](x, 0)

    def recurrence(a: Tensor, b: Tensor) -> Tensor:
        h = _by_pairs(a, b.clone())
        return loops.mended(loops.recurrence, LARGEST_GROWTH, a, b, h) if is_float else h

    x, flags = prepared(first), _flags(resets, first, scan)
    if second is None:
        y = _by_sequence(cumulative, flags, x)
    else:
        x, b = x if flags is None else x.masked_fill(flags, 0), prepared(second).clone()
        if scan.kind == "recurrence":
            b = torch.where(x.isnan(), x, b)
        if initial is not None:
            carried = chain(prepared(initial), x[:1])
            b[:1] += carried if flags is None else carried.masked_fill(flags[:1], 0)
        y = _by_sequence(recurrence, flags, x, b)
    y = _steps_back(y, scan)
    return torch.empty_like(first if second is None else second, dtype=dtype).copy_(
        y ^ offset if offset else y
    )


def with_final(first: Tensor, second: Tensor, initial: Any, resets: Any, scan: Scan) -> tuple[Tensor, Tensor]:
    h = forward(first, second, initial, resets, scan, state_dtype(second.dtype))
    return h.to(second.dtype), empty_state(h, scan).copy_(h.narrow(scan.axis, 0 if scan.reverse else -1, 1))


def _by_pairs(a: Tensor, b: Tensor) -> Tensor:
    """The recurrence along axis 0, from that of its odd steps. It overwrites b."""
    if len(b) > 1:
        even = slice(0, len(b) - 1, 2)
        b[1::2] = _by_pairs(chain(a[even], a[1::2]), chain(b[even], a[1::2]) + b[1::2])
        b[2::2] += chain(b[1:-1:2], a[2::2])
    return b
