"""The dense products. Each gradient is written with the same products, so they differentiate to any order."""

from typing import Any

from torch import Tensor

from tritonops._library import operation
from tritonops.runtime.declaring import Library, Wanted


def _gemv_gradient(
    lib: Library, g: Tensor, _: None, wanted: Wanted, A: Tensor, x: Tensor, y: None, alpha: float, beta: float
) -> Any:
    return (
        lib[outer](g, x, alpha) if wanted[0] else None,
        lib[gemv](A.T, g, None, alpha, 1) if wanted[1] else None,
        (beta * g if beta else lib.xp.zeros_like(g)) if wanted[2] else None,
    )


@operation("gemv", gradient=_gemv_gradient, reads={"A": "x", "x": "A"}, plain=True)
def gemv(A: Tensor, x: Tensor, y: Tensor | None, alpha: float, beta: float) -> Tensor:
    return A.new_empty(A.shape[0])


def _outer_gradient(
    lib: Library, g: Tensor, _: None, wanted: Wanted, x: Tensor, y: Tensor, alpha: float
) -> Any:
    return (
        lib[gemv](g, y, None, alpha, 1) if wanted[0] else None,
        lib[gemv](g.T, x, None, alpha, 1) if wanted[1] else None,
    )


@operation("outer", gradient=_outer_gradient, reads={"x": "y", "y": "x"}, plain=True)
def outer(x: Tensor, y: Tensor, alpha: float) -> Tensor:
    return x.new_empty((x.shape[0], y.shape[0]))


def _ger_gradient(lib: Library, g: Tensor, _: None, wanted: Wanted, A: None, *factors: Any) -> Any:
    return g, *_outer_gradient(lib, g, None, wanted[1:], *factors)


@operation("ger_", gradient=_ger_gradient, reads={"x": "y", "y": "x"}, overwrites=("A",), plain=True)
def ger_(A: Tensor, x: Tensor, y: Tensor, alpha: float) -> None:
    pass
