"""Bits packed into bytes."""

import operator
from typing import Any

import numpy as np

from frontend._array.conversion import convert
from frontend._core.array import Array, wrap
from frontend._ir.structure import iota
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import choice
from frontend._numpy.calls.axes import flat_if_none
from frontend._numpy.calls.remembering import remembering
from frontend._numpy.manipulation.padding import pad

__all__ = ["packbits", "unpackbits"]


def _bit_places(device: str) -> Array:
    return wrap(iota(8, device)).astype(np.uint8)


def _lowest_first(op: str, octets: Array, bitorder: str) -> Array:
    return octets[..., ::-1] if choice(op, "bitorder", bitorder, ("big", "little")) == "big" else octets


def packbits(a: Any, /, axis: int | None = None, bitorder: str = "big") -> Array:
    a = convert(a)
    if a.dtype.kind not in "biu":
        raise TypeError(f"packbits: needs integers or booleans, got {a.dtype}")
    return _packed(a, axis=None if axis is None else operator.index(axis), bitorder=str(bitorder))


@remembering
def _packed(a: Array, *, axis: int | None, bitorder: str) -> Array:
    a, axis = flat_if_none("packbits", a, axis)
    bits = pad(xp.moveaxis(a != 0, axis, -1), {-1: (0, -a.shape[axis] % 8)})
    octets = _lowest_first("packbits", bits.reshape(*bits.shape[:-1], bits.shape[-1] // 8, 8), bitorder)
    return xp.moveaxis((octets << _bit_places(a.device)).sum(-1, np.uint8), -1, axis).copy()


def unpackbits(a: Any, /, axis: int | None = None, count: int | None = None, bitorder: str = "big") -> Array:
    a, axis = flat_if_none("unpackbits", convert(a), axis)
    if a.dtype != np.uint8:
        raise TypeError(f"unpackbits: needs uint8, got {a.dtype}")
    rows, total = xp.moveaxis(a, axis, -1), 8 * a.shape[axis]
    if count is not None and -count > total:
        raise ValueError(f"unpackbits: cannot drop {-count} of {total} bits")
    places = _lowest_first("unpackbits", _bit_places(a.device), bitorder)
    bits = (rows[..., None] >> places & 1).reshape(*rows.shape[:-1], total)
    return xp.moveaxis(pad(bits[..., :count], {-1: (0, max((count or 0) - total, 0))}), -1, axis).copy()
