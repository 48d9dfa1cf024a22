"""The gradient of adaptive pooling, whose windows differ in size and share the pixels where they meet.

A band is the windows that have the same rows. A lane walks down one column of pixels, band by band.
"""

import triton
import triton.language as tl

from tritonops._pool.kernels import lanes, windows
from tritonops.runtime.device_functions import for_any_size, widen


@triton.jit
def _holder(pixel, number, size, count):
    """One of the windows that hold `pixel` along an axis: its index, the pixel's offset in it, its length."""
    place = lanes.quotient(pixel * count, size) + number
    start, end = windows.adaptive_span(place, size, count)
    return place, pixel - start, end - start


@triton.jit
def _band(
    source, strides, taps, tap_strides, band, rows, pixel, holders, kernel, image, pooled, live,
    T: tl.constexpr,
):  # fmt: skip
    """The gradient that a band of `rows` rows gives to a column, and for a maximum the row that gets it.

    Windows of a band whose maxima lie in one column have them in one row too.
    """
    total = lanes.zeros_for(source, 1, T)
    row = lanes.index(tl.zeros(total.shape, tl.int32), T)
    for layer in range(0, holders[0]):
        z, within_z, layers = _holder(pixel[0], layer, image[0], pooled[0])
        for column in range(0, holders[1]):
            x, within_x, columns = _holder(pixel[1], column, image[2], pooled[2])
            holds = live & (within_z >= 0) & (within_x >= 0)
            value = widen(tl.load(source + lanes.offset((z, band, x), strides), mask=holds, other=0))
            if taps is None:
                total += value / (layers * columns).to(value.dtype)
            else:
                tap = tl.load(taps + lanes.offset((z, band, x), tap_strides), mask=holds, other=0)
                tap_z, chosen = lanes.unravel(lanes.index(tap, T), kernel)
                holds = holds & (tap_z == within_z) & (chosen[1] == within_x)
                total, row = tl.where(holds, total + value, total), tl.where(holds, chosen[0], row)
    if taps is None:
        total /= rows.to(total.dtype)
    return total, row


@for_any_size
def bands_kernel(
    source, target, taps, indices, planes: tl.int64, channels: tl.int64, middle,
    stride_0: tl.int64, stride_1: tl.int64, stride_2: tl.int64, stride_3: tl.int64, innermost_stride,
    depth: tl.int64, height: tl.int64, width: tl.int64,
    pooled_depth: tl.int64, pooled_height: tl.int64, pooled_width: tl.int64,
    kernel_y: tl.int64, kernel_x: tl.int64, strip: tl.int64,
    FLAT: tl.constexpr, SHRINKS: tl.constexpr, T: tl.constexpr,
):  # fmt: skip
    """A program writes `strip` rows. FLAT says that there is no depth, and SHRINKS that no axis grows."""
    if FLAT:
        image, pooled = lanes.axes(1, height, width, T), lanes.axes(1, pooled_height, pooled_width, T)
    else:
        image = lanes.axes(depth, height, width, T)
        pooled = lanes.axes(pooled_depth, pooled_height, pooled_width, T)
    # The most windows that hold a pixel, along the depth and the width. Constants unroll their loops.
    if SHRINKS:
        holders = (1 if FLAT else 2, 2)
    else:
        holders = (1 if FLAT else tl.cdiv(pooled[0], image[0]) + 1, tl.cdiv(pooled[2], image[2]) + 1)
    kernel = (lanes.index(kernel_y, T), lanes.index(kernel_x, T))
    channels = lanes.channel_count(channels, T)
    plane, pixel, channel, live = lanes.locate(planes, channels, (image[0], image[2]), T)
    source, strides = lanes.strided(
        source,
        (stride_0, stride_1, stride_2, stride_3, innermost_stride),
        plane,
        channel,
        middle,
        T,
        T.vector,
    )
    first_tap, tap_strides = lanes.dense(pooled, plane, channel, channels)
    if taps is not None:
        taps += first_tap
    first, target_strides = lanes.dense(image, plane, channel, channels)
    target += first + lanes.offset((pixel[0], 0, pixel[1]), target_strides)

    top = lanes.index(tl.program_id(1), T) * lanes.index(strip, T)
    bottom = tl.minimum(top + lanes.index(strip, T), image[1])
    shared = lanes.zeros_for(source, 1, T)  # what earlier bands give to the next row
    for number in range(lanes.quotient(top * pooled[1], image[1]), tl.cdiv(bottom * pooled[1], image[1])):
        band = lanes.index(number, T)
        start, end = windows.adaptive_span(band, image[1], pooled[1])
        following = lanes.quotient((band + 1) * image[1], pooled[1])
        total, row = _band(
            source,
            strides,
            taps,
            tap_strides,
            band,
            end - start,
            pixel,
            holders,
            kernel,
            image,
            pooled,
            live,
            T,
        )
        for y in range(tl.maximum(start, top), tl.minimum(following, bottom)):
            gradient = shared + (total if taps is None else tl.where(row == y - start, total, 0))
            tl.store(target + y * target_strides[1], gradient.to(target.dtype.element_ty), mask=live)
            shared = tl.zeros_like(shared)
        shared += tl.where(following < end if taps is None else row == following - start, total, 0)
