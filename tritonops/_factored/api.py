"""The factored layer on torch tensors."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tritonops._factored import formulas, losses
from tritonops._factored.arguments import OP, check_batch, check_layer, check_step, require_outputs
from tritonops._factored.factors import Factors
from tritonops._factored.losses import Loss
from tritonops.runtime.devices import runs_kernels, upload
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.faults import raise_reported
from tritonops.runtime.gradients import apply, needs_autograd, refused
from tritonops.runtime.operands import Integers, check_alike, index_tensor, placed_integers
from tritonops.runtime.tracing import uncompiled

_TORCH = losses.Library(
    torch.where, torch.log, torch.sqrt, lambda z: torch.logaddexp(z, z.new_zeros(())), Tensor.to
)


class FactoredLayer:
    """The layer `H @ W.T` for W (D, d), trained by exact SGD at a cost that does not depend on D.

    The loss may see a row of outputs only through K chosen ones, its sum of squares and its sum. W is
    copied. Every `stabilize_period` steps, and sooner if it must be, the factors of W are rebalanced,
    which can take a pass over all of them. With None, they are rebalanced only when they must be.
    """

    def __init__(self, W: Tensor, *, stabilize_period: int | None = 10) -> None:
        (W,) = check_alike(OP, {"W": W})
        period = check_layer(W.shape, stabilize_period)
        self.shape, self._dtype, self._kernels = (W.shape[0], W.shape[1]), W.dtype, self._uses_kernels(W)
        self._factors = Factors(period)
        self._factors.load(W, self._kernels)

    @uncompiled
    def __call__(self, H: Tensor, idx: Integers) -> tuple[Tensor, Tensor, Tensor]:
        """For H (m, d): the outputs at idx (m, K), and each row's sum of squares and sum.

        A negative index is padding, and its output is 0. The results have gradients for H.
        """
        return self._outputs(H, self._checked(H, idx), self._result_dtype(H), reports=True)

    @uncompiled
    def step(self, H: Tensor, idx: Integers, loss: Loss, lr: float) -> tuple[Tensor, Tensor]:
        """One step of SGD on the sum of `loss(*layer(H, idx))`. Returns that loss and its gradient for H.

        Both are from before the step, and the gradient has no derivative itself. Train the layers below with
        `H.backward(gradient)` or `loss.sum().backward()`. It waits for the device, and a step that raises
        changes nothing.
        """
        rate, follows = check_step(loss, lr), needs_autograd(H if isinstance(H, Tensor) else None)
        with torch.inference_mode(False), torch.enable_grad():
            indices = self._checked(H, idx)
            dtype = self._result_dtype(H)
            inner_dtype = torch.float64 if losses.needs_float64(loss) else dtype
            outputs = self._outputs(H if follows else H.detach(), indices, inner_dtype, reports=False)
            if not follows:
                for output in outputs:
                    output.requires_grad_()
            value = loss(*map(Tensor.clone, outputs))  # it may write to its arguments
            if not isinstance(value, Tensor) or not value.requires_grad:
                raise TypeError(f"{OP}: loss must return a tensor that is computed from A, q or s")
            # The pass is short, and handing it to autograd's thread would take as long again.
            with torch.autograd.set_multithreading_enabled(False):
                gA, gq, gs = torch.autograd.grad(
                    value, outputs, torch.ones_like(value), retain_graph=follows, materialize_grads=True
                )
        gH = self._factors.step(H.detach(), indices, gA, gq, gs, rate)
        value = value if inner_dtype is dtype else value.to(dtype)
        if not follows:
            return value.detach(), gH
        return value, refused(f"{OP}: the gradient that step returns has no derivative; detach it", gH, value)

    @uncompiled
    def dense(self) -> Tensor:
        """W as it is now, as a new tensor."""
        return self._factors.dense(self._dtype)

    def squared_error(self, idx: Integers, values: Any = 1.0) -> Loss:
        """A `loss` for `step`: the squared distance from a row that holds `values` at idx, and else zeros."""
        return losses.squared_error(_TORCH, self._on_device(idx), self._on_device(values))

    def spherical_softmax(self, idx: Integers, *, eps: float = 1e-3) -> Loss:
        """A `loss` for `step`: `-log((a**2 + eps) / (q + D * eps))`, summed over the outputs a at idx."""
        return losses.spherical_softmax(_TORCH, self._on_device(idx), self.shape[0], eps)

    def z_loss(self, idx: Integers) -> Loss:
        """A `loss` for `step`: `softplus((mean - a) / (std + 1e-12))`, summed over the outputs a at idx."""
        return losses.z_loss(_TORCH, self._on_device(idx), self.shape[0])

    def _uses_kernels(self, W: Tensor) -> bool:
        return runs_kernels(OP, W)

    def _checked(self, H: Tensor, idx: Integers) -> Tensor:
        (H,) = check_alike(OP, {"H": H})
        if H.device != self._factors.device:
            raise ValueError(f"{OP}: W is on {self._factors.device} but H is on {H.device}")
        if H.is_cuda and torch.cuda.is_current_stream_capturing():
            raise RuntimeError(f"{OP}: a CUDA graph cannot hold the layer, as each step moves its factors")
        raise_reported()
        placed = placed_integers(OP, "idx", idx, H, not self._kernels)
        check_batch(self.shape, H.shape, placed.shape)
        if isinstance(placed, np.ndarray):
            require_outputs(placed, self.shape[0])
        return index_tensor(placed, H.device)

    def _result_dtype(self, H: Tensor) -> torch.dtype:
        return working_dtype(torch.promote_types(H.dtype, self._dtype))

    def _outputs(
        self, H: Tensor, idx: Tensor, dtype: torch.dtype, reports: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        if needs_autograd(H):
            return apply(_Outputs, H, idx, self._factors, dtype, reports)
        return self._factors.outputs(H, idx, dtype, reports)[:3]

    def _on_device(self, values: Any) -> Tensor:
        device = self._factors.device
        if isinstance(values, Tensor):
            return values.to(device)
        if type(values) in (int, float):
            return torch.full((), values, dtype=torch.float64, device=device)
        return upload(torch.from_numpy(np.array(values)), device)


class _Outputs(torch.autograd.Function):
    """The layer's outputs on a tape. It saves the chosen rows, so steps may precede the backward pass."""

    @staticmethod
    def forward(
        ctx: Any, H: Tensor, idx: Tensor, factors: Factors, dtype: torch.dtype, reports: bool
    ) -> tuple[Tensor, ...]:
        *results, rows = factors.outputs(H, idx, dtype, reports)
        ctx.save_for_backward(H, rows, factors.probe)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *g: Tensor) -> tuple[Tensor | None, ...]:
        H, rows, probe = ctx.saved_tensors
        return formulas.input_gradient(H.double(), rows, probe, *g).to(H.dtype), None, None, None, None


class ReferenceLayer(FactoredLayer):
    """`tritonops.FactoredLayer` in plain torch."""

    def _uses_kernels(self, W: Tensor) -> bool:
        return False
