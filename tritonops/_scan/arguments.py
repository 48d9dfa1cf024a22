"""Argument checks and dtypes, shared by the kernels and the references."""

import math
import numbers
import operator
from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tritonops.runtime.declaring import Library
from tritonops.runtime.dtypes import accumulated_dtype
from tritonops.runtime.operands import REALS

_RECURRING = REALS | {torch.complex64, torch.complex128}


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


def empty_state(result: Tensor, scan: Scan) -> Tensor:
    """One step of `result`, in the dtype that it is scanned in, with its lanes in the same order."""
    return torch.empty_like(result.narrow(scan.axis, 0, 1), dtype=state_dtype(result.dtype))


def state_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype.itemsize == 2 else dtype


def check_tensor(op: str, name: str, tensor: Any, dtypes: Container[torch.dtype] = REALS) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{op}: {name} must be a tensor, not {type(tensor).__name__}")
    if tensor.dtype not in dtypes:
        raise TypeError(f"{op}: {name} is {tensor.dtype}, which is not supported")


def axis_or_dim(op: str, axis: Any, dim: Any) -> Any:
    if axis is not None and dim is not None:
        raise TypeError(f"{op}: takes axis or dim, not both")
    return dim if axis is None else axis


def checked_axis(op: str, axis: Any, rank: int) -> int:
    try:
        axis = operator.index(axis)
    except TypeError:
        raise TypeError(f"{op}: axis must be an integer, not {type(axis).__name__}") from None
    if not -rank <= axis < rank:
        raise np.exceptions.AxisError(axis, rank, op)  # a ValueError and an IndexError
    return axis % rank


def checked_resets(lib: Library, op: str, resets: Any, data: Tensor) -> Tensor:
    """`resets` with the rank of `data`. It is not expanded, which keeps a shifted copy small."""
    resets = lib.booleans(op, "resets", resets, data)
    shape = (*[1] * (data.ndim - resets.ndim), *resets.shape)
    if len(shape) > data.ndim or any(size not in (1, whole) for size, whole in zip(shape, data.shape)):
        raise ValueError(f"{op}: resets {tuple(resets.shape)} does not broadcast to {tuple(data.shape)}")
    return resets if resets.ndim == data.ndim else resets.view(shape)


def recurrence_operands(
    a: Any, b: Any, axis: Any, initial: Any
) -> tuple[Tensor, Tensor, Tensor | None, int, torch.dtype]:
    """The operands broadcast together, the axis, and the result's dtype."""
    op = "linear_recurrence"
    given = {"a": a, "b": b} if initial is None else {"a": a, "b": b, "initial": initial}
    tensors = {name: value for name, value in given.items() if not _is_number(value)}
    if not tensors:
        raise TypeError(f"{op}: a or b must be a tensor")
    lead_name, lead = next(iter(tensors.items()))
    for name, tensor in tensors.items():
        check_tensor(op, name, tensor, _RECURRING)
        if tensor.device != lead.device:
            raise ValueError(f"{op}: {lead_name} is on {lead.device} but {name} is on {tensor.device}")
    dtype = lead.dtype
    for name, tensor in tensors.items():
        if tensor.dtype is dtype or (name == "initial" and _is_state_of(dtype, tensor.dtype)):
            continue
        try:
            dtype = torch.promote_types(dtype, tensor.dtype)
        except RuntimeError:
            raise TypeError(f"{op}: torch has no common dtype for {dtype} and {tensor.dtype}") from None
    if not (dtype.is_floating_point or dtype.is_complex):
        whole = all(isinstance(value, Tensor | numbers.Integral) for value in given.values())
        dtype = accumulated_dtype(dtype) if whole else torch.float64
    if len(tensors) < len(given) and not all(isinstance(x, Tensor | numbers.Real) for x in given.values()):
        dtype = torch.promote_types(dtype, torch.complex64)

    def converted(value: Any, target: torch.dtype) -> Tensor:
        if isinstance(value, Tensor):
            value = resolved(value)
            return value if value.dtype is dtype else value.to(target)
        if dtype == torch.uint64 and value < 0:
            raise OverflowError(f"{op}: {value} is negative, but the tensors are unsigned")
        value = complex(value) if dtype.is_complex else value  # torch takes NumPy's complex64 for real
        # A number keeps all the digits that the scan has: in bfloat16 a decay of 0.999 would be 1.
        return lead.new_full((), value, dtype=state_dtype(dtype))

    a, b = converted(a, dtype), converted(b, dtype)
    if a.shape != b.shape:
        try:
            a, b = torch.broadcast_tensors(a, b)
        except RuntimeError:
            raise ValueError(f"{op}: a {tuple(a.shape)} and b {tuple(b.shape)} do not broadcast") from None
    axis = checked_axis(op, axis, b.ndim)
    if initial is not None:
        initial, step = converted(initial, state_dtype(dtype)), (*b.shape[:axis], *b.shape[axis + 1 :])
        try:
            initial = initial.expand(step).unsqueeze(axis)
        except RuntimeError:
            raise ValueError(f"{op}: initial {tuple(initial.shape)} does not fit one step, {step}") from None
    return a, b, initial, axis, dtype


def resolved(tensor: Tensor) -> Tensor:
    """Kernels see neither a lazy negation nor a lazy conjugate."""
    return tensor.resolve_neg().resolve_conj() if tensor.is_neg() or tensor.is_conj() else tensor


def _is_number(value: Any) -> bool:
    return not isinstance(value, Tensor) and isinstance(value, numbers.Complex)


def _is_state_of(dtype: torch.dtype, initial: torch.dtype) -> bool:
    """Whether `initial` is the state's dtype. A float32 state does not promote a 16-bit stream."""
    return dtype.is_floating_point and initial is state_dtype(dtype)
