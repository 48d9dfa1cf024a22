"""The dense products in plain torch. 16-bit floats are computed in float32 and rounded once."""

import torch
from torch import Tensor

from tritonops.runtime.dtypes import working_dtype


def gemv(A: Tensor, x: Tensor, y: Tensor | None, alpha: float, beta: float) -> Tensor:
    with torch.autocast(A.device.type, enabled=False):
        # torch has no integer matrix product on CUDA.
        result = alpha * (_widen(A) @ _widen(x) if A.is_floating_point() else (A * x).sum(1))
    if y is not None:
        result = result + (
            beta * _widen(y) if beta else y.masked_fill(torch.ones_like(y, dtype=torch.bool), 0)
        )
    return result.to(A.dtype)


def outer(x: Tensor, y: Tensor, alpha: float) -> Tensor:
    return x[:, None] * y if alpha == 1 else _scaled_outer(x, y, alpha).to(x.dtype)


def ger_(A: Tensor, x: Tensor, y: Tensor, alpha: float) -> None:
    A.add_(_scaled_outer(x, y, alpha))


def _scaled_outer(x: Tensor, y: Tensor, alpha: float) -> Tensor:
    return alpha * (_widen(x)[:, None] * _widen(y))


def _widen(tensor: Tensor) -> Tensor:
    return tensor.to(working_dtype(tensor.dtype)) if tensor.is_floating_point() else tensor
