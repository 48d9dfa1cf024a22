"""Stacks of torch's GRU and LSTM layers, as functions of their `state_dict`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tritonops._library import autocast, public
from tritonops._rnn.arguments import GRU, LSTM, OPS, check_shape, check_values, checked_units, named_layers
from tritonops._rnn.operations import forward
from tritonops.runtime.declaring import Library
from tritonops.runtime.operands import Integers, Weights


@public(autocast.lowered, opaque=("rng",))
def gru_layers(
    lib: Library, x: Tensor, weights: Weights, h0: Tensor | None = None, *, lengths: Integers | None = None,
    resets: Tensor | None = None, batch_sizes: Integers | None = None, batch_first: bool = False,
    dropout: float = 0.0, rng: Any = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """`torch.nn.GRU`: the last layer's output (T, B, directions * n) and the final states.

    - `x`: (T, B, features), or (B, T, features) with `batch_first`, like the output and `resets`.
    - `weights`: the module's `state_dict`. Its keys tell the layers, the directions and the biases.
    - `h0`: (layers * directions, B, n), like the final states. By default it is zero.
    - `lengths`: (B,). The padding is never read, and its output is zero.
    - `resets`: (T, B) booleans. A new sequence starts where one is true, from a zero state each way.
    - `batch_sizes`: `x`, the output and `resets` are packed, as the data of a `PackedSequence`.
    - `dropout`: the share of each layer's output, but the last one's, that is dropped.
    - `rng`: the generator for dropout. Tensors have torch's own by default.
    """
    return _run(lib, GRU, x, weights, {"h0": h0}, lengths, resets, batch_sizes, batch_first, dropout, rng)


@public(autocast.lowered, opaque=("rng",))
def lstm_layers(
    lib: Library, x: Tensor, weights: Weights, h0: Tensor | None = None, c0: Tensor | None = None, *,
    lengths: Integers | None = None, resets: Tensor | None = None, batch_sizes: Integers | None = None,
    batch_first: bool = False, dropout: float = 0.0, rng: Any = None,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """`torch.nn.LSTM`: the output, the final states and the final cells. The rest is as in `gru_layers`."""
    initial = {"h0": h0, "c0": c0}
    return _run(lib, LSTM, x, weights, initial, lengths, resets, batch_sizes, batch_first, dropout, rng)


def _run(
    lib: Library, gates: int, x: Tensor, weights: Weights, initial: dict[str, Tensor | None], lengths: Any,
    resets: Any, sizes: Any, batch_first: bool, dropout: float, rng: Any,
) -> Any:  # fmt: skip
    op, xp, is_packed = OPS[gates], lib.xp, sizes is not None
    if not hasattr(weights, "keys"):
        raise TypeError(f"{op}: weights must be a state_dict, not {type(weights).__name__}")
    if not 0 <= dropout <= 1:
        raise ValueError(f"{op}: dropout must be between 0 and 1, got {dropout}")
    layers = named_layers(op, tuple(weights))
    named = {"x": x, **weights, **{name: state for name, state in initial.items() if state is not None}}
    named = dict(zip(named, lib.alike(op, named)))
    x, given = named["x"], [name for name in initial if name in named]
    axes = "rows" if is_packed else "B, T" if batch_first else "T, B"
    if x.ndim != 3 - is_packed:
        raise ValueError(f"{op}: x must be ({axes}, features), got shape {tuple(x.shape)}")
    n, directions = checked_units(gates, layers, named, x.shape[-1]), len(layers[0].state_weights)
    if resets is not None:
        resets = lib.booleans(op, "resets", resets, x)
        check_shape(op, "resets", resets, tuple(x.shape[:-1]), axes)
    if is_packed or batch_first:
        x, resets = _time_first(x, is_packed), None if resets is None else _time_first(resets, is_packed)
    lengths, sizes, batch = _ragged(lib, op, x, lengths, sizes, named[given[0]] if given else None)
    for name in given:
        check_shape(op, name, named[name], (len(layers) * directions, batch, n), "layers * directions, B, n")

    if lengths is not None:  # or a NaN in the padding would reach the weights' gradient
        x = xp.where((lib.arange(x.shape[0], x)[:, None] < lengths)[..., None], x, 0)
    if given:
        first = [named[name] if name in given else xp.zeros_like(named[given[0]]) for name in initial]
        states = _joined(xp, first)
    finals: list[Tensor] = []
    for place, layer in enumerate(layers):
        if place and dropout:
            x = _dropped(lib, op, x, dropout, rng)
        inward, recurrent, biases = (_joined(xp, [named[name] for name in names]) for names in layer)
        rows = x.reshape(x.shape[0] * x.shape[1], x.shape[2])
        projected = lib.product(rows, inward.reshape(directions * gates * n, x.shape[2]).T)
        x, final = lib[forward](
            projected.reshape(*x.shape[:2], directions, gates * n), recurrent, biases,
            states[:, place * directions : (place + 1) * directions] if given else None,
            lengths, sizes, resets, batch, (True, True, False, False, False),
        )  # fmt: skip
        finals.append(final)
    output = x[:, 0] if is_packed else x.swapaxes(0, 1) if batch_first else x
    return output, *[xp.concatenate([final[kind] for final in finals]) for kind in range(len(initial))]


def _time_first(x: Tensor, is_packed: bool) -> Tensor:
    return x[:, None] if is_packed else x.swapaxes(0, 1)


def _ragged(lib: Library, op: str, x: Tensor, lengths: Any, sizes: Any, state: Tensor | None) -> Any:
    """The lengths and the batch sizes on the device of `x`, and the number of sequences."""
    steps, batch = x.shape[:2]
    if lengths is not None:
        if sizes is not None:
            raise ValueError(f"{op}: give lengths or batch_sizes, not both")
        lengths = lib.integers(op, "lengths", lengths, x)
        check_shape(op, "lengths", lengths, (batch,), "B,")
    if sizes is not None:
        sizes = lib.integers(op, "batch_sizes", sizes, x)
        if sizes.ndim != 1 or (steps and not sizes.shape[0]):
            raise ValueError(f"{op}: batch_sizes must be (T,), got shape {tuple(sizes.shape)}")
        if state is not None and state.ndim == 3:
            batch = state.shape[1]
        elif isinstance(sizes, np.ndarray):
            batch = int(sizes.max(initial=0))
        elif state is None:
            raise ValueError(f"{op}: batch_sizes that the host cannot read need h0, for the batch's size")
    check_values(op, lengths, sizes, steps, batch)
    return *[y if y is None else lib.indices(x, y) for y in (lengths, sizes)], batch


def _joined(xp: Any, parts: list[Tensor]) -> Any:
    return None if not parts else parts[0][None] if len(parts) == 1 else xp.stack(parts)


def _dropped(lib: Library, op: str, x: Tensor, share: float, rng: Any) -> Tensor:
    if rng is None and not lib.is_lazy:
        return torch.dropout(x, share, train=True)
    kept = lib.uniform(op, rng, tuple(x.shape), x) >= share
    return lib.xp.where(kept, x * (1 / (1 - share) if share < 1 else 0), 0)
