"""The launchers of `_dense` as torch ops."""

from types import SimpleNamespace

from torch import Tensor

from tritonops._dense import reference
from tritonops._library.launches import launch_op

_REFERENCE = SimpleNamespace(
    gemv=lambda A, x, y, alpha, beta: reference.gemv(A, x, y, alpha=alpha, beta=beta),
    outer=lambda x, y, alpha: reference.ger_(x.new_zeros(len(x), len(y)), x, y, alpha=alpha),
    ger_=lambda A, x, y, alpha: reference.ger_(A, x, y, alpha=alpha),
)


@launch_op("_dense", _REFERENCE)
def gemv(A: Tensor, x: Tensor, y: Tensor | None, alpha: float, beta: float) -> Tensor:
    return A.new_empty(A.shape[0])


@launch_op("_dense", _REFERENCE)
def outer(x: Tensor, y: Tensor, alpha: float) -> Tensor:
    return x.new_empty((x.shape[0], y.shape[0]))


@launch_op("_dense", _REFERENCE, mutates=("A",))
def ger_(A: Tensor, x: Tensor, y: Tensor, alpha: float) -> None:
    pass
