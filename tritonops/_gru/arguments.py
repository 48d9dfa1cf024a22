"""Argument checks, shared by the kernels, the reference and frontend."""

from collections.abc import Sequence
from typing import Any

from tritonops.runtime.operands import check_alike

NAMES = (
    "initial_state", "inp_state", "inp_update", "inp_reset",
    "state_to_state", "state_to_update", "state_to_reset",
)  # fmt: skip


def check_shapes(shapes: Sequence[tuple[int, ...]]) -> None:
    if len(shapes[1]) != 3:
        raise ValueError(f"gru: inp_state must be (T, B, n), got shape {shapes[1]}")
    steps, batch, n = shapes[1]
    allowed: list[Any] = [[(n,), (batch, n)], *[[(steps, batch, n)]] * 3, *[[(n, n)]] * 3]
    for name, shape, wanted in zip(NAMES, shapes, allowed):
        if shape not in wanted:
            raise ValueError(
                f"gru: {name} must be {' or '.join(map(str, wanted))} for inp_state {shapes[1]}, got {shape}"
            )


def check_tensors(operands: Sequence[Any]) -> None:
    check_alike("gru", dict(zip(NAMES, operands)), resolves_neg=True)
    check_shapes([tuple(tensor.shape) for tensor in operands])
