"""The gradient of a running product, walked in order with scaled numbers.

It is the product before each step times the adjoint after it. Either may leave the dtype's range where the
gradient does not. The stored products serve where they are normal numbers. Elsewhere they follow by division
from the last one that has no zero, infinity or NaN among its factors.
"""

import triton
import triton.language as tl

from tritonops._scan.kernels import scaled
from tritonops._scan.kernels.in_order import walk
from tritonops._scan.kernels.operands import get, is_reset, put
from tritonops._scan.kernels.states import kept
from tritonops.runtime.device_functions import divided, select


@triton.jit
def _load_factor(context, y, x, yin, xin, OPTIONS: tl.constexpr):
    return get(context[1], (context[0], y, x, yin, xin), 0, 1, OPTIONS)


@triton.jit
def _steps_before(at, OPTIONS: tl.constexpr):
    context, _, x, _, _ = at
    return context[0][2] - 1 - x if OPTIONS.reverse else x


@triton.jit
def _multiply_regular(store: tl.constexpr, carry, factor, at, OPTIONS: tl.constexpr):
    """The carry is the product of the leading factors that are finite and not zero, and their count."""
    product, count = carry
    goes_on = at[4] & (count == _steps_before(at, OPTIONS)) & (factor != 0) & (tl.abs(factor) < float("inf"))
    return select(goes_on, scaled.multiply(*(product + scaled.split(factor))), product), count + goes_on


@triton.jit
def _load_step(context, y, x, yin, xin, OPTIONS: tl.constexpr):
    sizes, operand, incoming, _, _, result, _, _, _, _ = context
    at = sizes, y, x, yin, xin
    return (
        get(operand, at, 0, 1, OPTIONS),
        get(incoming, at, 1 if OPTIONS.exclusive else 0, 0, OPTIONS),
        get(result, at, 0 if OPTIONS.exclusive else -1, 1, OPTIONS),
    )


@triton.jit
def _pass_back(store: tl.constexpr, carry, loaded, at, OPTIONS: tl.constexpr):
    """The carry is the product through this step, the count of regular factors, and the later adjoint."""
    product, count, passed = carry
    factor, g, stored = loaded
    context, y, x, yin, xin = at
    fraction, exponent = scaled.split(factor)
    steps, size = _steps_before(at, OPTIONS), tl.abs(stored)

    quotient, rise = scaled.split(divided(product[0], fraction))
    product = select(steps < count, (quotient, product[1] - exponent + rise), product)
    is_normal = (size >= (2.0**-1022 if size.dtype == tl.float64 else 2.0**-126)) & (size < float("inf"))
    product = select(is_normal & (steps <= count), scaled.split(stored), product)
    before = select(steps <= count, product, scaled.split(stored))

    total = scaled.add(*(passed + scaled.split(g)))
    is_zero = total[0] == 0  # and stays so, even times NaN
    gradient = tl.where(is_zero, 0.0, scaled.join(*scaled.multiply(*(total + before))))
    put(context[6], (context[0], y, x, yin, xin), gradient, OPTIONS)
    return product, count, select(is_zero, total, scaled.multiply(*(total + (fraction, exponent))))


@triton.jit
def _walk_sequences(store: tl.constexpr, context, y, yin, length, zero, OPTIONS: tl.constexpr):
    """With resets, each lane takes its sequences from the last to the first, and each of them twice.

    It goes back to the sequence's start for the product of the leading factors, and again for the gradients.
    """
    one, count = (zero + 1, zero), tl.zeros_like(y)
    product, passed = one, (zero, zero)
    step, last, passes = count + length - 1, count + length - 1, count != 0
    for _step in range(length):
        for _twice in range(2):
            x = length - 1 - step if OPTIONS.reverse else step
            at = context[0], y, x, yin, step >= 0
            starts = is_reset(context[4], at, 0, OPTIONS) | (step == 0)
            factor, g, stored = _load_step(context, y, x, yin, step >= 0, OPTIONS)
            if OPTIONS.exclusive:
                g = tl.where(step == last, 0.0, g)
            loaded = factor, g, tl.where(starts, 1.0, stored)
            before, _, total = _pass_back(
                store, (product, count, passed), loaded, (context, y, x, yin, passes), OPTIONS
            )
            is_regular, is_fresh = (factor != 0) & (tl.abs(factor) < float("inf")), step == last
            leading = scaled.multiply(*(select(is_fresh, one, product) + scaled.split(factor)))
            product = select(passes, before, select(is_regular, leading, one))
            count = tl.where(passes, count, tl.where(is_regular, tl.where(is_fresh, step + 1, count), step))
            passed = kept(passes, total)
            last = tl.where(starts & passes, step - 1, last)
            step, passes = tl.where(starts, last, step - 1), passes ^ starts


@triton.jit
def walk_product_gradient(
    load: tl.constexpr, store: tl.constexpr, context, y, yin, length,
    REVERSE: tl.constexpr, OPTIONS: tl.constexpr,
):  # fmt: skip
    zero = tl.zeros(y.shape, context[5][0].dtype.element_ty)
    if OPTIONS.has_resets:
        _walk_sequences(store, context, y, yin, length, zero, OPTIONS)
    else:
        carry = (zero + 1, zero), tl.zeros_like(y)
        carry = walk(
            _load_factor, _multiply_regular, store, carry, context, y, yin, length, 1, not REVERSE, OPTIONS
        )
        carry = carry + ((zero, zero),)
        walk(_load_step, _pass_back, store, carry, context, y, yin, length, 1, REVERSE, OPTIONS)
