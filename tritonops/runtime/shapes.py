"""Shapes, strides, and arguments that have a value for each axis."""

import operator
from collections.abc import Sequence
from typing import Any

Shape = tuple[int, ...]
PerAxis = int | Sequence[int]
Sizes = int | Sequence[int | None]  # of a result's last axes; None keeps the operand's size


def per_axis(op: str, name: str, value: Any, rank: int) -> Shape:
    """An integer for each of `rank` axes, from that many or from one for all."""
    if type(value) is int:
        return (value,) * rank
    try:
        several = isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0
        values = tuple(map(operator.index, value if several else [value]))
    except TypeError:
        raise TypeError(f"{op}: {name} must be an integer or a sequence of them, got {value!r}") from None
    if len(values) not in (1, rank):
        raise ValueError(f"{op}: {name} must have one entry, or one for each of {rank} axes, got {values}")
    return values if len(values) == rank else values * rank


def is_channels_last(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether a step along the channels of (N, C, ...) is shorter than one along any spatial axis."""
    if len(shape) < 3 or shape[1] < 2 or not strides[1]:
        return False
    spatial = [abs(stride) for size, stride in zip(shape[2:], strides[2:]) if size > 1]
    return abs(strides[1]) < min(spatial, default=2)


def dense_strides(shape: Sequence[int], channels_last: bool = False) -> Shape:
    return strides_in(memory_order(tuple(range(len(shape))), channels_last), shape)


def memory_order(axes: Shape, channels_last: bool) -> Shape:
    """The axes from outermost to innermost, given those that serve as N, C and the spatial ones."""
    return (axes[0], *axes[2:], axes[1]) if channels_last else axes


def strides_in(order: Sequence[int], shape: Sequence[int]) -> Shape:
    """The strides of a dense tensor whose axes lie in `order`, the outermost first."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], step = step, step * max(shape[axis], 1)
    return tuple(strides)


def reach(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The number of elements in memory from a tensor's first to its last, inclusive."""
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides))
