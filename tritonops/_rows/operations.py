"""Row selection. A side that is None gives zeros, so that the gradients are selections too."""

from typing import Any

from torch import Tensor

from tritonops._library import operation
from tritonops.runtime.declaring import Library, Wanted
from tritonops.runtime.dtypes import accumulated_dtype
from tritonops.runtime.folding import folding
from tritonops.runtime.shapes import Shape, strides_in


def rows_first_order(strides: Shape) -> list[int]:
    """The rows, then the other axes from the outermost in. Flattened so, a dense tensor needs no copy."""
    return [0, *sorted(range(1, len(strides)), key=lambda axis: (bool(strides[axis]), -strides[axis]))]


def _switch_gradient(lib: Library, g: Tensor, _: None, wanted: Wanted, cond: Tensor, *sides: None) -> Any:
    return (
        None,
        lib[switch](cond, g, None) if wanted[1] else None,
        lib[switch](cond, None, g) if wanted[2] else None,
    )


_READS = {"ift": "cond", "iff": "cond"}


@operation("row_switch", gradient=_switch_gradient, reads=_READS, batch=folding((0, 0, 0), (0,)))
def switch(cond: Tensor, ift: Tensor | None, iff: Tensor | None) -> Tensor:
    like: Any = iff if ift is None else ift
    return like.new_empty_strided(like.shape, strides_in(rows_first_order(like.stride()), like.shape))


def _total_gradient(lib: Library, g: Tensor, _: None, wanted: Wanted, cond: Tensor, *sides: None) -> Any:
    return _switch_gradient(lib, g.contiguous().expand(cond.shape[0], *g.shape), None, wanted, cond)


@operation("masked_careduce", gradient=_total_gradient, reads=_READS)
def total(cond: Tensor, ift: Tensor, iff: Tensor) -> Tensor:
    strides = strides_in(rows_first_order(ift.stride()), ift.shape)
    return ift.new_empty_strided(ift.shape[1:], strides[1:], dtype=accumulated_dtype(ift.dtype))
