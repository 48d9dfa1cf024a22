"""Check pooling's arguments by torch's rules, and work out the windows."""

import math
import operator
from typing import Any, NamedTuple

import torch

from tritonops.runtime.remembering import remembered
from tritonops.runtime.shapes import Shape, is_channels_last, per_axis

_LARGEST_ARGUMENT = 2**31 - 1


class Pooling(NamedTuple):
    """All that defines one call, but for its data."""

    leading: Shape  # (N, C), or (C,)
    image: Shape
    pooled: Shape
    kernel: Shape
    stride: Shape
    padding: Shape
    dilation: Shape
    channels_last: bool  # the memory order of results
    counts_padding: bool
    divisor: int  # 0 if it varies from window to window
    tap_dtype: str
    # The windows are spread evenly over the image. `kernel` bounds them, and `stride` is rounded down.
    adaptive: bool = False

    @property
    def taps(self) -> int:
        """The places in a window. A tap is one of them, numbered in row-major order."""
        return math.prod(self.kernel)

    def shape(self, of_image: bool) -> Shape:
        return self.leading + (self.image if of_image else self.pooled)


@remembered
def describe(
    op: str, rank: int, shape: Shape, strides: Shape, is_lazy: bool, kernel_size: Any, stride: Any,
    padding: Any, dilation: Any, ceil_mode: Any, count_include_pad: Any = True, divisor_override: Any = None,
) -> Pooling:  # fmt: skip
    kernel = per_axis(op, "kernel_size", kernel_size, rank)
    by_default = stride is None or (isinstance(stride, tuple | list) and not stride)
    stride = kernel if by_default else per_axis(op, "stride", stride, rank)
    if divisor_override is not None:
        (divisor_override,) = per_axis(op, "divisor_override", divisor_override, 1)
    return _described(
        op, tuple(shape), _keeps_channels_last(rank, shape, strides, is_lazy), kernel, stride,
        per_axis(op, "padding", padding, rank), per_axis(op, "dilation", dilation, rank), bool(ceil_mode),
        bool(count_include_pad), divisor_override,
    )  # fmt: skip


@remembered
def describe_adaptive(
    op: str, rank: int, shape: Shape, strides: Shape, is_lazy: bool, output_size: Any
) -> Pooling:
    _check_image(op, rank, shape, rank)
    image = tuple(shape[-rank:])
    if isinstance(output_size, tuple | list) and len(output_size) == rank > 1:
        given = [size if count is None else count for size, count in zip(image, output_size)]
        pooled: Any = tuple(
            n if isinstance(n, torch.SymInt) else per_axis(op, "output_size", n, 1)[0] for n in given
        )
    else:
        pooled = per_axis(op, "output_size", output_size, rank)
    if any(count < 0 for count in pooled):
        raise ValueError(f"{op}: output_size must not be negative, got {pooled}")
    axes = [(size, count or 1) for size, count in zip(image, pooled)]
    stride = tuple(size // count for size, count in axes)
    kernel = tuple(size // count + torch.sym_min(size % count, 2) for size, count in axes)
    return Pooling(
        tuple(shape[:-rank]), image, pooled, kernel, stride, (0,) * rank, (1,) * rank,
        _keeps_channels_last(rank, shape, strides, is_lazy), False, 0, tap_dtype(kernel), adaptive=True,
    )  # fmt: skip


def tap_dtype(kernel: Shape) -> str:
    taps = math.prod(kernel)
    if isinstance(taps, torch.SymInt) or taps > 2**31:  # a traced program may meet any size
        return "int64"
    return "uint8" if taps <= 2**8 else "int32"


def _check_image(op: str, rank: int, shape: Shape, filled: int) -> None:
    """The last `filled` axes may not be empty."""
    if len(shape) not in (rank + 1, rank + 2):
        axes = ("L", "H, W", "D, H, W")[rank - 1]
        raise ValueError(f"{op}: the input must be (N, C, {axes}) or (C, {axes}), got shape {tuple(shape)}")
    if 0 in shape[-filled:]:
        others = "batch axis" if filled > rank else "batch and the channels"
        raise ValueError(f"{op}: only the {others} may be empty, got shape {tuple(shape)}")


def _keeps_channels_last(rank: int, shape: Shape, strides: Shape, is_lazy: bool) -> bool:
    """Whether results are channels-last.

    For tensors this follows torch, which also needs the other axes in order: its users may call `view` on the
    result of any other layout.
    """
    if len(shape) != rank + 2 or not is_channels_last(shape, strides):
        return False
    others = [stride for axis, stride in enumerate(strides) if axis != 1 and shape[axis] > 1]
    return is_lazy or others == sorted(others, reverse=True)


@remembered
def _described(
    op: str, shape: Shape, channels_last: bool, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape,
    ceil_mode: bool, counts_padding: bool, divisor: int | None,
) -> Pooling:  # fmt: skip
    rank = len(kernel)
    _check_image(op, rank, shape, rank + 1)
    for name, values, least in (
        ("kernel_size", kernel, 1), ("stride", stride, 1), ("dilation", dilation, 1), ("padding", padding, 0),
    ):  # fmt: skip
        if min(values) < least or max(values) > _LARGEST_ARGUMENT:
            raise ValueError(f"{op}: {name} must be at least {least} and below 2**31, got {values}")
    if any(2 * pad > size for pad, size in zip(padding, kernel)):
        raise ValueError(f"{op}: padding {padding} is over half of the window {kernel}")
    if divisor is not None and not 0 < abs(divisor) < 2**63:
        raise ValueError(f"{op}: divisor_override must be a non-zero int64, got {divisor}")

    image = shape[-rank:]
    spans = tuple((size - 1) * gap + 1 for size, gap in zip(kernel, dilation))
    pooled = tuple(_windows(*axis, ceil_mode) for axis in zip(image, spans, stride, padding))
    if min(pooled) < 1:
        raise ValueError(f"{op}: the window {spans} is larger than the input {image} padded by {padding}")
    if op == "avg_pool3d" and any(map(operator.gt, kernel, image)):  # a rule that torch has for this op alone
        raise ValueError(f"{op}: the window {kernel} is larger than the input {image}")

    if divisor is None:
        ends = [(n - 1) * step + size - pad for n, step, size, pad in zip(pooled, stride, kernel, padding)]
        fits = all(end <= size + pad for end, size, pad in zip(ends, image, padding))
        divisor = math.prod(kernel) if fits and (counts_padding or not any(padding)) else 0
    return Pooling(
        shape[:-rank], image, pooled, kernel, stride, padding, dilation,
        channels_last, counts_padding, divisor, tap_dtype(kernel),
    )  # fmt: skip


def _windows(size: int, span: int, stride: int, padding: int, ceil_mode: bool) -> int:
    count = (size + 2 * padding - span + (stride - 1) * ceil_mode) // stride + 1
    # With ceil_mode the last window may hang over the end, but must not start in the padding there.
    return count - 1 if ceil_mode and (count - 1) * stride >= size + padding else count
