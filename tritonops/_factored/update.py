"""How one step of SGD changes the small factors. See `factors` for their names.

The loss's gradient for the outputs O = H @ W' is `G O + gs + Y`, where G = diag(2 gq) and Y holds gA at idx.
In W's update, the first term is a change of U, the second one of omega, and the third one of a few rows of V.
"""

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import torch
from torch import Tensor


class Update(NamedTuple):
    state: Tensor
    for_H: Tensor  # the gradient
    rows: Tensor  # the indices of V's rows that change, with 0 for padding
    weights: Tensor  # (m, K, 1): each row gains its weight times `H @ inverse`
    norms: Tensor  # of the step's growth of the inverse, of the new probe, of the new U, and of its inverse


def propose(
    engine: ModuleType, D: int, state: Tensor, chosen: Tensor, H: Tensor, idx: Tensor,
    gA: Tensor, gq: Tensor, gs: Tensor, rate: Tensor,
) -> Update:  # fmt: skip
    """Compute a step with no side effects and no wait for the device. `chosen` is [V, 1] at idx."""
    d, dtype = H.shape[1], H.dtype
    probe, inverse = state[:, :-d], state[:, -d:]
    H, G, gs = H.double(), 2 * gq.double()[:, None], gs.double()[:, None]
    gA = gA.double().masked_fill(idx < 0, 0)[:, :, None]
    Hu, t, Hq, s = (H @ probe).split([d, 1, d, 1], 1)

    YV = (gA * chosen).sum(1)
    y, YW = YV[:, d:], YV @ probe[:, : d + 1].T
    for_H = YW + G * Hq + gs * probe[:, -1]
    sums = y + G * s + D * gs  # of the outputs' gradient, by rows

    # With gO that gradient, Q changes by -rate (X + X'), where X = H' (gH - rate / 2 gO gO' H).
    GH = G * H
    curvature = H.T @ GH
    gO_gO_H = _Y_Yt_H(engine, idx, gA, H) + for_H @ curvature + GH @ (YW.T @ H)
    gO_gO_H += sums * (gs * H).sum(0) + gs * (y * H).sum(0)
    change = H.T @ torch.cat([G * Hu, G * t + gs, for_H - rate / 2 * gO_gO_H, sums], 1)
    change[:, d + 1 : -1] += change[:, d + 1 : -1].T.clone()
    probe = probe - rate * change

    # U becomes U (I - rate curvature), and the inverse of that factor is I + growth.
    growth = H.T @ _solved(H, rate * GH, rate * curvature)
    inverse = inverse + growth @ inverse
    norms = torch.stack([x.norm() for x in (growth, probe, probe[:, :d], inverse)])
    return Update(torch.cat([probe, inverse], 1), for_H.to(dtype), idx.clamp(min=0), -rate * gA, norms)


def prepare_rows(engine: ModuleType, table: Tensor, idx: Tensor, rows: Tensor) -> Callable[[], None]:
    """A function that adds `rows` to `table` at `idx`, and allocates nothing."""
    return engine.prepare_outer_products(table[None, :, None], None, rows, None, idx, 1.0, None)


def _Y_Yt_H(engine: ModuleType, idx: Tensor, gA: Tensor, H: Tensor) -> Tensor:
    """Y' H has a row for each distinct index, kept at the first place of that index in sorted order."""
    idx = idx.contiguous()
    places = torch.searchsorted(idx.flatten().sort().values, idx)
    Yt_H = H.new_zeros((idx.numel(), H.shape[1]))
    prepare_rows(engine, Yt_H, places, gA * H[:, None])()
    return (gA * Yt_H[places]).sum(1)


def _solved(H: Tensor, GH: Tensor, curvature: Tensor) -> Tensor:
    """`GH (I - curvature)^-1`, through the smaller of two systems. Not finite if there is no inverse."""
    by_examples = H.shape[0] <= H.shape[1]
    system = -(GH @ H.T if by_examples else curvature)
    system.diagonal().add_(1)
    return torch.linalg.solve_ex(system, GH, left=by_examples).result
