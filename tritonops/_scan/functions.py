"""The scans' signatures and their autograd, over either the kernels or the reference."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tritonops._scan.arguments import Scan, accumulated_dtype, check_tensor, checked_axis, recurrence_operands
from tritonops.runtime.gradients import apply, needs_autograd

_KINDS = {"cumsum": "sum", "cumprod": "prod", "cummax": "max", "cummin": "min", "logcumsumexp": "logsumexp"}


class Engine(NamedTuple):
    forward: Callable[..., Tensor]  # (scan, first, second, initial, dtype)
    # (scan, first, g, initial, result, wants_first): first derivatives in one kernel, if it has that.
    backward: Callable[..., tuple[Any, Any]] | None


def cumulative(engine: Engine, op: str, x: Tensor, axis: Any, reverse: bool, exclusive: bool) -> Tensor:
    check_tensor(op, "x", x)
    if axis is None or x.ndim == 0:
        x = x.reshape(-1)
    axis = 0 if axis is None else checked_axis(op, axis, x.ndim)
    scan = Scan(_KINDS[op], axis, bool(reverse), bool(exclusive))
    if x.is_floating_point() or scan.kind == "logsumexp":
        return _run(engine, scan, x.resolve_neg() if x.is_floating_point() else x.double())
    dtype = x.dtype if scan.kind in ("max", "min") else accumulated_dtype(x.dtype)
    return engine.forward(scan, x.resolve_neg(), None, None, dtype)


def recurrence(engine: Engine, a: Any, b: Any, axis: Any, initial: Any, reverse: bool) -> Tensor:
    a, b, initial, axis = recurrence_operands(a, b, axis, initial)
    return _run(engine, Scan("recurrence", axis, bool(reverse)), a, b, initial)


def chain(g: Tensor, factor: Tensor) -> Tensor:
    """The product, but zero wherever g is. Unlike a `where` on the product, it keeps its derivative there."""
    return g * factor.masked_fill((g == 0) & ~factor.isfinite(), 0)


def shifted(x: Tensor, scan: Scan, later: int, fill: Tensor | float) -> Tensor:
    """x one step earlier (-1) or later (1) in the order of the scan, with `fill` past the end."""
    axis, kept = scan.axis, x.shape[scan.axis] - 1
    if kept < 0:
        return x
    edge = x.narrow(axis, 0, 1)
    edge = fill.expand_as(edge) if isinstance(fill, Tensor) else torch.full_like(edge, fill)
    if (later > 0) != scan.reverse:
        return torch.cat([x.narrow(axis, 1, kept), edge], axis)
    return torch.cat([edge, x.narrow(axis, 0, kept)], axis)


def _run(engine: Engine, scan: Scan, first: Tensor, second: Any = None, initial: Any = None) -> Tensor:
    if needs_autograd(first, second, initial):
        return apply(_Scan, first, second, initial, engine, scan)
    return _forward(engine, scan, first, second, initial)


def _forward(engine: Engine, scan: Scan, first: Tensor, second: Any, initial: Any) -> Tensor:
    return engine.forward(scan, first, second, initial, (first if second is None else second).dtype)


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, first: Tensor, second: Any, initial: Any, engine: Engine, scan: Scan) -> Tensor:
        result = _forward(engine, scan, first, second, initial)
        ctx.engine, ctx.scan = engine, scan
        if scan.kind != "sum":
            ctx.save_for_backward(first, initial, result)
        return result

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        engine, scan, g = ctx.engine, ctx.scan, g.resolve_neg()
        if scan.kind == "sum":
            return _run(engine, scan._replace(reverse=not scan.reverse), g), None, None, None, None
        first, initial, result = ctx.saved_tensors
        rounded = first.itemsize == 2 and scan.kind in ("prod", "logsumexp")  # too coarse for a gradient
        if engine.backward is not None and not needs_autograd(first, g, result):
            if rounded:
                result = engine.forward(scan, first, None, None, torch.float32)
            for_first, for_second = engine.backward(scan, first, g, initial, result, ctx.needs_input_grad[0])
        else:
            result = _run(engine, scan, first.double()) if rounded else result.double()
            for_first, for_second = _by_scans(engine, scan, first.double(), g.double(), initial, result)
        for_initial = None
        if ctx.needs_input_grad[2] and result.numel():
            start = (scan.axis, -1 if scan.reverse else 0, 1)
            for_initial = chain(for_second.narrow(*start), first.narrow(*start))
        elif ctx.needs_input_grad[2]:
            for_initial = torch.zeros_like(initial)
        return for_first, for_second if ctx.needs_input_grad[1] else None, for_initial, None, None


def _by_scans(
    engine: Engine, scan: Scan, x: Tensor, g: Tensor, initial: Any, y: Tensor
) -> tuple[Tensor, Any]:
    """The gradients as differentiable ops, so that there are derivatives of any order."""

    def adjoint(coefficients: Tensor) -> Tensor:
        return _run(
            engine, Scan("adjoint", scan.axis, not scan.reverse), shifted(coefficients, scan, 1, 0), g
        )

    if scan.exclusive:
        before, y, g = y, shifted(y, scan, 1, 0), shifted(g, scan, 1, 0)
    else:
        before = shifted(y, scan, -1, int(scan.kind == "prod") if initial is None else initial)
    is_first = shifted(torch.zeros_like(y, dtype=torch.bool), scan, -1, True)

    if scan.kind == "prod":
        return chain(adjoint(x), before), None
    if scan.kind == "logsumexp":
        total = adjoint(_ratio(before, y))
        return chain(total, _ratio(x, y)).masked_fill(x == -math.inf, 0), None
    if scan.kind in ("max", "min"):
        length = y.shape[scan.axis]
        places = torch.arange(length, device=y.device).view(length, *[1] * (y.ndim - 1 - scan.axis))
        repeats = ~is_first & ((y == before) | (y.isnan() & before.isnan()))
        records = torch.where(repeats, length if scan.reverse else -1, places)
        latest = Scan("min" if scan.reverse else "max", scan.axis, scan.reverse)
        sources = engine.forward(latest, records, None, None, records.dtype)
        return torch.zeros_like(y).scatter_add(scan.axis, sources, g), None
    total = adjoint(x)
    for_a = chain(total, before)
    return for_a.masked_fill(is_first, 0) if initial is None else for_a, total


def _ratio(x: Tensor, y: Tensor) -> Tensor:
    return (x - y).masked_fill((x == y) & x.isinf(), 0).exp()
