"""The dense products in plain torch. 16-bit floats are computed in float32 and rounded once."""

import torch

from tritonops._dense.arguments import check_gemv, check_ger, check_outer
from tritonops.runtime.dtypes import working_dtype


def gemv(
    A: torch.Tensor, x: torch.Tensor, y: torch.Tensor | None = None, *, alpha: float = 1, beta: float = 1
) -> torch.Tensor:
    """See `tritonops.gemv`."""
    check_gemv(A, x, y, alpha, beta)
    with torch.autocast(A.device.type, enabled=False):
        # torch has no integer matrix product on CUDA.
        result = alpha * (_widen(A) @ _widen(x) if A.is_floating_point() else (A * x).sum(1))
    if y is not None:
        result = result + (
            beta * _widen(y) if beta else y.masked_fill(torch.ones_like(y, dtype=torch.bool), 0)
        )
    return result.to(A.dtype)


def outer(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """See `tritonops.outer`."""
    check_outer(x, y)
    return x[:, None] * y


def ger_(A: torch.Tensor, x: torch.Tensor, y: torch.Tensor, *, alpha: float = 1) -> torch.Tensor:
    """See `tritonops.ger_`."""
    check_ger(A, x, y, alpha)
    # The copies keep the gradient right when x or y is a view of A.
    return A.add_(alpha * (_widen(x).clone()[:, None] * _widen(y).clone()))


def _widen(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to(working_dtype(tensor.dtype)) if tensor.is_floating_point() else tensor
