"""The state of a factored layer, and one step of SGD on it.

    W = V @ U + omega        Q = W' @ W        w_bar = W.sum(0)

The loss's gradient for the outputs O = H @ W' is `G O + gs + Y`, where G = diag(2 gq) and Y holds gA at idx.
In W's update, the first term is a change of U, the second one of omega, and the third one of a few rows of V.
The method is from Vincent, de Brébisson and Bouthillier, "Efficient Exact Gradient Update for training
Deep Networks with Very Large Sparse Targets" (2015).

Only V is large. The rest is float64, so it neither drifts nor depends on TF32 or autocast.
"""

import math
from types import ModuleType

import torch
from numpy.linalg import LinAlgError
from torch import Tensor

from tritonops._factored import stabilisation
from tritonops._factored.arguments import OP, require_outputs
from tritonops.runtime.dtypes import working_dtype

# A step is singular if it scales some direction of U by less than its inputs' rounding can tell from zero.
_SINGULAR = {torch.float32: 5e-7, torch.float64: 1e-12}


class Factors:
    """`probe` (d, 2 d + 2) is [U', omega, Q, w_bar]: all that H is multiplied by. A step makes a new one."""

    def __init__(self, period: int) -> None:
        self._period, self._steps, self._is_torn = period, 0, False

    @torch.inference_mode(False)
    @torch.no_grad()
    def load(self, W: Tensor, kernels: bool) -> None:
        self._V = W.to(working_dtype(W.dtype), copy=True, memory_format=torch.contiguous_format)
        self._kernels = kernels
        d = W.shape[1]
        self._inverse = torch.eye(d, dtype=torch.float64, device=W.device)
        self.probe = self._inverse.new_zeros((d, 2 * d + 2))
        self.probe[:, :d] = self._inverse
        for part in map(Tensor.double, stabilisation.parts(self._V)):
            self.probe[:, d + 1 : -1].addmm_(part.T, part)
            self.probe[:, -1] += part.sum(0)
        if not self.probe.isfinite().all():
            raise ValueError(f"{OP}: W must be finite")

    @property
    def _engine(self) -> ModuleType:
        if self._kernels:
            from tritonops._factored import launchers  # imports Triton, which the references do without

            return launchers
        from tritonops._factored import reference

        return reference

    def rows(self, idx: Tensor, reports: bool) -> Tensor:
        """(m, K, d + 1): the chosen rows of V, each followed by a 1. Times [U; omega] they are those of W.

        Unless it `reports`, a bad index is left for `step` to raise.
        """
        self._require_intact()
        return self._engine.chosen_rows(self._V, idx, reports)

    def dense(self, dtype: torch.dtype) -> Tensor:
        self._require_intact()
        d, W = self._V.shape[1], self._V.new_empty(self._V.shape, dtype=dtype)
        for part, target in zip(stabilisation.parts(self._V), stabilisation.parts(W)):
            target.copy_(torch.addmm(self.probe[:, d], part.double(), self.probe[:, :d].T))
        return W

    @torch.inference_mode(False)
    @torch.no_grad()
    def step(self, H: Tensor, idx: Tensor, gA: Tensor, gq: Tensor, gs: Tensor, rate: float) -> Tensor:
        """Returns the gradient for H. Nothing changes unless the whole step is sound."""
        (D, d), probe, dtype = self._V.shape, self.probe, H.dtype
        H, G, gs = H.double(), 2 * gq.double()[:, None], gs.double()[:, None]
        gA = gA.double().masked_fill(idx < 0, 0)[:, :, None]
        seen = H @ probe

        # YV is Y @ [V, 1], whose last column is the row sums of Y.
        YV = (gA * self._engine.chosen_rows(self._V, idx, False)).sum(1)
        y, YW = YV[:, d:], YV @ probe[:, : d + 1].T
        gH = torch.addcmul(YW, G, seen[:, d + 1 : -1]).addcmul_(gs, probe[:, -1])
        sums = torch.addcmul(y, G, seen[:, -1:]).add_(gs, alpha=D)  # of the outputs' gradient, by rows

        # With gO that gradient, Q changes by -rate (X + X'), where X = H' (gH - rate / 2 gO gO' H).
        GH = G * H
        curvature = H.T @ GH
        gO_gO_H = self._Y_Yt_H(idx, gA, H).addmm_(gH, curvature).addmm_(GH, YW.T @ H)
        gO_gO_H.addmm_(torch.cat([sums, gs], 1), torch.cat([gs, y], 1).T @ H)
        factors = (
            G * seen[:, :d],
            torch.addcmul(gs, G, seen[:, d : d + 1]),
            gH.add(gO_gO_H, alpha=-rate / 2),
            sums,
        )
        change = H.T @ torch.cat(factors, 1)
        change[:, d + 1 : -1] += change[:, d + 1 : -1].T.clone()
        probe = probe.add(change, alpha=-rate)

        # U becomes U (I - rate curvature), and the inverse of that factor is I + growth.
        growth = H.T @ _solved(H, GH, curvature, rate)
        inverse = torch.addmm(self._inverse, growth, self._inverse)
        norms = torch.stack([x.norm() for x in (growth, probe, probe[:, :d], inverse)]).tolist()
        self._require_sound(idx, rate, *norms[:2])

        steps, U, new_parts = self._steps + 1, probe[:, :d].T, None
        drifted = stabilisation.has_drifted(d, *norms[2:])
        if self._period and (steps >= self._period or drifted):
            better, inverse, left, right = stabilisation.correction(U.clone())
            U.copy_(better)
            steps, new_parts = 0, None if right is None else stabilisation.corrected(self._V, left, right)
        terms = gA * (H @ inverse)[:, None]  # with the stabilised inverse, which loses no digits
        for part, values in new_parts or ():
            self._is_torn = True
            part.copy_(values)
        self._add_rows(self._V, idx.clamp(min=0), terms, -rate)
        self.probe, self._inverse, self._steps, self._is_torn = probe, inverse, steps, False
        return gH.to(dtype)

    def _Y_Yt_H(self, idx: Tensor, gA: Tensor, H: Tensor) -> Tensor:
        """Y' H has a row for each distinct index, kept at the first place of that index in sorted order."""
        idx = idx.contiguous()
        places = torch.searchsorted(idx.flatten().sort().values, idx)
        Yt_H = H.new_zeros((idx.numel(), H.shape[1]))
        self._add_rows(Yt_H, places, gA * H[:, None], 1.0)
        return (gA * Yt_H[places]).sum(1)

    def _add_rows(self, table: Tensor, idx: Tensor, rows: Tensor, alpha: float) -> None:
        self._engine.add_outer_products(None, table[None, :, None], None, rows, None, idx, alpha)

    def _require_intact(self) -> None:
        if self._is_torn:
            raise RuntimeError(f"{OP}: the weights were lost when a stabilisation was interrupted")

    def _require_sound(self, idx: Tensor, rate: float, growth: float, probe: float) -> None:
        if not math.isfinite(probe):
            require_outputs(idx.cpu().numpy(), len(self._V))
            raise FloatingPointError(f"{OP}: H or the gradient of the loss is not finite; no step was taken")
        if not growth * _SINGULAR[self._V.dtype] < 1:
            raise LinAlgError(
                f"{OP}: with lr = {rate} this step would make the layer singular, as "
                "2 * lr * H.T @ diag(dloss/dq) @ H has an eigenvalue of 1; no step was taken"
            )


def _solved(H: Tensor, GH: Tensor, curvature: Tensor, rate: float) -> Tensor:
    """`rate GH (I - rate curvature)^-1`, through the smaller of two systems. Not finite if there is none."""
    by_examples = H.shape[0] <= H.shape[1]
    system = (GH @ H.T if by_examples else curvature) * -rate
    system.diagonal().add_(1)
    return torch.linalg.solve_ex(system, rate * GH, left=by_examples).result
