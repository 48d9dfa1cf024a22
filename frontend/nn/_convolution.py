"""Two-dimensional convolution and its gradients.

`padding`, on each side, is "valid" (none), "full" (k - 1), "half" (k // 2), an integer or a pair. `flip`
reverses the filters, for a true convolution. With `cover_all` the last window may hang over the edge.
"""

from typing import Any

from frontend._array.atomic import atomic
from frontend._array.conversion import convert, convert_all
from frontend._core import settings
from frontend._core.array import Array
from frontend._core.types import Shape
from frontend._families import convolution
from frontend._families.convolution import Geometry
from frontend.nn._operands import PerAxis, float_dtype

_AXES = {
    "img": ("N", "C", "H", "W"),
    "kern": ("F", "C", "kh", "kw"),
    "topgrad": ("N", "F", "Ho", "Wo"),
    "bias": ("F",),
}
_PADDINGS = {"valid": lambda k: 0, "full": lambda k: k - 1, "half": lambda k: k // 2}


@atomic
def conv2d(
    img: Any, kern: Any, bias: Any = None, *, stride: PerAxis = 1, padding: str | PerAxis = "valid",
    flip: bool = False, cover_all: bool = False,
) -> Array:  # fmt: skip
    """Images (N, C, H, W) cross-correlated with filters (F, C, kh, kw), plus a bias (F,): (N, F, Ho, Wo)."""
    op = "conv2d"
    img, kern, *biases = _operands(op, img=img, kern=kern, **({} if bias is None else {"bias": bias}))
    geometry = _geometry(op, img, img.shape[2:], kern.shape[2:], stride, padding, cover_all)
    out = convolution.forward(img, _flipped(kern, flip), geometry)
    return out + biases[0][:, None, None] if biases else out


@atomic
def conv2d_grad_input(
    kern: Any, topgrad: Any, shape: PerAxis | None = None, *, stride: PerAxis = 1,
    padding: str | PerAxis = "valid", flip: bool = False, cover_all: bool = False,
) -> Array:  # fmt: skip
    """The gradient of `conv2d` for images of `shape` (H, W): a transposed convolution.

    `shape` may be left out if the stride is 1.
    """
    op = "conv2d_grad_input"
    kern, topgrad = _operands(op, kern=kern, topgrad=topgrad)
    kernel = kern.shape[2:]
    if shape is None:
        _require_unit_stride(op, stride)
        axes = zip(topgrad.shape[2:], kernel, _padding(op, padding, kernel))
        shape = [size + k - 1 - 2 * pad for size, k, pad in axes]
        _require_possible(op, shape, 0, f"kern {kern.shape}", topgrad, padding)
    geometry = _geometry(op, kern, _pair(op, "shape", shape, 0), kernel, stride, padding, cover_all, topgrad)
    return convolution.grad_input(_flipped(kern, flip), topgrad, geometry)


@atomic
def conv2d_grad_weight(
    img: Any, topgrad: Any, shape: PerAxis | None = None, *, stride: PerAxis = 1,
    padding: str | PerAxis = "valid", flip: bool = False, cover_all: bool = False,
) -> Array:  # fmt: skip
    """The gradient of `conv2d` for filters of `shape` (kh, kw).

    `shape` may be left out if the stride is 1 and the padding is not "half".
    """
    op = "conv2d_grad_weight"
    img, topgrad = _operands(op, img=img, topgrad=topgrad)
    if shape is None:
        _require_unit_stride(op, stride)
        shape = _implied_kernel(op, img.shape[2:], topgrad.shape[2:], padding)
        _require_possible(op, shape, 1, f"img {img.shape}", topgrad, padding)
    geometry = _geometry(
        op, img, img.shape[2:], _pair(op, "shape", shape, 1), stride, padding, cover_all, topgrad
    )
    gradient = convolution.grad_weight(img, topgrad, geometry)
    return _flipped(gradient, flip).copy() if flip else gradient


def _operands(op: str, **named: Any) -> list[Array]:
    from tritonops.runtime.operands import match_axes

    arrays = convert_all(*named.values())
    match_axes(op, *((name, array.shape, _AXES[name]) for name, array in zip(named, arrays)))
    dtype = float_dtype(arrays)
    return [convert(array, dtype) for array in arrays]


def _flipped(kern: Array, flip: bool) -> Array:
    return kern[:, :, ::-1, ::-1] if flip else kern


def _pair(op: str, name: str, value: Any, least: int) -> Shape:
    from tritonops.runtime.shapes import per_axis

    pair = per_axis(op, name, value, 2)
    if min(pair) < least:
        raise ValueError(f"{op}: {name} must be at least {least}, got {pair}")
    return pair


def _padding(op: str, padding: Any, kernel: Shape) -> Shape:
    if not isinstance(padding, str):
        return _pair(op, "padding", padding, 0)
    if padding not in _PADDINGS:
        raise ValueError(f"{op}: padding must be 'valid', 'full', 'half' or integers, got {padding!r}")
    return tuple(map(_PADDINGS[padding], kernel))


def _require_unit_stride(op: str, stride: Any) -> None:
    if _pair(op, "stride", stride, 1) != (1, 1):
        raise ValueError(f"{op}: with stride {stride} several sizes give this topgrad, so shape is required")


def _require_possible(
    op: str, shape: list[int], least: int, other: str, topgrad: Array, padding: Any
) -> None:
    if min(shape) < least:
        raise ValueError(f"{op}: no size fits {other} and topgrad {topgrad.shape} with padding {padding!r}")


def _implied_kernel(op: str, image: Shape, output: Shape, padding: Any) -> list[int]:
    name = padding if isinstance(padding, str) else None
    if name == "half":
        raise ValueError(f"{op}: with 'half' padding several sizes give this topgrad, so shape is required")
    if name == "full":
        return [out - size + 1 for size, out in zip(image, output)]
    return [size + 2 * pad - out + 1 for size, out, pad in zip(image, output, _padding(op, padding, image))]


def _geometry(
    op: str, like: Array, image: Shape, kernel: Shape, stride: Any, padding: Any, cover_all: bool,
    topgrad: Array | None = None,
) -> Geometry:  # fmt: skip
    kernel, stride = _pair(op, "the filters' size", kernel, 1), _pair(op, "stride", stride, 1)
    padding = _padding(op, padding, kernel)
    room = [size + 2 * pad - k for size, pad, k in zip(image, padding, kernel)]
    if min(room) < 0:
        raise ValueError(f"{op}: the filters {kernel} are larger than the image {image} padded by {padding}")
    overhang = tuple(-spare % step if cover_all else 0 for spare, step in zip(room, stride))
    output = tuple((spare + more) // step + 1 for spare, more, step in zip(room, overhang, stride))
    if topgrad is not None and topgrad.shape[2:] != output:
        raise ValueError(
            f"{op}: images of {image} and filters of {kernel}, with stride {stride} and padding {padding}, "
            f"give {output}, but topgrad is {topgrad.shape}"
        )
    tf32 = settings.current().tf32 and like.device.startswith("cuda")
    return Geometry(image, kernel, output, stride, padding, overhang, tf32, settings.is_deterministic())
