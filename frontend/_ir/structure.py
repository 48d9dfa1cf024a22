"""Primitives that make, join and move whole arrays."""

from collections.abc import Sequence

import numpy as np

from frontend._core.dtypes import INT64
from frontend._core.node import Node, apply
from frontend._core.primitive import Call, Kind, Primitive, Reverse, per_operand
from frontend._core.types import Type, array_type
from frontend._ir.views import axis_slice, reshape, view

IOTA = Primitive("arange", Kind.IOTA, lambda type: type, lambda type: np.arange(type.size))


def iota(size: int, device: str) -> Node:
    return apply(IOTA, (), array_type((size,), INT64, device))


def along_axis(size: int, axis: int, rank: int, device: str) -> Node:
    """`arange(size)` along one axis, with the others of size 1."""
    return reshape(iota(size, device), tuple(size if one == axis else 1 for one in range(rank)))


def _joined(axis: int, *parts: Type) -> Type:
    first = parts[0].shape
    for part in parts:
        if len(part.shape) != len(first) or any(
            a != b for i, (a, b) in enumerate(zip(part.shape, first)) if i != axis
        ):
            raise ValueError(f"concatenate: shapes {first} and {part.shape} differ outside axis {axis}")
    return parts[0].with_shape((*first[:axis], sum(part.shape[axis] for part in parts), *first[axis + 1 :]))


def _split_gradient(g: Node, call: Call, wanted: Sequence[bool]) -> list[Node | None]:
    axis, start = call.params, 0
    gradients = []
    for part, want in zip(call.types, wanted):
        length = part.shape[axis]
        gradients.append(view(g, [axis_slice(len(g.shape), axis, start, length)]) if want else None)
        start += length
    return gradients


CONCATENATE = Primitive(
    "concatenate",
    Kind.CONCATENATE,
    _joined,
    lambda axis, *parts: np.concatenate(parts, axis),
    reverse=Reverse(lambda wanted: (), _split_gradient),
)


def concatenate(parts: Sequence[Node], axis: int) -> Node:
    return apply(CONCATENATE, tuple(parts), axis)


# A transfer has no NumPy or GPU form: it spans two backends, and each moves its own memory.
TRANSFER = Primitive(
    "to_device",
    Kind.CALL,
    lambda device, x: array_type(x.shape, x.dtype, device),
    reverse=per_operand(lambda g, call: transfer(g, call.types[0].device)),
    batch=lambda device, operands, mapped: transfer(operands[0], device),
)


def transfer(x: Node, device: str) -> Node:
    return x if x.type.device == device else apply(TRANSFER, (x,), device)
