"""Convolution and correlation of vectors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from frontend._array.conversion import convert, convert_all
from frontend._core.array import Array, node_of, wrap
from frontend._core.dtypes import working_dtype
from frontend._ir.elementwise import from_parts
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import choice
from frontend._numpy.manipulation.padding import pad
from frontend._numpy.manipulation.strided import sliding_window_view
from frontend._numpy.products.contractions import conjugated
from frontend._plugins.primitives import ArraySpec, primitive

__all__ = ["convolve", "correlate"]

_MOST_FUSED_TAPS = 16


def _vjp(g: Array, inputs: Any, output: Any, before: int, after: int) -> list[Array]:
    signal, taps = inputs
    spare, padded = len(taps) - 1, pad(signal.conj(), (before, after))
    return [_correlated(g, taps.conj()[::-1], spare - before, spare - after), _correlated(padded, g, 0, 0)]


def _by_kernel(signal: Any, taps: Any, before: int, after: int) -> Any:
    from frontend._backends.triton.correlation import correlate

    return correlate(signal, taps, before, after)


def _by_numpy(signal: np.ndarray, taps: np.ndarray, before: int, after: int) -> np.ndarray:
    # Zeros around the signal would make NaN of a tap that is not finite, so then all overlaps are summed.
    if not (before or after) or np.isfinite(taps).all():
        return np.convolve(np.pad(signal, (before, after)), taps[::-1], "valid")
    return np.convolve(signal, taps[::-1])[len(taps) - 1 - before : len(signal) + after]


_by_kernel._replayable = True  # type: ignore[attr-defined]
_sliding_products: Callable[..., Array] = primitive(
    "correlate",
    type_rule=lambda signal, taps, before, after: ArraySpec(
        (before + signal.shape[0] + after - taps.shape[0] + 1,), signal.dtype
    ),
    gpu=_by_kernel,
    reference=_by_numpy,
    vjp=_vjp,
    saves_outputs=(),
)


def _correlated(signal: Array, taps: Array, before: int, after: int) -> Array:
    """Each window's dot product with `taps`. Windows overhang the ends by `before` and `after` elements."""
    if signal.device == "cpu" or (signal.dtype.kind == "f" and len(taps) > _MOST_FUSED_TAPS):
        return _sliding_products(signal, taps, before=before, after=after)
    if len(taps) <= _MOST_FUSED_TAPS:
        return _tap_by_tap(signal, taps, before, after)
    if signal.dtype.kind != "c":
        return (sliding_window_view(pad(signal, (before, after)), len(taps)) * taps).sum(1, signal.dtype)
    ac, ad, bc, bd = (
        _correlated(x, y, before, after) for x in (signal.real, signal.imag) for y in (taps.real, taps.imag)
    )
    return wrap(from_parts(node_of(ac - bd), node_of(ad + bc)))


def _tap_by_tap(signal: Array, taps: Array, before: int, after: int) -> Array:
    """`_correlated` as an unrolled sum, which fuses with the ops before and after it."""
    padded = pad(signal, (before, after)) if before or after else signal
    count = len(padded) - len(taps) + 1
    places = xp.arange(count, dtype=np.int32 if len(padded) < 2**31 else np.int64, device=signal.device)
    total = zero = xp.zeros((), taps.dtype, device=taps.device)
    for i, tap in enumerate(taps):
        is_inside = (places >= before - i) & (places < before + len(signal) - i)
        total = total + xp.where(is_inside, padded[i : i + count] * tap, zero)
    return total


def _by_mode(op: str, a: Array, v: Array, mode: Any, is_late: bool) -> Array:
    """Convolve in one of NumPy's modes. With `is_late`, an uneven "same" overhangs more at the end."""
    if a.ndim > 1 or v.ndim > 1 or not (a.size and v.size):
        raise ValueError(f"{op}: needs two vectors that are not empty, got shapes {a.shape} and {v.shape}")
    dtype = xp.result_type(a, v)
    longer, shorter = sorted(
        (convert(x.ravel(), working_dtype(dtype)) for x in (a, v)), key=len, reverse=True
    )
    spare = len(shorter) - 1
    half = (spare + (not is_late)) // 2
    ends = {"valid": (0, 0), "same": (half, spare - half), "full": (spare, spare)}
    return convert(_correlated(longer, shorter[::-1], *ends[choice(op, "mode", mode, ends)]), dtype)


def convolve(a: Any, v: Any, mode: str = "full") -> Array:
    a, v = convert_all(a, v)
    return _by_mode("convolve", a, v, mode, False)


def correlate(a: Any, v: Any, mode: str = "valid") -> Array:
    a, v = convert_all(a, v)
    return _by_mode("correlate", a, xp.flip(conjugated(v)), mode, a.size < v.size)
