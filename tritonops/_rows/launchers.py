"""Allocate and launch for the row selection kernels. The functions are those of `reference`."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from tritonops._rows.kernels import switch_kernel, total_kernel
from tritonops._rows.operations import rows_first_order
from tritonops.runtime.devices import ceil_div, multiprocessors, vector_width
from tritonops.runtime.dtypes import accumulated_dtype, partial_sum_dtype
from tritonops.runtime.launcher import launch
from tritonops.runtime.shapes import strides_in

_SWITCH_TILE = 1024
_ELEMENTS_A_PROCESSOR = 8192  # in flight, over all of its programs
_LONGEST_RUN = 1024  # terms that a lane adds in a row, which bounds its rounding error


def switch(cond: Tensor, ift: Tensor | None, iff: Tensor | None) -> Tensor:
    like: Any = iff if ift is None else ift
    order = rows_first_order(like.stride())
    out = like.new_empty_strided(like.shape, strides_in(order, like.shape))
    height, width = len(like), math.prod(like.shape[1:])
    sides = [side if side is None else _as_matrix(side, order) for side in (ift, iff)]
    strides, vector = _strides(like, width, sides)
    columns = 4 if width <= 4 else 32 if width <= 64 else 256 if width < 4096 else 1024
    rows = _SWITCH_TILE // columns
    launch(
        switch_kernel, (ceil_div(height, rows) * ceil_div(width, columns),), cond, *sides, out,
        height, width, cond.stride(0), *strides, ROWS=rows, COLUMNS=columns, VECTOR=vector,
    )  # fmt: skip
    return out


def total(cond: Tensor, ift: Tensor, iff: Tensor) -> Tensor:
    order = rows_first_order(ift.stride())
    strides = strides_in(order, ift.shape)[1:]
    out = ift.new_empty_strided(ift.shape[1:], strides, dtype=accumulated_dtype(ift.dtype))
    ift, iff = _as_matrix(ift, order), _as_matrix(iff, order)
    height, width = ift.shape
    rows, columns = _summing_tile(width)
    turns, blocks = ceil_div(height, rows), ceil_div(width, columns)
    programs = _ELEMENTS_A_PROCESSOR // (rows * columns) * multiprocessors(ift.device)
    to_fill = min(programs // max(blocks, 1), turns // 4)
    splits = max(to_fill, ceil_div(turns, _LONGEST_RUN), 1)
    if splits == 1:
        _add_rows(cond, ift, iff, out, 1)
        return out
    partials = ift.new_empty((splits, width), dtype=partial_sum_dtype(ift.dtype))
    _add_rows(cond, ift, iff, partials, splits)
    _add_rows(None, partials, None, out, 1)
    return out


def _summing_tile(width: int) -> tuple[int, int]:
    return (128, 4) if width <= 4 else (32, 16) if width <= 32 else (8, 64) if width < 512 else (2, 512)


def _add_rows(cond: Tensor | None, ift: Tensor, iff: Tensor | None, out: Tensor, splits: int) -> None:
    (height, width), sides = ift.shape, (ift, iff)
    strides, vector = _strides(ift, width, sides)
    # Partial sums are few, so they need narrow tiles to keep many programs busy.
    rows, columns = (128, 16) if cond is None else _summing_tile(width)
    launch(
        total_kernel, (splits * ceil_div(width, columns),), cond, *sides, out,
        height, width, 0 if cond is None else cond.stride(0), *strides, splits,
        ROWS=rows, COLUMNS=columns, VECTOR=vector, num_stages=1,
    )  # fmt: skip


def _as_matrix(side: Tensor, order: list[int]) -> Tensor:
    if side.ndim == 2:
        return side
    in_order = side if order == sorted(order) else side.permute(order)
    return in_order.reshape(side.shape[0], math.prod(side.shape[1:]))


def _strides(like: Tensor, width: int, sides: Sequence[Tensor | None]) -> tuple[list[int], int]:
    """The strides of both matrices, and the columns that are aligned together."""
    strides = [stride for side in sides for stride in ((0, 1) if side is None else side.stride())]
    return strides, vector_width(like.element_size(), (width, *strides[::2]))
