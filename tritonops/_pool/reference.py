"""Pooling in plain torch, on torch's own pooling."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from tritonops._pool.arguments import Pooling
from tritonops.runtime.declaring import Needed
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.shapes import dense_strides


def maxima(x: Tensor, pooling: Pooling, needed: Needed) -> tuple[Tensor, Tensor | None, Tensor | None]:
    rank, (_, with_taps, with_indices) = len(pooling.kernel), needed
    if x.is_floating_point():
        keys, values = x.to(working_dtype(x.dtype)), None
    else:  # torch cannot pool integers on every device, and float64 cannot hold them all
        values, keys = x.to(torch.int64).unique(return_inverse=True)
        if x.dtype == torch.uint64:
            negatives = int((values < 0).sum())
            values, keys = values.roll(-negatives), (keys - negatives) % max(len(values), 1)
        keys = keys.double()
    if pooling.adaptive:
        op, keys, window = f"adaptive_max_pool{rank}d", keys.contiguous(), [pooling.pooled]
    else:
        op, keys = f"max_pool{rank}d", _padded(keys, pooling, -math.inf)
        window = [pooling.kernel, pooling.stride, (0,) * rank, pooling.dilation]
    planes = keys.view(-1, 1, *keys.shape[-rank:])  # without a batch, torch can mistake the memory format
    results = getattr(torch.nn.functional, op)(planes, *window, return_indices=True)
    y, found = (result.reshape(pooling.shape(of_image=False)) for result in results)
    if values is not None:
        lowest = values.new_tensor([torch.iinfo(x.dtype).min])
        y = torch.cat([lowest, values])[(y + 1).clamp(min=0).long()]
    taps = indices = None
    if with_taps or with_indices:
        taps = indices = torch.zeros_like(found)
        first = torch.zeros_like(found)
        for axis, start in enumerate(_starts(pooling, x.device)):
            size, gap = pooling.kernel[axis], pooling.dilation[axis]
            pixel = found // math.prod(keys.shape[-rank:][axis + 1 :]) % keys.shape[axis - rank]
            taps = taps * size + (pixel - pooling.padding[axis] - start) // gap
            first = first * size - start.clamp(max=0) // gap
        taps = torch.maximum(taps, first)  # padding ties with -inf, but must not win
        indices = _laid_out(_pixels(taps, pooling)[0], pooling) if with_indices else None
        in_order = taps.movedim(1, -1) if pooling.channels_last else taps
        taps = in_order.flatten().to(getattr(torch, pooling.tap_dtype)) if with_taps else None
    return _laid_out(y.to(x.dtype), pooling), taps, indices


def sums(source: Tensor, taps: Tensor | None, pooling: Pooling, backward: bool) -> Tensor:
    """A linear map from pixels to windows or, `backward`, its transpose.

    It gives each window's average, or the value at its entry of `taps`.
    """
    values = source.to(working_dtype(source.dtype)) if source.is_floating_point() else source
    if taps is not None:
        result = _through_taps(values, taps, pooling, backward)
    elif pooling.adaptive:
        result = _adaptive_averages(values, pooling, backward)
    elif backward:
        result = _spread(values / _divisors(values, pooling), pooling)
    else:
        totals = _padded(values, pooling, 0)
        for axis, (size, stride) in enumerate(zip(pooling.kernel, pooling.stride), len(pooling.leading)):
            totals = totals.unfold(axis, size, stride).sum(-1)
        result = totals / _divisors(values, pooling)
    return _laid_out(result.to(source.dtype), pooling)


def _through_taps(values: Tensor, taps: Tensor, pooling: Pooling, backward: bool) -> Tensor:
    first, shape = len(pooling.leading), pooling.shape(of_image=False)
    taps = taps.long().contiguous().as_strided(shape, dense_strides(shape, pooling.channels_last))
    pixels, inside = _pixels(taps, pooling)
    pixels = torch.where(inside, pixels, 0).flatten(first)
    if not backward:
        return torch.where(inside, values.flatten(first).gather(-1, pixels).view(shape), 0)
    image = values.new_zeros(*pooling.leading, math.prod(pooling.image))
    image.scatter_add_(-1, pixels, torch.where(inside, values, 0).flatten(first))
    return image.view(pooling.shape(of_image=True))


def _adaptive_averages(values: Tensor, pooling: Pooling, backward: bool) -> Tensor:
    """Axis by axis. A window is listed as the longest would be, with the places beyond its end left out."""
    for number, starts in enumerate(_starts(pooling, values.device)):
        axis, size, count = len(pooling.leading) + number, pooling.image[number], pooling.pooled[number]
        starts, values = starts.view(-1, 1), values.movedim(axis, -1)
        ends = (torch.arange(1, count + 1, device=values.device)[:, None] * size + count - 1) // count
        pixels = starts + torch.arange(pooling.kernel[number], device=values.device)
        inside, pixels = pixels < ends, pixels.clamp(max=size - 1)
        if backward:
            shares = torch.where(inside, values[..., None] / (ends - starts), 0).flatten(-2)
            values = values.new_zeros(*values.shape[:-1], size).index_add_(-1, pixels.flatten(), shares)
        else:
            values = torch.where(inside, values[..., pixels], 0).sum(-1) / (ends - starts)[:, 0]
        values = values.movedim(-1, axis)
    return values


def _spread(shares: Tensor, pooling: Pooling) -> Tensor:
    for number, covered in enumerate(_covered(pooling)):
        axis, size, stride = len(pooling.leading) + number, pooling.kernel[number], pooling.stride[number]
        shape = [*shares.shape[:axis], covered, *shares.shape[axis + 1 :]]
        repeated = shares[..., None].expand(*shares.shape, size)
        shares = torch.ops.aten.unfold_backward(repeated, shape, axis, size, stride)
    return torch.nn.functional.pad(shares, [-margin for margin in _margins(pooling)])


def _divisors(like: Tensor, pooling: Pooling) -> Tensor:
    count = like.new_full((), pooling.divisor or 1)
    if not pooling.divisor:
        for axis, start in enumerate(_starts(pooling, like.device)):
            margin = pooling.padding[axis] * pooling.counts_padding
            end = (start + pooling.kernel[axis]).clamp(max=pooling.image[axis] + margin)
            count = count * (end - start.clamp(min=-margin))
    return count


def _starts(pooling: Pooling, device: torch.device) -> Iterator[Tensor]:
    """Where the windows start along each axis, shaped to broadcast."""
    for axis, (count, stride, pad) in enumerate(zip(pooling.pooled, pooling.stride, pooling.padding)):
        places = torch.arange(count, device=device)
        starts = places * pooling.image[axis] // count if pooling.adaptive else places * stride - pad
        yield starts.view(-1, *[1] * (len(pooling.pooled) - 1 - axis))


def _pixels(taps: Tensor, pooling: Pooling) -> tuple[Tensor, Tensor]:
    """Each tap's index in its plane, and whether it lies there: a dilated window can miss every pixel."""
    indices, inside = torch.zeros_like(taps), torch.ones_like(taps, dtype=torch.bool)
    for axis, start in enumerate(_starts(pooling, taps.device)):
        place = taps // math.prod(pooling.kernel[axis + 1 :]) % pooling.kernel[axis]
        pixel = start + place * pooling.dilation[axis]
        indices = indices * pooling.image[axis] + pixel
        inside &= pixel < pooling.image[axis]
    return indices, inside


def _covered(pooling: Pooling) -> list[int]:
    """The length of each axis from the first window's start to the last one's end."""
    axes = zip(pooling.pooled, pooling.stride, pooling.kernel, pooling.dilation)
    return [(count - 1) * stride + (size - 1) * gap + 1 for count, stride, size, gap in axes]


def _margins(pooling: Pooling) -> list[int]:
    axes = list(zip(pooling.padding, pooling.image, _covered(pooling)))
    return [margin for pad, size, covered in reversed(axes) for margin in (pad, covered - pad - size)]


def _padded(x: Tensor, pooling: Pooling, value: float) -> Tensor:
    return torch.nn.functional.pad(x, _margins(pooling), value=value).contiguous()


def _laid_out(result: Tensor, pooling: Pooling) -> Tensor:
    strides = dense_strides(result.shape, pooling.channels_last)
    return result.new_empty_strided(result.shape, strides).copy_(result)
