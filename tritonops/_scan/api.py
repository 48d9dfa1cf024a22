"""The public scans.

Each runs along `axis`, or over the flattened tensor if that is None. With `reverse` it starts at the far
end. With `exclusive` a result leaves out its own element, so the first is the operation's identity.
"""

import functools
from typing import Any

from torch import Tensor

from tritonops._scan import reference
from tritonops._scan.functions import Engine, cumulative, recurrence
from tritonops.runtime.devices import runs_kernels
from tritonops.runtime.faults import raise_reported


def cumsum(x: Tensor, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False) -> Tensor:
    """Running sums. Integers become int64 or uint64, as in NumPy."""
    return cumulative(_engine("cumsum", x), "cumsum", x, axis, reverse, exclusive)


def cumprod(x: Tensor, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False) -> Tensor:
    """Running products. The gradient never divides, so it is exact at zeros."""
    return cumulative(_engine("cumprod", x), "cumprod", x, axis, reverse, exclusive)


def cummax(x: Tensor, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False) -> Tensor:
    """Running maxima, without their indices. Of equal elements, the first scanned gets the gradient."""
    return cumulative(_engine("cummax", x), "cummax", x, axis, reverse, exclusive)


def cummin(x: Tensor, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False) -> Tensor:
    """Running minima, without their indices. Of equal elements, the first scanned gets the gradient."""
    return cumulative(_engine("cummin", x), "cummin", x, axis, reverse, exclusive)


def logcumsumexp(
    x: Tensor, axis: int | None = None, *, reverse: bool = False, exclusive: bool = False
) -> Tensor:
    """`log(cumsum(exp(x)))`, free of overflow. Elements that are -inf get gradient 0."""
    return cumulative(_engine("logcumsumexp", x), "logcumsumexp", x, axis, reverse, exclusive)


def linear_recurrence(
    a: Tensor | float,
    b: Tensor,
    axis: int = 0,
    *,
    initial: Tensor | float | None = None,
    reverse: bool = False,
) -> Tensor:
    """`h[t] = a[t] * h[t - 1] + b[t]` along `axis`, from `initial` or zero. With `reverse`, from `h[t + 1]`.

    a and b broadcast, and `initial` broadcasts to one step of them.
    """
    return recurrence(_engine("linear_recurrence", b, a, initial), a, b, axis, initial, reverse)


def _engine(op: str, *operands: Any) -> Engine:
    for operand in operands:
        if isinstance(operand, Tensor) and runs_kernels(op, operand):
            raise_reported()
            return _kernels()
    return reference.ENGINE


@functools.cache
def _kernels() -> Engine:
    from tritonops._scan import launchers  # imports Triton, which the references do without

    return Engine(launchers.forward, launchers.backward)
