"""The public scans.

Each runs along `axis` or `dim`, or over the flattened tensor if both are None. With `reverse` it starts at
the far end. With `exclusive` a result leaves out its own element, so the first is the operation's identity.
Where `resets` is true it starts again, and takes nothing from the steps before.
"""

from typing import Any

import torch
from torch import Tensor

from tritonops._library import autocast, public
from tritonops._scan.arguments import (
    Scan,
    axis_or_dim,
    check_tensor,
    checked_axis,
    checked_resets,
    recurrence_operands,
    state_dtype,
)
from tritonops._scan.operations import running, scanned, with_final
from tritonops.runtime.declaring import Library
from tritonops.runtime.dtypes import accumulated_dtype
from tritonops.runtime.operands import FLOATS

_KINDS = {"cumsum": "sum", "cumprod": "prod", "cummax": "max", "cummin": "min", "logcumsumexp": "logsumexp"}
_unsafe_view = torch.ops.aten._unsafe_view.default


@public(autocast.float32)
def cumsum(
    lib: Library, x: Tensor, axis: int | None = None, *, dim: int | None = None, reverse: bool = False,
    exclusive: bool = False, resets: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """Running sums. Integers become int64 or uint64, as in NumPy."""
    return _cumulative(lib, "cumsum", x, axis, dim, reverse, exclusive, resets)


@public(autocast.float32)
def cumprod(
    lib: Library, x: Tensor, axis: int | None = None, *, dim: int | None = None, reverse: bool = False,
    exclusive: bool = False, resets: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """Running products. The gradient never divides, so it is exact at zeros."""
    return _cumulative(lib, "cumprod", x, axis, dim, reverse, exclusive, resets)


@public()
def cummax(
    lib: Library, x: Tensor, axis: int | None = None, *, dim: int | None = None, reverse: bool = False,
    exclusive: bool = False, resets: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """Running maxima, without their indices. Of equal elements, the first scanned gets the gradient."""
    return _cumulative(lib, "cummax", x, axis, dim, reverse, exclusive, resets)


@public()
def cummin(
    lib: Library, x: Tensor, axis: int | None = None, *, dim: int | None = None, reverse: bool = False,
    exclusive: bool = False, resets: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """Running minima, without their indices. Of equal elements, the first scanned gets the gradient."""
    return _cumulative(lib, "cummin", x, axis, dim, reverse, exclusive, resets)


@public(autocast.float32)
def logcumsumexp(
    lib: Library, x: Tensor, axis: int | None = None, *, dim: int | None = None, reverse: bool = False,
    exclusive: bool = False, resets: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """`log(cumsum(exp(x)))`, free of overflow. Elements that are -inf get gradient 0."""
    return _cumulative(lib, "logcumsumexp", x, axis, dim, reverse, exclusive, resets)


@public(autocast.float32, adds="return_final")
def linear_recurrence(
    lib: Library,
    a: Tensor | float,
    b: Tensor | float,
    axis: int | None = None,
    *,
    dim: int | None = None,
    initial: Tensor | float | None = None,
    reverse: bool = False,
    resets: Tensor | None = None,
    return_final: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """`h[t] = a[t] * h[t - 1] + b[t]` along `axis` or `dim`, by default 0, from `initial` or zero.

    With `reverse`, from `h[t + 1]`. Where `resets` is true, `h[t] = b[t]`. a and b are real or complex and
    broadcast, and `initial` broadcasts to one step of them. `return_final` also gives the last state, which
    for 16-bit floats is float32, as `initial` may be.
    """
    op = "linear_recurrence"
    axis = axis_or_dim(op, axis, dim)
    a, b, initial, axis, dtype = recurrence_operands(a, b, 0 if axis is None else axis, initial)
    scan = Scan("recurrence", axis, bool(reverse))
    if resets is not None:
        resets = checked_resets(lib, op, resets, b)
    if return_final and b.shape[axis]:
        h, final = lib[with_final](a, b, initial, resets, scan)
        # Unlike `squeeze` this is no view to autograd, which would refuse a stream's `final.detach_()`.
        return lib.cast(h, dtype), _unsafe_view(final, h.shape[:axis] + h.shape[axis + 1 :])
    h = lib.cast(scanned(lib, scan, a, b, initial, resets), dtype)
    if not return_final:
        return h
    zeros = h.new_zeros(h.shape[:axis] + h.shape[axis + 1 :], dtype=state_dtype(dtype))
    return h, zeros if initial is None else initial.squeeze(axis).to(zeros.dtype, copy=True)


def _cumulative(
    lib: Library, op: str, x: Tensor, axis: Any, dim: Any, reverse: bool, exclusive: bool, resets: Any
) -> Tensor:
    check_tensor(op, "x", x)
    if dim is not None:
        axis = axis_or_dim(op, axis, dim)
    if resets is not None:
        resets = checked_resets(lib, op, resets, x)
    if axis is None or x.ndim == 0:
        x, resets = x.reshape(-1), None if resets is None else resets.expand_as(x).reshape(-1)
    axis = 0 if axis is None else checked_axis(op, axis, x.ndim)
    scan = Scan(_KINDS[op], axis, bool(reverse), bool(exclusive))
    if x.dtype in FLOATS:
        return scanned(lib, scan, x.resolve_neg() if x.is_neg() else x, None, None, resets)
    if scan.kind == "logsumexp":
        return scanned(lib, scan, x.double(), None, None, resets)
    dtype = x.dtype if scan.kind in ("max", "min") else accumulated_dtype(x.dtype)
    return lib[running](x.resolve_neg(), None, None, resets, scan, dtype)
