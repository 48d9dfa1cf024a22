"""Elementwise functions that are not ufuncs, window functions, and the packing of bits."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from frontend.array.conversion import common_device, convert, convert_all
from frontend.array.handle import Array
from frontend.composed.axes import as_scalar, flat_if_none
from frontend.composed.padding import pad
from frontend.graph import special
from frontend.graph.dtypes import inexact_dtype
from frontend.namespace import core as xp
from frontend.namespace.arguments import choice, deliver
from frontend.namespace.mapping import Operands

__all__ = [
    "angle", "array_equiv", "bartlett", "blackman", "fix", "hamming", "hanning", "i0", "iscomplex",
    "isneginf", "isposinf", "isreal", "kaiser", "packbits", "real_if_close", "sinc", "unpackbits",
]  # fmt: skip


def angle(z: Any, deg: bool = False) -> Array:
    z = convert(z)
    radians = xp.arctan2(z.imag, z.real) if z.dtype.kind == "c" else xp.arctan2(0, z)
    return radians * (180 / math.pi) if deg else radians


def fix(x: Any, out: Any = None) -> Array:
    return xp.trunc(x, out=out)


def sinc(x: Any) -> Array:
    y = convert(x) * math.pi
    square = y * y  # near zero, the quotient's derivatives would cancel
    series = 1 - square / 6 * (1 - square / 20 * (1 - square / 42 * (1 - square / 72)))
    return as_scalar(xp.where(abs(y) < 0.1, series, xp.sin(y) / y))


def i0(x: Any) -> Array:
    x = convert(x)
    if x.dtype.kind == "c":
        raise TypeError("i0: complex numbers are not supported")
    return Operands("i0", (x,)).map(special.i0, [inexact_dtype(x.dtype)])


def _is_infinity(op: str, x: Any, value: float, out: Any) -> Array:
    x = convert(x)
    if x.dtype.kind == "c":
        raise TypeError(f"{op}: the sign of a complex number is ambiguous")
    return deliver(op, x == value, out)


def isposinf(x: Any, out: Any = None) -> Array:
    return _is_infinity("isposinf", x, math.inf, out)


def isneginf(x: Any, out: Any = None) -> Array:
    return _is_infinity("isneginf", x, -math.inf, out)


def iscomplex(x: Any) -> Array:
    return xp.imag(x) != 0


def isreal(x: Any) -> Array:
    return xp.imag(x) == 0


def real_if_close(a: Any, tol: float = 100) -> Array:
    a = convert(a)
    if a.dtype.kind != "c":
        return a
    return a.real if (abs(a.imag) < (tol * xp.finfo(a.dtype).eps if tol > 1 else tol)).all() else a


def array_equiv(a1: Any, a2: Any) -> bool:
    a1, a2 = convert_all(a1, a2)
    try:
        np.broadcast_shapes(a1.shape, a2.shape)
    except ValueError:
        return False
    return bool((a1 == a2).all())


def _window(M: Any, shape: Callable[[Array], Array], device: str | None = None) -> Array:
    """`shape` of the places from -1 to 1."""
    count = float(M)
    if count <= 1:
        return xp.ones(int(count == 1), device=device)
    return shape(xp.arange(1 - count, count, 2, device=device) / (count - 1))


def bartlett(M: int) -> Array:
    return _window(M, lambda t: 1 - abs(t))


def hanning(M: int) -> Array:
    return _window(M, lambda t: 0.5 + 0.5 * xp.cos(math.pi * t))


def hamming(M: int) -> Array:
    return _window(M, lambda t: 0.54 + 0.46 * xp.cos(math.pi * t))


def blackman(M: int) -> Array:
    return _window(M, lambda t: 0.42 + 0.5 * xp.cos(math.pi * t) + 0.08 * xp.cos(2 * math.pi * t))


def kaiser(M: int, beta: Any) -> Array:
    return _window(M, lambda t: i0(beta * xp.sqrt(1 - t * t)) / i0(beta), common_device(beta))


def _bit_places(op: str, bitorder: str, device: str) -> Array:
    places = xp.arange(8, dtype=np.uint8, device=device)
    return 7 - places if choice(op, "bitorder", bitorder, ("big", "little")) == "big" else places


def packbits(a: Any, /, axis: int | None = None, bitorder: str = "big") -> Array:
    a, axis = flat_if_none("packbits", convert(a), axis)
    if a.dtype.kind not in "biu":
        raise TypeError(f"packbits: needs integers or booleans, got {a.dtype}")
    bits = pad(xp.moveaxis(a != 0, axis, -1), {-1: (0, -a.shape[axis] % 8)})
    octets = bits.reshape(*bits.shape[:-1], bits.shape[-1] // 8, 8) << _bit_places(
        "packbits", bitorder, a.device
    )
    return xp.moveaxis(octets.sum(-1, np.uint8), -1, axis).copy()


def unpackbits(a: Any, /, axis: int | None = None, count: int | None = None, bitorder: str = "big") -> Array:
    a, axis = flat_if_none("unpackbits", convert(a), axis)
    if a.dtype != np.uint8:
        raise TypeError(f"unpackbits: needs uint8, got {a.dtype}")
    rows, total = xp.moveaxis(a, axis, -1), 8 * a.shape[axis]
    if count is not None and -count > total:
        raise ValueError(f"unpackbits: cannot drop {-count} of {total} bits")
    bits = (rows[..., None] >> _bit_places("unpackbits", bitorder, a.device) & 1).reshape(
        *rows.shape[:-1], total
    )
    return xp.moveaxis(pad(bits[..., :count], {-1: (0, max((count or 0) - total, 0))}), -1, axis).copy()
