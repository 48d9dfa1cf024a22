"""Pooling and its gradient for windows that slide over a plane a pixel at a time.

A lane walks down a few columns. It reduces each row of the window once, and keeps the last rows in registers.
"""

import triton
import triton.language as tl

from tritonops._pool.kernels import lanes, windows
from tritonops.runtime.device_functions import for_any_size, multiple


@triton.jit
def _merged(first, second, MAXIMUM: tl.constexpr):
    """Combine two pairs of a value and its tap. Averages ignore the tap."""
    if MAXIMUM:
        return windows.challenge(first[0], first[1], second[0], second[1])
    else:
        return first[0] + second[0], first[1]


@triton.jit
def _runs(pairs, LENGTH: tl.constexpr, MAXIMUM: tl.constexpr):
    """Merge each run of LENGTH pairs, from a suffix of the first run and a prefix of what follows that."""
    suffixes = (pairs[LENGTH - 1],)
    for i in tl.static_range(LENGTH - 2, -1, -1):
        suffixes = (_merged(pairs[i], suffixes[0], MAXIMUM),) + suffixes
    runs = (suffixes[0],)
    for i in tl.static_range(LENGTH, len(pairs)):
        if i == LENGTH:
            prefix = pairs[i]
        else:
            prefix = _merged(prefix, pairs[i], MAXIMUM)
        runs = runs + (_merged(suffixes[i - LENGTH + 1], prefix, MAXIMUM),)
    return runs


@triton.jit
def _credited(windows_met, LENGTH: tl.constexpr):
    """For each pixel along an axis, the summed gradients of the windows whose maximum is at its coordinate.

    A window is (gradient, its maximum's offset on this axis, that on the other). Windows of one line that
    agree on this axis saw the same candidates there, so they agree on the other too. The pixel therefore
    passes on a single offset.
    """
    pairs = ()
    for pixel in tl.static_range(len(windows_met) - LENGTH + 1):
        total, other = tl.zeros_like(windows_met[0][0]), tl.zeros_like(windows_met[0][1])
        for i in tl.static_range(LENGTH):
            window = windows_met[pixel + i]
            chose = window[1] == LENGTH - 1 - i
            total = tl.where(chose, total + window[0], total)
            if len(window) > 2:
                other = tl.where(chose, other | window[2], other)  # a window that does not exist has zeros
        pairs = pairs + ((total, other),)
    return pairs


@triton.jit
def _share(value, place, AXIS: tl.constexpr, window, image, divisor, counts_padding, FIXED: tl.constexpr):
    """`value` over one axis's factor of the divisor of the window at `place`."""
    along = ((window[0][AXIS],), (1,), (window[2][AXIS],))
    start = (place - window[2][AXIS],)
    return windows.averaged(value, start, along, (image[AXIS],), divisor, counts_padding, FIXED, False)


@for_any_size
def sliding_kernel(
    source, target, taps, indices, planes: tl.int64, channels: tl.int64, middle,
    stride_0: tl.int64, stride_1: tl.int64, stride_2: tl.int64, stride_3: tl.int64, innermost_stride,
    depth: tl.int64, height: tl.int64, width: tl.int64,
    pooled_depth: tl.int64, pooled_height: tl.int64, pooled_width: tl.int64,
    divisor: tl.int64, counts_padding: tl.int64, padding_y: tl.int64, padding_x: tl.int64, strip: tl.int64,
    MAXIMUM: tl.constexpr, BACKWARD: tl.constexpr, FIXED: tl.constexpr, S: tl.constexpr, T: tl.constexpr,
):  # fmt: skip
    """As `unrolled_kernel`. A lane writes `strip` rows, which are a whole number of cells."""
    HEIGHT: tl.constexpr = S.kernel[0]
    WIDTH: tl.constexpr = S.kernel[1]
    ROWS: tl.constexpr = S.target_step[0]
    COLUMNS: tl.constexpr = S.target_step[1]
    image = lanes.axes(depth, height, width, T)
    pooled = lanes.axes(pooled_depth, pooled_height, pooled_width, T)
    padding, ones, strip = (
        lanes.axes(0, padding_y, padding_x, T),
        lanes.axes(1, 1, 1, T),
        lanes.index(strip, T),
    )
    window = (lanes.constants(tl.constexpr(S.kernel), T), ones, padding, ones)
    if BACKWARD:
        source_sizes, sizes, margin = pooled, image, (HEIGHT - 1 - padding[0], WIDTH - 1 - padding[1])
    else:
        source_sizes, sizes, margin = image, pooled, padding
    if not T.channels_last:
        sizes = (sizes[0], multiple(sizes[1], T.vector))
    cells = (lanes.quotient(sizes[0] + strip - 1, strip), tl.cdiv(sizes[1], COLUMNS))
    channels = lanes.channel_count(channels, T)
    plane, cell, channel, live = lanes.locate(planes, channels, cells, T)
    source, strides = lanes.strided(
        source, (stride_0, stride_1, stride_2, stride_3, innermost_stride), plane, channel, middle, T,
        T.vector if T.channels_last else 1,
    )  # fmt: skip
    first_tap, tap_strides = lanes.dense(pooled, plane, channel, channels)
    first, target_strides = lanes.dense(sizes, plane, channel, channels)
    top, left = cell[0] * strip, cell[1] * COLUMNS

    if MAXIMUM and not BACKWARD:
        blank = tl.broadcast_to(windows.lowest(source), T.cells, 1, T.channels)
    else:
        blank = lanes.zeros_for(source, 1, T)
    # The reduced rows, each a pair for each column.
    kept = ()
    for _ in tl.static_range(HEIGHT - 1):
        for _ in tl.static_range(COLUMNS):
            kept = kept + ((blank, tl.zeros(blank.shape, tl.int32)),)

    # The steps before the strip only fill `kept`.
    for step in range(-((HEIGHT + ROWS - 2) // ROWS * ROWS), strip, ROWS):
        rows = kept
        for row in tl.static_range(ROWS):
            y, x = top + step + (row + HEIGHT - 1) - margin[0], left - margin[1]
            pointer = source + lanes.offset((y, x), strides)
            if MAXIMUM and BACKWARD:
                row_taps = taps + (first_tap + lanes.offset((y, x), tap_strides))
            loaded = ()
            for i in tl.static_range(COLUMNS + WIDTH - 1):
                inside = lanes.is_inside((y, x + i), source_sizes, live)
                value = windows.load_padded(pointer + i * strides[1], inside, MAXIMUM and not BACKWARD)
                if MAXIMUM and BACKWARD:
                    tap = tl.load(row_taps + i * tap_strides[1], mask=inside, other=0).to(tl.int32)
                    tap_y = tap * ((2**16 + WIDTH - 1) // WIDTH) >> 16  # exact for a byte
                    loaded = loaded + ((value, tap - tap_y * WIDTH, tap_y),)
                else:
                    if BACKWARD and not FIXED:
                        value = _share(value, x + i, 1, window, image, divisor, counts_padding, FIXED)
                    loaded = loaded + ((value, tl.full(blank.shape, i, tl.int32)),)
            if MAXIMUM and BACKWARD:
                rows = rows + _credited(loaded, WIDTH)
            else:
                reduced = _runs(loaded, WIDTH, MAXIMUM)
                for column in tl.static_range(COLUMNS):
                    value = reduced[column][0]
                    if BACKWARD:
                        value = _share(value, y, 0, window, image, divisor, counts_padding, FIXED)
                    rows = rows + ((value, reduced[column][1]),)
        kept = rows[ROWS * COLUMNS :]

        if step >= 0:
            corner, columns = (top + step, left), ()
            for column in tl.static_range(COLUMNS):
                pairs = ()
                for row in tl.static_range(ROWS + HEIGHT - 1):
                    pair = rows[row * COLUMNS + column]
                    pairs = pairs + ((pair[0], pair[1] + (0 if BACKWARD else row * WIDTH)),)
                if MAXIMUM and BACKWARD:
                    columns = columns + (_credited(pairs, HEIGHT),)
                else:
                    columns = columns + (_runs(pairs, HEIGHT, MAXIMUM),)
            results, winners, pixels = (), (), ()
            for row in tl.static_range(ROWS):
                for column in tl.static_range(COLUMNS):
                    result = columns[column][row][0]
                    start = windows.window_start((corner[0] + row, left + column), window)
                    if MAXIMUM and not BACKWARD:
                        # Padding ties with the lowest value, but must not win.
                        winner = columns[column][row][1] - (row * WIDTH + column)
                        winner = tl.maximum(winner, windows.first_tap(start, window))
                        winners = winners + (winner,)
                        pixels = pixels + (lanes.ravel(0, windows.pixel_of(winner, start, window), image),)
                    elif not BACKWARD:
                        result = windows.averaged(
                            result, start, window, image, divisor, counts_padding, FIXED, True
                        )
                    results = results + (result,)
            lanes.store_cell(target + first, results, corner, sizes, target_strides, live, S, T)
            if not BACKWARD:
                if taps is not None:
                    lanes.store_cell(taps + first, winners, corner, sizes, target_strides, live, S, T)
                if indices is not None:
                    lanes.store_cell(indices + first, pixels, corner, sizes, target_strides, live, S, T)
