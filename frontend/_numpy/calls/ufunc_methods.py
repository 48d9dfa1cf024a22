"""`reduce`, `accumulate`, `reduceat`, `outer` and `at` for every ufunc."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._array.conversion import convert, convert_all
from frontend._array.indexing import add_at
from frontend._array.reading import on_host
from frontend._core.array import Array
from frontend._core.dtypes import as_dtype, kind
from frontend._ir import scans
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_axes, as_axis, deliver
from frontend._numpy.calls.axes import as_rows, as_scalar
from frontend._numpy.calls.foreign import deferring, of_numpys_array
from frontend._numpy.calls.ufuncs import Ufunc, ufuncs
from frontend._numpy.indexing.selection import set_flat
from frontend._numpy.math import nans
from frontend._numpy.math.reductions import accumulated_dtype
from frontend._numpy.math.scans import scanned
from frontend._numpy.sorting.ordering import argsort
from frontend._transforms.control.associative import associative_scan
from frontend._transforms.control.scan import scan

__all__ = ["ufunc"]

# The ufuncs that are associative and commutative.
_REORDERABLE = set(
    "add multiply maximum minimum fmax fmin logical_and logical_or logical_xor bitwise_and bitwise_or "
    "bitwise_xor logaddexp logaddexp2 hypot gcd".split()
)
_SCANS = {"maximum": scans.CUMMAX, "minimum": scans.CUMMIN, "logaddexp": scans.LOGCUMSUMEXP}
_EXTREMA: dict[str, Any] = {"maximum": xp.max, "minimum": xp.min, "fmax": nans.nanmax, "fmin": nans.nanmin}
_ATOMIC = {np.dtype(name) for name in "int32 int64 float32 float64 complex64 complex128".split()}


class _IsUfunc(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, np.ufunc) or any(value is known for known in ufuncs.values())


class ufunc(metaclass=_IsUfunc):
    """Only for `isinstance`: our ufuncs are dispatch functions with attributes, which are quicker to call."""


def _operand(f: Ufunc, method: str, array: Any, dtype: Any, out: Any) -> Array:
    """`array` in the dtype in which `f` accumulates."""
    a, name = convert(array), f.__name__
    if (f.nin, f.nout) != (2, 1):
        raise ValueError(f"{name}.{method}: only for functions of two operands with one result")
    if name in ("add", "multiply"):
        return convert(a, accumulated_dtype(a.dtype, dtype, out[0] if isinstance(out, tuple) else out))
    if dtype is not None:
        return convert(a, as_dtype(dtype))
    sample = xp.empty(0, a.dtype, device=a.device)
    kept = f(sample, sample).dtype
    if kept.kind == "b" != a.dtype.kind and not name.startswith("logical"):
        raise TypeError(f"{name}.{method}: not supported for {a.dtype}")
    return convert(a, kept)


def _reduce(
    f: Ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None, keepdims: bool = False,
    initial: Any = None, where: Any = True,
) -> Array:  # fmt: skip
    if out is Ellipsis:
        return _reduce(f, array, axis, dtype, None, keepdims, initial, where)[...]
    a, name = _operand(f, "reduce", array, dtype, out), f.__name__
    op, axis = f"{name}.reduce", None if not a.ndim and axis in (0, -1) else axis
    if name in ("add", "multiply"):
        return (xp.sum if name == "add" else xp.prod)(a, axis, a.dtype, out, keepdims, initial, where)
    if name in _EXTREMA:
        return _EXTREMA[name](a, axis, out, keepdims, initial, where)
    if name in ("logical_and", "logical_or"):
        value = (xp.all if name == "logical_and" else xp.any)(a, axis, keepdims=keepdims, where=where)
        return deliver(op, value if initial is None else f(value, initial), out)
    if name not in _REORDERABLE and len(as_axes(op, axis, a.ndim)) > 1:
        raise ValueError(f"{op}: the order of its operands matters, so it takes one axis at most")
    rows, kept = as_rows(op, a, axis)
    identity: Any = None if f.identity is None else np.asarray(f.identity).astype(a.dtype)
    start = identity if initial is None else initial
    if start is None and (where is not True or not rows.shape[-1]):
        raise ValueError(f"{op}: the operation has no identity, so an empty axis or where needs initial")
    steps = xp.moveaxis(rows, -1, 0)
    mask = xp.moveaxis(as_rows(op, xp.broadcast_to(convert(where, None, a.device), a.shape), axis)[0], -1, 0)
    if start is None:
        value, steps, mask = steps[0], steps[1:], mask[1:]
    else:
        value = xp.full(rows.shape[:-1], start, a.dtype, device=a.device)
    if len(steps) and name in _REORDERABLE:
        value = f(value, _by_halves(f, xp.where(mask, steps, identity)))
    elif name == "subtract":
        value = value - steps.sum(0, a.dtype, where=mask)
    elif len(steps):
        value = scan(lambda x, takes, total: xp.where(takes, f(total, x), total), [steps, mask], value)[-1]
    return deliver(
        op, as_scalar(value.reshape(kept if keepdims else value.shape, copy=True)), out, casting="unsafe"
    )


def _by_halves(f: Ufunc, steps: Array) -> Array:
    while (count := len(steps)) > 1:
        paired = f(steps[: count // 2], steps[count - count // 2 :])
        steps = xp.concatenate([paired, steps[count // 2 : count // 2 + 1]]) if count % 2 else paired
    return steps[0]


def _accumulate(f: Ufunc, array: Any, axis: int = 0, dtype: Any = None, out: Any = None) -> Array:
    a, name = _operand(f, "accumulate", array, dtype, out), f.__name__
    op = f"{name}.accumulate"
    if not a.ndim:
        raise TypeError(f"{op}: needs at least one dimension")
    axis = as_axis(op, axis, a.ndim)
    if name in ("add", "multiply"):
        return (xp.cumsum if name == "add" else xp.cumprod)(a, axis, a.dtype, out)
    if name == "subtract":
        is_first = (
            xp.arange(a.shape[axis], device=a.device).reshape(a.shape[axis], *[1] * (a.ndim - 1 - axis)) == 0
        )
        return xp.cumsum(xp.where(is_first, a, -a), axis, a.dtype, out)
    if name in _SCANS and a.dtype.kind != "c":
        running = scanned(
            op, lambda x, axis: scans.scan(_SCANS[name], scans.Direction(axis, False), x), a, axis
        )
    elif name in _REORDERABLE or a.shape[axis] < 2:
        running = associative_scan(f, a, axis)
    else:
        steps = xp.moveaxis(a, axis, 0)
        running = xp.moveaxis(
            xp.concatenate([steps[:1], scan(lambda x, total: f(total, x), steps[1:], steps[0])]), 0, axis
        )
    return deliver(op, running if name in _SCANS else xp.asarray(running, order="C"), out, casting="unsafe")


def _within_runs(f: Ufunc, steps: Array, begins: Array) -> Array:
    """`accumulate` along the first axis, starting afresh wherever `begins` is true."""
    begins = xp.broadcast_to(begins.reshape(len(steps), *[1] * (steps.ndim - 1)), steps.shape)
    if f.__name__ not in _REORDERABLE:
        return scan(lambda x, fresh, total: xp.where(fresh, x, f(total, x)), [steps, begins], steps[0])

    def combine(a: Any, b: Any) -> tuple[Array, Array]:
        return xp.where(b[1], b[0], f(a[0], b[0])), a[1] | b[1]

    return associative_scan(combine, (steps, begins))[0]


def _reduceat(f: Ufunc, array: Any, indices: Any, axis: int = 0, dtype: Any = None, out: Any = None) -> Array:
    a, op = _operand(f, "reduceat", array, dtype, out), f"{f.__name__}.reduceat"
    steps, starts = xp.moveaxis(a, as_axis(op, axis, a.ndim), 0), np.asarray(on_host(indices), np.int64)
    if ((starts < 0) | (starts >= len(steps))).any():
        raise IndexError(f"{op}: indices must lie in 0 to {len(steps) - 1}")
    lengths = np.maximum(np.diff(starts, append=len(steps)), 1)
    ends = lengths.cumsum()
    within = np.arange(lengths.sum()) - np.repeat(ends - lengths, lengths)
    taken = steps[np.repeat(starts, lengths) + within]
    totals = _within_runs(f, taken, convert(within == 0, None, a.device))[ends - 1] if len(starts) else taken
    return deliver(op, xp.moveaxis(totals, 0, axis).copy(), out, casting="unsafe")


def _outer(f: Ufunc, A: Any, B: Any, /, **kwargs: Any) -> Any:
    if f.nin != 2:
        raise ValueError(f"{f.__name__}.outer: only for functions of two operands")
    A, B = convert_all(A, B)
    return f(A.reshape(A.shape + (1,) * B.ndim), B, **kwargs)


def _at(f: Ufunc, a: Array, indices: Any, b: Any = None, /) -> None:
    name = f.__name__
    if not isinstance(a, Array):
        raise TypeError(f"{name}.at: the first operand must be an array, not {type(a).__name__}")
    if f.nout != 1 or (b is None) != (f.nin == 1):
        raise ValueError(f"{name}.at: needs a function with one result, and b exactly if it has two operands")
    b = b if b is None or type(b) in (int, float, complex) else convert(b, None, a.device)
    sample = xp.empty(0, a.dtype, device=a.device)
    made = a.dtype if b is None else f(sample, sample.astype(xp.result_type(a, b))).dtype
    # Whether repeated indices may be combined before the cast. A sum wraps the same in any order; a maximum
    # does not.
    keeps_kind = made == a.dtype or (kind(made) == kind(a.dtype) and name in ("add", "subtract"))
    if name in ("add", "subtract") and a.dtype in _ATOMIC and keeps_kind:
        change = convert(b, a.dtype, a.device)
        return add_at(a, indices, change if name == "add" else -change)

    places = xp.arange(a.size, device=a.device).reshape(a.shape)[indices]
    others = (
        []
        if b is None
        else [xp.broadcast_to(convert(b, xp.result_type(a, b), a.device), places.shape).ravel()]
    )
    if not places.size:
        return None
    order = argsort(places.ravel())
    places, others = places.ravel()[order], [x[order] for x in others]
    begins = xp.concatenate([[True], places[1:] != places[:-1]])
    old = a.flat[places]
    if name in _REORDERABLE and keeps_kind and not name.startswith("logical"):
        new = f(old, _within_runs(f, others[0], begins))
    else:

        def step(fresh: Array, first: Array, *rest: Array) -> Array:
            return f(xp.where(fresh, first, rest[-1]), *rest[:-1]).astype(a.dtype)

        new = scan(step, [begins, old, *others], old[0])
    return set_flat(a, places, new)  # the last of each run wins


def _bind(f: Ufunc) -> None:
    methods: list[Callable[..., Any]] = [_reduce, _accumulate, _reduceat, _outer, _at]
    for method in methods:
        name = method.__name__.lstrip("_")
        theirs, also_if = getattr(getattr(np, f.__name__), name), of_numpys_array if method is _at else None
        bound = deferring(functools.partial(method, f), f"numpy.{f.__name__}.{name}", theirs, also_if)
        bound.__module__, bound.__qualname__ = "frontend", f"{f.__name__}.{name}"
        setattr(f, name, bound)


for _function in ufuncs.values():
    _bind(_function)
