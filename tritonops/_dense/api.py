"""The public dense products."""

import numbers
from collections.abc import Sequence

import torch
from torch import Tensor

from tritonops._dense import operations
from tritonops._library import autocast, public
from tritonops.runtime.declaring import Library
from tritonops.runtime.operands import FLOATS, apart_from, assigned, require_overwritable, require_real

_INTEGERS = frozenset((torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64))
_DTYPES = FLOATS | _INTEGERS


@public(autocast.lowered)
def gemv(
    lib: Library, A: Tensor, x: Tensor, y: Tensor | None = None, *, alpha: float = 1, beta: float = 1
) -> Tensor:
    """`alpha * A @ x + beta * y` as a new tensor, for A (M, K) with any strides, x (K,) and y (M,).

    With `beta=0` the values of y are not read.
    """
    if y is None:
        A, x = _operands(lib, "gemv", {"A": A, "x": x})
    else:
        A, x, y = _operands(lib, "gemv", {"A": A, "x": x, "y": y})
    _check_scale("gemv", "alpha", alpha, A)
    _check_scale("gemv", "beta", beta, A)
    rows, columns = A.shape
    if columns != x.shape[0]:
        raise ValueError(f"gemv: A {tuple(A.shape)} does not match x {tuple(x.shape)}")
    if y is not None and rows != y.shape[0]:
        raise ValueError(f"gemv: A {tuple(A.shape)} does not match y {tuple(y.shape)}")
    return lib[operations.gemv](A, x, y, alpha, beta)


@public(autocast.widest)
def outer(lib: Library, x: Tensor, y: Tensor) -> Tensor:
    """The matrix `x[i] * y[j]`."""
    return lib[operations.outer](*_operands(lib, "outer", {"x": x, "y": y}), 1)


@public(autocast.like("A"), mutates=("A",))
def ger_(lib: Library, A: Tensor, x: Tensor, y: Tensor, *, alpha: float = 1) -> Tensor:
    """`A += alpha * outer(x, y)` in one pass. Returns A. x and y may be views of A."""
    _, x, y = _operands(lib, "ger_", {"A": A, "x": x, "y": y})
    _check_scale("ger_", "alpha", alpha, A)
    if A.shape != (x.shape[0], y.shape[0]):
        raise ValueError(f"ger_: A {tuple(A.shape)} does not match x {tuple(x.shape)} and y {tuple(y.shape)}")
    require_overwritable("ger_", "A", A)
    return assigned(A, lib[operations.ger_](A, apart_from(A, x), apart_from(A, y), alpha))


def _operands(lib: Library, op: str, operands: dict[str, Tensor]) -> Sequence[Tensor]:
    alike = lib.alike(op, operands, _DTYPES)
    for name, tensor in operands.items():
        rank = 2 if name == "A" else 1
        if tensor.ndim != rank:
            raise ValueError(f"{op}: {name} must be {rank}-D, got shape {tuple(tensor.shape)}")
    return alike


def _check_scale(op: str, name: str, scale: float, A: Tensor) -> None:
    require_real(op, name, scale)
    # Scales reach the kernels as float64, which holds whole numbers exactly up to 2**53.
    if A.dtype in _INTEGERS and not (isinstance(scale, numbers.Integral) and abs(scale) <= 2**53):
        raise TypeError(f"{op}: {name} must be an integer of at most 2**53 for {A.dtype}, got {scale}")
