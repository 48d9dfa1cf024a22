"""The scans, with the arguments that they have in tritonops.

Each runs along `axis`, or over the flattened array if that is None. With `reverse` it starts at the far
end. With `exclusive` a result leaves out its own element, so the first is the operation's identity.
"""

from typing import Any

from frontend._array.atomic import atomic
from frontend._core.array import Array, node_of, wrap
from frontend._core.dtypes import FLOAT64, working_dtype
from frontend._core.node import Node, scalar
from frontend._core.primitive import Primitive
from frontend._core.types import broadcast_shapes, broadcasts_to, require_same_device
from frontend._ir.elementwise import cast, chain, equal, where
from frontend._ir.promotion import promote
from frontend._ir.scans import CUMMAX, CUMMIN, CUMPROD, CUMSUM, LOGCUMSUMEXP, RECURRENCE, Direction, scan
from frontend._ir.structure import iota
from frontend._ir.views import broadcast, reshape
from frontend._numpy.calls.arguments import as_axis
from frontend._numpy.calls.ufuncs import Operands
from frontend._numpy.math.reductions import accumulated_dtype
from frontend._numpy.math.scans import accumulate, scanned


def _cumulative(op: Primitive, x: Any, axis: Any, reverse: bool, exclusive: bool) -> Array:
    def formula(x: Node, axis: int) -> Node:
        direction = Direction(axis, bool(reverse), bool(exclusive))
        if op in (CUMSUM, CUMPROD):
            return accumulate(op, x, direction)
        if x.dtype.kind == "c":
            raise TypeError(f"{op.name}: takes real numbers, not {x.dtype}")
        return scan(op, direction, cast(x, FLOAT64) if op is LOGCUMSUMEXP and not x.type.is_float else x)

    return scanned(op.name, formula, x, axis)


@atomic
def cumsum(x: Any, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False) -> Array:
    """Running sums. Integers become int64 or uint64, as in NumPy."""
    return _cumulative(CUMSUM, x, axis, reverse, exclusive)


@atomic
def cumprod(x: Any, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False) -> Array:
    """Running products. The gradient never divides, so it is exact at zeros."""
    return _cumulative(CUMPROD, x, axis, reverse, exclusive)


@atomic
def cummax(x: Any, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False) -> Array:
    """Running maxima. Of equal elements, the first scanned gets the gradient."""
    return _cumulative(CUMMAX, x, axis, reverse, exclusive)


@atomic
def cummin(x: Any, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False) -> Array:
    """Running minima. Of equal elements, the first scanned gets the gradient."""
    return _cumulative(CUMMIN, x, axis, reverse, exclusive)


@atomic
def logcumsumexp(x: Any, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False) -> Array:
    """`log(cumsum(exp(x)))`, free of overflow. Elements that are -inf get gradient 0."""
    return _cumulative(LOGCUMSUMEXP, x, axis, reverse, exclusive)


@atomic
def linear_recurrence(a: Any, b: Any, axis: int = 0, *, initial: Any = None, reverse: bool = False) -> Array:
    """`h[t] = a[t] * h[t - 1] + b[t]` along `axis`, from `initial` or zero. With `reverse`, from `h[t + 1]`.

    a and b broadcast, and `initial` broadcasts to one step of them.
    """
    op = "linear_recurrence"
    operands = Operands(op, [a, b] if initial is None else [a, b, initial])
    dtype = accumulated_dtype(promote(*operands.specs))
    if dtype.kind == "c":
        raise TypeError(f"{op}: takes real numbers, not {dtype}; use associative_scan")
    working = working_dtype(dtype)
    # A number keeps all the digits that the scan has: in bfloat16 a decay of 0.999 would be 1.
    # So does a first step with its initial value added. Otherwise b sets the dtype that the scan stores.
    stored = dtype if initial is None and isinstance(operands.values[1], Array) else working
    a, b, *start = nodes = [
        cast(node_of(value), wanted) if isinstance(value, Array) else scalar(value, wanted, operands.device)
        for value, wanted in zip(operands.values, (working, stored, working))
    ]
    require_same_device(op, *(x.type.device for x in nodes))
    try:
        shape = broadcast_shapes(op, a.shape, b.shape)
    except ValueError:
        raise ValueError(f"{op}: a {a.shape} and b {b.shape} do not broadcast") from None
    axis = as_axis(op, axis, len(shape))
    a, b = broadcast(a, shape), broadcast(b, shape)
    if start:
        step = (*shape[:axis], *shape[axis + 1 :])
        if not broadcasts_to(start[0].shape, step):
            raise ValueError(f"{op}: initial {start[0].shape} does not fit one step, {step}")
        before = reshape(broadcast(start[0], step), (*shape[:axis], 1, *shape[axis + 1 :]))
        places = reshape(iota(shape[axis], operands.device), (shape[axis], *[1] * (len(shape) - 1 - axis)))
        carried = chain(before, a) if a.type.is_float else before * a
        b = where(equal(places, shape[axis] - 1 if reverse else 0), carried + b, b)
    return wrap(cast(scan(RECURRENCE, Direction(axis, bool(reverse)), a, b), dtype))
