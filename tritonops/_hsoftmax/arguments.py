"""Argument checks, shared by the kernels, the reference and frontend."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from tritonops.runtime.operands import (
    Integers,
    check_alike,
    checked_rate,
    index_tensor,
    match_axes,
    placed_integers,
    require_overwritable,
    require_within,
)
from tritonops.runtime.tracing import as_size

OP = "h_softmax"
_NAMES = ("x", "W1", "b1", "W2", "b2")
_AXES = (("B", "d"), ("d", "C"), ("C",), ("C", "d", "R"), ("C", "R"))
_SIZES = ("batch_size", "n_outputs", "n_classes", "n_outputs_per_class")


def check_shapes(shapes: Sequence[Sequence[int]], sizes: Sequence[int]) -> int:
    """`shapes` are those of x, W1, b1, W2 and b2, and `sizes` the four numbers. Returns n_outputs."""
    for name, size in zip(_SIZES, sizes):
        if not hasattr(size, "__index__"):
            raise TypeError(f"{OP}: {name} must be an integer, not {type(size).__name__}")
    B, outputs, C, R = map(as_size, sizes)
    d = shapes[0][-1] if shapes[0] else 0
    if tuple(shapes) != ((B, d), (d, C), (C,), (C, d, R), (C, R)):
        given = ("(batch_size, n_classes, n_outputs_per_class)", (B, C, R), ("B", "C", "R"))
        match_axes(OP, *zip(_NAMES, shapes, _AXES), given)
    if not 0 < outputs <= C * R:
        raise ValueError(f"{OP}: n_outputs must be from 1 to {C} classes times {R} outputs, got {outputs}")
    return outputs


def check_target_shape(target: Sequence[int], x: Sequence[int]) -> None:
    if tuple(target) not in ((x[0],), (x[0], 1)):
        raise ValueError(
            f"{OP}: target {tuple(target)} does not match x {tuple(x)}; it must be (B,) or (B, 1)"
        )


def require_outputs(target: np.ndarray, outputs: int) -> None:
    require_within(OP, "target", target, 0, outputs, "outputs")


def check_step(operands: Sequence[Tensor], target: Integers | None, lr: float) -> float:
    """Returns the rate."""
    if target is None:
        raise TypeError(f"{OP}: a step needs a target")
    for name, weights in zip(_NAMES[1:], operands[1:]):
        require_overwritable(OP, name, weights)
    return checked_rate(OP, lr)


def check_tensors(
    operands: Sequence[Tensor], sizes: Sequence[int], target: Integers | None, on_host: bool
) -> tuple[int, Tensor | None]:
    """Returns n_outputs, and the targets on the device."""
    check_alike(OP, dict(zip(_NAMES, operands)))
    x, outputs = operands[0], check_shapes([tensor.shape for tensor in operands], sizes)
    if target is None:
        return outputs, None
    placed = placed_integers(OP, "target", target, x, on_host)
    check_target_shape(placed.shape, x.shape)
    if isinstance(placed, np.ndarray):
        require_outputs(placed, outputs)
    return outputs, index_tensor(placed, x.device)
