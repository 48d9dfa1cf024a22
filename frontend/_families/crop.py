"""The cropper as primitives. Their operands end with the centres, the zooms and any given window."""

import math
from collections.abc import Callable
from typing import Any

from frontend._core.array import Array
from frontend._core.dtypes import FLOAT64, working_dtype
from frontend._core.types import Shape
from frontend._families.folding import folded
from frontend._families.lookup import engine, implementations, no_second_derivative
from frontend._numpy.creation.arrays import arange
from frontend._numpy.logic import clip, where
from frontend._numpy.manipulation.shaping import moveaxis
from frontend._numpy.math.arithmetic import ceil, floor, maximum
from frontend._numpy.math.transcendental import exp
from frontend._plugins.primitives import ArraySpec, primitive
from frontend._transforms.gradients import jvp


def _poses(centres: Any, zooms: Any, start: Any = None, end: Any = None) -> tuple[Any, ...]:
    return start, end, centres, zooms


def _run(ops: Any, x: Any, *poses: Any, patch: Shape, cutoff: float) -> Any:
    return engine(ops, "_crop").forward(x, _poses(*poses), patch, cutoff)


def _run_gradients(ops: Any, g: Any, x: Any, *poses: Any, needed: tuple[bool, ...], cutoff: float) -> Any:
    return engine(ops, "_crop").backward(g, x, _poses(*poses), cutoff, needed)


def _vjp(g: Array, inputs: Any, output: Any, patch: Shape, cutoff: float) -> list[Array | None]:
    for_x, for_pose = _gradients(g, *inputs, cutoff=cutoff)
    return [for_x, for_pose[0], for_pose[1], *[None] * (len(inputs) - 3)]


def _composed(x: Array, centres: Array, zooms: Array, window: Any, patch: Shape, cutoff: float) -> Array:
    """The patches, as a product with one matrix of weights for each axis."""
    x, count = x.astype(working_dtype(x.dtype)), len(x)
    matrices = []
    for axis, (size, length) in enumerate(zip(x.shape[2:], patch)):
        centre, zoom, *ends = (
            pose[:, axis, None, None].astype(FLOAT64) for pose in (centres, zooms, *window)
        )
        sigma = 0.5 / where(zoom < 1, zoom, 1)
        if not ends:
            radius = length / (2 * zoom) + cutoff * sigma
            start = clip(centre - radius, 0, size - 1)
            ends = [floor(start), ceil(maximum(centre + radius, start + 1))]
        pixels, samples = (arange(n, dtype=FLOAT64, device=x.device) for n in (size, length))
        distances = ((samples - length / 2) / zoom + centre - pixels[:, None]) / sigma
        inside = (ends[0] <= pixels[:, None]) & (pixels[:, None] < ends[1])
        matrices.append(where(inside, exp(-0.5 * distances**2) / (math.sqrt(2 * math.pi) * sigma), 0))
        # A weight of zero would not keep out a NaN that lies outside the window.
        x = where(inside.reshape(count, *[1] * (axis + 1), size, *[1] * (len(patch) - 1 - axis)), x, 0)
    for matrix in reversed(matrices):
        rows = x.reshape(count, math.prod(x.shape[1:-1]), x.shape[-1]) @ matrix.astype(x.dtype)
        x = moveaxis(rows.reshape(*x.shape[:-1], matrix.shape[-1]), -1, 2)
    return x


def _jvp(tangents: Any, inputs: Any, output: Any, patch: Shape, cutoff: float) -> Array | None:
    x, centres, zooms, *window = inputs
    total = None if tangents[0] is None else patches(tangents[0], *inputs[1:], patch=patch, cutoff=cutoff)
    if tangents[1] is None and tangents[2] is None:
        return total
    poses = centres.astype(FLOAT64), zooms.astype(FLOAT64)
    _, moved = jvp(
        lambda *poses: _composed(x, poses[0], poses[1], window, patch, cutoff), poses, tangents[1:3]
    )
    return moved if total is None else total + moved


patches: Callable[..., Array] = primitive(
    "crop",
    type_rule=lambda x, *poses, patch, cutoff: ArraySpec((*x.shape[:2], *patch), x.dtype),
    vjp=_vjp,
    jvp=_jvp,
    batch=lambda inputs, mapped, **static: folded(patches, inputs, mapped, [0] * 5, (0,), **static),
    saves_outputs=(),
    **implementations(_run),
)

_gradients: Callable[..., Any] = primitive(
    "crop_gradient",
    type_rule=lambda g, x, centres, *rest, cutoff: [
        x,
        ArraySpec((2, *centres.shape), working_dtype(x.dtype)),
    ],
    vjp=no_second_derivative("crop"),
    batch=lambda inputs, mapped, **static: folded(_gradients, inputs, mapped, [0] * 6, (0, 1), **static),
    saves_inputs=(),
    saves_outputs=(),
    skips_outputs=True,
    **implementations(_run_gradients),
)
