"""One axis of one example: its window, and its Gaussian weights.

An axis is (centre, 1 / zoom, 1 / sigma, start, end, samples), with the first three in float64. `like` is a
number of the dtype to compute in.
"""

import triton
import triton.language as tl

from tritonops._crop import arguments
from tritonops.runtime.device_functions import report, widen

_BAD_ZOOM = tl.constexpr(arguments.BAD_ZOOM)
_PEAK = tl.constexpr(0.3989422804014327)  # 1 / sqrt(2 pi)


@triton.jit
def _number(pointer):
    return widen(tl.load(pointer)).to(tl.float64)


@triton.jit
def _clipped(value, low, high):
    return tl.minimum(tl.maximum(value, tl.cast(low, tl.float64)), tl.cast(high, tl.float64))


@triton.jit
def read_axes(a, b, centres, zooms, example, image, patch, cutoff, fault, RANK: tl.constexpr):
    """The last RANK axes, and a number to add to results: 0, or NaN for a bad zoom, centre or window."""
    axes, undefined = (), tl.zeros([], tl.float64)
    for q in tl.static_range(RANK):
        size, count, entry = image[3 - RANK + q], patch[3 - RANK + q], example * RANK + q
        centre, zoom = _number(centres + entry), _number(zooms + entry)
        bad = ~(zoom > 0)
        report(fault, bad, _BAD_ZOOM, example)
        undefined += tl.where(bad, float("nan"), centre * 0)
        zoom = tl.where(bad, 1.0, zoom)
        if a is None:
            radius = tl.cast(count, tl.float64) / (2 * zoom)
            radius += tl.full([], cutoff, tl.float64) * (0.5 / tl.minimum(zoom, 1.0))
            start = _clipped(centre - radius, 0, size - 1)
            start, end = tl.floor(start), tl.maximum(centre + radius, start + 1)
        else:
            start, end = _number(a + entry), _number(b + entry)
            undefined += tl.where((start != start) | (end != end), float("nan"), 0.0)
            end = tl.where(start < end, end, 0.0)
        start, end = (
            tl.ceil(_clipped(start, 0, size)).to(tl.int64),
            tl.ceil(_clipped(end, 0, size)).to(tl.int64),
        )
        axes = axes + ((centre, 1 / zoom, 2 * tl.minimum(zoom, 1.0), start, end, tl.cast(count, tl.int64)),)
    return axes, undefined


@triton.jit
def _position(axis, sample):
    return axis[0] + (sample.to(tl.float64) - 0.5 * axis[5].to(tl.float64)) * axis[1]


@triton.jit
def _margin(axis, like):
    """The distance in pixels at which weights underflow to zero."""
    return (39.0 if like.dtype == tl.float64 else 14.5) / axis[2]


@triton.jit
def samples_reaching(axis, first_pixel, PIXELS: tl.constexpr, like):
    """The samples in which these pixels have any weight."""
    distance, margin = tl.cast(first_pixel, tl.float64) - axis[0], _margin(axis, like)
    middle = 0.5 * axis[5].to(tl.float64)
    start = _clipped(middle + (distance - margin) / axis[1], 0, axis[5])
    end = _clipped(middle + (distance + PIXELS + margin) / axis[1] + 1, 0, axis[5])
    return start.to(tl.int64), end.to(tl.int64)


@triton.jit
def reach(axis, first_sample, SAMPLES: tl.constexpr, like):
    """The pixels of the window that have any weight in these samples."""
    margin = _margin(axis, like)
    last_sample = tl.minimum(first_sample + SAMPLES, axis[5]) - 1
    start = _clipped(_position(axis, first_sample) - margin, axis[3], axis[4])
    return start.to(tl.int64), _clipped(_position(axis, last_sample) + margin + 1, 0, axis[4]).to(tl.int64)


@triton.jit
def gaussians(axis, samples, first_pixel, pixels, like):
    """The weights of `first_pixel + pixels` in `samples`, and their derivatives for centre and zoom."""
    # The position is split into a rounded part and its error, so that a large one keeps its fraction.
    position = _position(axis, samples) - tl.cast(first_pixel, tl.float64)
    rounded = position.to(like.dtype)
    lost = (position - rounded.to(tl.float64)).to(like.dtype)
    spacing, sharpness = axis[1].to(like.dtype), axis[2].to(like.dtype)
    distance = ((rounded - pixels.to(like.dtype)) + lost) * sharpness
    weight = tl.exp(-0.5 * distance * distance) * (sharpness * _PEAK)
    for_centre = -weight * distance * sharpness
    from_middle = samples.to(like.dtype) - 0.5 * axis[5].to(like.dtype)
    for_zoom = (weight * spacing) * distance * (from_middle * (sharpness * spacing))
    for_zoom += weight * (1 - distance * distance) * tl.where(axis[2] < 2, spacing, 0.0)
    return weight, for_centre, for_zoom
