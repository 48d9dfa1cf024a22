"""Operations on a scan's state: a tuple of tiles, of any 32-bit and 64-bit dtypes."""

import types

import triton
import triton.language as tl

from tritonops.runtime.device_functions import as_bits, select


@triton.jit
def pick(state, chosen, AXIS: tl.constexpr):
    """The one element along AXIS where `chosen` holds. A sum of bits keeps NaN and the sign of zero."""
    picked = ()
    for i in tl.static_range(len(state)):
        bits = tl.sum(tl.where(chosen, as_bits(state[i]), 0), AXIS)
        picked = picked + (bits.to(state[i].dtype, bitcast=True),)
    return picked


@triton.jit
def kept(condition, state):
    """`state` where the condition holds, and zeros elsewhere."""
    selected = ()
    for i in tl.static_range(len(state)):
        selected = selected + (tl.where(condition, state[i], 0),)
    return selected


@triton.jit
def flagged(state, starts):
    """With resets a state has one more value, last: whether a sequence starts within its stretch."""
    return state + (starts.to(tl.int32),)


@triton.jit
def after(earlier, exists, state, combine: tl.constexpr):
    """`state` combined with what came `earlier`, where that `exists`. So no combiner needs an identity."""
    return select(exists, combine(*(earlier + state)), state)


@triton.constexpr_function
def _boxed(function):
    """`associative_scan` refuses a function that came as an argument, but takes one that is an attribute."""
    return types.SimpleNamespace(function=function)


@triton.jit
def running(state, AXIS: tl.constexpr, combine: tl.constexpr):
    return tl.associative_scan(state, AXIS, _boxed(combine).function)


@triton.jit
def blank(like, LANES: tl.constexpr):
    """A state for each lane, for a loop to start with."""
    state = ()
    for i in tl.static_range(len(like)):
        state = state + (tl.zeros([LANES], like[i].dtype),)
    return state


@triton.jit
def with_axis(state, AXIS: tl.constexpr):
    expanded = ()
    for i in tl.static_range(len(state)):
        expanded = expanded + (tl.expand_dims(state[i], AXIS),)
    return expanded


@triton.jit
def spread(state, TILING: tl.constexpr):
    tiles = ()
    for i in tl.static_range(len(state)):
        tiles = tiles + (tl.broadcast_to(state[i], TILING.shape[0], TILING.shape[1], TILING.run),)
    return tiles


@triton.jit
def transposed(state):
    turned = ()
    for i in tl.static_range(len(state)):
        turned = turned + (tl.trans(state[i]),)
    return turned


@triton.jit
def flipped(state, RUN: tl.constexpr):
    """Reversed along the last axis. That lies in one thread's registers, so this compiles to nothing."""
    place = tl.arange(0, RUN)[None, None, :]
    result = state
    for i in tl.static_range(RUN):
        result = select(place == i, with_axis(pick(state, place == RUN - 1 - i, 2), 2), result)
    return result


@triton.jit
def previous(state, AXIS: tl.constexpr):
    """Each element's predecessor along one of two axes. Those that have none get any value."""
    # Flat, because Triton would move a whole axis into each warp to gather along it.
    source = tl.maximum(tl.arange(0, state[0].numel) - (1 if AXIS else state[0].shape[1]), 0)
    moved = ()
    for i in tl.static_range(len(state)):
        flat = tl.gather(tl.reshape(state[i], [state[0].numel]), source, 0)
        moved = moved + (tl.reshape(flat, state[0].shape),)
    return moved
