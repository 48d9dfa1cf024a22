"""The launchers of `_probpool` as torch ops."""

from typing import Any

from torch import Tensor

from tritonops._library.launches import launch_op
from tritonops._probpool import reference
from tritonops._probpool.arguments import Problem


def forward(*args: Any) -> tuple[Tensor, ...]:
    return tuple(_forward(*args))


def backward(*args: Any) -> tuple[Tensor | None, Tensor | None]:
    *operands, wanted = args
    return _backward(*operands, *wanted)


@launch_op("_probpool", reference, lambda engine, *args: engine.forward(*args))
def _forward(z: Tensor, top_down: Tensor | None, uniform: Tensor | None, problem: Problem) -> list[Tensor]:
    of_units = (False, True) * (1 if uniform is None else 2)
    return [z.new_empty_strided(*problem.layout(units)) for units in of_units]


@launch_op("_probpool", reference, lambda engine, *args: engine.backward(*args[:-2], args[-2:]))
def _backward(
    z: Tensor, top_down: Tensor | None, gp: Tensor | None, gh: Tensor | None, problem: Problem,
    wants_z: bool, wants_top_down: bool,
) -> tuple[Tensor | None, Tensor | None]:  # fmt: skip
    return (
        z.new_empty_strided(*problem.layout(of_units=True)) if wants_z else None,
        z.new_empty_strided(*problem.layout(of_units=False)) if wants_top_down else None,
    )
