"""The launchers of `_rows` as torch ops."""

from torch import Tensor

from tritonops._library.launches import launch_op
from tritonops._rows import reference
from tritonops._rows.arguments import memory_order
from tritonops.runtime.dtypes import accumulated_dtype
from tritonops.runtime.shapes import strides_in


@launch_op("_rows", reference)
def switch(cond: Tensor, ift: Tensor | None, iff: Tensor | None, like: Tensor) -> Tensor:
    return like.new_empty_strided(like.shape, strides_in(memory_order(like.stride()), like.shape))


@launch_op("_rows", reference)
def total(cond: Tensor, ift: Tensor, iff: Tensor) -> Tensor:
    strides = strides_in(memory_order(ift.stride()), ift.shape)
    return ift.new_empty_strided(ift.shape[1:], strides[1:], dtype=accumulated_dtype(ift.dtype))
