"""Tell when a parallel scan of a recurrence may differ from the loop, and walk such lanes in order.

The scan multiplies the coefficients of stretches that the loop never sees by themselves. That is harmless
unless such a product is large, so that its rounding swamps the state, or it underflows where the state
does not. So the extremes of a lane's results become marks, and a lane whose marks add up to UNSOUND is
computed again. The walk starts from the first step, as growth would magnify any earlier difference.
"""

import triton
import triton.language as tl

from tritonops._scan.kernels.combiners import GROWTH, affine_map
from tritonops._scan.kernels.parts import plus, times
from tritonops._scan.kernels.states import kept
from tritonops.runtime.device_functions import select

_LARGE, _SMALL, UNSOUND = tl.constexpr(1), tl.constexpr(2), tl.constexpr(3)


@triton.jit
def smallness(x):
    """A number that rises as x nears zero, but is least at zero. It takes one instruction."""
    return 0 - 2 * x.to(tl.uint64 if x.dtype == tl.float64 else tl.uint32, bitcast=True)


@triton.jit
def extremes(state):
    """A recurrence's magnitude, growth and smallness at each step, for `marks_of`.

    The growth is the largest product of consecutive coefficients that ends here. If it is tiny, a zero
    state may be an underflow.
    """
    _, growth, h = affine_map(state)
    value = h[0] if len(h) == 1 else tl.maximum(tl.abs(h[0]), tl.abs(h[1]))
    return tl.abs(value), growth, smallness(tl.where(value == 0, growth, value))


@triton.jit
def worse(size, growth, small, other_size, other_growth, other_small):
    """Combine two `extremes`. Only a NaN growth is kept: a NaN term spreads alike in any order."""
    growth = tl.maximum(growth, other_growth, tl.PropagateNan.ALL)
    return tl.maximum(size, other_size), growth, tl.maximum(small, other_small)


@triton.jit
def marks_of(size, growth, small):
    """An underflow costs more than the least normal number only if the state was large, and then small."""
    huge = (size > (2.0**512 if size.dtype == tl.float64 else 2.0**64)) | ~(growth <= GROWTH)
    is_small = small > smallness(tl.full([], 2.0**-28, size.dtype))
    return tl.where(huge, UNSOUND, tl.where(size > 2.0**24, _LARGE, 0) | tl.where(is_small, _SMALL, 0))


@triton.jit
def either(marks, others):
    return marks | others


@triton.jit
def walk(
    load: tl.constexpr, step: tl.constexpr, store: tl.constexpr, carry, context, y, yin, length,
    BATCH: tl.constexpr, REVERSE: tl.constexpr, OPTIONS: tl.constexpr,
):  # fmt: skip
    """Thread `carry` through `step(store, carry, loaded, at, OPTIONS)`, and return the last.

    `at` holds the first arguments of `load` and `store`. The loads of a BATCH of steps are in flight
    together, but each is compiled by itself. The last batch may have steps that are not inside.
    """
    for start in range(0, length, BATCH):
        batch = ()
        for i in tl.static_range(BATCH):
            taken = tl.zeros([1, 1, 1], length.dtype) + start + i
            x, xin = length - 1 - taken if REVERSE else taken, taken < length
            batch = batch + ((load(context, y, x, yin, xin, OPTIONS), (context, y, x, yin, xin)),)
        for i in tl.static_range(BATCH):
            carry = step(store, carry, batch[i][0], batch[i][1], OPTIONS)
    return carry


@triton.jit
def _adjoint_step(store: tl.constexpr, h, loaded, at, OPTIONS: tl.constexpr):
    """One step of h = a h + b. A zero state stays zero, even times infinity or NaN."""
    context, y, x, yin, xin = at
    a, growth, b = affine_map(loaded)
    if len(loaded) > 2 * len(a) + 1:  # the last value is the reset flag
        h = kept(loaded[len(loaded) - 1] == 0, h)
    h = plus(times(h, a), b)
    store(context, y, x, yin, xin, a + (growth,) + h, OPTIONS)
    return h


@triton.jit
def _recurrence_step(store: tl.constexpr, h, loaded, at, OPTIONS: tl.constexpr):
    """As `_adjoint_step`, but a zero state does not hide a NaN coefficient."""
    a, growth, _ = affine_map(loaded)
    return _adjoint_step(store, select(growth != growth, a, h), loaded, at, OPTIONS)


@triton.jit
def _zero_state(load: tl.constexpr, context, y, OPTIONS: tl.constexpr):
    _, _, like = affine_map(load(context, y, y * 0, y < 0, y < 0, OPTIONS))  # the load itself is dropped
    zero = tl.zeros(y.shape, like[0].dtype)
    return (zero,) if len(like) == 1 else (zero, zero)


@triton.constexpr_function
def _batch(parts):
    """Steps to load together. With four complex steps, Triton can take minutes to compile."""
    return 8 if parts == 1 else 2


@triton.jit
def walk_adjoint(
    load: tl.constexpr, store: tl.constexpr, context, y, yin, length,
    REVERSE: tl.constexpr, OPTIONS: tl.constexpr,
):  # fmt: skip
    h = _zero_state(load, context, y, OPTIONS)
    walk(load, _adjoint_step, store, h, context, y, yin, length, _batch(len(h)), REVERSE, OPTIONS)


@triton.jit
def walk_recurrence(
    load: tl.constexpr, store: tl.constexpr, context, y, yin, length,
    REVERSE: tl.constexpr, OPTIONS: tl.constexpr,
):  # fmt: skip
    h = _zero_state(load, context, y, OPTIONS)
    walk(load, _recurrence_step, store, h, context, y, yin, length, _batch(len(h)), REVERSE, OPTIONS)
