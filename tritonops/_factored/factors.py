"""The state of a factored layer.

    W = V @ U + omega        Q = W' @ W        w_bar = W.sum(0)

The method is from Vincent, de Brébisson and Bouthillier, "Efficient exact gradient update for training deep
networks with very large sparse targets" (2015). Only V is large. The rest is float64, so it neither drifts
nor depends on TF32 or autocast.
"""

import functools
import math
from collections.abc import Iterable
from types import ModuleType

import torch
from numpy.linalg import LinAlgError
from torch import Tensor

from tritonops._factored import stabilisation
from tritonops._factored.arguments import OP, require_outputs
from tritonops._factored.update import Update, prepare_rows, propose
from tritonops.runtime.declaring import engine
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
        self._kernels, self._state = kernels, self._first_state()
        if not self._state.isfinite().all():
            raise ValueError(f"{OP}: W must be finite")

    def _first_state(self) -> Tensor:
        """The state for V = W: U is the identity, and omega is zero."""
        identity = torch.eye(self._V.shape[1], dtype=torch.float64, device=self.device)
        Q, w_bar = torch.zeros_like(identity), torch.zeros_like(identity[:, :1])
        for part in map(Tensor.double, stabilisation.parts(self._V)):
            Q.addmm_(part.T, part)
            w_bar += part.sum(0)[:, None]
        return torch.cat([identity, torch.zeros_like(w_bar), Q, w_bar, identity], 1)

    @property
    def device(self) -> torch.device:
        return self._V.device

    @property
    def probe(self) -> Tensor:
        """[U', omega, Q, w_bar]: all that H is multiplied by."""
        return self._state[:, : -len(self._state)]

    def outputs(
        self, H: Tensor, idx: Tensor, dtype: torch.dtype, reports: bool
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """A, q and s, and the rows of [V, 1] at idx. Without `reports`, a bad index is left for `step`."""
        self._require_intact()
        H = H.double()
        return self._engine.outputs(self._V, H, H @ self.probe, idx, dtype, reports)

    def dense(self, dtype: torch.dtype) -> Tensor:
        self._require_intact()
        d, W = self._V.shape[1], self._V.new_empty(self._V.shape, dtype=dtype)
        parts = stabilisation.unfactorised(self._V, self._state[:, :d].T, self._state[:, d])
        for target, (_, values) in zip(stabilisation.parts(W), parts):
            target.copy_(values)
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

        restarts = False
        parts: Iterable[tuple[Tensor, Tensor]] = ()
        if 0 < self._period <= steps or stabilisation.has_drifted(d, *norms):
            U, omega = update.state[:, :d].T, update.state[:, d]
            better, inverse, left, right, restarts = stabilisation.correction(U, update.state[:, -d:])
            state[:, :d], state[:, -d:], steps = better.T, inverse, 0
            terms = _terms(update, H, state)  # with the stabilised inverse, which loses no digits
            if restarts:
                state[:, d] = 0
                parts = stabilisation.unfactorised(self._V, U, omega)
            elif right is not None:
                parts = stabilisation.corrected(self._V, left, right)
        add_rows = prepare_rows(self._engine, self._V, update.rows, terms)
        self._overwrite(parts)
        add_rows()
        self._state, self._steps, self._is_torn = state, steps, False
        if restarts:
            self._state = self._first_state()
        return for_H

    @property
    def _engine(self) -> ModuleType:
        return engine("tritonops._factored", self._kernels)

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

    def _overwrite(self, parts: Iterable[tuple[Tensor, Tensor]]) -> None:
        for part, values in parts:
            self._is_torn = True
            part.copy_(values)
            del values  # so that each part reuses the memory of the one before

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
