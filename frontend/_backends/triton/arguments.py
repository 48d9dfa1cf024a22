"""A generated kernel's arguments, and the rules by which the core writes them at each launch."""

import ctypes
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from frontend._compiler import linear
from frontend._compiler.linear import Linear, Symbol
from frontend._compiler.plan import Number
from frontend._compiler.sizes import Size, slot_of
from frontend._core import launch
from frontend._core.dtypes import FLOAT64, kind, part_dtype

_FORMATS = {
    launch.FLOAT64: "=d", launch.FLOAT32: "=f4x", launch.BOOLEAN: "=?7x",
    launch.SIGNED: "=q", launch.UNSIGNED: "=Q",
}  # fmt: skip
_BY_KIND = {"f": launch.FLOAT32, "b": launch.BOOLEAN, "i": launch.SIGNED, "u": launch.UNSIGNED}


class Given(NamedTuple):
    """An argument that each launch supplies: a tensor's address, or the bits of a dynamic value."""

    how: int
    slot: int
    part: int = launch.WHOLE


class Offset(NamedTuple):
    """A constant plus products, each (factor, slot, slot) of dynamic values. A second slot of -1 means 1."""

    constant: int
    products: tuple[tuple[int, int, int], ...]


Argument = int | Given | Offset


def address_of(slot: int) -> Given:
    return Given(launch.ADDRESS, slot)


def count_of(size: int | Size) -> Argument:
    return Offset(0, ((1, slot_of(size), -1),)) if isinstance(size, Size) else size


def start_of(fixed: Linear, unit: int) -> Argument:
    """The fixed part of an address, all of whose coefficients are multiples of `unit`, in those units."""
    constant, products = 0, []
    for variable, coefficient in fixed:
        factor: int | Size = coefficient // unit
        slot = linear.slot_of(variable)
        if isinstance(factor, Size):
            products.append((1, slot_of(factor), -1 if slot is None else slot))
        elif slot is None:
            constant = factor
        else:
            products.append((factor, slot, -1))
    return Offset(constant, tuple(products)) if products else constant


def bits_of(number: Number) -> list[Argument]:
    """The arguments that carry a number's bits: one, or two for a complex number."""
    dtype, value = part_dtype(number.dtype), number.value
    how = launch.FLOAT64 if dtype == FLOAT64 else _BY_KIND[kind(dtype)]
    if not isinstance(value, Symbol):
        return [struct.unpack("=q", struct.pack(_FORMATS[how], x))[0] for x in np.frombuffer(value, dtype)]
    parts = [launch.WHOLE] if dtype == number.dtype else [launch.REAL, launch.IMAGINARY]
    return [Given(how, value.slot, part) for part in parts]


def filler(arguments: Sequence[Argument]) -> launch.Arguments:
    """The core's object that holds a 64-bit word for each argument, and fills them at each launch."""
    words, rules = (ctypes.c_int64 * len(arguments))(), list[tuple[int, ...]]()
    for word, argument in enumerate(arguments):
        if isinstance(argument, int):
            words[word] = argument
        elif isinstance(argument, Given):
            rules.append((word, *argument, 0))
        else:
            rules.append((word, launch.CONSTANT, 0, 0, argument.constant))
            rules += [(word, launch.PRODUCT, a, b, factor) for factor, a, b in argument.products]
    return launch.Arguments(words, rules)
