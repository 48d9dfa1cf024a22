"""Argument checks shared by the kernels and the references."""

import numbers

import torch

from tritonops.runtime.operands import FLOATS, check_alike, require_overwritable

_INTEGERS = frozenset((torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64))
_DTYPES = FLOATS | _INTEGERS


def check_gemv(A: torch.Tensor, x: torch.Tensor, y: torch.Tensor | None, alpha: float, beta: float) -> None:
    _check_operands("gemv", {"A": A, "x": x} if y is None else {"A": A, "x": x, "y": y})
    _check_scale("gemv", "alpha", alpha, A.dtype)
    _check_scale("gemv", "beta", beta, A.dtype)
    if A.shape[1] != x.shape[0]:
        raise ValueError(f"gemv: A {tuple(A.shape)} does not match x {tuple(x.shape)}")
    if y is not None and A.shape[0] != y.shape[0]:
        raise ValueError(f"gemv: A {tuple(A.shape)} does not match y {tuple(y.shape)}")


def check_outer(x: torch.Tensor, y: torch.Tensor) -> None:
    _check_operands("outer", {"x": x, "y": y})


def check_ger(A: torch.Tensor, x: torch.Tensor, y: torch.Tensor, alpha: float) -> None:
    _check_operands("ger_", {"A": A, "x": x, "y": y})
    _check_scale("ger_", "alpha", alpha, A.dtype)
    if A.shape != (x.shape[0], y.shape[0]):
        raise ValueError(f"ger_: A {tuple(A.shape)} does not match x {tuple(x.shape)} and y {tuple(y.shape)}")
    require_overwritable("ger_", "A", A)


def _check_operands(op: str, operands: dict[str, torch.Tensor]) -> None:
    check_alike(op, operands, _DTYPES)
    for name, tensor in operands.items():
        rank = 2 if name == "A" else 1
        if tensor.ndim != rank:
            raise ValueError(f"{op}: {name} must be {rank}-D, got shape {tuple(tensor.shape)}")


def _check_scale(op: str, name: str, scale: float, dtype: torch.dtype) -> None:
    if type(scale) not in (int, float) and not isinstance(scale, numbers.Real):
        raise TypeError(f"{op}: {name} must be a real number, not {type(scale).__name__}")
    # Scales reach the kernels as float64, which holds whole numbers exactly up to 2**53.
    if dtype in _INTEGERS and not (isinstance(scale, numbers.Integral) and abs(scale) <= 2**53):
        raise TypeError(f"{op}: {name} must be an integer of at most 2**53 for {dtype}, got {scale}")
