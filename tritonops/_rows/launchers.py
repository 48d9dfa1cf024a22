"""Allocate and launch for the row selection kernels. The functions are those of `reference`."""

import math
from typing import Any

import torch
from torch import Tensor

from tritonops._rows.kernels import switch_kernel, total_kernel
from tritonops.runtime.devices import ceil_div, multiprocessors, vector_width
from tritonops.runtime.dtypes import accumulated_dtype, working_dtype
from tritonops.runtime.launcher import launch

_TILE = 2048
_PROGRAMS_A_PROCESSOR = 8
_LONGEST_RUN = 1024  # terms that a lane adds in a row, which bounds its rounding error


def switch(cond: Tensor, ift: Tensor | None, iff: Tensor | None, like: Tensor) -> Tensor:
    out = like.new_empty(like.shape)
    height, width = len(like), math.prod(like.shape[1:])
    sides, strides, vector = _as_matrices(like, ift, iff)
    columns = 4 if width <= 4 else 32 if width <= 64 else 256 if width < 4096 else 1024
    rows = _TILE // 2 // columns
    launch(
        switch_kernel, (ceil_div(height, rows) * ceil_div(width, columns),), cond, *sides, out,
        height, width, cond.stride(0), *strides, ROWS=rows, COLUMNS=columns, VECTOR=vector,
    )  # fmt: skip
    return out


def total(cond: Tensor, ift: Tensor, iff: Tensor) -> Tensor:
    out = ift.new_empty(ift.shape[1:], dtype=accumulated_dtype(ift.dtype))
    height, width = len(ift), out.numel()
    rows, columns = _summing_tile(width)
    turns, blocks = ceil_div(height, rows), ceil_div(width, columns)
    to_fill = min(_PROGRAMS_A_PROCESSOR * multiprocessors(ift.device) // max(blocks, 1), turns // 4)
    splits = max(to_fill, ceil_div(turns, _LONGEST_RUN), 1)
    if splits == 1:
        _add_rows(cond, ift, iff, out, 1)
        return out
    wide = working_dtype(ift.dtype) if ift.is_floating_point() else torch.int64
    partials = ift.new_empty((splits, width), dtype=wide)
    _add_rows(cond, ift, iff, partials, splits)
    _add_rows(None, partials, None, out, 1)
    return out


def _summing_tile(width: int) -> tuple[int, int]:
    columns = 4 if width <= 4 else 16 if width <= 32 else 64 if width < 512 else 512
    return _TILE // columns, columns


def _add_rows(cond: Tensor | None, ift: Tensor, iff: Tensor | None, out: Tensor, splits: int) -> None:
    height, width = len(ift), math.prod(ift.shape[1:])
    sides, strides, vector = _as_matrices(ift, ift, iff)
    # Partial sums are few, so they need narrow tiles to keep many programs busy.
    rows, columns = _summing_tile(width if cond is not None else min(width, 16))
    launch(
        total_kernel, (splits * ceil_div(width, columns),), cond, *sides, out,
        height, width, 0 if cond is None else cond.stride(0), *strides, splits,
        ROWS=rows, COLUMNS=columns, VECTOR=vector, num_stages=1,
    )  # fmt: skip


def _as_matrices(like: Tensor, *sides: Tensor | None) -> tuple[list[Any], list[int], int]:
    """The sides with their rows flattened, their strides, and the columns that are aligned together."""
    shape = len(like), math.prod(like.shape[1:])
    matrices = [side if side is None or side.ndim == 2 else side.reshape(shape) for side in sides]
    strides = [stride for side in matrices for stride in ((0, 1) if side is None else side.stride())]
    return matrices, strides, vector_width(like.element_size(), (shape[1], *strides[::2]))
