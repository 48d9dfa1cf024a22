"""The scans, with the arguments that they have in tritonops.

Each runs along `axis`, or over the flattened array if that is None. With `reverse` it starts at the far
end. With `exclusive` a result leaves out its own element, so the first is the operation's identity.
Where `resets` is true it starts again, and takes nothing from the steps before.
"""

from typing import Any

from frontend._array.atomic import atomic
from frontend._array.conversion import common_device, convert
from frontend._core.array import Array, node_of, wrap
from frontend._core.cell import Cell
from frontend._core.dtypes import BOOL, FLOAT32, FLOAT64, is_half, working_dtype
from frontend._core.node import Node, scalar
from frontend._core.primitive import Primitive
from frontend._core.types import Shape, broadcast_shapes, broadcasts_to, require_same_device
from frontend._ir.elementwise import cast, chain, where
from frontend._ir.promotion import promote
from frontend._ir.scans import CUMMAX, CUMMIN, CUMPROD, CUMSUM, LOGCUMSUMEXP, RECURRENCE, Direction, scan
from frontend._ir.views import broadcast, full, reshape
from frontend._numpy.calls.arguments import as_axis
from frontend._numpy.calls.ufuncs import Operands
from frontend._numpy.math.reductions import accumulated_dtype
from frontend._numpy.math.scans import accumulate, broadcast_resets, scanned


def _cumulative(op: Primitive, x: Any, axis: Any, reverse: bool, exclusive: bool, resets: Any) -> Array:
    def formula(x: Node, axis: int, *resets: Node) -> Node:
        direction = Direction(axis, bool(reverse), bool(exclusive))
        if op in (CUMSUM, CUMPROD):
            return accumulate(op, x, direction, resets=resets)
        if x.dtype.kind == "c":
            raise TypeError(f"{op.name}: takes real numbers, not {x.dtype}")
        x = cast(x, FLOAT64) if op is LOGCUMSUMEXP and not x.type.is_float else x
        return scan(op, direction, x, *resets)

    if resets is None:
        return scanned(op.name, formula, x, axis)
    device = common_device((x, resets))
    x, resets = convert(x, None, device), convert(resets, None, device)
    return scanned(op.name, formula, x, axis, [_checked_resets(op.name, resets, x.shape, x.device)])


def _checked_resets(op: str, resets: Array, shape: Shape, device: str) -> Node:
    """`resets`, checked, with leading axes of 1 up to the rank of `shape`."""
    if resets.dtype != BOOL:
        raise TypeError(f"{op}: resets must be boolean, not {resets.dtype}")
    require_same_device(op, device, resets.device)
    if not broadcasts_to(resets.shape, shape):
        raise ValueError(f"{op}: resets {resets.shape} does not broadcast to {shape}")
    return reshape(node_of(resets), (*[1] * (len(shape) - resets.ndim), *resets.shape))


@atomic
def cumsum(
    x: Any, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False, resets: Any = None
) -> Array:
    """Running sums. Integers become int64 or uint64, as in NumPy."""
    return _cumulative(CUMSUM, x, axis, reverse, exclusive, resets)


@atomic
def cumprod(
    x: Any, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False, resets: Any = None
) -> Array:
    """Running products. The gradient never divides, so it is exact at zeros."""
    return _cumulative(CUMPROD, x, axis, reverse, exclusive, resets)


@atomic
def cummax(
    x: Any, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False, resets: Any = None
) -> Array:
    """Running maxima. Of equal elements, the first scanned gets the gradient."""
    return _cumulative(CUMMAX, x, axis, reverse, exclusive, resets)


@atomic
def cummin(
    x: Any, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False, resets: Any = None
) -> Array:
    """Running minima. Of equal elements, the first scanned gets the gradient."""
    return _cumulative(CUMMIN, x, axis, reverse, exclusive, resets)


@atomic
def logcumsumexp(
    x: Any, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False, resets: Any = None
) -> Array:
    """`log(cumsum(exp(x)))`, free of overflow. Elements that are -inf get gradient 0."""
    return _cumulative(LOGCUMSUMEXP, x, axis, reverse, exclusive, resets)


@atomic
def linear_recurrence(
    a: Any, b: Any, axis: int = 0, *, initial: Any = None, reverse: bool = False, resets: Any = None,
    return_final: bool = False,
) -> Any:  # fmt: skip
    """`h[t] = a[t] * h[t - 1] + b[t]` along `axis`, from `initial` or zero.

    With `reverse`, from `h[t + 1]`. Where `resets` is true, `h[t] = b[t]`. a and b are real or complex and
    broadcast, and `initial` broadcasts to one step of them. `return_final` also gives the last state, which
    for 16-bit floats is float32, as `initial` may be.
    """
    op = "linear_recurrence"
    given = [a, b] if initial is None else [a, b, initial]
    operands = Operands(op, given if resets is None else [*given, resets])
    specs = operands.specs[: len(given)]
    dtype = accumulated_dtype(promote(*specs))
    if specs[2:] == [FLOAT32] and is_half(steps_dtype := promote(*specs[:2])):
        dtype = steps_dtype  # a 16-bit stream goes on from its float32 state
    working = working_dtype(dtype)
    # A number keeps all the digits that the scan has: in bfloat16 a decay of 0.999 would be 1.
    # So do the initial and the final state. Otherwise b sets the dtype that the scan stores.
    stored = (
        dtype if initial is None and not return_final and isinstance(operands.values[1], Array) else working
    )
    a, b, *start = nodes = [
        cast(node_of(value), wanted) if isinstance(value, Array) else scalar(value, wanted, operands.device)
        for value, wanted in zip(operands.values[: len(given)], (working, stored, working))
    ]
    require_same_device(op, *(x.type.device for x in nodes))
    try:
        shape = broadcast_shapes(op, a.shape, b.shape)
    except ValueError:
        raise ValueError(f"{op}: a {a.shape} and b {b.shape} do not broadcast") from None
    axis = as_axis(op, axis, len(shape))
    a, b, direction = broadcast(a, shape), broadcast(b, shape), Direction(axis, bool(reverse))
    step, flags = (*shape[:axis], *shape[axis + 1 :]), []
    if resets is not None:
        resets = convert(operands.values[-1], None, operands.device)
        flags = [broadcast_resets(_checked_resets(op, resets, shape, a.type.device), axis, shape[axis])]
        a = where(flags[0], 0, a)
    if start:
        if not broadcasts_to(start[0].shape, step):
            raise ValueError(f"{op}: initial {start[0].shape} does not fit one step, {step}")
        before = reshape(broadcast(start[0], step), (*shape[:axis], 1, *shape[axis + 1 :]))
        carried = chain(before, a) if a.type.is_float else before * a
        b = where(direction.is_first(b) & ~flags[0] if flags else direction.is_first(b), carried + b, b)
    h = scan(RECURRENCE, direction, a, b, *flags)
    if not return_final:
        return wrap(cast(h, dtype))
    if shape[axis]:
        final = reshape(direction.part(h, shape[axis] - 1, 1), step)
    else:
        final = broadcast(start[0], step) if start else full(h.type.with_shape(step), 0)
    holds = Cell(cast(h, dtype)), Cell(final)  # hold both first, as wrapping one may start a flush
    return tuple([wrap(hold.node) for hold in holds])
