"""Argument checks, shared by the kernels, the reference and frontend."""

from collections.abc import Sequence
from typing import Any

import torch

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
    first = operands[0]
    for name, tensor in zip(NAMES, operands):
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"gru: {name} must be a tensor, not {type(tensor).__name__}")
        if tensor.dtype not in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
            raise TypeError(f"gru: {name} must be floating-point, not {tensor.dtype}")
        if tensor.dtype != first.dtype:
            raise TypeError(f"gru: initial_state is {first.dtype} but {name} is {tensor.dtype}")
        if tensor.device != first.device:
            raise ValueError(f"gru: initial_state is on {first.device} but {name} is on {tensor.device}")
    check_shapes([tuple(tensor.shape) for tensor in operands])
