"""One step of torch's GRU and LSTM, and its gradient.

Both keep four sums a unit, from which the gates are worked out again: a gate near 1 would lose its distance
from 1 in 16 bits. The LSTM's are i, f, g and o. The GRU's are r, z, and the candidate's two terms.
"""

import triton
import triton.language as tl  # noqa: F401 (the interpreter looks for it)
from triton.language.extra import libdevice

from tritonops._rnn.kernels.skeleton import sigmoid


@triton.jit
def gru_step(sums, h):
    r, z = sigmoid(sums[0]), sigmoid(sums[1])
    return (1 - z) * libdevice.tanh(sums[2] + r * sums[3]) + z * h


@triton.jit
def gru_slopes(sums, h):
    """The new state's derivatives by the four sums and by `h`."""
    r, z = sigmoid(sums[0]), sigmoid(sums[1])
    candidate = libdevice.tanh(sums[2] + r * sums[3])
    inner = (1 - z) * (1 - candidate * candidate)
    return inner * sums[3] * r * (1 - r), (h - candidate) * z * (1 - z), inner, inner * r, z


@triton.jit
def lstm_step(sums, c):
    c = sigmoid(sums[1]) * c + sigmoid(sums[0]) * libdevice.tanh(sums[2])
    return sigmoid(sums[3]) * libdevice.tanh(c), c


@triton.jit
def lstm_slopes(sums, c):
    """The new c's derivatives by the first three sums and by `c`; the new h's by the last and the new c."""
    i, f, g, o = sigmoid(sums[0]), sigmoid(sums[1]), libdevice.tanh(sums[2]), sigmoid(sums[3])
    squashed = libdevice.tanh(f * c + i * g)
    by_sums = g * i * (1 - i), c * f * (1 - f), i * (1 - g * g)
    return by_sums[0], by_sums[1], by_sums[2], f, squashed * o * (1 - o), o * (1 - squashed * squashed)
