"""The factored output layer."""

import weakref
from typing import Any

import numpy as np

from frontend._array.conversion import convert
from frontend._array.reading import refuse_if_watched, settle
from frontend._core.array import Array, node_of, wrap
from frontend._core.dtypes import FLOAT64, working_dtype
from frontend._core.types import require_same_device
from frontend._families import factored
from frontend._ir.autodiff.recording import is_followed
from frontend._ir.control.overrides import Refused, overridden
from frontend._ir.promotion import promote
from frontend._numpy.creation.arrays import zeros
from frontend._numpy.logic import where
from frontend._numpy.math.arithmetic import sqrt
from frontend._numpy.math.transcendental import log, logaddexp
from frontend._transforms.gradients import value_and_grad
from frontend._transforms.tape import stop_gradient
from frontend.nn._operands import float_dtype, indices, uploaded


class FactoredLayer:
    """`tritonops.FactoredLayer` on arrays. Calls take effect at once, however results are read."""

    def __init__(self, W: Any, *, stabilize_period: int | None = 10) -> None:
        from tritonops._factored.arguments import check_layer
        from tritonops._factored.factors import Factors

        W = convert(W)
        refuse_if_watched(W, "FactoredLayer")
        W = stop_gradient(convert(W, float_dtype([W])))
        self._factors = Factors(check_layer(W.shape, stabilize_period))
        self.shape, self._dtype, self._device = W.shape, W.dtype, W.device
        settle(W)
        factored.load(W, factors=weakref.ref(self._factors))

    def __call__(self, H: Any, idx: Any) -> tuple[Array, Array, Array]:
        """For H (m, d): the outputs at idx (m, K), and each row's sum of squares and sum.

        A negative index is padding, and its output is 0. The results have gradients for H.
        """
        H, idx = self._checked(H, idx)
        return self._outputs(H, idx, self._result_dtype(H), reports=True)

    def step(self, H: Any, idx: Any, loss: Any, lr: float) -> tuple[Array, Array]:
        """One step of SGD on the sum of `loss(*layer(H, idx))`. Returns that loss and its gradient for H.

        Both are from before the step, and the gradient has no derivative itself. Train the layers below by
        passing it to their `vjp`, or by taking the step inside `grad`. It waits for the device, and a step
        that raises changes nothing.
        """
        from tritonops._factored.arguments import OP, check_step
        from tritonops._factored.losses import needs_float64

        def checked_loss(*outputs: Array) -> Array:
            value = loss(*outputs)
            if not isinstance(value, Array) or not is_followed(value._cell.node):
                raise TypeError(f"{OP}: loss must return one array that is computed from A, q or s")
            return value

        rate, (H, idx) = check_step(loss, lr), self._checked(H, idx)
        dtype = self._result_dtype(H)
        outputs = self._outputs(H, idx, FLOAT64 if needs_float64(loss) else dtype, reports=False)
        value, gradients = value_and_grad(checked_loss, (0, 1, 2))(*outputs)
        value = value.astype(dtype, copy=False) if needs_float64(loss) else value
        operands = stop_gradient((H, idx, *gradients))
        settle(value, *operands)  # a bad index further down must not reach the weights
        gH = factored.step(*operands, rate, factors=weakref.ref(self._factors))
        if is_followed(node_of(value)):
            refusal = Refused(
                f"{OP}: the gradient that step returns has no derivative; use stop_gradient on it"
            )
            gH = wrap(overridden("factored_gradient", refusal, [node_of(gH)], [node_of(value)])[0])
        return value, gH

    def dense(self) -> Array:
        """W as it is now, as a new array."""
        like = zeros(1, self._dtype, device=self._device)
        return factored.dense(like, factors=weakref.ref(self._factors), shape=self.shape)

    def squared_error(self, idx: Any, values: Any = 1.0) -> Any:
        """A `loss` for `step`: the squared distance from a row that holds `values` at idx, and else zeros."""
        from tritonops._factored import losses

        return losses.squared_error(_library(), self._on_device(idx), self._on_device(values))

    def spherical_softmax(self, idx: Any, *, eps: float = 1e-3) -> Any:
        """A `loss` for `step`: `-log((a**2 + eps) / (q + D * eps))`, summed over the outputs a at idx."""
        from tritonops._factored import losses

        return losses.spherical_softmax(_library(), self._on_device(idx), self.shape[0], eps)

    def z_loss(self, idx: Any) -> Any:
        """A `loss` for `step`: `softplus((mean - a) / (std + 1e-12))`, summed over the outputs a at idx."""
        from tritonops._factored import losses

        return losses.z_loss(_library(), self._on_device(idx), self.shape[0])

    def _on_device(self, values: Any) -> Array:
        return convert(values, None, self._device)

    def _checked(self, H: Any, idx: Any) -> tuple[Array, Array]:
        from tritonops._factored.arguments import OP, check_batch, require_outputs

        H, idx = convert(H, None, self._device), indices(OP, "idx", idx, self._device)
        require_same_device(OP, self._device, H.device)
        check_batch(self.shape, H.shape, idx.shape)
        idx = uploaded(idx, self._device, lambda known: require_outputs(known, self.shape[0]))
        return convert(H, float_dtype([H])), idx

    def _result_dtype(self, H: Array) -> np.dtype:
        return working_dtype(promote(H.dtype, self._dtype))

    def _outputs(self, H: Array, idx: Array, dtype: np.dtype, reports: bool) -> tuple[Array, Array, Array]:
        A, q, s, *_ = factored.outputs(
            H, idx, factors=weakref.ref(self._factors), reports=reports, dtype=dtype
        )
        return A, q, s


def _library() -> Any:
    from tritonops._factored.losses import Library

    return Library(where, log, sqrt, lambda z: logaddexp(z, 0), convert)
