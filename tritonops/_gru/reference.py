"""The GRU in plain torch, one step at a time. 16-bit floats are computed in float32."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tritonops._gru.arguments import check_tensors
from tritonops.runtime.dtypes import working_dtype


def gru(
    initial_state: Tensor, inp_state: Tensor, inp_update: Tensor, inp_reset: Tensor,
    state_to_state: Tensor, state_to_update: Tensor, state_to_reset: Tensor, *, return_sequence: bool = False,
) -> Tensor:  # fmt: skip
    """See `tritonops.gru`."""
    operands = (
        initial_state,
        inp_state,
        inp_update,
        inp_reset,
        state_to_state,
        state_to_update,
        state_to_reset,
    )
    check_tensors(operands)
    h, xs, xu, xr, Ws, Wu, Wr = (tensor.to(working_dtype(tensor.dtype)) for tensor in operands)
    # The sum ties every operand to the result, so that with no steps each still gets its zero gradient.
    h = h.expand(xs.shape[1:]) + sum(tensor[:0].sum() for tensor in (xs, xu, xr, Ws, Wu, Wr))
    states = [h]
    with torch.autocast(h.device.type, enabled=False):
        for row in zip(xs.unbind(), xu.unbind(), xr.unbind()):
            h = _step(h, row, (Ws, Wu, Wr))[0]
            if return_sequence:
                states.append(h)
    return (torch.stack(states)[1:] if return_sequence else h).to(initial_state.dtype)


def forward(
    initial: Tensor,
    inputs: Sequence[Tensor],
    weights: Sequence[Tensor],
    keeps_states: bool,
    keeps_gates: bool,
) -> tuple[Tensor, Tensor]:
    """As `launchers.forward`, for a caller with a tape of its own."""
    dtype, shape = working_dtype(initial.dtype), inputs[0].shape[1:]
    wide = [weight.to(dtype) for weight in weights]
    states = [initial.to(dtype).expand(shape)]
    gates: list[Tensor] = []
    with torch.autocast(initial.device.type, enabled=False):
        for row in zip(*inputs):
            h, *made = _step(states[-1], row, wide)
            states.append(h)
            gates.append(torch.stack(made))
            del states[: 0 if keeps_states else -1], gates[: 0 if keeps_gates else -1]
    return torch.stack(states), torch.stack(gates, 1)


def backward(g: Tensor, weights: Sequence[Tensor], states: Tensor, gates: Tensor) -> tuple[Tensor, Tensor]:
    """As `launchers.backward`."""
    Ws, Wu, Wr = (weight.to(states.dtype).T for weight in weights)
    carried, for_inputs = torch.zeros_like(states[0]) + (g if g.ndim == 2 else 0), torch.empty_like(gates[:3])
    with torch.autocast(g.device.type, enabled=False):
        for t in reversed(range(gates.shape[1])):
            (u, r, c, _), h, total = gates[:, t], states[t], carried + g[t] if g.ndim == 3 else carried
            for_state, for_update = total * u * (1 - c * c), total * (c - h) * u * (1 - u)
            for_gated = for_state @ Ws
            for_reset = for_gated * h * r * (1 - r)
            carried = total * (1 - u) + for_gated * r + for_update @ Wu + for_reset @ Wr
            for_inputs[:, t] = torch.stack([for_state, for_update, for_reset])
    return carried, for_inputs


def _step(h: Tensor, inputs: Sequence[Tensor], weights: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """The next state, and the gates: update, reset, candidate and the reset state."""
    (xs, xu, xr), (Ws, Wu, Wr) = inputs, weights
    r, u = torch.sigmoid(h @ Wr + xr), torch.sigmoid(h @ Wu + xu)
    c = torch.tanh((h * r) @ Ws + xs)
    return u * c + (1 - u) * h, u, r, c, h * r
