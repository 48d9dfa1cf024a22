"""The GRU in plain torch, one step at a time. 16-bit floats are computed in float32."""

import torch
from torch import Tensor

from tritonops._gru.arguments import check_tensors, working_dtype


def gru(
    initial_state: Tensor, inp_state: Tensor, inp_update: Tensor, inp_reset: Tensor,
    state_to_state: Tensor, state_to_update: Tensor, state_to_reset: Tensor, *, return_sequence: bool = False,
) -> Tensor:  # fmt: skip
    """See `tritonops.gru`."""
    operands = initial_state, inp_state, inp_update, inp_reset, state_to_state, state_to_update, state_to_reset
    check_tensors(operands)
    h, xs, xu, xr, Ws, Wu, Wr = (tensor.to(working_dtype(tensor.dtype)) for tensor in operands)
    # The sum ties every operand to the result, so that with no steps each still gets its zero gradient.
    h = h.expand(xs.shape[1:]) + sum(tensor[:0].sum() for tensor in (xs, xu, xr, Ws, Wu, Wr))
    states = [h]
    with torch.autocast(h.device.type, enabled=False):
        for x_state, x_update, x_reset in zip(xs.unbind(), xu.unbind(), xr.unbind()):
            r, u = torch.sigmoid(h @ Wr + x_reset), torch.sigmoid(h @ Wu + x_update)
            h = u * torch.tanh((h * r) @ Ws + x_state) + (1 - u) * h
            if return_sequence:
                states.append(h)
    return (torch.stack(states)[1:] if return_sequence else h).to(initial_state.dtype)
