"""The public scans.

Each runs along `axis`, or over the flattened tensor if that is None. With `reverse` it starts at the far
end. With `exclusive` a result leaves out its own element, so the first is the operation's identity.
"""

from typing import Any

from torch import Tensor

from tritonops._library import autocast, public
from tritonops._scan.arguments import Scan, check_tensor, checked_axis, recurrence_operands
from tritonops._scan.operations import running, scanned
from tritonops.runtime.declaring import Library
from tritonops.runtime.dtypes import accumulated_dtype
from tritonops.runtime.operands import FLOATS

_KINDS = {"cumsum": "sum", "cumprod": "prod", "cummax": "max", "cummin": "min", "logcumsumexp": "logsumexp"}


@public(autocast.float32)
def cumsum(
    lib: Library, x: Tensor, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False
) -> Tensor:
    """Running sums. Integers become int64 or uint64, as in NumPy."""
    return _cumulative(lib, "cumsum", x, axis, reverse, exclusive)


@public(autocast.float32)
def cumprod(
    lib: Library, x: Tensor, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False
) -> Tensor:
    """Running products. The gradient never divides, so it is exact at zeros."""
    return _cumulative(lib, "cumprod", x, axis, reverse, exclusive)


@public()
def cummax(
    lib: Library, x: Tensor, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False
) -> Tensor:
    """Running maxima, without their indices. Of equal elements, the first scanned gets the gradient."""
    return _cumulative(lib, "cummax", x, axis, reverse, exclusive)


@public()
def cummin(
    lib: Library, x: Tensor, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False
) -> Tensor:
    """Running minima, without their indices. Of equal elements, the first scanned gets the gradient."""
    return _cumulative(lib, "cummin", x, axis, reverse, exclusive)


@public(autocast.float32)
def logcumsumexp(
    lib: Library, x: Tensor, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False
) -> Tensor:
    """`log(cumsum(exp(x)))`, free of overflow. Elements that are -inf get gradient 0."""
    return _cumulative(lib, "logcumsumexp", x, axis, reverse, exclusive)


@public(autocast.float32)
def linear_recurrence(
    lib: Library,
    a: Tensor | float,
    b: Tensor | float,
    axis: int = 0,
    *,
    initial: Tensor | float | None = None,
    reverse: bool = False,
) -> Tensor:
    """`h[t] = a[t] * h[t - 1] + b[t]` along `axis`, from `initial` or zero. With `reverse`, from `h[t + 1]`.

    a and b broadcast, and `initial` broadcasts to one step of them.
    """
    a, b, initial, axis, dtype = recurrence_operands(a, b, axis, initial)
    return lib.cast(scanned(lib, Scan("recurrence", axis, bool(reverse)), a, b, initial), dtype)


def _cumulative(lib: Library, op: str, x: Tensor, axis: Any, reverse: bool, exclusive: bool) -> Tensor:
    check_tensor(op, "x", x)
    if axis is None or x.ndim == 0:
        x = x.reshape(-1)
    axis = 0 if axis is None else checked_axis(op, axis, x.ndim)
    scan = Scan(_KINDS[op], axis, bool(reverse), bool(exclusive))
    if x.dtype in FLOATS:
        return scanned(lib, scan, x.resolve_neg() if x.is_neg() else x)
    if scan.kind == "logsumexp":
        return scanned(lib, scan, x.double())
    dtype = x.dtype if scan.kind in ("max", "min") else accumulated_dtype(x.dtype)
    return lib[running](x.resolve_neg(), None, None, scan, dtype)
