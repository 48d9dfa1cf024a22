"""The block-sparse products. Their gradients are such products too, so they differentiate to any order.

The blocks may be narrower than the vectors. `op` names the call in the error for a bad index, and is None if
the indices are already checked, or an earlier launch reports them.
"""

from typing import Any

from torch import Tensor

from tritonops._library import operation
from tritonops.runtime.declaring import Library, Wanted
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.folding import folding


def transposed(lib: Library, blocks: Any) -> Tensor:
    return blocks.transpose(1, 0, 3, 2) if lib.is_lazy else blocks.permute(1, 0, 3, 2)


def _unreported(lib: Library, op: str | None) -> str | None:
    """`op` for a gradient. The forward pass has reported bad indices, but in frontend it may never run."""
    return op if lib.is_lazy else None


def _products_gradient(
    lib: Library, g: Tensor, _: None, wanted: Wanted, o: None, W: Tensor, h: Tensor, iIdx: Tensor,
    oIdx: Tensor, op: str | None,
) -> Any:  # fmt: skip
    op = _unreported(lib, op)
    return (
        g if wanted[0] else None,
        lib[add_outer_products](lib.zeros_like(W, g), h, g, iIdx, oIdx, 1.0, op) if wanted[1] else None,
        lib[products](None, transposed(lib, W), g, oIdx, iIdx, op) if wanted[2] else None,
    )


_OF_PRODUCTS = {
    "gradient": _products_gradient,
    "reads": {"W": "h iIdx oIdx", "h": "W iIdx oIdx"},
    "outlines": ("W",),
    "batch": folding((0, None, 0, 0, 0), (0,)),
    "plain": True,
}


@operation("sparse_block_gemv", overwrites=("o",), **_OF_PRODUCTS)
def add_products(o: Tensor, W: Tensor, h: Tensor, iIdx: Tensor, oIdx: Tensor, op: str | None) -> None:
    pass


@operation("sparse_block_products", **_OF_PRODUCTS)
def products(o: Tensor | None, W: Tensor, h: Tensor, iIdx: Tensor, oIdx: Tensor, op: str | None) -> Tensor:
    return h.new_empty((*oIdx.shape, W.shape[3]))


def _outer_gradient(
    lib: Library, g: Tensor, _: None, wanted: Wanted, o: None, x: Tensor, y: Tensor, xIdx: Tensor,
    yIdx: Tensor, alpha: Any, op: str | None,
) -> Any:  # fmt: skip
    def along(blocks: Tensor, vectors: Tensor, *indices: Tensor) -> Tensor:
        # The products are scaled before they are rounded: float16 might not hold them otherwise.
        wide = lib.cast(vectors, working_dtype(lib.dtype(vectors)))
        return lib[products](None, blocks, wide, *indices, _unreported(lib, op))

    def scaled(gradient: Tensor) -> Tensor:
        return (alpha if isinstance(alpha, int | float) else lib.cast(alpha, lib.dtype(gradient))) * gradient

    for_x: Any = along(transposed(lib, g), y, yIdx, xIdx) if wanted[1] or wanted[5] else None
    return (
        g,
        scaled(for_x) if wanted[1] else None,
        scaled(along(g, x, xIdx, yIdx)) if wanted[2] else None,
        None,
        None,
        (for_x * x).sum() if wanted[5] else None,
    )


@operation(
    "sparse_block_outer",
    gradient=_outer_gradient,
    reads={"x": "y xIdx yIdx alpha", "y": "x xIdx yIdx alpha", "alpha": "x y xIdx yIdx"},
    overwrites=("o",),
    plain=True,
)
def add_outer_products(
    o: Tensor, x: Tensor, y: Tensor, xIdx: Tensor, yIdx: Tensor, alpha: Tensor | float, op: str | None
) -> None:
    pass
