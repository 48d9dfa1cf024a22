"""Pooling and its gradient for windows of any size, which the kernel takes at run time.

A cell is one result. Backward, if windows do not overlap, it is all the pixels of one stride instead.
"""

import triton
import triton.language as tl

from tritonops._pool.kernels import lanes, windows
from tritonops.runtime.device_functions import for_any_size, multiple, widen


@triton.jit
def _rows(sizes, T: tl.constexpr):
    """The sizes with the last one set to 1, so that a loop over them goes row by row."""
    return sizes[: T.rank - 1] + (lanes.index(1, T),)


@triton.jit
def _aligned(z, y, x, T: tl.constexpr):
    """`lanes.axes`. In planes, the last is a whole number of vectors."""
    return lanes.axes(z, y, x if T.channels_last else multiple(lanes.index(x, T), T.vector), T)


@triton.jit
def _row(row, sizes, start, dilation, image, live, T: tl.constexpr):
    """A row's place in a box of `sizes`, its first pixel, and whether it crosses the image."""
    place = lanes.unravel(lanes.index(row, T), _rows(sizes, T))[1]
    pixel = lanes.moved(start, lanes.scaled(place, dilation))
    for axis in tl.static_range(len(pixel) - 1):
        live = live & (lanes.unsigned(pixel[axis]) < lanes.unsigned(image[axis]))
    return place, pixel, live


@triton.jit
def _columns(first, sizes, pixel, dilation, image, live, T: tl.constexpr):
    """The next columns of a `_row`, their distances from its first pixel, and which are in the image."""
    LAST: tl.constexpr = T.rank - 1
    column = first + lanes.index(tl.arange(0, T.across), T)[None, :, None]
    distance = column * dilation[LAST]
    live = live & (lanes.unsigned(pixel[LAST] + distance) < lanes.unsigned(image[LAST]))
    if T.across > 1:
        live = live & (column < sizes[LAST])
    return column, distance, live


@triton.jit
def _reduce(source, strides, start, window, image, live, MAXIMUM: tl.constexpr, T: tl.constexpr):
    """Each lane's sum over its share of the window, or its maximum and the tap of that."""
    kernel, dilation, width = window[0], window[3], window[0][T.rank - 1]
    if MAXIMUM:
        result = tl.broadcast_to(windows.lowest(source), T.cells, T.across, T.channels)
    else:
        result = lanes.zeros_for(source, T.across, T)
    tap = tl.broadcast_to(windows.first_tap(start, window), result.shape)
    for row in range(0, lanes.volume(_rows(kernel, T))):
        _, pixel, crosses = _row(row, kernel, start, dilation, image, live, T)
        pointer = source + lanes.offset(pixel, strides)
        for first in range(0, width, T.across):
            column, distance, inside = _columns(first, kernel, pixel, dilation, image, crosses, T)
            value = windows.load_padded(pointer + distance * strides[T.rank - 1], inside, MAXIMUM)
            if MAXIMUM:
                result, tap = windows.challenge(result, tap, value, row * width + column)
            else:
                result += value
    return result, tap


@triton.jit
def _winner(best, best_tap, count):
    """`windows.challenge` across the lanes that share a window."""
    peak = tl.max(best, 1, keep_dims=True)
    tap = tl.min(tl.where(best == peak, best_tap, count), 1, keep_dims=True)
    if best.dtype.is_floating():
        last_nan = tl.max(tl.where(best != best, best_tap, -1), 1, keep_dims=True)
        peak, tap = tl.where(last_nan < 0, peak, float("nan")), tl.where(last_nan < 0, tap, last_nan)
    return peak, tap


@triton.jit
def _fill(target, strides, value, tap, start, window, image, live, MAXIMUM: tl.constexpr, T: tl.constexpr):
    """Write the pixels from one window's start to the next one's."""
    kernel, stride, dilation = window[0], window[1], window[3]
    for row in range(0, lanes.volume(_rows(stride, T))):
        place, pixel, crosses = _row(row, stride, start, dilation, image, live, T)
        pointer = target + lanes.offset(pixel, strides)
        in_window = lanes.is_inside(place, kernel, True)
        for first in range(0, stride[T.rank - 1], T.across):
            column, _, inside = _columns(first, stride, pixel, dilation, image, crosses, T)
            gets = in_window & (column < kernel[T.rank - 1])
            if MAXIMUM:
                gets = gets & (tap == lanes.ravel(0, place, kernel) + column)
            gradient = tl.where(gets, value, 0).to(target.dtype.element_ty)
            tl.store(pointer + column * strides[T.rank - 1], gradient, mask=inside)


@triton.jit
def _step_back(last, back, pixel, axis: tl.constexpr, window, holds, DILATED: tl.constexpr):
    """The window `back` before the last on an axis, the pixel's offset in it, and whether it is inside."""
    kernel, stride, padding, dilation = window
    place = last[axis] - back
    within = pixel[axis] + padding[axis] - place * stride[axis]
    if DILATED:
        holds = holds & (within % dilation[axis] == 0)
        within = within // dilation[axis]
    return place, within, holds & (place >= 0) & (within < kernel[axis])


@triton.jit
def _gather(
    source, strides, taps, tap_strides, pixel, window, image, pooled, live, divisor, counts_padding,
    FIXED: tl.constexpr, DILATED: tl.constexpr, T: tl.constexpr,
):  # fmt: skip
    """The sum over the windows that hold `pixel`, from the last of them back."""
    LAST: tl.constexpr = T.rank - 1
    kernel, stride, padding, dilation = window
    last, counts = (), ()
    for axis in tl.static_range(len(pixel)):
        furthest = lanes.quotient(pixel[axis] + padding[axis], stride[axis])
        last = last + (tl.minimum(furthest, pooled[axis] - 1),)
        overlapping = lanes.quotient((kernel[axis] - 1) * dilation[axis], stride[axis]) + 1
        counts = counts + (tl.minimum(overlapping, pooled[axis]),)
    total = lanes.zeros_for(source, 1, T)
    for row in range(0, lanes.volume(_rows(counts, T))):
        back = lanes.unravel(lanes.index(row, T), _rows(counts, T))[1]
        places, withins, row_holds = (), (), live
        for axis in tl.static_range(len(pixel) - 1):
            y, within_y, row_holds = _step_back(last, back[axis], pixel, axis, window, row_holds, DILATED)
            places, withins = places + (y,), withins + (within_y,)
        # Along the row, every lane moves by the same offset.
        row_source = source + lanes.offset(places + (last[LAST],), strides)
        if taps is not None:
            row_taps = taps + lanes.offset(places + (last[LAST],), tap_strides)
        for column in range(0, counts[LAST]):
            x, within, holds = _step_back(last, column, pixel, LAST, window, row_holds, DILATED)
            value = widen(tl.load(row_source - column * strides[LAST], mask=holds, other=0))
            if taps is None:
                start = windows.window_start(places + (x,), window)
                total += windows.averaged(value, start, window, image, divisor, counts_padding, FIXED, False)
            else:
                chosen = tl.load(row_taps - column * tap_strides[LAST], mask=holds).to(x.dtype)
                total += tl.where(chosen == lanes.ravel(0, withins + (within,), kernel), value, 0)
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
    FILLS: tl.constexpr, ADAPTIVE: tl.constexpr, T: tl.constexpr,
):  # fmt: skip
    """As `unrolled_kernel`. With `taps`, but not MAXIMUM or BACKWARD, it gathers the value at each tap."""
    image = _aligned(depth, height, width, T)
    pooled = lanes.axes(pooled_depth, pooled_height, pooled_width, T)
    if DILATED:
        dilation = lanes.axes(dilation_z, dilation_y, dilation_x, T)
    else:
        dilation = lanes.axes(1, 1, 1, T)
    window = (
        _aligned(kernel_z, kernel_y, kernel_x, T), _aligned(stride_z, stride_y, stride_x, T),
        _aligned(padding_z, padding_y, padding_x, T), dilation,
    )  # fmt: skip
    if FILLS:
        sizes = ()
        for axis in tl.static_range(len(image)):
            sizes = sizes + (tl.cdiv(image[axis] + window[2][axis], window[1][axis]),)
    elif BACKWARD:
        sizes = image
    else:
        sizes = pooled
    channels = lanes.channel_count(channels, T)
    plane, cell, channel, live = lanes.locate(planes, channels, sizes, T)
    source, strides = lanes.strided(
        source, (stride_0, stride_1, stride_2, stride_3, innermost_stride), plane, channel, middle, T,
        1 if BACKWARD and not T.channels_last else T.vector,
    )  # fmt: skip
    place = lanes.ravel(plane, cell, sizes) * channels + channel
    if ADAPTIVE:  # the window is the largest of them, cut short as if the image ended there
        start, end = (), ()
        for axis in tl.static_range(len(image)):
            span = windows.adaptive_span(cell[axis], image[axis], pooled[axis])
            start, end = start + (span[0],), end + (span[1],)
    else:
        start, end = windows.window_start(cell, window), image

    if FILLS:
        exists = lanes.is_inside(cell, pooled, live)
        value, tap = widen(tl.load(source + lanes.offset(cell, strides), mask=exists, other=0)), 0
        if MAXIMUM:
            place = lanes.ravel(plane, cell, pooled) * channels + channel
            tap = lanes.index(tl.load(taps + place, mask=exists), T)
        else:
            value = windows.averaged(value, start, window, image, divisor, counts_padding, FIXED, False)
        first, strides = lanes.dense(image, plane, channel, channels)
        _fill(target + first, strides, value, tap, start, window, image, live, MAXIMUM, T)
    else:
        if BACKWARD:
            first_tap, tap_strides = lanes.dense(pooled, plane, channel, channels)
            if MAXIMUM:
                taps += first_tap
            result = _gather(
                source, strides, taps, tap_strides, cell, window, image, pooled, live,
                divisor, counts_padding, FIXED, DILATED, T,
            )  # fmt: skip
        elif MAXIMUM:
            result, tap = _reduce(source, strides, start, window, end, live, True, T)
            result, tap = _winner(result, tap, lanes.volume(window[0]))
            if taps is not None:
                tl.store(taps + place, tap.to(taps.dtype.element_ty), mask=live)
            if indices is not None:
                pixel = lanes.ravel(0, windows.pixel_of(tap, start, window), image)
                tl.store(indices + place, pixel.to(tl.int64), mask=live)
        elif taps is None:
            result = tl.sum(
                _reduce(source, strides, start, window, end, live, False, T)[0], 1, keep_dims=True
            )
            result = windows.averaged(result, start, window, end, divisor, counts_padding, FIXED, True)
        else:
            pixel = windows.pixel_of(lanes.index(tl.load(taps + place, mask=live), T), start, window)
            inside = lanes.is_inside(pixel, image, live)
            result = tl.load(source + lanes.offset(pixel, strides), mask=inside, other=0)
        tl.store(target + place, result.to(target.dtype.element_ty), mask=live)
