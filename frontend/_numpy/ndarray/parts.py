"""Views in another dtype: the parts of complex numbers, and the bits of any. They write through."""

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from frontend._array.atomic import atomic
from frontend._array.cells import through_lens
from frontend._array.conversion import convert
from frontend._core import staging
from frontend._core.array import Array, alias, node_of, result, view_of
from frontend._core.dtypes import BOOL, UnsupportedDtype, as_dtype, part_dtype
from frontend._core.node import Node, apply
from frontend._core.primitive import Kind, Primitive, Reverse
from frontend._core.views import View
from frontend._core.views import zeros as zero_node
from frontend._ir import elementwise as ops
from frontend._ir import views
from frontend._ir.autodiff.recording import is_followed
from frontend._ir.reductions import fold
from frontend._ir.structure import iota

_BYTE = np.dtype(np.uint8)


def _refuse(watched: Sequence[bool]) -> NoReturn:
    raise TypeError(
        "a view of a watched value in another dtype would drop its gradient in silence. "
        "Use stop_gradient(x).view(...) if that is meant, or astype."
    )


# The identity. A tape asks an op what to save as it records it, so this op is refused at the call.
_UNWATCHED = Primitive(
    "view", Kind.ELEMENTWISE, lambda params, x: x, lambda params, x: x.copy(), "{0}",
    reverse=Reverse(_refuse, lambda g, call, wanted: ()),
)  # fmt: skip


@atomic
def _part(z: Array, place: int) -> Array:
    take = (ops.real, ops.imag)[place]
    if z._is_scalar:
        return result(take(node_of(z)))

    def put(source: Array, part: Node) -> Node:
        old = node_of(source)
        return ops.from_parts(ops.real(old), part) if place else ops.from_parts(part, ops.imag(old))

    layout = view_of(z)
    strides = tuple(2 * stride for stride in layout.strides)
    return through_lens(
        z, View(layout.shape, strides, 2 * layout.offset + place, layout.writeable), take, put
    )


def real(val: Any) -> Array:
    val = convert(val)
    return _part(val, 0) if val.dtype.kind == "c" else val


def imag(val: Any) -> Array:
    val = convert(val)
    if val.dtype.kind == "c":
        return _part(val, 1)
    nothing = result(zero_node(val._cell.type.with_shape(val.shape)))
    return nothing if val._is_scalar else alias(nothing, view_of(nothing).changed(writeable=False))


def view(self: Array, dtype: Any = None, type: Any = None) -> Array:
    """The same memory, as `dtype`. Only a change between real and complex numbers has a gradient."""
    if dtype is Array:
        dtype, type = None, Array
    if type not in (None, Array):
        raise UnsupportedDtype(f"view: arrays cannot be viewed as {type}")
    layout = view_of(self)
    if dtype is None or as_dtype(dtype) == self.dtype:
        return alias(self, layout)
    old, new = self.dtype, as_dtype(dtype)
    shape, strides = layout.shape, layout.strides
    if old.itemsize != new.itemsize:
        if not shape or (shape[-1] > 1 and strides[-1] != 1) or shape[-1] * old.itemsize % new.itemsize:
            raise ValueError(
                f"view: to change from {old} to {new}, the last axis must be contiguous and hold a whole "
                f"number of the new elements; the shape is {shape}"
            )
        shape = (*shape[:-1], shape[-1] * old.itemsize // new.itemsize)
        strides = (*(stride * old.itemsize // new.itemsize for stride in strides[:-1]), 1)
    seen = View(shape, strides, layout.offset * old.itemsize // new.itemsize, layout.writeable)
    other = through_lens(
        self, seen, lambda x: _reinterpreted(x, new, shape), lambda _, x: _reinterpreted(x, old, layout.shape)
    )
    other._is_scalar = self._is_scalar
    return other


def _reinterpreted(x: Node, dtype: np.dtype, shape: tuple[int, ...]) -> Node:
    if ops.is_complex(x):
        column = views.reshape(x, (x.type.size, 1))
        x = ops.where(ops.equal(iota(2, x.type.device), 0), ops.real(column), ops.imag(column))
    if x.dtype != part_dtype(dtype):
        x = _with_bits_of(x, part_dtype(dtype))
    if dtype.kind == "c":
        pairs = views.reshape(x, (math.prod(shape), 2))
        x = ops.from_parts(*(views.view(pairs, [views.axis_slice(2, 1, place, 1)]) for place in (0, 1)))
    return views.reshape(x, shape)


def _with_bits_of(x: Node, dtype: np.dtype) -> Node:
    """The bits of `x` as `dtype`, in little-endian order, which every supported machine has."""
    if x.type.is_float and (is_followed(x) or staging.current.get() is not None):
        x = apply(_UNWATCHED, (x,))
    source, target = (np.dtype(f"u{one.itemsize}") for one in (x.dtype, dtype))
    bits = ops.cast(x, _BYTE) if x.dtype == BOOL else ops.bitcast(x, source)
    if source != target:
        narrow, wide = sorted((source, target), key=lambda one: one.itemsize)
        ratio = wide.itemsize // narrow.itemsize
        shifts = ops.cast(iota(ratio, x.type.device) * (8 * narrow.itemsize), wide)
        if source == wide:
            bits = ops.cast(ops.right_shift(views.reshape(bits, (x.type.size, 1)), shifts), target)
        else:
            pieces = ops.cast(views.reshape(bits, (x.type.size // ratio, ratio)), target)
            bits = fold(ops.bitwise_or, ops.left_shift(pieces, shifts), (1,))
    return ops.cast(bits, BOOL) if dtype == BOOL else ops.bitcast(bits, dtype)
