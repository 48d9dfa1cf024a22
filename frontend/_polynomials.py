"""Polynomials as vectors of coefficients, from the highest power down."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from frontend import linalg
from frontend._array.conversion import convert, convert_all
from frontend._array.reading import on_host
from frontend._core.array import Array, node_of
from frontend._core.dtypes import inexact_dtype, is_half
from frontend._core.location import warning_level
from frontend._ir.autodiff.recording import is_followed
from frontend._numpy import basic as xp
from frontend._numpy.calls.checks import can_read
from frontend._numpy.creation.matrices import vander
from frontend._numpy.manipulation.joining import atleast_1d, trim_zeros
from frontend._numpy.manipulation.padding import pad
from frontend._numpy.math.correlation import convolve
from frontend._numpy.sorting.ordering import sort

__all__ = [
    "poly",
    "poly1d",
    "polyadd",
    "polyder",
    "polydiv",
    "polyfit",
    "polyint",
    "polymul",
    "polysub",
    "polyval",
    "roots",
]


class poly1d(np.poly1d):
    """NumPy's class. Its coefficients stay on the host; its values at an array are lazy."""

    def __init__(self, c_or_r: Any, r: bool = False, variable: str | None = None) -> None:
        super().__init__(on_host(c_or_r), r, variable)


def _also_of_poly1d(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def either(*args: Any, **kwargs: Any) -> Any:
        if any(isinstance(arg, np.poly1d) for arg in args):
            return getattr(np, function.__name__)(*on_host(args), **kwargs)
        return function(*args, **kwargs)

    return either


def polyval(p: Any, x: Any) -> Array:
    if isinstance(x, np.poly1d):
        return np.polyval(on_host(p), x)  # type: ignore[return-value]
    p, x = convert_all(p, x)
    y = xp.zeros_like(x)
    for coefficient in p:
        y = y * x + coefficient
    return y


def _aligned(a1: Any, a2: Any) -> list[Array]:
    pair = atleast_1d(a1, a2)
    return [pad(p, (max(map(len, pair)) - len(p), 0)) for p in pair]


@_also_of_poly1d
def polyadd(a1: Any, a2: Any) -> Array:
    return xp.add(*_aligned(a1, a2))


@_also_of_poly1d
def polysub(a1: Any, a2: Any) -> Array:
    return xp.subtract(*_aligned(a1, a2))


def _may_drop_zeros(p: Array) -> bool:
    """Whether zero coefficients may be trimmed. Not if `p` is watched, as they still have gradients."""
    return can_read() and not is_followed(node_of(p))


def _from_first_term(p: Array) -> Array:
    return p[min(len(p) - len(trim_zeros(p, "f")), len(p) - 1) :] if _may_drop_zeros(p) else p


@_also_of_poly1d
def polymul(a1: Any, a2: Any) -> Array:
    first, second = map(_from_first_term, atleast_1d(a1, a2))
    return convolve(first, second)


@_also_of_poly1d
def polydiv(u: Any, v: Any) -> tuple[Array, Array]:
    u, v = (p + 0.0 for p in atleast_1d(u, v))
    left = u.astype(xp.result_type(u, v))
    quotient = xp.zeros_like(left, shape=max(len(u) - len(v) + 1, 1))
    for place in range(len(u) - len(v) + 1):
        quotient[place] = factor = left[place] / v[0]
        left[place : place + len(v)] -= factor * v
    if not _may_drop_zeros(left):
        return quotient, left[-max(len(v) - 1, 1) :]
    while len(left) > 1 and abs(left[0]) <= 1e-8:
        left = left[1:]
    return quotient, left


def _order(op: str, m: Any) -> int:
    if int(m) < 0:
        raise ValueError(f"{op}: the order must not be negative, got {m}")
    return int(m)


@_also_of_poly1d
def polyder(p: Any, m: int = 1) -> Array:
    p = convert(p)
    for _ in range(_order("polyder", m)):
        p = p[:-1] * xp.arange(len(p) - 1, 0, -1, device=p.device)
    return p


@_also_of_poly1d
def polyint(p: Any, m: int = 1, k: Any = None) -> Array:
    p, m = convert(p), _order("polyint", m)
    constants = atleast_1d(convert(0.0 if k is None else k, None, p.device))
    if 1 != len(constants) < m:
        raise ValueError(f"polyint: k must be a scalar, or have a constant for each of {m} integrals")
    for place in range(m):
        p = xp.concatenate(
            [p / xp.arange(len(p), 0, -1, device=p.device), constants[place % len(constants)][None]]
        )
    return p


def roots(p: Any) -> Array:
    p = atleast_1d(p)
    if p.ndim != 1:
        raise ValueError(f"roots: needs a vector, got shape {p.shape}")
    p = trim_zeros(convert(p, inexact_dtype(p.dtype)), "f")
    kept = trim_zeros(p, "b") if _may_drop_zeros(p) else p
    companion = xp.eye(max(len(kept) - 1, 0), k=-1, dtype=p.dtype, device=p.device)
    if len(kept) > 1:
        companion[0] = -kept[1:] / kept[0]
    return pad(linalg.eigvals(companion), (0, len(p) - len(kept)))


def poly(seq_of_zeros: Any) -> Any:
    zeros = atleast_1d(seq_of_zeros)
    if zeros.ndim == 2 and 0 < len(zeros) == zeros.shape[1]:
        p = poly(linalg.eigvals(zeros))
        return p if zeros.dtype.kind == "c" else p.real.copy()
    if zeros.ndim != 1:
        raise ValueError(f"poly: needs a vector or a square matrix, got shape {zeros.shape}")
    if not len(zeros):
        return 1.0
    p = xp.ones(1, np.float64 if is_half(zeros.dtype) else inexact_dtype(zeros.dtype), device=zeros.device)
    for zero in zeros:
        p = pad(p, (0, 1)) - zero * pad(p, (1, 0))
    return (
        p.real.copy()
        if p.dtype.kind == "c" and _may_drop_zeros(p) and (sort(zeros) == sort(zeros.conj())).all()
        else p
    )


def polyfit(
    x: Any, y: Any, deg: int, rcond: Any = None, full: bool = False, w: Any = None, cov: Any = False
) -> Any:
    (x, y), count = (a + 0.0 for a in convert_all(x, y)), _order("polyfit", deg) + 1
    if x.ndim != 1 or not x.size or y.ndim not in (1, 2) or len(x) != len(y):
        raise TypeError(
            f"polyfit: needs a vector x and as many rows of y, got shapes {x.shape} and {y.shape}"
        )
    rcond = len(x) * xp.finfo(x.dtype).eps if rcond is None else rcond
    powers, column = vander(x, count), (-1, *[1] * (y.ndim - 1))
    if w is not None:
        w = convert(w, None, x.device)
        if w.shape != x.shape:
            raise TypeError(f"polyfit: w has shape {w.shape}, but x {x.shape}")
        powers, y = powers * w[:, None], y * w.reshape(column)
    scale = xp.sqrt((powers * powers).sum(0))
    powers = powers / scale
    fitted, residuals, rank, singular_values = linalg.lstsq(powers, y, rcond)
    fitted = fitted / scale.reshape(column)
    if full:
        return fitted, residuals, rank, singular_values, rcond
    if can_read() and rank != count:
        warnings.warn("polyfit may be poorly conditioned", np.exceptions.RankWarning, warning_level())
    if not cov:
        return fitted
    if cov != "unscaled" and len(x) <= count:
        raise ValueError("polyfit: to scale the covariance there must be more points than coefficients")
    base = linalg.inv(powers.T @ powers) / xp.outer(scale, scale)
    return fitted, (base if y.ndim == 1 else base[..., None]) * (
        1 if cov == "unscaled" else residuals / (len(x) - count)
    )
