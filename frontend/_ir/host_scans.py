"""The built-in scans in NumPy. Floats are scanned in float64: NumPy's own order of adding drifts."""

import decimal
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from _tritonops.sequences import side_by_side
from frontend._core.dtypes import BOOL, COMPLEX128, FLOAT64, kind

# With this many independent scans (lanes), a NumPy call for each step costs less than a pairwise scan.
_LANES_FOR_A_LOOP = 256
# A pairwise scan multiplies runs of coefficients. The rounding error of a larger product may swamp the state.
_LARGEST_GROWTH = 2.0**10
# While terms and growth stay below this, float64 loses only what is nearly subnormal.
_HUGE = 2.0**64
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
    """The NumPy form of the scan whose combiner has this name."""

    def of_steps(*steps: np.ndarray) -> np.ndarray:
        dtype = steps[-1].dtype
        dtype = {"f": FLOAT64, "c": COMPLEX128}.get(kind(dtype), dtype)
        if name in _UFUNCS:
            return _UFUNCS[name].accumulate(steps[0], 0, dtype)
        if name == "product_tangent":
            return _in_enough_range(_product_tangent, *steps)
        first, result = steps[0].astype(dtype), np.array(steps[1], dtype, order="C")
        if name == "recurrence" and dtype.kind in "fc":
            np.copyto(result, first, where=np.isnan(first))
        if name in ("recurrence", "adjoint"):
            _recur(first, result)
        else:
            _by_pairs(_decays(name, first), result, cuts=name == "segmented_sum")
        return result

    def run(direction: Any, *operands: np.ndarray) -> np.ndarray:
        result = _by_sequence(of_steps, direction, operands)
        if direction.exclusive:
            result[1:] = result[:-1]
            result[0] = identity(name, result.dtype)
        return _steps_back(result, direction)

    return run


def has_resets(operands: Sequence[Any]) -> bool:
    """Resets are the last operand. No other operand after the first is boolean."""
    return len(operands) > 1 and operands[-1].dtype == BOOL


def product_gradient(direction: Any, x: np.ndarray, g: np.ndarray, _: np.ndarray, *resets: np.ndarray) -> Any:
    """The gradient of `cumprod`. It ignores the stored products, which are rounded, and recomputes them."""

    def of_steps(x: np.ndarray, g: np.ndarray) -> np.ndarray:
        if direction.exclusive:
            g = np.concatenate([g[1:], np.zeros_like(g[:1])])
        return _in_enough_range(_product_gradient, x, g)

    return _steps_back(_by_sequence(of_steps, direction, (x, g, *resets)), direction)


def _by_sequence(function: Callable[..., np.ndarray], direction: Any, operands: Sequence[np.ndarray]) -> Any:
    """Apply `function`, which scans along axis 0, to each sequence between resets, padded with zeros."""
    steps = [_steps_first(x, direction) for x in operands]
    if not has_resets(steps):
        return function(*steps)
    *values, resets = (np.moveaxis(x, 0, -1) for x in np.broadcast_arrays(*steps))
    flat = [np.append(x, x.dtype.type(0)) for x in values]
    pieces = [(places, function(*(x[places] for x in flat))) for places in side_by_side(resets)]
    result = np.empty(resets.size + 1, pieces[0][1].dtype)
    for places, piece in pieces:
        result[places] = piece
    return np.moveaxis(result[:-1].reshape(resets.shape), -1, 0)


def _steps_first(x: np.ndarray, direction: Any) -> np.ndarray:
    return np.moveaxis(x, direction.axis, 0)[:: -1 if direction.reverse else 1]


def _steps_back(x: np.ndarray, direction: Any) -> np.ndarray:
    return np.moveaxis(x[:: -1 if direction.reverse else 1], 0, direction.axis)


def _decays(name: str, x: np.ndarray) -> np.ndarray:
    before = np.roll(x, 1, 0)
    if name == "segmented_sum":
        return (x == before) | (np.isnan(x) & np.isnan(before))
    return np.exp(np.where(x == before, 0, x - before))


def _times(state: np.ndarray, factor: np.ndarray, cuts: bool = False) -> np.ndarray:
    """A product in which a zero state hides an infinity or NaN. With `cuts`, so does a zero factor."""
    product = state * factor
    if (product != product).any():
        product[(state == 0) | (cuts & (factor == 0))] = 0
    return product


def _by_pairs(a: np.ndarray, h: np.ndarray, cuts: bool = False) -> None:
    """h[t] += a[t] h[t - 1], in place: as a pairwise (odd-even) scan, or step by step for many lanes."""
    if h[0].size >= _LANES_FOR_A_LOOP:
        for t in range(1, len(h)):
            h[t] += _times(h[t - 1], a[t], cuts)
    elif len(h) > 1:
        even = slice(0, len(h) - 1, 2)
        h[1::2] += _times(h[even], a[1::2], cuts)
        _by_pairs(_times(a[even], a[1::2], cuts), h[1::2], cuts)
        h[2::2] += _times(h[1:-1:2], a[2::2], cuts)


def _recur(a: np.ndarray, h: np.ndarray) -> None:
    """As `_by_pairs`, but step by step in the lanes where a pairwise scan might be inaccurate."""
    if h.dtype.kind in "iu" or h[0].size >= _LANES_FOR_A_LOOP:
        return _by_pairs(a, h)
    unsound = _goes_past(_LARGEST_GROWTH, a, h) if h.dtype.kind in "fc" else np.ones(h.shape[1:], BOOL)
    factors, terms = (np.moveaxis(x, 0, -1)[unsound].tolist() for x in (a, h))
    if not unsound.all():
        _by_pairs(a, h)
    if terms:
        np.moveaxis(h, 0, -1)[unsound] = list(map(_step_by_step, factors, terms))


def _step_by_step(a: list[Any], b: list[Any]) -> list[Any]:
    h = 0
    return [h := (h and factor * h) + term for factor, term in zip(a, b)]


def _goes_past(growth: float, a: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The lanes in which the product of some run of `a` exceeds `growth`, or a term is huge."""
    found, sizes = (abs(terms) > _HUGE).any(0), abs(a)
    if (sizes > 1).any():
        logs = np.nan_to_num(np.log2(sizes), False, 0, 4096, -4096).cumsum(0)
        found = found | (logs - np.minimum.accumulate(logs).clip(max=0) > math.log2(growth)).any(0)
    return np.asarray(found)


def _in_enough_range(formula: Callable[..., np.ndarray], x: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """`formula` in float64, and in decimals for the lanes whose products may leave that range."""
    x, terms = x.astype(FLOAT64), terms.astype(FLOAT64)
    result, beyond = formula(x, terms), _goes_past(_HUGE, x, terms)
    if beyond.any():
        with decimal.localcontext(
            decimal.Context(60, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN, traps=[])
        ):
            lanes = (
                np.frompyfunc(decimal.Decimal, 1, 1)(np.moveaxis(y, 0, -1)[beyond].T) for y in (x, terms)
            )
            np.moveaxis(result, 0, -1)[beyond] = formula(*lanes).T
    return result


def _products_before(x: np.ndarray) -> np.ndarray:
    return np.concatenate([np.ones_like(x[:1]), x[:-1]]).cumprod(0)


def _product_gradient(x: np.ndarray, g: np.ndarray) -> np.ndarray:
    totals = g[::-1].copy()
    _recur(np.concatenate([np.zeros_like(x[:1]), x[:0:-1]]), totals)
    return _times(totals[::-1], _products_before(x))


def _product_tangent(x: np.ndarray, tangent: np.ndarray) -> np.ndarray:
    result = _times(tangent, _products_before(x))
    _recur(x, result)
    return result
