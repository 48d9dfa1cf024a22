"""The GRU in plain torch, one step at a time. 16-bit floats are computed in float32."""

from collections.abc import Sequence

import torch
from torch import Tensor

from tritonops.runtime.declaring import Needed
from tritonops.runtime.dtypes import working_dtype


def forward(
    initial: Tensor, xs: Tensor, xu: Tensor, xr: Tensor, Ws: Tensor, Wu: Tensor, Wr: Tensor,
    return_sequence: bool, shared: bool, needed: Needed,
) -> tuple[Tensor, Tensor | None, Tensor | None]:  # fmt: skip
    dtype, keeps = working_dtype(initial.dtype), any(needed[1:])
    inputs, weights = ([x.to(dtype) for x in group] for group in ((xs, xu, xr), (Ws, Wu, Wr)))
    states, gates = [initial.to(dtype).expand(xs.shape[1:])], []
    with torch.autocast(initial.device.type, enabled=False):
        for row in zip(*(x.unbind() for x in inputs)):
            h, *made = _step(states[-1], row, weights)
            states.append(h)
            if keeps:
                gates.append(torch.stack(made))
            elif not return_sequence:
                del states[0]
    result = (torch.stack(states[1:]) if return_sequence else h).to(initial.dtype)
    return (result, torch.stack(states), torch.stack(gates, 1)) if keeps else (result, None, None)


def backward(
    g: Tensor, Ws: Tensor, Wu: Tensor, Wr: Tensor, states: Tensor, gates: Tensor
) -> tuple[Tensor, Tensor]:
    Ws, Wu, Wr = (weight.to(states.dtype).T for weight in (Ws, Wu, Wr))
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
