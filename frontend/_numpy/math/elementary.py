"""Elementwise functions that are not ufuncs."""

import math
from typing import Any

import numpy as np

from frontend._array.conversion import convert, convert_all
from frontend._core.array import Array
from frontend._core.dtypes import inexact_dtype
from frontend._ir import special, transcendental
from frontend._ir.promotion import promote
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import deliver
from frontend._numpy.calls.ufuncs import Operands

__all__ = [
    "angle", "array_equiv", "fix", "i0", "iscomplex", "isneginf", "isposinf", "isreal", "real_if_close",
    "sinc",
]  # fmt: skip


def angle(z: Any, deg: bool = False) -> Array:
    z = convert(z)
    radians = xp.arctan2(z.imag, z.real) if z.dtype.kind == "c" else xp.arctan2(0, z)
    return radians * (180 / math.pi) if deg else radians


def fix(x: Any, out: Any = None) -> Array:
    return xp.trunc(x, out=out)


def sinc(x: Any) -> Array:
    operands = Operands("sinc", (convert(x),))
    return operands.map(transcendental.sinc, [promote(*operands.specs, float)])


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
