"""Convolution and correlation of vectors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._array.conversion import convert, convert_all
from frontend._core.array import Array
from frontend._core.dtypes import kind, working_dtype
from frontend._families.lookup import implementations
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import choice
from frontend._numpy.calls.checks import can_read
from frontend._numpy.manipulation.padding import pad
from frontend._numpy.manipulation.strided import sliding_window_view
from frontend._numpy.products.contractions import conjugated
from frontend._plugins.primitives import ArraySpec, primitive

__all__ = ["convolve", "correlate"]

_MOST_FUSED_TAPS = 16


def _vjp(g: Array, inputs: Any, output: Any) -> list[Array]:
    signal, taps = inputs
    return [_convolved(g, taps.conj(), len(taps) - 1, len(taps) - 1), _slid(signal.conj(), g)]


# A product with the matrix of all windows, which is never formed.
_sliding_products: Callable[[Array, Array], Array] = primitive(
    "correlate",
    type_rule=lambda signal, taps: ArraySpec((signal.shape[0] - taps.shape[0] + 1,), signal.dtype),
    gpu=implementations(lambda ops, signal, taps: ops.gemv(signal.unfold(0, len(taps), 1), taps))["gpu"],
    reference=lambda signal, taps: np.convolve(signal, taps[::-1], "valid"),
    vjp=_vjp,
    saves_outputs=(),
)


def _slid(signal: Array, taps: Array) -> Array:
    """The sum of each window times the taps."""
    if signal.device == "cpu":
        return _sliding_products(signal, taps)
    if kind(signal.dtype) not in "fc":
        return (sliding_window_view(signal, len(taps)) * taps).sum(1, signal.dtype)
    if signal.dtype.kind != "c":
        return _sliding_products(signal, taps)
    (a, b), (c, d) = (signal.real, signal.imag), (taps.real, taps.imag)
    return _slid(a, c) - _slid(b, d) + 1j * (_slid(a, d) + _slid(b, c))


def _convolved(longer: Array, shorter: Array, before: int, after: int) -> Array:
    signal, taps = pad(longer, (before, after)) if before or after else longer, shorter[::-1]
    # The padding must add nothing, even beside a tap that is not finite.
    is_short = signal.device != "cpu" and len(taps) <= _MOST_FUSED_TAPS
    if is_short or (signal is not longer and can_read() and not xp.isfinite(taps).all()):
        count = len(signal) - len(taps) + 1
        places = xp.arange(count, device=signal.device)
        total = zero = xp.zeros((), taps.dtype, device=taps.device)
        for i, tap in enumerate(taps):
            is_inside = (places >= before - i) & (places < before + len(longer) - i)
            total = total + xp.where(is_inside, signal[i : i + count] * tap, zero)
        return total
    return _slid(signal, taps)


def _by_mode(op: str, a: Array, v: Array, mode: Any, is_late: bool) -> Array:
    """`is_late` says which way "same" rounds."""
    if a.ndim > 1 or v.ndim > 1 or not (a.size and v.size):
        raise ValueError(f"{op}: needs two vectors that are not empty, got shapes {a.shape} and {v.shape}")
    dtype = xp.result_type(a, v)
    longer, shorter = sorted(
        (convert(x.ravel(), working_dtype(dtype)) for x in (a, v)), key=len, reverse=True
    )
    spare = len(shorter) - 1
    half = (spare + (not is_late)) // 2
    ends = {"valid": (0, 0), "same": (half, spare - half), "full": (spare, spare)}
    return convert(_convolved(longer, shorter, *ends[choice(op, "mode", mode, ends)]), dtype)


def convolve(a: Any, v: Any, mode: str = "full") -> Array:
    a, v = convert_all(a, v)
    return _by_mode("convolve", a, v, mode, False)


def correlate(a: Any, v: Any, mode: str = "valid") -> Array:
    a, v = convert_all(a, v)
    return _by_mode("correlate", a, xp.flip(conjugated(v)), mode, a.size < v.size)
