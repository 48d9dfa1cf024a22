"""Convert between NumPy's arrays and dtypes and torch's, and view a call's operands as tensors."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from frontend._backends.backend import value_of
from frontend._compiler import linear
from frontend._compiler.plan import Number, Strided
from frontend._core.dtypes import as_dtype, bfloat16, is_bfloat16
from frontend._core.types import dense_strides


@functools.cache
def torch_dtype(dtype: np.dtype) -> torch.dtype:
    return getattr(torch, dtype.name)


@functools.cache
def numpy_dtype(dtype: torch.dtype) -> np.dtype:
    return as_dtype(str(dtype).removeprefix("torch."))


def as_tensor(values: np.ndarray) -> torch.Tensor:
    """A tensor on the same memory if torch can describe it, else on a copy. Never write a read-only one."""
    if min(values.strides, default=0) < 0:
        values = values.copy()
    elif not values.flags.writeable:  # torch warns of these, although nothing will be written
        values = np.asarray(_Writable(values)).view(values.dtype)
    if is_bfloat16(values.dtype):
        return torch.from_numpy(values.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(values)


def as_numpy(tensor: torch.Tensor) -> np.ndarray:
    """An array on the memory of a CPU tensor."""
    tensor = tensor.detach()
    return (
        tensor.view(torch.int16).numpy().view(bfloat16())
        if tensor.dtype == torch.bfloat16
        else tensor.numpy()
    )


def fetcher(operand: Strided | Number, lends: bool = False) -> Callable[[list[Any], list[Any]], Any]:
    """A function from the slots and the dynamic values to a call's operand.

    If it `lends`, that may be the stored tensor itself, whose shape and flags the call must leave alone.
    """
    if isinstance(operand, Number):
        value = value_of(operand)
        return lambda slots, dynamic: value(dynamic).item()
    slot, type, strides, offset = operand
    if type.size == 0:
        return lambda slots, dynamic: slots[slot].new_empty(type.shape)
    shape, may_be_whole = type.shape, lends and not offset and strides == dense_strides(type.shape)

    def fetch(slots: list[Any], dynamic: list[Any]) -> torch.Tensor:
        data = slots[slot]
        if may_be_whole and data.shape == shape:  # a new view costs the host as much as a launch
            return data
        return data.as_strided(shape, strides, data.storage_offset() + linear.evaluate(offset, dynamic))

    return fetch


class _Writable:
    """Exposes a read-only array's memory as writable, and keeps that array alive."""

    def __init__(self, values: np.ndarray) -> None:
        self._owner = values
        interface = values.__array_interface__
        self.__array_interface__ = {**interface, "data": (interface["data"][0], False)}
