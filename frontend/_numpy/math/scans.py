"""Running sums and products, under NumPy's names."""

from collections.abc import Callable
from typing import Any

from frontend._array.conversion import convert
from frontend._array.geometry import elementwise_order
from frontend._array.handle import wrap_permuted
from frontend._core.array import Array, node_of, view_of, wrap
from frontend._core.dtypes import BOOL
from frontend._core.node import Node
from frontend._core.primitive import Primitive
from frontend._ir.elementwise import cast, from_parts, imag, real
from frontend._ir.scans import CUMMAX, CUMMIN, CUMPROD, CUMSUM, Direction, Resets, scan
from frontend._ir.structure import concatenate
from frontend._ir.views import broadcast, full, permute, reshape
from frontend._numpy.calls.arguments import as_axis, deliver
from frontend._numpy.math.complex_products import complex_cumprod
from frontend._numpy.math.reductions import accumulated_dtype


def scanned(op: str, formula: Callable[..., Node], a: Any, axis: Any, resets: Resets = ()) -> Array:
    """`formula(x, axis, *resets)` along `axis` or the flattened array, laid out as NumPy would."""
    a = convert(a)
    x = node_of(a)
    if axis is None or not a.shape:
        x, *resets = (reshape(broadcast(y, a.shape), (a.size,)) for y in (x, *resets))
        return wrap(formula(x, as_axis(op, 0 if axis is None else axis, 1), *resets))
    axis = as_axis(op, axis, a.ndim)
    resets = [broadcast_resets(y, axis, a.shape[axis]) for y in resets]
    order = elementwise_order([view_of(a)]) if a._view is not None and a.ndim > 1 else None
    if order is None:
        return wrap(formula(x, axis, *resets))
    x, *resets = (permute(y, order) for y in (x, *resets))
    return wrap_permuted(formula(x, order.index(axis), *resets), order)


def broadcast_resets(resets: Node, axis: int, length: int) -> Node:
    """`resets`, broadcast to have a flag for every step along `axis`."""
    return broadcast(resets, (*resets.shape[:axis], length, *resets.shape[axis + 1 :]))


def accumulate(
    op: Primitive, x: Node, direction: Direction, dtype: Any = None, out: Any = None, resets: Resets = ()
) -> Node:
    """CUMSUM or CUMPROD, in NumPy's dtype."""
    dtype = accumulated_dtype(x.dtype, dtype, out)
    if dtype.kind == "c":  # kernels scan real numbers
        z = cast(x, dtype)
        if op is CUMPROD:
            return complex_cumprod(z, direction, *resets)
        return from_parts(scan(op, direction, real(z), *resets), scan(op, direction, imag(z), *resets))
    if dtype == BOOL:
        op = CUMMAX if op is CUMSUM else CUMMIN
    return scan(op, direction, cast(x, dtype), *resets)


def _running(
    name: str, op: Primitive, a: Any, axis: Any, dtype: Any, out: Any, initial: bool = False
) -> Array:
    def formula(x: Node, axis: int) -> Node:
        running = accumulate(op, x, Direction(axis, False), dtype, out)
        if not initial:
            return running
        start = running.type.with_shape((*x.shape[:axis], 1, *x.shape[axis + 1 :]))
        return concatenate([full(start, op is CUMPROD), running], axis)

    return deliver(name, scanned(name, formula, a, axis), out, casting="unsafe")


def cumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Array:
    """16-bit floats are added in float32. `nn.cumsum` also runs in reverse, or exclusive."""
    return _running("cumsum", CUMSUM, a, axis, dtype, out)


def cumprod(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Array:
    return _running("cumprod", CUMPROD, a, axis, dtype, out)


def _with_axis(op: str, x: Any, axis: int | None) -> Array:
    x = convert(x)
    if axis is None and x.ndim > 1:
        raise ValueError(f"{op}: axis is required for an array of shape {x.shape}")
    return x


def cumulative_sum(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, out: Any = None, include_initial: bool = False
) -> Array:
    return _running(
        "cumulative_sum", CUMSUM, _with_axis("cumulative_sum", x, axis), axis, dtype, out, include_initial
    )


def cumulative_prod(
    x: Any, /, *, axis: int | None = None, dtype: Any = None, out: Any = None, include_initial: bool = False
) -> Array:
    return _running(
        "cumulative_prod", CUMPROD, _with_axis("cumulative_prod", x, axis), axis, dtype, out, include_initial
    )
