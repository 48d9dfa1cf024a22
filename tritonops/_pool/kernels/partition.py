"""The gradient of pooling whose windows partition the planes, written in the order of memory.

A cell is one vector of pixels, which all lie in one window.
"""

import triton.language as tl

from tritonops._pool.kernels import lanes
from tritonops.runtime.device_functions import for_any_size, multiple, widen


@for_any_size
def partition_kernel(
    source, target, taps, indices, cells: tl.int64, pooled_height: tl.int64, pooled_width: tl.int64,
    kernel_z: tl.int64, kernel_y: tl.int64, kernel_x: tl.int64, divisor: tl.int64, T: tl.constexpr,
):  # fmt: skip
    """`source` and `taps` are dense. `kernel_x` counts cells, and `cells` is a multiple of T.vector."""
    kernel = lanes.axes(kernel_z, kernel_y, kernel_x, T)
    pooled = lanes.axes(0, pooled_height, pooled_width, T)
    cell = lanes.index(tl.program_id(0), T) * T.cells + tl.arange(0, T.cells)
    live = cell < multiple(lanes.index(cells, T), T.vector)
    # Along each axis, a pixel has a window and a place in it. The planes join the first axis of windows.
    sizes = (kernel[0],)
    for axis in tl.static_range(1, len(kernel)):
        sizes = sizes + (pooled[axis], kernel[axis])
    window, coordinates = lanes.unravel(cell, sizes)
    place = coordinates[0]
    for axis in tl.static_range(1, len(kernel)):
        window = window * pooled[axis] + coordinates[2 * axis - 1]
        place = place * kernel[axis] + coordinates[2 * axis]

    value, column = widen(tl.load(source + window, mask=live, other=0)), tl.arange(0, T.across)[None, :]
    if taps is None:
        gradient = (value / tl.cast(divisor, value.dtype))[:, None]
    else:
        chosen = lanes.index(tl.load(taps + window, mask=live), T) - place * T.across
        gradient = tl.where(chosen[:, None] == column, value[:, None], 0)
    tl.store(
        target + (cell[:, None] * T.across + column), gradient.to(target.dtype.element_ty), live[:, None]
    )
