"""Probabilistic pooling and its gradient. A cell is one pool.

Each kernel makes a few passes over the pool. For a small one the loops have one turn, and the
compiler merges their loads.
"""

import triton
import triton.language as tl

from tritonops._pool.kernels import lanes
from tritonops.runtime.device_functions import divided, for_any_size, widen
from tritonops.runtime.logarithms import NEVER


@triton.jit
def _place(step, P: tl.constexpr, T: tl.constexpr):
    """The row and the columns of a step's units in their pool, and whether they exist."""
    step = lanes.index(step, T)
    row = step // P.steps_a_row
    column = step % P.steps_a_row * T.across + tl.arange(0, T.across)[None, :, None]
    return (row, column), (row < P.rows) & (column < P.columns)


@triton.jit
def _at_pool(start, strides, cell, P: tl.constexpr):
    return start + lanes.offset((cell[0] * P.rows, cell[1] * P.columns), strides), strides


@triton.jit
def _units(tensor, strides, lane, P: tl.constexpr, T: tl.constexpr):
    """A pointer to the first unit of each lane's pool, and the strides from there."""
    plane, cell, channel, _, middle = lane
    start, strides = lanes.strided(tensor, strides, plane, channel, middle, T, T.vector)
    return _at_pool(start, strides, cell, P)


@triton.jit
def _load_chunk(units, first, live, other, P: tl.constexpr, T: tl.constexpr):
    values = ()
    for i in tl.static_range(tl.constexpr(P.chunk)):
        place, exists = _place(first + i, P, T)
        pointer = units[0] + lanes.offset(place, units[1])
        values = values + (widen(tl.load(pointer, mask=live & exists, other=other)),)
    return values


@triton.jit
def _store_step(tensor, layout, step, live, values, P: tl.constexpr, T: tl.constexpr):
    place, exists = _place(step, P, T)
    pointer = tensor + layout[0] + lanes.offset(place, layout[1])
    tl.store(pointer, values.to(tensor.dtype.element_ty), mask=live & exists)


@triton.jit
def _load_pooled(tensor, strides, like, lane, T: tl.constexpr):
    """One value for each pool, or 0 if there is no such tensor."""
    plane, cell, channel, live, middle = lane
    if tensor is None:
        return lanes.zeros_for(like, 1, T)
    else:
        start, strides = lanes.strided(
            tensor, strides, plane, channel, middle, T, T.vector if T.channels_last else 1
        )
        return widen(tl.load(start + lanes.offset(cell, strides), mask=live, other=0))


@triton.jit
def _locate(planes, channels, middle, height, width, P: tl.constexpr, T: tl.constexpr):
    """The lanes, and their places in dense tensors of pools and of units."""
    pooled = lanes.axes(1, height, width, T)
    channels = lanes.channel_count(channels, T)
    plane, cell, channel, live = lanes.locate(planes, channels, pooled, T)
    start, strides = lanes.dense((pooled[0] * P.rows, pooled[1] * P.columns), plane, channel, channels)
    place = lanes.ravel(plane, cell, pooled) * channels + channel
    return (plane, cell, channel, live, middle), place, _at_pool(start, strides, cell, P)


@triton.jit
def _weight(logit, peak):
    """exp(logit - peak), where an infinite logit takes all."""
    return tl.exp(tl.where(logit == -NEVER, 0.0, logit - peak))


@triton.jit
def _times(share, slope):
    """A zero gradient stays zero, even through a NaN."""
    return tl.where(slope == 0, 0.0, share * slope)


@triton.jit
def _running_weights(logits, peak, before, T: tl.constexpr):
    """A step's weights, their running sums from `before`, and the last of those."""
    weights = _weight(logits, peak)
    if T.across == 1:
        return weights, before + weights, before + weights
    else:
        running = before + tl.cumsum(weights, 1)
        return weights, running, tl.max(tl.where(weights > 0, running, before), 1, keep_dims=True)


@triton.jit
def _drawn_unit(units, live, peak, off, uniform, P: tl.constexpr, T: tl.constexpr):
    """The number of the unit at which the running weight passes the draw, or the count of units for off."""
    # Summed as below, so that no rounding lets an impossible outcome be drawn.
    total = tl.zeros_like(peak)
    for first in range(0, P.steps, P.chunk):
        logits = _load_chunk(units, first, live, NEVER, P, T)
        for i in tl.static_range(len(logits)):
            total = _running_weights(logits[i], peak, total, T)[2]
    threshold = uniform * (total + off)
    total = tl.zeros_like(peak)
    drawn = tl.full([T.cells, T.across, T.channels], P.rows * P.columns, lanes.index(0, T).dtype)
    for first in range(0, P.steps, P.chunk):
        logits = _load_chunk(units, first, live, NEVER, P, T)
        for i in tl.static_range(len(logits)):
            weights, running, total = _running_weights(logits[i], peak, total, T)
            place, _ = _place(first + i, P, T)
            passed = (running > threshold) & (weights > 0)
            drawn = tl.where(passed, tl.minimum(drawn, place[0] * P.columns + place[1]), drawn)
    return tl.min(drawn, 1, keep_dims=True)


@for_any_size
def forward_kernel(
    z, top_down, uniform, p, h, p_sample, h_sample,
    planes: tl.int64, channels: tl.int64, middle, height: tl.int64, width: tl.int64,
    z_0: tl.int64, z_1: tl.int64, z_2: tl.int64, z_3, t_0: tl.int64, t_1: tl.int64, t_2: tl.int64, t_3,
    u_0: tl.int64, u_1: tl.int64, u_2: tl.int64, u_3, P: tl.constexpr, T: tl.constexpr,
):  # fmt: skip
    """`height` and `width` count pools, and the numbers after them are strides. `uniform` makes it sample."""
    lane, place, layout = _locate(planes, channels, middle, height, width, P, T)
    live = lane[3]
    units = _units(z, (z_0, z_1, z_2, z_3), lane, P, T)
    off = -_load_pooled(top_down, (t_0, t_1, t_2, t_3), z, lane, T)

    peak = off + lanes.zeros_for(z, T.across, T)
    for first in range(0, P.steps, P.chunk):
        logits = _load_chunk(units, first, live, NEVER, P, T)
        for i in tl.static_range(len(logits)):
            peak = tl.maximum(peak, logits[i])
    peak = tl.max(peak, 1, keep_dims=True)
    on = lanes.zeros_for(z, T.across, T)
    for first in range(0, P.steps, P.chunk):
        logits = _load_chunk(units, first, live, NEVER, P, T)
        for i in tl.static_range(len(logits)):
            on += _weight(logits[i], peak)
    on, off = tl.sum(on, 1, keep_dims=True), _weight(off, peak)
    scale = 1 / (on + off)
    if uniform is not None:
        draws = _load_pooled(uniform, (u_0, u_1, u_2, u_3), z, lane, T)
        drawn = _drawn_unit(units, live, peak, off, draws, P, T)
        undefined = scale * 0  # a pool that has a NaN has no sample either

    for first in range(0, P.steps, P.chunk):
        logits = _load_chunk(units, first, live, NEVER, P, T)
        for i in tl.static_range(len(logits)):
            _store_step(h, layout, first + i, live, _weight(logits[i], peak) * scale, P, T)
            if uniform is not None:
                unit, _ = _place(first + i, P, T)
                is_drawn = drawn == unit[0] * P.columns + unit[1]
                _store_step(h_sample, layout, first + i, live, tl.where(is_drawn, 1, 0) + undefined, P, T)
    tl.store(p + place, divided(on, on + off).to(p.dtype.element_ty), mask=live)
    if uniform is not None:
        is_on = tl.where(drawn < P.rows * P.columns, 1, 0) + undefined
        tl.store(p_sample + place, is_on.to(p.dtype.element_ty), mask=live)


@triton.jit
def _load_slopes(gh, strides, logits, first, lane, P: tl.constexpr, T: tl.constexpr):
    if gh is None:
        return [tl.zeros_like(logit) for logit in logits]
    else:
        return _load_chunk(_units(gh, strides, lane, P, T), first, lane[3], 0, P, T)


@for_any_size
def backward_kernel(
    z, top_down, gp, gh, for_z, for_top_down,
    planes: tl.int64, channels: tl.int64, middle, height: tl.int64, width: tl.int64,
    z_0: tl.int64, z_1: tl.int64, z_2: tl.int64, z_3, t_0: tl.int64, t_1: tl.int64, t_2: tl.int64, t_3,
    p_0: tl.int64, p_1: tl.int64, p_2: tl.int64, p_3, h_0: tl.int64, h_1: tl.int64, h_2: tl.int64, h_3,
    P: tl.constexpr, T: tl.constexpr,
):  # fmt: skip
    """The gradient of a softmax whose outcomes have the slopes gh, and -gp for off.

    It starts from the logits, as 1 - p loses a small `off`. Slopes are taken relative to the likeliest
    outcome's, which changes no gradient and removes the term that would cancel.
    """
    lane, place, layout = _locate(planes, channels, middle, height, width, P, T)
    live, gh_strides = lane[3], (h_0, h_1, h_2, h_3)
    units = _units(z, (z_0, z_1, z_2, z_3), lane, P, T)
    off = -_load_pooled(top_down, (t_0, t_1, t_2, t_3), z, lane, T)
    off_slope = -_load_pooled(gp, (p_0, p_1, p_2, p_3), z, lane, T)

    zeros = lanes.zeros_for(z, T.across, T)
    peak, base = off + zeros, off_slope + zeros
    for first in range(0, P.steps, P.chunk):
        logits = _load_chunk(units, first, live, NEVER, P, T)
        slopes = _load_slopes(gh, gh_strides, logits, first, lane, P, T)
        for i in tl.static_range(len(logits)):
            base = tl.where(logits[i] > peak, slopes[i], base)
            peak = tl.maximum(peak, logits[i])
    base = tl.max(tl.where(peak < tl.max(peak, 1, keep_dims=True), NEVER, base), 1, keep_dims=True)
    peak = tl.max(peak, 1, keep_dims=True)
    off, off_slope = _weight(off, peak), off_slope - base

    total, mean = zeros, zeros
    for first in range(0, P.steps, P.chunk):
        logits = _load_chunk(units, first, live, NEVER, P, T)
        slopes = _load_slopes(gh, gh_strides, logits, first, lane, P, T)
        for i in tl.static_range(len(logits)):
            weight = _weight(logits[i], peak)
            total += weight
            mean += _times(weight, slopes[i] - base)
    scale = 1 / (tl.sum(total, 1, keep_dims=True) + off)
    mean = _times(scale, tl.sum(mean, 1, keep_dims=True) + _times(off, off_slope))

    if for_z is not None:
        for first in range(0, P.steps, P.chunk):
            logits = _load_chunk(units, first, live, NEVER, P, T)
            slopes = _load_slopes(gh, gh_strides, logits, first, lane, P, T)
            for i in tl.static_range(len(logits)):
                gradient = _times(_weight(logits[i], peak) * scale, slopes[i] - base - mean)
                _store_step(for_z, layout, first + i, live, gradient, P, T)
    if for_top_down is not None:
        gradient = _times(off * scale, mean - off_slope)
        tl.store(for_top_down + place, gradient.to(for_top_down.dtype.element_ty), mask=live)
