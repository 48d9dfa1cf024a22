"""Pooling and its gradient for windows of any size, which are arguments. A cell is one result."""

import triton
import triton.language as tl

from tritonops._pool.kernels import lanes, windows
from tritonops.runtime.device_functions import for_any_size, widen


@triton.jit
def _read_taps(first, source, strides, start, window, image, live, other, T: tl.constexpr):
    """The taps from `first` on, and their values."""
    tap = first + lanes.index(tl.arange(0, T.across), T)[None, :, None]
    pixel = windows.pixel_of(tap, start, window)
    inside = lanes.is_inside(pixel, image, live & (tap < lanes.volume(window[0])))
    return tap, tl.load(source + lanes.offset(pixel, strides), mask=inside, other=other)


@triton.jit
def _maximum(source, strides, start, window, image, live, T: tl.constexpr):
    lowest = windows.lowest(source)
    count = lanes.volume(window[0])
    best = tl.broadcast_to(lowest.to(source.dtype.element_ty), T.cells, T.across, T.channels)
    best = windows.comparable(best)
    best_tap = tl.broadcast_to(windows.first_tap(start, window), best.shape)
    for first in range(0, count, T.across):
        tap, value = _read_taps(first, source, strides, start, window, image, live, lowest, T)
        best, best_tap = windows.challenge(best, best_tap, windows.comparable(value), tap)
    peak = tl.max(best, 1, keep_dims=True)
    tap = tl.min(tl.where(best == peak, best_tap, count), 1, keep_dims=True)
    if best.dtype.is_floating():
        last_nan = tl.max(tl.where(best != best, best_tap, -1), 1, keep_dims=True)
        peak, tap = tl.where(last_nan < 0, peak, float("nan")), tl.where(last_nan < 0, tap, last_nan)
    return peak, tap


@triton.jit
def _sum(source, strides, start, window, image, live, T: tl.constexpr):
    total = lanes.zeros_for(source, T.across, T)
    for first in range(0, lanes.volume(window[0]), T.across):
        total += widen(_read_taps(first, source, strides, start, window, image, live, 0, T)[1])
    return tl.sum(total, 1, keep_dims=True)


@triton.jit
def _gather(
    source, strides, taps, tap_strides, pixel, window, image, pooled, live, divisor, counts_padding,
    FIXED: tl.constexpr, DILATED: tl.constexpr, T: tl.constexpr,
):  # fmt: skip
    """The sum over the windows that hold `pixel`, from the last of them back."""
    kernel, stride, padding, dilation = window
    last, counts = (), ()
    for axis in tl.static_range(len(pixel)):
        furthest = lanes.quotient(pixel[axis] + padding[axis], stride[axis])
        last = last + (tl.minimum(furthest, pooled[axis] - 1),)
        overlapping = lanes.quotient((kernel[axis] - 1) * dilation[axis], stride[axis]) + 1
        counts = counts + (tl.minimum(overlapping, pooled[axis]),)
    total = lanes.zeros_for(source, T.across, T)
    for turn in range(0, lanes.volume(counts)):
        back = lanes.unravel(lanes.index(turn, T), counts)[1]
        place, within, holds = (), (), live
        for axis in tl.static_range(len(pixel)):
            place = place + (last[axis] - back[axis],)
            distance = pixel[axis] + padding[axis] - place[axis] * stride[axis]
            if DILATED:
                holds = holds & (distance % dilation[axis] == 0)
                distance = distance // dilation[axis]
            holds = holds & (place[axis] >= 0) & (distance < kernel[axis])
            within = within + (distance,)
        value = widen(tl.load(source + lanes.offset(place, strides), mask=holds, other=0))
        if taps is None:
            start = windows.window_start(place, window)
            total += windows.averaged(value, start, window, image, divisor, counts_padding, FIXED, False)
        else:
            chosen = tl.load(taps + lanes.offset(place, tap_strides), mask=holds)
            total += tl.where(chosen.to(pixel[0].dtype) == lanes.ravel(0, within, kernel), value, 0)
    return total


@for_any_size
def looped_kernel(
    source, target, taps, indices, planes: tl.int64, channels: tl.int64, middle,
    stride_0: tl.int64, stride_1: tl.int64, stride_2: tl.int64, stride_3: tl.int64, innermost_stride,
    depth: tl.int64, height: tl.int64, width: tl.int64,
    pooled_depth: tl.int64, pooled_height: tl.int64, pooled_width: tl.int64,
    divisor: tl.int64, counts_padding: tl.int64,
    kernel_z: tl.int64, kernel_y: tl.int64, kernel_x: tl.int64,
    stride_z: tl.int64, stride_y: tl.int64, stride_x: tl.int64,
    padding_z: tl.int64, padding_y: tl.int64, padding_x: tl.int64,
    dilation_z: tl.int64, dilation_y: tl.int64, dilation_x: tl.int64,
    MAXIMUM: tl.constexpr, BACKWARD: tl.constexpr, FIXED: tl.constexpr, DILATED: tl.constexpr,
    T: tl.constexpr,
):  # fmt: skip
    """As `unrolled_kernel`. Given `taps` but neither flag, it picks the value at each window's tap."""
    image = lanes.axes(depth, height, width, T)
    pooled = lanes.axes(pooled_depth, pooled_height, pooled_width, T)
    if DILATED:
        dilation = lanes.axes(dilation_z, dilation_y, dilation_x, T)
    else:
        dilation = lanes.axes(1, 1, 1, T)
    window = (
        lanes.axes(kernel_z, kernel_y, kernel_x, T), lanes.axes(stride_z, stride_y, stride_x, T),
        lanes.axes(padding_z, padding_y, padding_x, T), dilation,
    )  # fmt: skip
    if BACKWARD:
        sizes = image
    else:
        sizes = pooled
    channels = lanes.channel_count(channels, T)
    plane, cell, channel, live = lanes.locate(planes, channels, sizes, T)
    source, strides = lanes.strided(
        source,
        (stride_0, stride_1, stride_2, stride_3, innermost_stride),
        plane,
        channel,
        middle,
        T,
        T.vector,
    )
    place = lanes.ravel(plane, cell, sizes) * channels + channel

    if BACKWARD:
        first_tap, tap_strides = lanes.dense(pooled, plane, channel, channels)
        if taps is not None:
            taps += first_tap
        result = _gather(
            source, strides, taps, tap_strides, cell, window, image, pooled, live, divisor, counts_padding,
            FIXED, DILATED, T,
        )  # fmt: skip
    else:
        start = windows.window_start(cell, window)
        if MAXIMUM:
            result, tap = _maximum(source, strides, start, window, image, live, T)
            if taps is not None:
                tl.store(taps + place, tap.to(taps.dtype.element_ty), mask=live)
            if indices is not None:
                pixel = lanes.ravel(0, windows.pixel_of(tap, start, window), image)
                tl.store(indices + place, pixel.to(tl.int64), mask=live)
        elif taps is None:
            result = _sum(source, strides, start, window, image, live, T)
            result = windows.averaged(result, start, window, image, divisor, counts_padding, FIXED, True)
        else:
            pixel = windows.pixel_of(lanes.index(tl.load(taps + place, mask=live), T), start, window)
            inside = lanes.is_inside(pixel, image, live)
            result = tl.load(source + lanes.offset(pixel, strides), mask=inside, other=0)
    tl.store(target + place, result.to(target.dtype.element_ty), mask=live)
