"""The scans' gradients as differentiable ops, so that there are derivatives of any order."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tritonops._scan.arguments import Scan

Run = Callable[..., Tensor]  # a differentiable (scan, first, second, resets=)


def widened(x: Tensor) -> Tensor:
    return x.to(torch.complex128) if x.is_complex() else x.double()


def chain(g: Tensor, factor: Tensor) -> Tensor:
    """The product, but zero wherever g is. Unlike a `where` on the product, it keeps its derivative there."""
    return g * factor.masked_fill((g == 0) & ~factor.isfinite(), 0)


def shifted(x: Tensor, scan: Scan, later: int, fill: Tensor | float) -> Tensor:
    """x one step earlier (-1) or later (1) in the order of the scan, with `fill` past the end."""
    if x.shape[scan.axis] == 0:
        return x
    edge = x.narrow(scan.axis, 0, 1)
    edge = fill.expand_as(edge) if isinstance(fill, Tensor) else torch.full_like(edge, fill)
    rest = _without(x, scan, first=later > 0)
    return torch.cat([rest, edge] if (later > 0) != scan.reverse else [edge, rest], scan.axis)


def _without(x: Tensor, scan: Scan, first: bool) -> Tensor:
    """All but the first step scanned, or the last."""
    return x.narrow(scan.axis, int(first != scan.reverse), x.shape[scan.axis] - 1)


def last_steps(resets: Tensor, scan: Scan) -> Tensor:
    """The resets for a scan in the opposite direction. The flag that wraps around is first, so harmless."""
    return resets.roll(1 if scan.reverse else -1, scan.axis)


def gradients(
    run: Run, scan: Scan, x: Tensor, g: Tensor, y: Tensor, initial: Any, resets: Any, final_g: Any = None
) -> tuple[Any, ...]:
    """The gradients for `x` and a recurrence's `b` and `initial`, given those for `y` and its last state."""
    if scan.exclusive and y.numel():
        return (_exclusive_gradient(run, scan, x, g, y, resets),)
    stops = None if resets is None else last_steps(resets, scan)

    def adjoint(coefficients: Tensor, terms: Tensor) -> Tensor:
        opposite = Scan("adjoint", scan.axis, not scan.reverse)
        return run(opposite, shifted(coefficients, scan, 1, 0), terms, resets=stops)

    def anew(values: Tensor, fill: float) -> Tensor:
        return values if resets is None else values.masked_fill(resets, fill)

    start = {"prod": 1, "logsumexp": -math.inf}.get(scan.kind, 0)
    before = anew(shifted(y, scan, -1, start if initial is None else initial), start)
    is_first = anew(shifted(torch.zeros_like(y, dtype=torch.bool), scan, -1, initial is None), True)
    if scan.kind == "prod":
        return (chain(adjoint(x, g), before),)
    if scan.kind == "logsumexp":
        decay, share = _ratio(before, y), _ratio(x, y)
        # This would be 1 if y were not rounded.
        scale = run(Scan("adjoint", scan.axis, scan.reverse), decay, share, resets=resets)
        total = adjoint(decay, chain(g, 1 / scale))
        return (chain(total, share.masked_fill(x == -math.inf, 0)),)
    if scan.kind in ("max", "min"):
        length = y.shape[scan.axis]
        places = torch.arange(length, device=y.device).view(length, *[1] * (y.ndim - 1 - scan.axis))
        repeats = ~is_first & ((y == before) | (y.isnan() & before.isnan()))
        records = torch.where(repeats, length if scan.reverse else -1, places)
        sources = run(Scan("min" if scan.reverse else "max", scan.axis, scan.reverse), records)
        return (torch.zeros_like(y).scatter_add(scan.axis, sources, g),)
    if final_g is not None:
        g = g + shifted(torch.zeros_like(g), scan, 1, final_g)
    x = _conjugate(x)
    total = adjoint(x, g)
    passed, for_initial = total.masked_fill(is_first, 0), None
    if initial is not None:
        first = scan.axis, -1 if scan.reverse and y.shape[scan.axis] else 0, min(y.shape[scan.axis], 1)
        for_initial = chain(passed.narrow(*first), x.narrow(*first)).sum(scan.axis, keepdim=True)
    return chain(passed, _conjugate(before)), total, for_initial


def _exclusive_gradient(run: Run, scan: Scan, x: Tensor, g: Tensor, y: Tensor, resets: Any) -> Tensor:
    """An exclusive scan is the inclusive scan of all but the last element, shifted by one step."""
    nothing, inclusive = torch.zeros_like(x.narrow(scan.axis, 0, 1)), scan._replace(exclusive=False)
    x, g, y = _without(x, scan, False), _without(g, scan, True), _without(y, scan, True)
    if resets is not None:  # no result has a sequence's last element, and y lacks the value there
        resets = resets.expand(
            *resets.shape[: scan.axis], x.shape[scan.axis] + 1, *resets.shape[scan.axis + 1 :]
        )
        stops, resets = _without(resets, scan, True), _without(resets, scan, False)
        x, g = x.masked_fill(stops, 1), g.masked_fill(stops, 0)
        y = run(inclusive, x, resets=resets)
    parts = [gradients(run, inclusive, x, g, y, None, resets)[0], nothing]
    return torch.cat(parts[::-1] if scan.reverse else parts, scan.axis)


def _conjugate(x: Tensor) -> Tensor:
    return x.conj().resolve_conj() if x.is_complex() else x


def _ratio(x: Tensor, y: Tensor) -> Tensor:
    return (x - y).masked_fill((x == y) & x.isinf(), 0).exp()
