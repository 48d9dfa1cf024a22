"""The public scans.

Each runs along `axis`, or over the flattened tensor if that is None. With `reverse` it starts at the far
end. With `exclusive` a result leaves out its own element, so the first is the operation's identity.
"""

from torch import Tensor

from tritonops._scan import reference
from tritonops._scan.functions import cumulative, recurrence
from tritonops.runtime.families import engine_chooser

_engine_for = engine_chooser("_scan", reference)


def cumsum(x: Tensor, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False) -> Tensor:
    """Running sums. Integers become int64 or uint64, as in NumPy."""
    return cumulative(_engine_for("cumsum", x), "cumsum", x, axis, reverse, exclusive)


def cumprod(x: Tensor, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False) -> Tensor:
    """Running products. The gradient never divides, so it is exact at zeros."""
    return cumulative(_engine_for("cumprod", x), "cumprod", x, axis, reverse, exclusive)


def cummax(x: Tensor, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False) -> Tensor:
    """Running maxima, without their indices. Of equal elements, the first scanned gets the gradient."""
    return cumulative(_engine_for("cummax", x), "cummax", x, axis, reverse, exclusive)


def cummin(x: Tensor, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False) -> Tensor:
    """Running minima, without their indices. Of equal elements, the first scanned gets the gradient."""
    return cumulative(_engine_for("cummin", x), "cummin", x, axis, reverse, exclusive)


def logcumsumexp(
    x: Tensor, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False
) -> Tensor:
    """`log(cumsum(exp(x)))`, free of overflow. Elements that are -inf get gradient 0."""
    return cumulative(_engine_for("logcumsumexp", x), "logcumsumexp", x, axis, reverse, exclusive)


def linear_recurrence(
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
    lead = b if isinstance(b, Tensor) else a if isinstance(a, Tensor) else initial
    return recurrence(_engine_for("linear_recurrence", lead), a, b, axis, initial, reverse)
