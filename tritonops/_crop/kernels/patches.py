"""A tile of a patch is rows @ plane @ columns'. In 3-D the plane is first blended from its neighbours."""

import triton
import triton.language as tl

from tritonops._crop.kernels.axes import gaussians, reach, read_axes, samples_reaching
from tritonops.runtime.device_functions import for_any_size, widen


@triton.jit
def _dot(left, right, total=None):
    return tl.dot(left, right, total, input_precision="ieee", out_dtype=left.dtype)


@triton.jit
def _task(C, depth, height, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """This program's example, channel and plane, and the first row and column of its tile."""
    across, down = tl.cdiv(tl.cast(width, tl.int32), COLUMNS), tl.cdiv(tl.cast(height, tl.int32), ROWS)
    C, depth, program = tl.cast(C, tl.int32), tl.cast(depth, tl.int32), tl.program_id(0)
    plane = program // across // down
    return (
        (plane // depth // C).to(tl.int64), (plane // depth % C).to(tl.int64), (plane % depth).to(tl.int64),
        (program // across % down * ROWS).to(tl.int64), (program % across * COLUMNS).to(tl.int64),
    )  # fmt: skip


@triton.jit
def _tile(start, strides, rows, columns, row_end, column_end):
    """Pointers to a tile, and its mask."""
    pointers = start + rows[:, None] * strides[0] + columns[None, :] * strides[1]
    return pointers, (rows < row_end)[:, None] & (columns < column_end)[None, :]


@triton.jit
def _blended(tile, axes, sample, depth_stride, like):
    """A tile of the plane that a sample in depth sees, and in 3-D its derivatives for centre and zoom."""
    pointers, mask = tile
    if len(axes) == 2:
        values = widen(tl.load(pointers, mask=mask, other=0))
        return values, values, values
    else:
        plane = tl.full(pointers.shape, 0, like.dtype)
        for_centre, for_zoom = plane, plane
        start, end = reach(axes[0], sample, 1, like)
        for depth in range(start, end):
            values = widen(tl.load(pointers + depth * depth_stride, mask=mask, other=0))
            weights = gaussians(axes[0], sample, start, depth - start, like)
            plane += weights[0] * values
            for_centre += weights[1] * values
            for_zoom += weights[2] * values
        return plane, for_centre, for_zoom


@triton.jit
def _unblended(tile, axes, depth, sample_stride, like):
    """The transpose of `_blended`: a tile of the gradient that reaches one plane of the image."""
    pointers, mask = tile
    if len(axes) == 2:
        return widen(tl.load(pointers, mask=mask, other=0))
    else:
        plane = tl.full(pointers.shape, 0, like.dtype)
        start, end = samples_reaching(axes[0], depth, 1, like)
        for sample in range(start, end):
            weight = gaussians(axes[0], tl.cast(sample, tl.int64), depth, tl.zeros([], tl.int32), like)[0]
            plane += weight * widen(tl.load(pointers + sample * sample_stride, mask=mask, other=0))
        return plane


@triton.jit
def _zero(tensor):
    return widen(tl.zeros([], tl.float32).to(tensor.dtype.element_ty))


@for_any_size
def forward_kernel(
    x, a, b, centres, zooms, patches, fault, C: tl.int64, D: tl.int64, H: tl.int64, W: tl.int64,
    d: tl.int64, h: tl.int64, w: tl.int64, cutoff: tl.float64,
    batch_stride: tl.int64, channel_stride: tl.int64, depth_stride: tl.int64, row_stride: tl.int64,
    column_stride, RANK: tl.constexpr, SAMPLES: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """The image is (D, H, W) and the patch (d, h, w). A program makes SAMPLES x SAMPLES of one plane."""
    example, channel, sample, top, left = _task(C, d, h, w, SAMPLES, SAMPLES)
    axes, undefined = read_axes(a, b, centres, zooms, example, (D, H, W), (d, h, w), cutoff, fault, RANK)
    down, across, like = axes[RANK - 2], axes[RANK - 1], _zero(x)
    x += example * batch_stride + channel * channel_stride
    j, k = top + tl.arange(0, SAMPLES), left + tl.arange(0, SAMPLES)
    rows, columns = tl.arange(0, ROWS), tl.arange(0, COLUMNS)
    row_start, row_end = reach(down, top, SAMPLES, like)
    column_start, column_end = reach(across, left, SAMPLES, like)

    patch = tl.zeros([SAMPLES, SAMPLES], like.dtype)
    for column in range(column_start, column_end, COLUMNS):
        strip = tl.zeros([SAMPLES, COLUMNS], like.dtype)
        for row in range(row_start, row_end, ROWS):
            tile = _tile(x, (row_stride, column_stride), row + rows, column + columns, row_end, column_end)
            plane = _blended(tile, axes, sample, depth_stride, like)[0]
            strip = _dot(gaussians(down, j[:, None], row, rows[None, :], like)[0], plane, strip)
        patch = _dot(strip, gaussians(across, k[None, :], column, columns[:, None], like)[0], patch)
    pointers, mask = _tile(patches + ((example * C + channel) * d + sample) * h * w, (w, 1), j, k, h, w)
    tl.store(pointers, (patch + undefined.to(like.dtype)).to(patches.dtype.element_ty), mask=mask)


@for_any_size
def pose_gradient_kernel(
    x, a, b, centres, zooms, g, partials, fault, C: tl.int64, D: tl.int64, H: tl.int64, W: tl.int64,
    d: tl.int64, h: tl.int64, w: tl.int64, cutoff: tl.float64,
    batch_stride: tl.int64, channel_stride: tl.int64, depth_stride: tl.int64, row_stride: tl.int64,
    column_stride, RANK: tl.constexpr, SAMPLES: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Each program of the forward pass writes its share to `partials`, (centre or zoom, program, axis)."""
    example, channel, sample, top, left = _task(C, d, h, w, SAMPLES, SAMPLES)
    axes, undefined = read_axes(a, b, centres, zooms, example, (D, H, W), (d, h, w), cutoff, fault, RANK)
    down, across, like = axes[RANK - 2], axes[RANK - 1], _zero(x)
    x += example * batch_stride + channel * channel_stride
    j, k = top + tl.arange(0, SAMPLES), left + tl.arange(0, SAMPLES)
    rows, columns = tl.arange(0, ROWS), tl.arange(0, COLUMNS)
    row_start, row_end = reach(down, top, SAMPLES, like)
    column_start, column_end = reach(across, left, SAMPLES, like)
    pointers, mask = _tile(g + ((example * C + channel) * d + sample) * h * w, (1, w), k, j, w, h)
    transposed = widen(tl.load(pointers, mask=mask, other=0))

    by_row = tl.zeros([ROWS, SAMPLES], like.dtype)
    depth_centre, depth_zoom, row_centre, row_zoom = by_row, by_row, by_row, by_row
    column_centre = tl.zeros([SAMPLES, COLUMNS], like.dtype)
    column_zoom = column_centre
    for column in range(column_start, column_end, COLUMNS):
        for_strip = _dot(gaussians(across, k[None, :], column, columns[:, None], like)[0], transposed)
        strip = tl.zeros([SAMPLES, COLUMNS], like.dtype)
        for row in range(row_start, row_end, ROWS):
            tile = _tile(x, (row_stride, column_stride), row + rows, column + columns, row_end, column_end)
            planes = _blended(tile, axes, sample, depth_stride, like)
            strip = _dot(gaussians(down, j[:, None], row, rows[None, :], like)[0], planes[0], strip)
            weights = gaussians(down, j[None, :], row, rows[:, None], like)
            for_weights = _dot(planes[0], for_strip)
            row_centre += for_weights * weights[1]
            row_zoom += for_weights * weights[2]
            if RANK == 3:
                depth_centre += _dot(planes[1], for_strip) * weights[0]
                depth_zoom += _dot(planes[2], for_strip) * weights[0]
        slopes = gaussians(across, k[:, None], column, columns[None, :], like)
        for_columns = _dot(transposed, strip)
        column_centre += for_columns * slopes[1]
        column_zoom += for_columns * slopes[2]

    shares = (depth_centre, depth_zoom, row_centre, row_zoom, column_centre, column_zoom)[6 - 2 * RANK :]
    for i in tl.static_range(2 * RANK):
        place = (tl.num_programs(0).to(tl.int64) * (i % 2) + tl.program_id(0)) * RANK + i // 2
        tl.store(partials + place, tl.sum(shares[i]) + undefined.to(like.dtype))


@for_any_size
def image_gradient_kernel(
    g, a, b, centres, zooms, gradient, fault, C: tl.int64, D: tl.int64, H: tl.int64, W: tl.int64,
    d: tl.int64, h: tl.int64, w: tl.int64, cutoff: tl.float64,
    RANK: tl.constexpr, SAMPLES: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """A program writes ROWS rows of one plane of the image, zeros included."""
    example, channel, depth, top, _ = _task(C, D, H, 1, ROWS, 1)
    axes, undefined = read_axes(a, b, centres, zooms, example, (D, H, W), (d, h, w), cutoff, fault, RANK)
    down, across, like = axes[RANK - 2], axes[RANK - 1], _zero(g)
    g += (example * C + channel) * d * h * w
    gradient += ((example * C + channel) * D + depth) * H * W
    rows, columns, samples = tl.arange(0, ROWS), tl.arange(0, COLUMNS), tl.arange(0, SAMPLES)
    in_rows = (top + rows >= down[3]) & (top + rows < down[4])
    touched = (top < down[4]) & (top + ROWS > down[3])
    if RANK == 3:
        touched &= (depth >= axes[0][3]) & (depth < axes[0][4])

    for left in range(0, W, COLUMNS):
        total = tl.zeros([ROWS, COLUMNS], like.dtype)
        if touched & (left < across[4]) & (left + COLUMNS > across[3]):
            first_k, end_k = samples_reaching(across, left, COLUMNS, like)
            first_j, end_j = samples_reaching(down, top, ROWS, like)
            for k in range(first_k, end_k, SAMPLES):
                strip = tl.zeros([ROWS, SAMPLES], like.dtype)
                for j in range(first_j, end_j, SAMPLES):
                    tile = _tile(g, (w, 1), j + samples, k + samples, end_j, end_k)
                    plane = _unblended(tile, axes, depth, h * w, like)
                    strip = _dot(
                        gaussians(down, (j + samples)[None, :], top, rows[:, None], like)[0], plane, strip
                    )
                weights = gaussians(across, (k + samples)[:, None], left, columns[None, :], like)[0]
                total = _dot(strip, weights, total)
            in_columns = (left + columns >= across[3]) & (left + columns < across[4])
            total = tl.where(in_rows[:, None] & in_columns[None, :], total, 0.0)
        pointers, mask = _tile(gradient, (W, 1), top + rows, left + columns, H, W)
        tl.store(pointers, (total + undefined.to(like.dtype)).to(gradient.dtype.element_ty), mask=mask)
