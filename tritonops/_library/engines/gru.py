"""The launchers of `_gru` as torch ops."""

from collections.abc import Sequence

from torch import Tensor

from tritonops._gru import reference
from tritonops._library.launches import launch_op
from tritonops.runtime.dtypes import working_dtype


def forward(
    initial: Tensor, inputs: Sequence[Tensor], weights: Sequence[Tensor], *keeps: bool
) -> tuple[Tensor, Tensor]:
    return _forward(initial, *inputs, *weights, *keeps)


def backward(g: Tensor, weights: Sequence[Tensor], states: Tensor, gates: Tensor) -> tuple[Tensor, Tensor]:
    return _backward(g, *weights, states, gates)


@launch_op("_gru", reference, lambda engine, h, *rest: engine.forward(h, rest[:3], rest[3:6], *rest[6:]))
def _forward(
    initial: Tensor, xs: Tensor, xu: Tensor, xr: Tensor, Ws: Tensor, Wu: Tensor, Wr: Tensor,
    keeps_states: bool, keeps_gates: bool,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    (steps, *state), dtype = xs.shape, working_dtype(xs.dtype)
    states = xs.new_empty((steps + 1 if keeps_states else 1, *state), dtype=dtype)
    return states, xs.new_empty((4, steps if keeps_gates else 1, *state), dtype=dtype)


@launch_op("_gru", reference, lambda engine, g, *rest: engine.backward(g, rest[:3], *rest[3:]))
def _backward(
    g: Tensor, Ws: Tensor, Wu: Tensor, Wr: Tensor, states: Tensor, gates: Tensor
) -> tuple[Tensor, Tensor]:
    return states.new_empty(states.shape[1:]), states.new_empty((3, *gates.shape[1:]))
