"""The cropper and its derivatives. Its poses are the window's two ends, the centres and the zooms."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tritonops._library import operation
from tritonops.runtime.declaring import Library, Needed, Wanted, refuse_second_derivative
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.folding import folding
from tritonops.runtime.shapes import Shape


def _gradient(lib: Library, g: Tensor, _: None, wanted: Wanted, *args: Any) -> Any:
    *operands, _, cutoff = args
    for_x, for_pose = lib[backward](g, *operands, cutoff, (wanted[0], wanted[3] or wanted[4]))
    return (for_x,) if for_pose is None else (for_x, None, None, for_pose[0], for_pose[1])


def _tangent(lib: Library, moved: Any, _: None, x: Tensor, *args: Any) -> Any:
    total = None if moved[0] is None else lib[forward](moved[0], *args)
    if moved[3] is None and moved[4] is None:
        return total
    a, b, centres, zooms, patch, cutoff = args
    poses = lib.cast(centres, torch.float64), lib.cast(zooms, torch.float64)
    _, by_pose = lib.jvp(lambda *poses: _composed(lib, x, (a, b, *poses), patch, cutoff), poses, moved[3:])
    return by_pose if total is None else total + by_pose


def _composed(lib: Library, x: Any, poses: Sequence[Any], patch: Shape, cutoff: float) -> Any:
    """The patches, as a product with one matrix of weights for each axis."""
    xp, x, count, matrices = lib.xp, lib.cast(x, working_dtype(lib.dtype(x))), len(x), []
    for axis, (size, length) in enumerate(zip(x.shape[2:], patch)):
        wide: list[Any] = [v if v is None else lib.cast(v[:, axis, None, None], torch.float64) for v in poses]
        a, b, centre, zoom = wide
        sigma = 0.5 / xp.where(zoom < 1, zoom, 1)
        if a is None:
            radius = length / (2 * zoom) + cutoff * sigma
            start = xp.clip(centre - radius, 0, size - 1)
            a, b = xp.floor(start), xp.ceil(xp.maximum(centre + radius, start + 1))
        pixels, samples = (xp.arange(float(n), device=x.device) for n in (size, length))
        distances = ((samples - length / 2) / zoom + centre - pixels[:, None]) / sigma
        inside = (a <= pixels[:, None]) & (pixels[:, None] < b)
        matrices.append(xp.where(inside, xp.exp(-0.5 * distances**2) / (math.sqrt(2 * math.pi) * sigma), 0))
        # A weight of zero would not keep out a NaN that lies outside the window.
        x = xp.where(inside.reshape(count, *[1] * (axis + 1), size, *[1] * (len(patch) - 1 - axis)), x, 0)
    for matrix in reversed(matrices):
        rows = x.reshape(count, math.prod(x.shape[1:-1]), x.shape[-1]) @ lib.cast(matrix, lib.dtype(x))
        x = xp.moveaxis(rows.reshape(*x.shape[:-1], matrix.shape[-1]), -1, 2)
    return x


@operation(
    "crop",
    gradient=_gradient,
    reads=dict.fromkeys(("x", "centres", "zooms"), "x a b centres zooms"),
    tangents=_tangent,
    batch=folding([0] * 5, (0,)),
)
def forward(
    x: Tensor, a: Tensor | None, b: Tensor | None, centres: Tensor, zooms: Tensor, patch: Shape, cutoff: float
) -> Tensor:
    return x.new_empty((*x.shape[:2], *patch))


@operation(
    "crop_gradient", gradient=lambda *args: refuse_second_derivative("crop"), batch=folding([0] * 6, (0, 1))
)
def backward(
    g: Tensor, x: Tensor, a: Tensor | None, b: Tensor | None, centres: Tensor, zooms: Tensor, cutoff: float,
    needed: Needed,
) -> tuple[Tensor | None, Tensor | None]:  # fmt: skip
    """The gradient for x, and those for the centres and zooms as one (2, B, k)."""
    for_pose = x.new_empty((2, *centres.shape), dtype=working_dtype(x.dtype)) if needed[1] else None
    return x.new_empty(x.shape) if needed[0] else None, for_pose
