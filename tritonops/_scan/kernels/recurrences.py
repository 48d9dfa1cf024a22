"""What the linear recurrence and its gradient load and store around the skeleton.

Each pass can also store one value for every lane at its far end: the final state, or the gradient for the
initial one. Those arrays, and the final state's gradient, are dense in the order of the lanes.
"""

import triton
import triton.language as tl

from tritonops._scan.kernels.combiners import affine_map, begin
from tritonops._scan.kernels.in_order import extremes
from tritonops._scan.kernels.operands import exists, get_parts, is_reset, lane_start, put_parts
from tritonops._scan.kernels.parts import conjugate, plus, read, times, write
from tritonops._scan.kernels.states import flagged, kept, pick, with_axis
from tritonops.runtime.device_functions import select


@triton.jit
def _initial(initial, at, OPTIONS: tl.constexpr):
    sizes, y, _, yin, _ = at
    return read(lane_start(initial, sizes, y, OPTIONS), yin, OPTIONS.parts)


@triton.jit
def _put_last(pointer, at, is_last, z, OPTIONS: tl.constexpr):
    """Each run picks its one step first, so that only a small tile must change its layout to be stored."""
    _, y, _, yin, xin = at
    chosen = is_last & xin
    found = tl.max(chosen.to(tl.int32), 2)[:, :, None]
    write(pointer + (y * OPTIONS.span + found * 0), with_axis(pick(z, chosen, 2), 2), yin & (found != 0))


@triton.jit
def load_forward(context, y, x, yin, xin, OPTIONS: tl.constexpr):
    sizes, first, second, initial, resets, _, _, _, _, _ = context
    at = sizes, y, x, yin, xin
    a, b = get_parts(first, at, 0, OPTIONS), get_parts(second, at, 0, OPTIONS)
    is_plain = exists(at, -1, OPTIONS)
    if OPTIONS.has_resets:
        starts = is_reset(resets, at, 0, OPTIONS)
        a, is_plain = kept(~starts, a), is_plain | starts
    if OPTIONS.has_initial:
        b = select(is_plain, b, plus(times(_initial(initial, at, OPTIONS), a), b))
    state = begin(a + b, tl.constexpr(OPTIONS.kind))
    if OPTIONS.has_resets:
        state = flagged(state, starts)
    return state


@triton.jit
def store_forward(context, y, x, yin, xin, state, OPTIONS: tl.constexpr):
    sizes, _, _, _, _, result, _, _, _, ends = context
    at = sizes, y, x, yin, xin
    if OPTIONS.checked:
        _, _, h = affine_map(state)
    else:
        h = (state[1],)
    put_parts(result, at, h, OPTIONS)
    if OPTIONS.leaves_last:
        _put_last(ends[0], at, ~exists(at, 1, OPTIONS), h, OPTIONS)
    if OPTIONS.checked:
        return extremes(state)


@triton.jit
def load_backward(context, y, x, yin, xin, OPTIONS: tl.constexpr):
    sizes, operand, incoming, _, resets, _, _, _, _, ends = context
    at = sizes, y, x, yin, xin
    g = get_parts(incoming, at, 0, OPTIONS)
    if OPTIONS.has_final_gradient:
        g = select(exists(at, 1, OPTIONS), g, plus(g, read(ends[1] + y * OPTIONS.span, yin, OPTIONS.parts)))
    a = conjugate(get_parts(operand, at, 1, OPTIONS))
    if OPTIONS.has_resets:
        stops = is_reset(resets, at, 1, OPTIONS)
        return flagged(begin(kept(~stops, a) + g, "adjoint"), stops)
    else:
        return begin(a + g, "adjoint")


@triton.jit
def store_backward(context, y, x, yin, xin, state, OPTIONS: tl.constexpr):
    sizes, operand, _, initial, resets, result, gradient, second_gradient, _, ends = context
    at = sizes, y, x, yin, xin
    _, _, total = affine_map(state)
    put_parts(second_gradient, at, total, OPTIONS)
    follows, passed = exists(at, -1, OPTIONS), total
    if OPTIONS.has_resets:
        passed = kept(~is_reset(resets, at, 0, OPTIONS), total)
    if OPTIONS.wants_first:
        before = get_parts(result, at, -1, OPTIONS)
        if OPTIONS.has_initial:
            for_a = times(passed, conjugate(select(follows, before, _initial(initial, at, OPTIONS))))
        else:
            for_a = kept(follows, times(passed, conjugate(before)))
        put_parts(gradient, at, for_a, OPTIONS)
    if OPTIONS.leaves_last:
        start = sizes[2] - 1 if OPTIONS.reverse else 0
        a = read(lane_start(operand, sizes, y, OPTIONS) + start * operand[1][3], yin, OPTIONS.parts)
        _put_last(ends[0], at, ~follows, times(passed, conjugate(a)), OPTIONS)
    return extremes(state)
