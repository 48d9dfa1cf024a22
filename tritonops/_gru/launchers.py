"""Allocate and launch for the GRU. Arguments are already checked, and none is empty."""

from typing import Any

import torch
from torch import Tensor

from tritonops._gru.kernels import gru_backward_kernel, gru_forward_kernel
from tritonops._gru.tiling import Tiling, gru_tiling
from tritonops.runtime.declaring import Needed
from tritonops.runtime.devices import ceil_div, multiprocessors
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.launcher import launch

_COUNTER_SPACING = 16  # int64 to a cache line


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
    tiling = gru_tiling(batch, n, dtype.itemsize, multiprocessors(initial.device))
    pitch = batch * n // tiling.vector
    _launch(
        gru_forward_kernel, tiling, states,
        [*inputs, *(weight.to(dtype).contiguous() for weight in (Ws, Wu, Wr)), states, *gates],
        [steps, batch, n // tiling.vector, pitch * keeps_gates, pitch * keeps_states,
         *(stride for x in inputs for stride in x.stride())],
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
    transposed = torch.stack([Ws.T, Wu.T, Wr.T], out=g.new_empty((3, n, n))).to(states.dtype)
    tiling = gru_tiling(batch, n, states.itemsize, multiprocessors(g.device))
    _launch(
        gru_backward_kernel, tiling, states,
        [g if g.ndim == 3 else None, *transposed, states, *gates[:3], carried, *for_inputs],
        [steps, batch, n // tiling.vector, *(g.stride() if g.ndim == 3 else (0, 0, 0))],
    )  # fmt: skip
    return carried, for_inputs


def _launch(kernel: Any, tiling: Tiling, states: Tensor, tensors: list[Any], numbers: list[int]) -> None:
    _, batch, n = states.shape
    counters = states.new_zeros(ceil_div(batch, tiling.rows) * _COUNTER_SPACING, dtype=torch.int64)
    # Programs wait for each other, so all must be resident. The interpreter has room for one.
    programs = min(tiling.tiles(batch, n), multiprocessors(states.device) if states.is_cuda else 1)
    launch(
        kernel, (programs,), *tensors, counters, *numbers,
        TILING=tiling, num_warps=tiling.warps, num_stages=1, launch_cooperative_grid=True,
    )  # fmt: skip
