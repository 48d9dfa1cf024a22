"""The launchers of `_crop` as torch ops."""

from typing import Any

import torch
from torch import Tensor

from tritonops._crop import reference
from tritonops._crop.reference import Poses
from tritonops._library.launches import launch_op
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.shapes import Shape


def forward(x: Tensor, poses: Poses, patch: Shape, cutoff: float) -> Tensor:
    return _forward(x, patch, cutoff, *poses)


def backward(g: Tensor, x: Tensor, poses: Poses, cutoff: float, wanted: tuple[bool, ...]) -> Any:
    return _backward(g, x, cutoff, *wanted, *poses)


@launch_op(
    "_crop", reference, lambda engine, x, patch, cutoff, *poses: engine.forward(x, poses, patch, cutoff)
)
def _forward(
    x: Tensor, patch: Shape, cutoff: float, a: Tensor | None, b: Tensor | None, centres: Tensor, zooms: Tensor
) -> Tensor:
    return x.new_empty((*x.shape[:2], *patch))


def _run_backward(engine: Any, g: Tensor, x: Tensor, cutoff: float, *rest: Any) -> Any:
    # The reference differentiates its forward pass, but inside an op torch has switched autograd off.
    with torch._C._SetExcludeDispatchKeyGuard(torch.DispatchKey.AutogradFunctionality, False):
        return engine.backward(g, x, rest[2:], cutoff, rest[:2])


@launch_op("_crop", reference, _run_backward)
def _backward(
    g: Tensor, x: Tensor, cutoff: float, wants_x: bool, wants_pose: bool,
    a: Tensor | None, b: Tensor | None, centres: Tensor, zooms: Tensor,
) -> tuple[Tensor | None, Tensor | None]:  # fmt: skip
    for_pose = x.new_empty((2, *centres.shape), dtype=working_dtype(x.dtype)) if wants_pose else None
    return x.new_empty(x.shape) if wants_x else None, for_pose
