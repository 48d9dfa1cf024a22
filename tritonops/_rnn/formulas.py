"""The cells of `kernels.cells`, for tensors and for frontend's arrays. `xp` is the module of either."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from tritonops._rnn.arguments import GRU


def _sigmoid(xp: Any, x: Tensor) -> Tensor:
    return x.sigmoid() if isinstance(x, Tensor) else 1 / (1 + xp.exp(-x))


def sums_of(gates: int, inputs: Tensor, products: Tensor) -> list[Tensor]:
    """The four sums, from the terms of the input and of the state."""
    n = inputs.shape[-1] // gates
    x, y = ([z[..., gate * n : (gate + 1) * n] for gate in range(gates)] for z in (inputs, products))
    return [x[0] + y[0], x[1] + y[1], *((x[2], y[2]) if gates == GRU else (x[2] + y[2], x[3] + y[3]))]


def step(xp: Any, gates: int, sums: Sequence[Tensor], state: Tensor) -> list[Tensor]:
    """The new h, and an LSTM's new c. The `state` is a GRU's h or an LSTM's c."""
    if gates == GRU:
        r, z = _sigmoid(xp, sums[0]), _sigmoid(xp, sums[1])
        return [(1 - z) * xp.tanh(sums[2] + r * sums[3]) + z * state]
    c = _sigmoid(xp, sums[1]) * state + _sigmoid(xp, sums[0]) * xp.tanh(sums[2])
    return [_sigmoid(xp, sums[3]) * xp.tanh(c), c]


def slopes(xp: Any, gates: int, sums: Sequence[Tensor], state: Tensor) -> list[Tensor]:
    """The step's derivatives, in the order of `gru_slopes` and `lstm_slopes` in `kernels.cells`."""
    if gates == GRU:
        r, z = _sigmoid(xp, sums[0]), _sigmoid(xp, sums[1])
        candidate = xp.tanh(sums[2] + r * sums[3])
        inner = (1 - z) * (1 - candidate * candidate)
        return [inner * sums[3] * r * (1 - r), (state - candidate) * z * (1 - z), inner, inner * r, z]
    (i, f, o), g = (_sigmoid(xp, sums[k]) for k in (0, 1, 3)), xp.tanh(sums[2])
    squashed = xp.tanh(f * state + i * g)
    of_c = [g * i * (1 - i), state * f * (1 - f), i * (1 - g * g), f]
    return [*of_c, squashed * o * (1 - o), o * (1 - squashed * squashed)]
