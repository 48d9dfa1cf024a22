"""The state of a factored layer.

    W = V @ U + omega        Q = W' @ W        w_bar = W.sum(0)

The method is from Vincent, de Brébisson and Bouthillier, "Efficient exact gradient update for training deep
networks with very large sparse targets" (2015). Only V is large. The rest is float64, so it neither drifts
nor depends on TF32 or autocast.
"""

import functools
import math
from types import ModuleType

import torch
from numpy.linalg import LinAlgError
from torch import Tensor

from tritonops._factored import reference, stabilisation
from tritonops._factored.arguments import OP, require_outputs
from tritonops._factored.update import Update, add_rows, propose
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.graphs import Replays

# A step is singular if it scales some direction of U by less than its inputs' rounding can tell from zero.
_SINGULAR = {torch.float32: 5e-7, torch.float64: 1e-12}
# A larger step keeps the device busy without a graph, whose memory would stay reserved.
_MOST_ELEMENTS_TO_REPLAY = 2**22


class Factors:
    """`_state` (d, 3 d + 2) is [U', omega, Q, w_bar, inverse of U]. Each step makes a new one."""

    def __init__(self, period: int) -> None:
        self._period, self._steps, self._is_torn, self._replays = period, 0, False, Replays()

    @torch.inference_mode(False)
    @torch.no_grad()
    def load(self, W: Tensor, kernels: bool) -> None:
        self._V = W.to(working_dtype(W.dtype), copy=True, memory_format=torch.contiguous_format)
        self._kernels, d = kernels, W.shape[1]
        identity = torch.eye(d, dtype=torch.float64, device=W.device)
        omega, Q, w_bar = identity.new_zeros((d, 1)), torch.zeros_like(identity), identity.new_zeros((d, 1))
        for part in map(Tensor.double, stabilisation.parts(self._V)):
            Q.addmm_(part.T, part)
            w_bar += part.sum(0)[:, None]
        if not Q.isfinite().all():
            raise ValueError(f"{OP}: W must be finite")
        self._state = torch.cat([identity, omega, Q, w_bar, identity], 1)

    @property
    def device(self) -> torch.device:
        return self._V.device

    @property
    def probe(self) -> Tensor:
        """[U', omega, Q, w_bar]: all that H is multiplied by."""
        return self._state[:, : -len(self._state)]

    def outputs(self, H: Tensor, idx: Tensor, reports: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """A, q and s; and the rows of [V, 1] at idx. Unless it `reports`, a bad index is left for `step`."""
        self._require_intact()
        dtype, H = torch.promote_types(H.dtype, self._V.dtype), H.double()
        return self._engine.outputs(self._V, H, H @ self.probe, idx, dtype, reports)

    def dense(self, dtype: torch.dtype) -> Tensor:
        self._require_intact()
        d, W = self._V.shape[1], self._V.new_empty(self._V.shape, dtype=dtype)
        for part, target in zip(stabilisation.parts(self._V), stabilisation.parts(W)):
            target.copy_(torch.addmm(self._state[:, d], part.double(), self._state[:, :d].T))
        return W

    @torch.inference_mode(False)
    @torch.no_grad()
    def step(self, H: Tensor, idx: Tensor, gA: Tensor, gq: Tensor, gs: Tensor, rate: float) -> Tensor:
        """Returns the gradient for H. Nothing changes unless the whole step is sound."""
        self._require_intact()
        d, update = H.shape[1], self._proposed(H, idx, gA, gq, gs, rate)
        state, for_H, steps = update.state.clone(), update.for_H.clone(), self._steps + 1
        terms = _terms(update, H, state)
        growth, size, *norms = update.norms.tolist()
        self._require_sound(idx, rate, growth, size)

        if self._period and (steps >= self._period or stabilisation.has_drifted(d, *norms)):
            U, inverse, left, right = stabilisation.correction(update.state[:, :d].T, update.state[:, -d:])
            state[:, :d], state[:, -d:], steps = U.T, inverse, 0
            terms = _terms(update, H, state)  # with the stabilised inverse, which loses no digits
            for part, values in () if right is None else stabilisation.corrected(self._V, left, right):
                self._is_torn = True
                part.copy_(values)
        add_rows(self._engine, self._V, update.rows, terms)
        self._state, self._steps, self._is_torn = state, steps, False
        return for_H

    @property
    def _engine(self) -> ModuleType:
        return _launchers() if self._kernels else reference

    def _proposed(self, H: Tensor, idx: Tensor, gA: Tensor, gq: Tensor, gs: Tensor, rate: float) -> Update:
        (D, d), chosen = self._V.shape, self._engine.chosen_rows(self._V, idx)
        function = functools.partial(propose, self._engine, D)
        tensors = self._state, chosen, H, idx, gA, gq, gs, chosen.new_full((), rate)
        # MAGMA's solver cannot be captured.
        if (
            self._kernels
            and H.is_cuda
            and 0 < max(idx.numel(), len(H), d) * d <= _MOST_ELEMENTS_TO_REPLAY
            and "Magma" not in str(torch.backends.cuda.preferred_linalg_library())
        ):
            return self._replays(function, tensors)
        return function(*tensors)

    def _require_intact(self) -> None:
        if self._is_torn:
            raise RuntimeError(f"{OP}: the weights were lost when a stabilisation was interrupted")

    def _require_sound(self, idx: Tensor, rate: float, growth: float, size: float) -> None:
        if not math.isfinite(size):
            require_outputs(idx.cpu().numpy(), len(self._V))
            raise FloatingPointError(f"{OP}: H or the gradient of the loss is not finite; no step was taken")
        if not growth * _SINGULAR[self._V.dtype] < 1:
            raise LinAlgError(
                f"{OP}: with lr = {rate} this step would make the layer singular, as "
                "2 * lr * H.T @ diag(dloss/dq) @ H has an eigenvalue of 1; no step was taken"
            )


def _terms(update: Update, H: Tensor, state: Tensor) -> Tensor:
    return update.weights * (H.double() @ state[:, -len(state) :])[:, None]


@functools.cache
def _launchers() -> ModuleType:
    from tritonops._factored import launchers  # imports Triton, which the references do without

    return launchers
