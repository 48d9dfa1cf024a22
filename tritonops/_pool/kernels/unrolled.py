"""Pooling and its gradient for small windows, which are compiled in as a `Stencil`.

Backward, a cell is a whole number of strides, so which window reaches which of its pixels is fixed.
Each pixel gathers from those windows in one order.
"""

import triton.language as tl

from tritonops._pool.kernels import lanes, windows
from tritonops.runtime.device_functions import for_any_size, multiple


@for_any_size
def unrolled_kernel(
    source, target, taps, indices, planes: tl.int64, channels: tl.int64, middle,
    stride_0: tl.int64, stride_1: tl.int64, stride_2: tl.int64, stride_3: tl.int64, innermost_stride,
    depth: tl.int64, height: tl.int64, width: tl.int64,
    pooled_depth: tl.int64, pooled_height: tl.int64, pooled_width: tl.int64,
    divisor: tl.int64, counts_padding: tl.int64,
    MAXIMUM: tl.constexpr, BACKWARD: tl.constexpr, FIXED: tl.constexpr, S: tl.constexpr, T: tl.constexpr,
):  # fmt: skip
    """Forward, a maximum writes `taps` and `indices` unless they are None. Backward, it reads `taps`."""
    image = lanes.axes(depth, height, width, T)
    pooled = lanes.axes(pooled_depth, pooled_height, pooled_width, T)
    window = (
        lanes.constants(tl.constexpr(S.kernel), T), lanes.constants(tl.constexpr(S.stride), T),
        lanes.constants(tl.constexpr(S.padding), T), lanes.constants(tl.constexpr(S.dilation), T),
    )  # fmt: skip
    if BACKWARD:
        source_sizes, sizes = pooled, image
    else:
        source_sizes, sizes = image, pooled
    if not T.channels_last:
        sizes = sizes[: T.rank - 1] + (multiple(sizes[T.rank - 1], T.vector),)
    target_step = lanes.constants(tl.constexpr(S.target_step), T)
    cells = ()
    for axis in tl.static_range(len(sizes)):
        cells = cells + (lanes.quotient(sizes[axis] + target_step[axis] - 1, target_step[axis]),)
    channels = lanes.channel_count(channels, T)
    plane, cell, channel, live = lanes.locate(planes, channels, cells, T)

    source, strides = lanes.strided(
        source, (stride_0, stride_1, stride_2, stride_3, innermost_stride), plane, channel, middle, T,
        T.vector if T.channels_last else 1,
    )  # fmt: skip
    corner = lanes.scaled(cell, lanes.constants(tl.constexpr(S.source_step), T))
    source += lanes.offset(corner, strides)
    if MAXIMUM and BACKWARD:
        first_tap, tap_strides = lanes.dense(pooled, plane, channel, channels)
        taps += first_tap + lanes.offset(corner, tap_strides)
    values, chosen = (), ()
    for i in tl.static_range(len(S.sources)):
        shift = lanes.constants(tl.constexpr(S.sources[i]), T)
        place = lanes.moved(corner, shift)
        inside = lanes.is_inside(place, source_sizes, live)
        pointer = source + lanes.offset(shift, strides)
        value = windows.load_padded(pointer, inside, MAXIMUM and not BACKWARD)
        if MAXIMUM and BACKWARD:
            chosen = chosen + (tl.load(taps + lanes.offset(shift, tap_strides), mask=inside).to(tl.int32),)
        elif BACKWARD:
            start = windows.window_start(place, window)
            value = windows.averaged(value, start, window, image, divisor, counts_padding, FIXED, False)
        values = values + (value,)

    corner = lanes.scaled(cell, target_step)
    results, winners, pixels = (), (), ()
    for t in tl.static_range(len(S.targets)):
        start = windows.window_start(
            lanes.moved(corner, lanes.constants(tl.constexpr(S.targets[t]), T)), window
        )
        if MAXIMUM and not BACKWARD:
            result = values[S.terms[t][0][0]]
            tap = tl.broadcast_to(windows.first_tap(start, window), result.shape)
            for i in tl.static_range(1, len(S.terms[t])):
                result, tap = windows.challenge(result, tap, values[S.terms[t][i][0]], i)
            winners = winners + (tap,)
            pixels = pixels + (lanes.ravel(0, windows.pixel_of(tap, start, window), image),)
        else:
            result = lanes.zeros_for(target, 1, T)
            for i in tl.static_range(len(S.terms[t])):
                value = values[S.terms[t][i][0]]
                if MAXIMUM:
                    result = tl.where(chosen[S.terms[t][i][0]] == S.terms[t][i][1], result + value, result)
                else:
                    result += value
            if not BACKWARD:
                result = windows.averaged(result, start, window, image, divisor, counts_padding, FIXED, True)
        results = results + (result,)

    first, strides = lanes.dense(sizes, plane, channel, channels)
    lanes.store_cell(target + first, results, corner, sizes, strides, live, S, T)
    if not BACKWARD:
        if taps is not None:
            lanes.store_cell(taps + first, winners, corner, sizes, strides, live, S, T)
        if indices is not None:
            lanes.store_cell(indices + first, pixels, corner, sizes, strides, live, S, T)
