"""Checks of the tensors and integers that every family takes."""

import math
import numbers
from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from tritonops.runtime.devices import upload
from tritonops.runtime.tracing import is_placeholder

FLOATS = frozenset((torch.float16, torch.bfloat16, torch.float32, torch.float64))
INTEGERS = frozenset(getattr(torch, f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64))
INDICES = frozenset((torch.int32, torch.int64))
REALS = FLOATS | INTEGERS | {torch.bool}

Integers = torch.Tensor | np.ndarray | Sequence[int] | Sequence[Sequence[int]] | int
Labels = Integers | Sequence[torch.Tensor]  # rows that may differ in length
Reals = torch.Tensor | np.ndarray | Sequence[float] | Sequence[Sequence[float]]
Weights = Mapping[str, torch.Tensor]  # by name, as in a module's `state_dict`
# Integers: a tensor on the device, which the kernels check, or an array, which the host checks.
Placed = torch.Tensor | np.ndarray


def check_alike(op: str, operands: Mapping[str, Any], dtypes: Container[torch.dtype] = FLOATS) -> list[Any]:
    """Check that the operands are tensors of one dtype, on one device.

    Returns them with lazy negation resolved, as kernels cannot see it.
    """
    tensors: list[Any] = []
    for name, tensor in operands.items():
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"{op}: {name} must be a tensor, not {type(tensor).__name__}")
        if not tensors:
            first_name, first, dtype = name, tensor, tensor.dtype
        elif tensor.dtype is not dtype:
            raise TypeError(f"{op}: {first_name} is {first.dtype} but {name} is {tensor.dtype}")
        elif tensor.device != first.device:
            require_same_device(op, first_name, first, name, tensor)
        tensors.append(tensor.resolve_neg() if tensor.is_neg() else tensor)
    if dtype not in dtypes:
        wanted = "; use a floating-point dtype" if dtypes is FLOATS else ""
        raise TypeError(f"{op}: {first.dtype} is not supported{wanted}")
    return tensors


def require_same_device(
    op: str, name: str, tensor: torch.Tensor, other_name: str, other: torch.Tensor
) -> None:
    if other.device != tensor.device:
        raise ValueError(f"{op}: {name} is on {tensor.device} but {other_name} is on {other.device}")


def real_tensor(op: str, name: str, values: Any) -> torch.Tensor:
    """A tensor as it is, and a list or an array as a copy on the host."""
    if isinstance(values, torch.Tensor):
        if values.dtype not in REALS:
            raise TypeError(f"{op}: {name} must be real numbers, not {values.dtype}")
        return values
    try:
        array = _rectangular(op, name, values)
    except (RuntimeError, TypeError) as error:  # tensors inside, on a GPU or with gradients
        raise TypeError(f"{op}: {name} must be one tensor, not a list of them; use torch.stack") from error
    if not np.can_cast(array.dtype, np.float64):
        raise TypeError(f"{op}: {name} must be real numbers, not {array.dtype}")
    return torch.from_numpy(array.astype(np.float64))


def beside(op: str, name: str, values: torch.Tensor, data: torch.Tensor) -> torch.Tensor:
    """`values` on the device of `data`, to which they may come from the host."""
    if values.is_cpu and not data.is_cpu:
        if data.is_meta or is_placeholder(values):
            return values.to(data.device)
        # Pinned memory would be read late, when the caller may have changed it.
        return upload(values.clone() if values.is_pinned() else values, data.device)
    require_same_device(op, "the data", data, name, values)
    return values


def match_axes(op: str, *operands: tuple[str, Sequence[int], Sequence[str]]) -> None:
    """Each operand is a name, a shape and the names of its axes. Axes of one name must have one size."""
    known: dict[str, tuple[int, str, Sequence[int]]] = {}
    for name, shape, axes in operands:
        if len(shape) != len(axes):
            raise ValueError(f"{op}: {name} must be ({', '.join(axes)}), got shape {tuple(shape)}")
        for axis, size in zip(axes, shape):
            expected, other, other_shape = known.setdefault(axis, (size, name, shape))
            if size != expected:
                raise ValueError(
                    f"{op}: {other} {tuple(other_shape)} does not match {name} {tuple(shape)}: "
                    f"{axis} is {expected} in one and {size} in the other"
                )


def placed_integers(op: str, name: str, values: Integers, data: torch.Tensor, on_host: bool) -> Placed:
    """A tensor if it is on the device of `data` and `on_host` is false, else an int64 array."""
    if isinstance(values, torch.Tensor):
        dtype = values.dtype
        if dtype.is_floating_point or dtype.is_complex or dtype is torch.bool:
            if values.numel():
                raise TypeError(f"{op}: {name} must be integers, not {dtype}")
            return np.zeros(values.shape, np.int64)
        if not on_host and values.device == data.device:
            return values
        if values.is_cuda and data.is_cuda and not on_host:
            raise ValueError(f"{op}: the data is on {data.device} but {name} on {values.device}")
        if is_placeholder(values):
            return values.to(data.device)
        values = values.cpu().numpy()
    return host_integers(op, name, values)


def _rectangular(op: str, name: str, values: Any) -> np.ndarray:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{op}: {name} must be rectangular, but its rows differ in length") from error


def padded(labels: Any) -> Any:
    """Pad ragged rows of labels with -1. Dynamo traces this function, so it uses only simple Python."""
    if not isinstance(labels, (list, tuple)) or not labels or not _is_row(labels[0]):
        return labels
    sizes = [len(row) if _is_row(row) else -1 for row in labels]
    width = max(sizes)
    if min(sizes) >= 0 and len([row for row in labels if isinstance(row, torch.Tensor)]) == len(labels):
        return torch.stack([_padded_row(row, width) for row in labels])
    if min(sizes) in (-1, width):
        return labels
    rows = [list(row) if isinstance(row, (list, tuple, range)) else row.tolist() for row in labels]
    return [row + [-1] * (width - len(row)) for row in rows]


def _padded_row(row: torch.Tensor, width: int) -> torch.Tensor:
    signed = row.long() if row.dtype in INTEGERS or not len(row) else row.float()  # floats are refused later
    return torch.nn.functional.pad(signed, (0, width - len(row)), value=-1)


def _is_row(value: Any) -> bool:
    return isinstance(value, (list, tuple, range)) or getattr(value, "ndim", 0) == 1


def host_integers(op: str, name: str, values: Any) -> np.ndarray:
    array = _rectangular(op, name, values)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{op}: {name} must be integers, not {array.dtype}")
    if array.dtype == np.uint64:  # clamp, or the largest would wrap to negative indices
        array = np.minimum(array, 2**63 - 1)
    return array.astype(np.int64, copy=False)


def index_tensor(indices: Placed, device: torch.device) -> torch.Tensor:
    """As int32 or int64, on `device`."""
    if isinstance(indices, np.ndarray):
        return upload(torch.from_numpy(indices.copy()), device)
    if indices.dtype in INDICES:
        return indices
    signed = indices.to(torch.int64)
    return signed.masked_fill_(signed < 0, 2**63 - 1) if indices.dtype == torch.uint64 else signed


def require_integer(op: str, name: str, value: Any) -> None:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{op}: {name} must be an integer, not {type(value).__name__}")


def require_real(op: str, name: str, value: Any) -> None:
    if type(value) not in (int, float) and not isinstance(value, numbers.Real):
        raise TypeError(f"{op}: {name} must be a real number, not {type(value).__name__}")


def checked_rate(op: str, lr: Any) -> float:
    rate = lr.item() if getattr(lr, "shape", None) == () else lr
    if type(rate) is not float and not isinstance(rate, numbers.Real):
        raise TypeError(f"{op}: lr must be a real number, not {type(lr).__name__}")
    if not math.isfinite(rate):
        raise ValueError(f"{op}: lr must be finite, got {rate}")
    return float(rate)


def require_within(op: str, name: str, values: np.ndarray, low: int, size: int, of: str) -> None:
    if values.size and (values.min() < low or values.max() >= size):
        bad = values[(values < low) | (values >= size)][0]
        raise IndexError(f"{op}: {name} holds {bad}, which is out of range for {size} {of}")


def require_overwritable(op: str, name: str, tensor: torch.Tensor) -> None:
    if tensor.is_neg():
        raise ValueError(f"{op}: {name} is negated lazily, which kernels cannot see; call resolve_neg()")
    if _may_overlap_itself(tensor):
        raise ValueError(
            f"{op}: elements of {name} may share memory "
            f"(shape {tuple(tensor.shape)}, strides {tensor.stride()})"
        )
    if tensor.is_inference() and not torch.is_inference_mode_enabled():
        raise RuntimeError(f"{op}: {name} was made in inference mode, and can be changed only there")
    owner = _owner(tensor)
    if owner.is_leaf and owner.requires_grad and torch.is_grad_enabled():
        raise RuntimeError(f"{op}: {name} is a leaf that requires grad; update it under torch.no_grad()")


def apart_from(destination: torch.Tensor, operand: torch.Tensor) -> torch.Tensor:
    """`operand`, or a copy if writing to `destination` might change it."""
    if is_placeholder(operand):  # no addresses: copy for autograd, and the op checks overlap at run time
        return operand.clone() if _owner(operand) is _owner(destination) else operand
    ours, theirs = destination.untyped_storage(), operand.untyped_storage()
    overlaps = -theirs.nbytes() < theirs.data_ptr() - ours.data_ptr() < ours.nbytes()
    return operand.clone() if overlaps else operand


def assigned(destination: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    """Finish an in-place update. Under `torch.func` an operation returns a copy, which is written back."""
    return destination if value is destination else destination.copy_(value)


def _owner(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor._base is None else tensor._base


def _may_overlap_itself(tensor: torch.Tensor) -> bool:
    if tensor.is_contiguous() or tensor.numel() == 0:
        return False
    reach = 0
    for stride, size in sorted(zip(tensor.stride(), tensor.shape)):
        if size > 1 and stride <= reach:
            return True
        reach += stride * (size - 1)
    return False
