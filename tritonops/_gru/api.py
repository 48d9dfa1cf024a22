"""The public GRU."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from tritonops._gru.operations import forward
from tritonops._library import autocast, public
from tritonops.runtime.declaring import Library

_NAMES = (
    "initial_state", "inp_state", "inp_update", "inp_reset",
    "state_to_state", "state_to_update", "state_to_reset",
)  # fmt: skip


@public(autocast.widest)
def gru(
    lib: Library, initial_state: Tensor, inp_state: Tensor, inp_update: Tensor, inp_reset: Tensor,
    state_to_state: Tensor, state_to_update: Tensor, state_to_reset: Tensor, *, return_sequence: bool = False,
) -> Tensor:  # fmt: skip
    """The final state (B, n) of a gated recurrent unit, or with `return_sequence` every state (T, B, n).

        r = sigmoid(h @ state_to_reset + inp_reset[t])
        u = sigmoid(h @ state_to_update + inp_update[t])
        h = u * tanh((h * r) @ state_to_state + inp_state[t]) + (1 - u) * h

    The inputs (T, B, n) include their projections and biases. `initial_state` is (n,) or (B, n).
    These gates are not those of `torch.nn.GRU`.
    """
    given = initial_state, inp_state, inp_update, inp_reset, state_to_state, state_to_update, state_to_reset
    initial, xs, *rest = operands = lib.alike("gru", dict(zip(_NAMES, given)))
    _check_shapes([tuple(x.shape) for x in operands])
    if 0 in xs.shape:  # the sum ties every operand to the result, so that each still gets its zero gradient
        last = lib.xp.broadcast_to(initial, xs.shape[1:]) + sum(x[:0].sum() for x in operands[1:])
        return xs + last if return_sequence else last
    return lib[forward](initial, xs, *rest, bool(return_sequence), initial.ndim == 1, (True, False, False))[0]


def _check_shapes(shapes: Sequence[tuple[int, ...]]) -> None:
    if len(shapes[1]) != 3:
        raise ValueError(f"gru: inp_state must be (T, B, n), got shape {shapes[1]}")
    steps, batch, n = shapes[1]
    allowed: list[Any] = [[(n,), (batch, n)], *[[(steps, batch, n)]] * 3, *[[(n, n)]] * 3]
    for name, shape, wanted in zip(_NAMES, shapes, allowed):
        if shape not in wanted:
            raise ValueError(
                f"gru: {name} must be {' or '.join(map(str, wanted))} for inp_state {shapes[1]}, got {shape}"
            )
