"""Describe strided images to the kernels, in the order that their lanes run."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from tritonops.runtime.devices import vector_width
from tritonops.runtime.shapes import Shape


class Walk(NamedTuple):
    planes: int  # with channels last, the examples
    channels: int
    middle: int  # planes come in runs of this many; 1 if a single stride leads through all
    strides: list[Shape]  # for each tensor, ending with the innermost
    vector: int  # the channels that are aligned together


def walk(tensors: Sequence[Tensor | None], rank: int, channels_last: bool) -> Walk:
    """The tensors are (N, C, ...) or (C, ...), with `rank` spatial axes. The first is not None."""
    first = tensors[0]
    assert first is not None
    batch, channels = (1, *first.shape[:-rank])[-2:]
    given = [(0,) * (rank + 2) if x is None else (0, *x.stride())[-rank - 2 :] for x in tensors]
    if channels_last:
        strides = [(own[0], *own[2:], own[1]) for own in given]
        outer = [stride for own in strides if own[-1] == 1 for stride in own[:-1]]
        vector = vector_width(first.element_size(), [channels, *outer]) if outer else 1
        return Walk(batch, channels, 1, strides, vector)
    if channels > 1 and (batch == 1 or all(own[0] == channels * own[1] for own in given)):
        return Walk(batch * channels, channels, 1, [(own[1], *own[1:]) for own in given], 1)
    return Walk(batch * channels, channels, channels, given, 1)
