"""What the cumulative ops and their gradients load and store around the skeleton."""

import triton
import triton.language as tl

from tritonops._scan.kernels.combiners import begin, end, gap, scale_of
from tritonops._scan.kernels.in_order import smallness
from tritonops._scan.kernels.operands import exists, get, is_reset, put
from tritonops._scan.kernels.parts import chain
from tritonops._scan.kernels.states import flagged
from tritonops.runtime.device_functions import same


@triton.jit
def load_forward(context, y, x, yin, xin, OPTIONS: tl.constexpr):
    sizes, first, _, _, resets, _, _, _, _, _ = context
    at = sizes, y, x, yin, xin
    value = get(first, at, -1 if OPTIONS.exclusive else 0, OPTIONS.identity, OPTIONS)
    if OPTIONS.has_resets:
        starts = is_reset(resets, at, 0, OPTIONS)
        if OPTIONS.exclusive:
            value = tl.where(starts, OPTIONS.identity, value)
        return flagged(begin((value,), tl.constexpr(OPTIONS.kind)), starts)
    else:
        return begin((value,), tl.constexpr(OPTIONS.kind))


@triton.jit
def store_forward(context, y, x, yin, xin, state, OPTIONS: tl.constexpr):
    sizes, _, _, _, _, result, _, _, scale, _ = context
    at, value = (sizes, y, x, yin, xin), end(state, tl.constexpr(OPTIONS.kind))
    put(result, at, value, OPTIONS)
    if OPTIONS.has_scale:
        put(scale, at, scale_of(state, value.to(result[0].dtype.element_ty)), OPTIONS)


# A gradient is a scan the other way. It reads an exclusive result, and the gradient for one, a step
# later, which makes them those of the inclusive scan.


@triton.jit
def load_backward(context, y, x, yin, xin, OPTIONS: tl.constexpr):
    sizes, operand, incoming, _, resets, result, _, _, scale, _ = context
    at = sizes, y, x, yin, xin
    NOW: tl.constexpr = 1 if OPTIONS.exclusive else 0
    g = get(incoming, at, NOW, 0, OPTIONS)
    if OPTIONS.has_resets:
        stops = is_reset(resets, at, 1, OPTIONS)
        if OPTIONS.exclusive:
            g = tl.where(stops, 0.0, g)
    if OPTIONS.has_scale:
        g = chain(g, 1 / get(scale, at, NOW, 1, OPTIONS))
    if OPTIONS.kind == "prod":
        factor = get(operand, at, 1, 0, OPTIONS)
        if OPTIONS.has_resets:
            factor = tl.where(stops, 0.0, factor)
        state = begin((factor, g), "adjoint")
    else:
        state = get(result, at, NOW, 0, OPTIONS), g
    if OPTIONS.has_resets:
        state = flagged(state, stops)
    return state


@triton.jit
def store_backward(context, y, x, yin, xin, state, OPTIONS: tl.constexpr):
    sizes, operand, _, _, resets, result, gradient, _, _, _ = context
    at = sizes, y, x, yin, xin
    BEFORE: tl.constexpr = 0 if OPTIONS.exclusive else -1
    if OPTIONS.kind == "prod":
        growth, total, before = state[1], state[2], get(result, at, BEFORE, 1, OPTIONS)
        if OPTIONS.has_resets:
            before = tl.where(is_reset(resets, at, 0, OPTIONS), 1.0, before)
        put(gradient, at, chain(total, before), OPTIONS)
        small = tl.maximum(tl.maximum(smallness(total), smallness(before)), smallness(growth))
        return tl.maximum(tl.abs(total), tl.abs(before)), growth, small
    elif OPTIONS.kind == "logsumexp":
        value = get(operand, at, 0, 0, OPTIONS)
        share = tl.where(value == float("-inf"), 0.0, tl.exp(gap(value, state[0])))
        put(gradient, at, chain(state[1], share), OPTIONS)
    else:
        repeats = exists(at, -1, OPTIONS) & same(state[0], get(result, at, BEFORE, 0, OPTIONS))
        if OPTIONS.has_resets:
            repeats &= ~is_reset(resets, at, 0, OPTIONS)
        put(gradient, at, tl.where(repeats, 0.0, state[1]), OPTIONS)
