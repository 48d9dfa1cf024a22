"""Argument checks shared by the kernels and the references."""

import numbers

import torch

_INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_DTYPES = frozenset((torch.float16, torch.bfloat16, torch.float32, torch.float64, *_INTEGERS))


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
    if _may_overlap_itself(A):
        raise ValueError(
            f"ger_: elements of A may share memory (shape {tuple(A.shape)}, strides {A.stride()})"
        )
    owner = A if A._base is None else A._base
    if owner.is_leaf and owner.requires_grad and torch.is_grad_enabled():
        raise RuntimeError("ger_: A is a leaf that requires grad; update it under torch.no_grad()")


def _may_overlap_itself(A: torch.Tensor) -> bool:
    if A.numel() == 0:
        return False
    reach = 0
    for stride, size in sorted(zip(A.stride(), A.shape)):
        if size > 1 and stride <= reach:
            return True
        reach += stride * (size - 1)
    return False


def _check_operands(op: str, operands: dict[str, torch.Tensor]) -> None:
    first_name, first = next(iter(operands.items()))
    for name, tensor in operands.items():
        if not isinstance(tensor, torch.Tensor):
            raise TypeError(f"{op}: {name} must be a tensor, not {type(tensor).__name__}")
        rank = 2 if name == "A" else 1
        if tensor.ndim != rank:
            raise ValueError(f"{op}: {name} must be {rank}-D, got shape {tuple(tensor.shape)}")
        if tensor.is_neg():
            raise ValueError(f"{op}: {name} is negated lazily, which kernels cannot see; call resolve_neg()")
        if tensor.dtype != first.dtype:
            raise TypeError(f"{op}: {first_name} is {first.dtype} but {name} is {tensor.dtype}")
        if tensor.device != first.device:
            raise ValueError(f"{op}: {first_name} is on {first.device} but {name} is on {tensor.device}")
    if first.dtype not in _DTYPES:
        raise TypeError(f"{op}: {first.dtype} is not supported")


def _check_scale(op: str, name: str, scale: float, dtype: torch.dtype) -> None:
    if type(scale) not in (int, float) and not isinstance(scale, numbers.Real):
        raise TypeError(f"{op}: {name} must be a real number, not {type(scale).__name__}")
    # Scales reach the kernels as float64, which holds whole numbers exactly up to 2**53.
    if dtype in _INTEGERS and not (isinstance(scale, numbers.Integral) and abs(scale) <= 2**53):
        raise TypeError(f"{op}: {name} must be an integer of at most 2**53 for {dtype}, got {scale}")
