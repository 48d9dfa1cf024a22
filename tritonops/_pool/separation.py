"""Split large windows that overlap into a pass for each axis, so that they cost the sum of their sides."""

import math

from tritonops._pool import tiling
from tritonops._pool.arguments import Pooling, tap_dtype
from tritonops.runtime.shapes import Shape

_TAPS_AN_ELEMENT = 6  # this many taps cost as much as loading or storing one element
_LEAST_GAIN = 1.5
_LIKELY_WINDOWS = 64  # along an axis whose size a tracer leaves open


def passes(pooling: Pooling) -> list[Pooling]:
    """Poolings that give this one when run in turn."""
    if pooling.adaptive or pooling.taps <= tiling.MOST_UNROLLED or pooling.kernel == pooling.stride:
        return [pooling]
    if tiling.is_sliding(pooling) or not _is_worth_splitting(pooling):
        return [pooling]
    # A window that misses every pixel has no index for the next pass to follow.
    if any(gap > 1 and gap > size for gap, size in zip(pooling.dilation, pooling.image)):
        return [pooling]
    return by_axis(pooling)


def by_axis(pooling: Pooling) -> list[Pooling]:
    """A pooling for each axis. With the last axis first, ties are broken as in a single window."""
    return [_along(pooling, axis) for axis in reversed(range(len(pooling.kernel)))]


def _is_worth_splitting(pooling: Pooling) -> bool:
    pooled = [count if isinstance(count, int) else _LIKELY_WINDOWS for count in pooling.pooled]
    sizes = [(count - 1) * step + side for count, step, side in zip(pooled, pooling.stride, pooling.kernel)]

    def cost(before: list[int], after: list[int], taps: int) -> int:
        return taps * math.prod(after) + _TAPS_AN_ELEMENT * (math.prod(before) + math.prod(after))

    split = sum(
        cost(sizes[: axis + 1] + pooled[axis + 1 :], sizes[:axis] + pooled[axis:], side)
        for axis, side in enumerate(pooling.kernel)
    )
    return _LEAST_GAIN * split < cost(sizes, pooled, pooling.taps)


def _along(pooling: Pooling, axis: int) -> Pooling:
    def only(values: Shape, others: int) -> Shape:
        return tuple(value if place == axis else others for place, value in enumerate(values))

    image, pooled, kernel = pooling.image, pooling.pooled, only(pooling.kernel, 1)
    return pooling._replace(
        image=image[: axis + 1] + pooled[axis + 1 :], pooled=image[:axis] + pooled[axis:], kernel=kernel,
        stride=only(pooling.stride, 1), padding=only(pooling.padding, 0), dilation=only(pooling.dilation, 1),
        divisor=1 if pooling.divisor and axis else pooling.divisor, tap_dtype=tap_dtype(kernel),
    )  # fmt: skip
