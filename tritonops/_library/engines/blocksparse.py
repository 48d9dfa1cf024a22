"""The launchers of `_blocksparse` as torch ops."""

from typing import Any

from torch import Tensor

from tritonops._blocksparse import reference
from tritonops._library.launches import launch_op


@launch_op("_blocksparse", reference)
def products(
    op: str | None, o: Tensor | None, W: Tensor, h: Tensor, iIdx: Tensor | None, oIdx: Tensor
) -> Tensor:
    return h.new_empty((*oIdx.shape, W.shape[3]))


def add_products(op: str | None, o: Tensor, W: Tensor, h: Tensor, iIdx: Tensor | None, oIdx: Tensor) -> None:
    o.copy_(products(op, o, W, h, iIdx, oIdx))


def add_outer_products(*args: Any) -> None:
    *operands, alpha = args
    _add_outer(*operands, *((alpha, 1) if isinstance(alpha, Tensor) else (None, alpha)))


def _run(engine: Any, *args: Any) -> None:
    *operands, scale, alpha = args
    engine.add_outer_products(*operands, alpha if scale is None else scale)


@launch_op("_blocksparse", reference, _run, mutates=("o",))
def _add_outer(
    op: str | None, o: Tensor, x: Tensor | None, y: Tensor, xIdx: Tensor | None, yIdx: Tensor,
    scale: Tensor | None, alpha: float,
) -> None:  # fmt: skip
    pass
