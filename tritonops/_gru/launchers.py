"""Allocate and launch for the GRU. Arguments are already checked, and none is empty."""

from typing import Any

import torch
from torch import Tensor

from tritonops._gru.kernels import gru_backward_kernel, gru_forward_kernel
from tritonops._rnn.persistent import launch_persistent
from tritonops._rnn.tiling import Products
from tritonops.runtime.declaring import Needed
from tritonops.runtime.dtypes import working_dtype


def forward(
    initial: Tensor, xs: Tensor, xu: Tensor, xr: Tensor, Ws: Tensor, Wu: Tensor, Wr: Tensor,
    return_sequence: bool, shared: bool, needed: Needed,
) -> tuple[Tensor, Tensor | None, Tensor | None]:  # fmt: skip
    (steps, batch, n), inputs, dtype = xs.shape, (xs, xu, xr), working_dtype(initial.dtype)
    keeps_gates = any(needed[1:])
    keeps_states = return_sequence or keeps_gates
    states = initial.new_empty((steps + 1 if keeps_states else 1, batch, n), dtype=dtype)
    states[0] = initial
    gates = initial.new_empty((4, steps if keeps_gates else 1, batch, n), dtype=dtype)
    pitches = batch * n * keeps_gates, batch * n * keeps_states
    _launch(
        gru_forward_kernel, states, [*inputs, *_stacked([Ws.T, Wu.T, Wr.T], dtype), states, *gates],
        [steps, *pitches, *(stride for x in inputs for stride in x.stride())],
    )  # fmt: skip
    result = (states[1:] if return_sequence else states[-1]).to(initial.dtype, copy=keeps_gates)
    return (result, states, gates) if keeps_gates else (result, None, None)


def backward(
    g: Tensor, Ws: Tensor, Wu: Tensor, Wr: Tensor, states: Tensor, gates: Tensor
) -> tuple[Tensor, Tensor]:
    _, steps, batch, n = gates.shape
    carried = states.new_zeros((batch, n))
    if g.ndim == 2:
        carried.copy_(g)
    for_inputs = states.new_empty((3, steps, batch, n))
    weights, incoming = _stacked([Ws, Wu, Wr], states.dtype), g if g.ndim == 3 else None
    _launch(
        gru_backward_kernel, states, [incoming, *weights, states, *gates[:3], carried, *for_inputs],
        [steps, *(g.stride() if g.ndim == 3 else (0, 0, 0))],
    )  # fmt: skip
    return carried, for_inputs


def _stacked(weights: list[Tensor], dtype: torch.dtype) -> Tensor:
    return torch.stack(weights, out=weights[0].new_empty((3, *weights[0].shape))).to(dtype)


def _launch(kernel: Any, states: Tensor, tensors: list[Any], numbers: list[int]) -> None:
    _, batch, n = states.shape
    launch_persistent(kernel, Products(n, 1, n, matrices=3), states, 1, batch, tensors, numbers)
