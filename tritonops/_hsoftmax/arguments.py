"""Check the arguments of the two-level softmax."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from tritonops.runtime.declaring import Library
from tritonops.runtime.operands import (
    Integers,
    checked_rate,
    match_axes,
    require_integer,
    require_overwritable,
    require_within,
)
from tritonops.runtime.tracing import as_size

OP = "h_softmax"
_NAMES = ("x", "W1", "b1", "W2", "b2")
_AXES = (("B", "d"), ("d", "C"), ("C",), ("C", "d", "R"), ("C", "R"))
_SIZES = ("batch_size", "n_outputs", "n_classes", "n_outputs_per_class")


def checked_operands(
    lib: Library, given: Sequence[Tensor], sizes: Sequence[int]
) -> tuple[Sequence[Tensor], int]:
    """Check x, W1, b1, W2 and b2 against the four `sizes`. Returns the five operands, and n_outputs."""
    operands = lib.alike(OP, dict(zip(_NAMES, given)), large="W2")
    shapes = [operand.shape for operand in operands]
    for name, size in zip(_SIZES, sizes):
        require_integer(OP, name, size)
    B, outputs, C, R = map(as_size, sizes)
    d = shapes[0][-1] if shapes[0] else 0
    if tuple(shapes) != ((B, d), (d, C), (C,), (C, d, R), (C, R)):
        sizes_given = ("(batch_size, n_classes, n_outputs_per_class)", (B, C, R), ("B", "C", "R"))
        match_axes(OP, *zip(_NAMES, shapes, _AXES), sizes_given)
    if not 0 < outputs <= C * R:
        raise ValueError(f"{OP}: n_outputs must be from 1 to {C} classes times {R} outputs, got {outputs}")
    return operands, outputs


def checked_target(lib: Library, target: Integers, x: Tensor, outputs: int) -> Tensor:
    placed = lib.integers(OP, "target", target, x)
    if tuple(placed.shape) not in ((x.shape[0],), (x.shape[0], 1)):
        raise ValueError(
            f"{OP}: target {tuple(placed.shape)} does not match x {tuple(x.shape)}; it must be (B,) or (B, 1)"
        )
    if isinstance(placed, np.ndarray):
        require_outputs(placed, outputs)
    return lib.indices(x, placed)


def require_outputs(target: np.ndarray, outputs: int) -> None:
    require_within(OP, "target", target, 0, outputs, "outputs")


def check_step(weights: Sequence[Tensor], target: Integers | None, lr: float) -> float:
    """Returns the rate."""
    if target is None:
        raise TypeError(f"{OP}: a step needs a target")
    for name, tensor in zip(_NAMES[1:], weights):
        require_overwritable(OP, name, tensor)
    return checked_rate(OP, lr)
