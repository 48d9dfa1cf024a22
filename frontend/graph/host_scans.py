"""The built-in scans in NumPy. Floats are scanned in float64: NumPy's own order of adding drifts."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from frontend.graph.dtypes import BOOL, FLOAT64, kind

# With this many lanes, one NumPy call for each step costs less than pairing steps does.
_LANES_FOR_A_LOOP = 256
_UFUNCS = {
    "sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum, "logsumexp": np.logaddexp,
}  # fmt: skip


def identity(name: str, dtype: np.dtype) -> float:
    """The result of a scan or a reduction over nothing."""
    if name not in ("max", "min", "logsumexp"):
        return int(name == "prod")
    if kind(dtype) == "f":
        return math.inf if name == "min" else -math.inf
    low, high = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return high if name == "min" else low


def form(name: str) -> Callable[..., np.ndarray]:
    def run(direction: Any, *operands: np.ndarray) -> np.ndarray:
        dtype = FLOAT64 if kind(operands[-1].dtype) == "f" else operands[-1].dtype
        order = slice(None, None, -1 if direction.reverse else 1)
        steps = [np.moveaxis(x, direction.axis, 0)[order] for x in operands]
        if name in _UFUNCS:
            result = _UFUNCS[name].accumulate(steps[0], 0, dtype)
        else:
            result = np.array(steps[1], dtype, order="C")
            if name == "recurrence" and dtype == FLOAT64:
                np.copyto(result, np.nan, where=np.isnan(steps[0]))
            _recur(_coefficients(name, steps[0].astype(dtype)), result, name)
        if direction.exclusive:
            result[1:] = result[:-1]
            result[0] = identity(name, dtype)
        return np.moveaxis(result[order], 0, direction.axis)

    return run


def _coefficients(name: str, x: np.ndarray) -> np.ndarray:
    if name in ("recurrence", "adjoint", "product_adjoint"):
        return x
    before = np.roll(x, 1, 0)
    if name == "segmented_sum":
        return (x == before) | (np.isnan(x) & np.isnan(before))
    return np.exp(np.where(x == before, 0, x - before))


def _recur(a: np.ndarray, h: np.ndarray, name: str) -> None:
    """h[t] += a[t] h[t - 1], in place. A zero h stays zero."""

    def times(state: np.ndarray, factor: np.ndarray) -> np.ndarray:
        product = state * factor
        if product.dtype == FLOAT64 and np.isnan(product).any():
            product[state == 0] = 0
            if name == "segmented_sum":
                product[factor == 0] = 0
            elif name == "product_adjoint":
                product[(factor == 0) & np.isinf(state)] = 0
        return product

    if h[0].size >= _LANES_FOR_A_LOOP:
        for t in range(1, len(h)):
            h[t] += times(h[t - 1], a[t])
    elif len(h) > 1:
        even = slice(0, len(h) - 1, 2)
        h[1::2] += times(h[even], a[1::2])
        _recur(times(a[even], a[1::2]), h[1::2], name)
        h[2::2] += times(h[1:-1:2], a[2::2])
