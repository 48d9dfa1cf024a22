"""Argument checks and dtypes, shared by the kernels and the references."""

import math
import numbers
import operator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tritonops.runtime.dtypes import accumulated_dtype
from tritonops.runtime.operands import REALS


class Scan(NamedTuple):
    kind: str
    axis: int
    reverse: bool
    exclusive: bool = False


def identity(kind: str, dtype: torch.dtype) -> float:
    """What an exclusive scan starts with."""
    if kind in ("sum", "prod"):
        return int(kind == "prod")
    if dtype.is_floating_point:
        return math.inf if kind == "min" else -math.inf
    low, high = (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    return high if kind == "min" else low


def check_tensor(op: str, name: str, tensor: Any) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{op}: {name} must be a tensor, not {type(tensor).__name__}")
    if tensor.dtype not in REALS:
        raise TypeError(f"{op}: {name} is {tensor.dtype}, which is not supported")


def checked_axis(op: str, axis: Any, rank: int) -> int:
    try:
        axis = operator.index(axis)
    except TypeError:
        raise TypeError(f"{op}: axis must be an integer, not {type(axis).__name__}") from None
    if not -rank <= axis < rank:
        raise np.exceptions.AxisError(axis, rank, op)  # a ValueError and an IndexError
    return axis % rank


def recurrence_operands(
    a: Any, b: Any, axis: Any, initial: Any
) -> tuple[Tensor, Tensor, Tensor | None, int, torch.dtype]:
    """The operands broadcast together, the axis, and the result's dtype."""
    op = "linear_recurrence"
    given = {"a": a, "b": b} if initial is None else {"a": a, "b": b, "initial": initial}
    tensors = {name: value for name, value in given.items() if not isinstance(value, numbers.Real)}
    if not tensors:
        raise TypeError(f"{op}: a or b must be a tensor")
    lead_name, lead = next(iter(tensors.items()))
    for name, tensor in tensors.items():
        check_tensor(op, name, tensor)
        if tensor.device != lead.device:
            raise ValueError(f"{op}: {lead_name} is on {lead.device} but {name} is on {tensor.device}")
    dtype = lead.dtype
    for tensor in tensors.values():
        try:
            dtype = torch.promote_types(dtype, tensor.dtype)
        except RuntimeError:
            raise TypeError(f"{op}: torch has no common dtype for {dtype} and {tensor.dtype}") from None
    if not dtype.is_floating_point:
        whole = all(isinstance(value, Tensor | numbers.Integral) for value in given.values())
        dtype = accumulated_dtype(dtype) if whole else torch.float64

    def converted(value: Any) -> Tensor:
        if isinstance(value, Tensor):
            return value.resolve_neg().to(dtype)
        if dtype == torch.uint64 and value < 0:
            raise OverflowError(f"{op}: {value} is negative, but the tensors are unsigned")
        # A number keeps all the digits that the scan has: in bfloat16 a decay of 0.999 would be 1.
        return lead.new_full((), value, dtype=torch.float32 if dtype.itemsize == 2 else dtype)

    a, b = converted(a), converted(b)
    if a.shape != b.shape:
        try:
            a, b = torch.broadcast_tensors(a, b)
        except RuntimeError:
            raise ValueError(f"{op}: a {tuple(a.shape)} and b {tuple(b.shape)} do not broadcast") from None
    axis = checked_axis(op, axis, b.ndim)
    if initial is not None:
        initial, step = converted(initial), (*b.shape[:axis], *b.shape[axis + 1 :])
        try:
            initial = initial.expand(step).unsqueeze(axis)
        except RuntimeError:
            raise ValueError(f"{op}: initial {tuple(initial.shape)} does not fit one step, {step}") from None
    return a, b, initial, axis, dtype
