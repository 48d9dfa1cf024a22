"""Weighted averages, covariance and correlation."""

from typing import Any

import numpy as np

from frontend._array.conversion import convert, convert_all
from frontend._core.array import Array
from frontend._core.dtypes import inexact_dtype
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import as_axes
from frontend._numpy.calls.axes import as_scalar
from frontend._numpy.calls.checks import checked
from frontend._numpy.manipulation.joining import atleast_2d
from frontend._numpy.manipulation.strided import diagonal
from frontend._transforms.tape import stop_gradient

__all__ = ["average", "corrcoef", "cov"]


def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    if weights is None:
        a = convert(a)
        mean = a.mean(axis, keepdims=keepdims)
        total = xp.full_like(mean, a.size / max(mean.size, 1))
    else:
        a, weights = convert_all(a, weights)
        dtype = xp.result_type(inexact_dtype(a.dtype), weights)
        if weights.shape != a.shape:
            if axis is None:
                raise TypeError("average: axis must be given when weights and the array differ in shape")
            axes = as_axes("average", axis, a.ndim)
            if weights.shape != tuple(a.shape[one] for one in axes):
                raise ValueError(
                    f"average: weights of shape {weights.shape} do not fit axis {axis} of shape {a.shape}"
                )
            weights = xp.expand_dims(
                weights.transpose(np.argsort(axes)), [i for i in range(a.ndim) if i not in axes]
            )
        total = weights.sum(axis, dtype, keepdims=keepdims)
        total = checked(total, total != 0, ZeroDivisionError("average: the weights sum to zero"))
        mean = xp.multiply(a, weights, dtype=dtype).sum(axis, keepdims=keepdims) / total
    return (mean, as_scalar(xp.broadcast_to(total, mean.shape).copy())) if returned else mean


def _variables(m: Array, rowvar: bool, is_second: bool) -> Array:
    if m.ndim > 2:
        raise ValueError(f"cov: takes at most 2 dimensions, got shape {m.shape}")
    rows = atleast_2d(m)
    return rows if rowvar or (len(rows) == 1 if is_second else m.ndim == 1) else rows.T


def _weights(name: str, given: Any, x: Array) -> Array:
    weights = convert(given, np.float64, x.device)
    if weights.shape != x.shape[1:]:
        raise RuntimeError(f"cov: {name} has shape {weights.shape}, but there are {x.shape[1]} samples")
    if name == "fweights":
        weights = checked(weights, weights == xp.rint(weights), TypeError("cov: fweights must be integers"))
    return checked(weights, ~(weights < 0), ValueError(f"cov: {name} cannot be negative"))


def cov(
    m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None,
    fweights: Any = None, aweights: Any = None, *, dtype: Any = None,
) -> Array:  # fmt: skip
    if ddof is not None and ddof != int(ddof):
        raise ValueError(f"cov: ddof must be an integer, got {ddof}")
    arrays = convert_all(m) if y is None else convert_all(m, y)
    dtype = xp.result_type(*arrays, np.float64) if dtype is None else dtype
    parts = [_variables(convert(a, dtype), rowvar, bool(place)) for place, a in enumerate(arrays)]
    x, ddof = parts[0] if y is None else xp.concatenate(parts), int(not bias) if ddof is None else ddof
    if fweights is None and aweights is None:
        x = x - x.mean(1, keepdims=True)
        return (x @ x.T.conj() / max(x.shape[1] - ddof, 0)).squeeze()
    trust = 1 if aweights is None else _weights("aweights", aweights, x)
    weights = (1 if fweights is None else _weights("fweights", fweights, x)) * trust
    mean = average(x, 1, weights)
    x = (x - mean[:, None]).astype(dtype)
    freedom = xp.sum(weights) - ddof * xp.sum(weights * trust) / xp.sum(weights)
    return (x @ (x * weights).T.conj() / xp.maximum(freedom, 0)).squeeze()


def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Array:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    spread = xp.sqrt(diagonal(c).real)
    c = c / spread[:, None] / spread
    # Only rounding passes the limits, so the gradient ignores them.
    for part in (c.real, c.imag) if c.dtype.kind == "c" else (c,):
        part += stop_gradient(part.clip(-1, 1) - part)
    return c
