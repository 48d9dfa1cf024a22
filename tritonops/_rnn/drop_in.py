"""What `nn.GRU` and `nn.LSTM` call: the layers, with torch's forms of input and its types of error."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from tritonops._rnn.api import gru_layers, lstm_layers
from tritonops.runtime.operands import Weights


class Network(NamedTuple):
    mode: str
    features: int
    units: int
    states: int  # layers times directions
    batch_first: bool
    dropout: float


def run_network(network: Network, weights: Weights, input: Any, hx: Any, lengths: Any, resets: Any) -> Any:
    is_lstm = network.mode == "LSTM"
    if is_lstm and hx is not None and (isinstance(hx, Tensor) or len(hx) != 2):
        raise RuntimeError("LSTM: hx must be a pair of tensors, (h, c)")
    states = [] if hx is None else list(hx) if is_lstm else [hx]
    options = {"lengths": lengths, "resets": resets, "dropout": network.dropout}
    run = _packed if isinstance(input, PackedSequence) else _padded
    output, finals = run(network, lstm_layers if is_lstm else gru_layers, weights, input, states, options)
    return output, tuple(finals) if is_lstm else finals[0]


def _padded(
    network: Network, layers: Any, weights: Weights, x: Tensor, states: list[Tensor], options: Any
) -> Any:
    if x.dim() not in (2, 3):
        raise ValueError(f"{network.mode}: input must have 2 or 3 dimensions, got {x.dim()}")
    is_batched = x.dim() == 3
    steps_axis = 1 if network.batch_first and is_batched else 0
    _check(network, weights, x, states, (x.shape[1 - steps_axis],) if is_batched else ())
    if x.shape[steps_axis] == 0:
        raise RuntimeError(f"{network.mode}: the sequence has no steps")
    if is_batched:
        output, *finals = layers(x, weights, *states, batch_first=network.batch_first, **options)
        return output, finals
    if isinstance(options["resets"], Tensor):
        options["resets"] = options["resets"][:, None]
    output, *finals = layers(x[:, None], weights, *[state[:, None] for state in states], **options)
    return output[:, 0], [state[:, 0] for state in finals]


def _packed(
    network: Network, layers: Any, weights: Weights, x: Any, states: list[Tensor], options: Any
) -> Any:
    data, sizes, order, inverse = x
    if data.dim() != 2:
        raise RuntimeError(f"{network.mode}: packed data must have 2 dimensions, got {data.dim()}")
    batch = int(sizes[0]) if order is None else order.shape[0]
    _check(network, weights, data, states, (batch,))
    if not states:
        states = [data.new_zeros(network.states, batch, network.units)]
    elif order is not None:
        states = [state.index_select(1, order) for state in states]
    if isinstance(options["resets"], PackedSequence):
        options["resets"] = options["resets"].data
    output, *finals = layers(data, weights, *states, batch_sizes=sizes, **options)
    if inverse is not None:
        finals = [state.index_select(1, inverse) for state in finals]
    return PackedSequence(output, sizes, order, inverse), finals


def _check(
    network: Network, weights: Weights, x: Tensor, states: list[Tensor], batch: tuple[int, ...]
) -> None:
    mode, weight, shape = network.mode, weights["weight_ih_l0"], (network.states, *batch, network.units)
    if x.dtype != weight.dtype and not torch._C._is_any_autocast_enabled():
        raise ValueError(f"{mode}: input is {x.dtype} but the weights are {weight.dtype}")
    if x.shape[-1] != network.features:
        raise RuntimeError(f"{mode}: input has {x.shape[-1]} features, not {network.features}")
    for state in states:
        if state.size() != shape:
            raise RuntimeError(f"{mode}: the state must be {shape}, got {tuple(state.shape)}")
        if state.dtype != x.dtype and not torch._C._is_any_autocast_enabled():
            raise RuntimeError(f"{mode}: input is {x.dtype} but the state is {state.dtype}")
    for other in (weight, *states):
        if other.device != x.device:
            raise RuntimeError(f"{mode}: input is on {x.device} but a weight or state on {other.device}")
