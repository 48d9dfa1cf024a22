"""Bits packed into bytes."""

import operator
from typing import Any

import numpy as np

from frontend._array.conversion import convert
from frontend._core.array import Array
from frontend._numpy import basic as xp
from frontend._numpy.calls.arguments import choice
from frontend._numpy.calls.axes import flat_if_none
from frontend._numpy.calls.remembering import remembering
from frontend._numpy.manipulation.padding import pad

__all__ = ["packbits", "unpackbits"]


def _bit_places(op: str, bitorder: str, device: str) -> Array:
    places = xp.arange(8, dtype=np.uint8, device=device)
    return 7 - places if choice(op, "bitorder", bitorder, ("big", "little")) == "big" else places


def packbits(a: Any, /, axis: int | None = None, bitorder: str = "big") -> Array:
    a = convert(a)
    if a.dtype.kind not in "biu":
        raise TypeError(f"packbits: needs integers or booleans, got {a.dtype}")
    return _packed(a, axis=None if axis is None else operator.index(axis), bitorder=str(bitorder))


@remembering
def _packed(a: Array, *, axis: int | None, bitorder: str) -> Array:
    a, axis = flat_if_none("packbits", a, axis)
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
