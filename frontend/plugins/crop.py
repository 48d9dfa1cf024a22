"""The cropper as primitives. Their operands end with the centres, the zooms and any given window."""

from typing import Any

from frontend.array.handle import Array
from frontend.graph.dtypes import working_dtype
from frontend.graph.types import Shape
from frontend.plugins.families import engine, implementations, no_second_derivative
from frontend.plugins.primitives import ArraySpec, primitive


def _poses(centres: Any, zooms: Any, start: Any = None, end: Any = None) -> tuple[Any, ...]:
    return start, end, centres, zooms


def _run(ops: Any, x: Any, *poses: Any, patch: Shape, cutoff: float) -> Any:
    return engine(ops, "_crop").forward(x, _poses(*poses), patch, cutoff)


def _run_gradients(ops: Any, g: Any, x: Any, *poses: Any, needed: tuple[bool, ...], cutoff: float) -> Any:
    return engine(ops, "_crop").backward(g, x, _poses(*poses), cutoff, needed)


def _vjp(g: Array, inputs: Any, output: Any, patch: Shape, cutoff: float) -> list[Array | None]:
    for_x, for_pose = _gradients(g, *inputs, cutoff=cutoff)
    return [for_x, for_pose[0], for_pose[1], *[None] * (len(inputs) - 3)]


patches = primitive(
    "crop",
    type_rule=lambda x, *poses, patch, cutoff: ArraySpec((*x.shape[:2], *patch), x.dtype),
    vjp=_vjp,
    saves_outputs=(),
    **implementations(_run),
)

_gradients = primitive(
    "crop_gradient",
    type_rule=lambda g, x, centres, *rest, cutoff: [
        x,
        ArraySpec((2, *centres.shape), working_dtype(x.dtype)),
    ],
    vjp=no_second_derivative("crop"),
    saves_inputs=(),
    saves_outputs=(),
    skips_outputs=True,
    **implementations(_run_gradients),
)
