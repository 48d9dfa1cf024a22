"""Check a recurrent network's arguments as far as the host can see them. The kernel checks the rest."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from tritonops.runtime.faults import Messages, fault_error
from tritonops.runtime.operands import Placed

BAD_LENGTH, BAD_BATCH_SIZE, BAD_TOTAL = range(1, 4)
FAULTS: Messages = {
    BAD_LENGTH: (ValueError, "length {value} is negative or exceeds the number of steps"),
    BAD_BATCH_SIZE: (ValueError, "batch size {value} is negative or exceeds the number of sequences"),
    BAD_TOTAL: (ValueError, "batch_sizes add up to {value}, which is not the number of rows of x"),
}
GRU, LSTM = 3, 4  # a cell is known by the number of its gates
OPS = {GRU: "gru_layers", LSTM: "lstm_layers"}


def gates_of(state_weights: Tensor) -> int:
    """GRU or LSTM, from weights of shape (directions, gates * n, n)."""
    return GRU if state_weights.shape[1] == GRU * state_weights.shape[2] else LSTM


class Layer(NamedTuple):
    """The names of one layer's weights, by direction."""

    input_weights: list[str]
    state_weights: list[str]
    biases: list[str]  # the input's and then the state's, or none


@functools.lru_cache(64)
def named_layers(op: str, names: tuple[str, ...]) -> list[Layer]:
    """The layers that a `state_dict` with those keys describes."""
    ways = ["", "_reverse"] if "weight_ih_l0_reverse" in names else [""]
    biased = ["bias_ih", "bias_hh"] if "bias_ih_l0" in names else []

    def of(layer: int, *kinds: str) -> list[str]:
        return [f"{kind}_l{layer}{way}" for kind in kinds for way in ways]

    count = max(1, sum(f"weight_ih_l{layer}" in names for layer in range(len(names))))
    layers = [Layer(of(i, "weight_ih"), of(i, "weight_hh"), of(i, *biased)) for i in range(count)]
    expected = [name for layer in layers for group in layer for name in group]
    if missing := [name for name in expected if name not in names]:
        raise ValueError(f"{op}: weights must have the keys of torch's state_dict, and lack {missing[0]!r}")
    if unknown := [name for name in names if name not in expected]:
        raise ValueError(f"{op}: weights have {unknown[0]!r}, which is no part of {count} such layers")
    return layers


def checked_units(gates: int, layers: Sequence[Layer], weights: dict[str, Tensor], features: int) -> int:
    first = weights["weight_hh_l0"]
    n = first.shape[-1] if first.ndim else 0
    if n == 0:
        raise ValueError(f"{OPS[gates]}: weight_hh_l0 has no units: its shape is {tuple(first.shape)}")
    for layer in layers:
        for names, shape in zip(layer, ((gates * n, features), (gates * n, n), (gates * n,))):
            for name in names:
                if weights[name].shape != shape:
                    raise ValueError(
                        f"{OPS[gates]}: {name} must be {shape} for {features} features and {n} units, "
                        f"got {tuple(weights[name].shape)}"
                    )
        features = n * len(layer.state_weights)
    return n


def check_shape(op: str, name: str, x: Placed, shape: tuple[int, ...], axes: str) -> None:
    if x.shape != shape:
        raise ValueError(f"{op}: {name} must be ({axes}) = {shape}, got {tuple(x.shape)}")


def check_values(op: str, lengths: Placed | None, sizes: Placed | None, steps: int, batch: int) -> None:
    """Check the lengths or batch sizes if they are on the host. When packed, `steps` counts all rows."""
    for kind, values, limit in ((BAD_LENGTH, lengths, steps), (BAD_BATCH_SIZE, sizes, batch)):
        if isinstance(values, np.ndarray) and (bad := values[(values < 0) | (values > limit)]).size:
            raise fault_error(op, FAULTS, kind, bad[0], str(limit))
    if isinstance(sizes, np.ndarray) and sizes.sum() != steps:
        raise fault_error(op, FAULTS, BAD_TOTAL, sizes.sum(), str(steps))
