"""Cross-correlation and its two gradients as primitives. Each one's derivatives are the other two."""

from collections.abc import Callable
from typing import Any, NamedTuple

from frontend._core.array import Array
from frontend._core.types import Shape
from frontend._families.lookup import implementations
from frontend._numpy import basic
from frontend._numpy.creation.arrays import zeros
from frontend._plugins.primitives import ArraySpec, primitive


class Geometry(NamedTuple):
    """The sizes along the two spatial axes, and the settings that were in force at the call."""

    image: Shape
    kernel: Shape
    output: Shape
    stride: Shape
    padding: Shape
    overhang: Shape  # zeros that the last window reads beyond the padding
    tf32: bool
    deterministic: bool


def _bilinear(
    name: str,
    function: str,
    shape_of: Callable[..., Shape],
    vjp: Callable[..., Any],
    axes: Any = (None, None),
) -> Callable[[Array, Array, Geometry], Array]:
    """Define the op that runs `cudnn.<function>`. `axes` has each operand's batch axis, for `vmap`."""

    def run(ops: Any, first: Any, second: Any, geometry: Geometry) -> Any:
        from frontend._families import cudnn

        return getattr(cudnn, function)(first, second, geometry)

    def batch(inputs: Any, mapped: Any, geometry: Geometry) -> Any:
        from tritonops.runtime.folding import folded

        return folded(basic, lambda *pair: op(*pair, geometry=geometry), mapped, inputs, axes, (0,))

    op: Callable[..., Array] = primitive(
        name,
        type_rule=lambda a, b, geometry: ArraySpec(shape_of(a.shape, b.shape, geometry), a.dtype),
        vjp=lambda g, inputs, output, geometry: vjp(g, *inputs, geometry),
        batch=batch,
        saves_outputs=(),
        **implementations(run),
    )

    def record(first: Array, second: Array, geometry: Geometry) -> Array:
        shape = shape_of(first.shape, second.shape, geometry)
        if 0 in (*first.shape, *second.shape, *shape):
            return zeros(shape, first.dtype, device=first.device)
        return op(first, second, geometry=geometry)

    return record


forward: Callable[[Array, Array, Geometry], Array] = _bilinear(
    "conv2d",
    "forward",
    lambda img, kern, geometry: (img[0], kern[0], *geometry.output),
    lambda g, img, kern, geometry: (grad_input(kern, g, geometry), grad_weight(img, g, geometry)),
    (0, None),
)
grad_input: Callable[[Array, Array, Geometry], Array] = _bilinear(
    "conv2d_grad_input",
    "grad_input",
    lambda kern, topgrad, geometry: (topgrad[0], kern[1], *geometry.image),
    lambda g, kern, topgrad, geometry: (grad_weight(g, topgrad, geometry), forward(g, kern, geometry)),
    (None, 0),
)
grad_weight: Callable[[Array, Array, Geometry], Array] = _bilinear(
    "conv2d_grad_weight",
    "grad_weight",
    lambda img, topgrad, geometry: (topgrad[1], img[1], *geometry.kernel),
    lambda g, img, topgrad, geometry: (grad_input(g, topgrad, geometry), forward(img, g, geometry)),
)
