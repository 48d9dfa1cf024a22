"""Row selection on matrices. The condition masks the loads, so a row that is not chosen is never read."""

import triton
import triton.language as tl

from tritonops.runtime.device_functions import for_any_size, multiple, widen


@triton.jit
def _takes(cond, stride, row, height):
    return widen(tl.load(cond + row * stride, mask=row < height, other=0)) != 0


@triton.jit
def _side(side, row_stride, stride, row, column, mask, VECTOR: tl.constexpr):
    return tl.load(side + row * multiple(row_stride, VECTOR) + column * stride, mask=mask, other=0)


@triton.jit
def _tile(width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """This program's block of rows: its index, its rows and its columns."""
    blocks = tl.cdiv(width, COLUMNS).to(tl.int32)
    block, across = (tl.program_id(0) // blocks).to(tl.int64), (tl.program_id(0) % blocks).to(tl.int64)
    return (
        block,
        block * ROWS + tl.arange(0, ROWS)[:, None],
        across * COLUMNS + tl.arange(0, COLUMNS)[None, :],
    )


@for_any_size
def switch_kernel(
    cond, ift, iff, out, height: tl.int64, width: tl.int64, cond_stride: tl.int64,
    ift_row_stride: tl.int64, ift_stride, iff_row_stride: tl.int64, iff_stride,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, VECTOR: tl.constexpr,
):  # fmt: skip
    """A side that is None gives zeros."""
    width = multiple(tl.cast(width, tl.int64), VECTOR)
    _, row, column = _tile(width, ROWS, COLUMNS)
    inside = (row < height) & (column < width)
    takes = _takes(cond, cond_stride, row, height)
    if ift is None:
        values = _side(iff, iff_row_stride, iff_stride, row, column, inside & ~takes, VECTOR)
    else:
        values = _side(ift, ift_row_stride, ift_stride, row, column, inside & takes, VECTOR)
        if iff is not None:
            others = _side(iff, iff_row_stride, iff_stride, row, column, inside & ~takes, VECTOR)
            values = tl.where(takes, values, others)
    tl.store(out + row * width + column, values, mask=inside)


@for_any_size
def total_kernel(
    cond, ift, iff, out, height: tl.int64, width: tl.int64, cond_stride: tl.int64,
    ift_row_stride: tl.int64, ift_stride, iff_row_stride: tl.int64, iff_stride, splits: tl.int64,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, VECTOR: tl.constexpr,
):  # fmt: skip
    """Each of `splits` rows of `out` sums a share of the rows. With no `cond`, it takes all of `ift`."""
    width = multiple(tl.cast(width, tl.int64), VECTOR)
    split, row, column = _tile(width, ROWS, COLUMNS)
    total = widen(tl.full([ROWS, COLUMNS], 0, tl.float32).to(ift.dtype.element_ty))
    for _ in range(split * ROWS, height, splits * ROWS):
        inside = (row < height) & (column < width)
        if cond is None:
            total += widen(_side(ift, ift_row_stride, ift_stride, row, column, inside, VECTOR))
        else:
            takes = _takes(cond, cond_stride, row, height)
            values = _side(ift, ift_row_stride, ift_stride, row, column, inside & takes, VECTOR)
            others = _side(iff, iff_row_stride, iff_stride, row, column, inside & ~takes, VECTOR)
            total += widen(tl.where(takes, values, others))
        row += splits * ROWS
    total = tl.sum(total, 0, keep_dims=True)
    tl.store(out + split * width + column, total.to(out.dtype.element_ty), mask=column < width)
