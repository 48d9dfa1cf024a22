"""NumPy's ziggurats. Most attempts take one word, one in a wedge takes two, and one in the tail two or more.

Only the few words that are marked as slow need a look. A lane walks over those of its 128 places in order.
A decision is in doubt if the last bit of the host's `exp` or `log` could change it. That would shift all
later numbers, so NumPy then repeats the round.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from frontend._backends.triton.kernels.bit_generators import unit_of
from frontend._backends.triton.kernels.marks import fields

# The rows of a table. After them stand the tail's start and its reciprocal.
_BOUNDS, _WIDTHS, _HEIGHTS, _TAIL = (tl.constexpr(256 * row) for row in range(4))
_MOST_TAIL_TURNS, _LEAD = tl.constexpr(7), tl.constexpr(16)


@triton.jit
def _any(flags):
    return tl.max(flags.to(tl.int32)) > 0


@triton.jit
def _waiting_time(words, mask, IS_TWISTER: tl.constexpr):
    return 0.0 - libdevice.log1p(0.0 - unit_of(tl.load(words, mask=mask, other=0), IS_TWISTER))


@triton.jit
def _wedge(table, layer, steps, unit, METHOD: tl.constexpr):
    """Whether the point lies under the density, and whether that is in doubt."""
    x, bottom = (steps * tl.load(table + _WIDTHS + layer)).to(tl.float64), tl.load(table + _HEIGHTS + layer)
    y = (tl.load(table + _HEIGHTS + layer - 1) - bottom) * unit + bottom
    density = libdevice.exp(-0.5 * x * x if METHOD == "normal" else 0.0 - x)
    if METHOD == "exponential" and y.dtype == tl.float32:  # C's expf is rounded from some 33 bits
        margin = density * 2.0**-32
        is_under = y < (density - margin).to(tl.float32)
        return is_under, is_under != (y < (density + margin).to(tl.float32))
    else:
        return y < density, tl.abs(y - density) < density * 2.0**-48


@triton.jit
def _normal_tail(words, table, in_tail, IS_TWISTER: tl.constexpr):
    """How many words the attempt takes, and whether that is in doubt."""
    length, doubt, goes_on = tl.full(in_tail.shape, 1, tl.int32), tl.zeros_like(in_tail), _any(in_tail)
    for _ in range(_MOST_TAIL_TURNS):  # Triton 3.6 fails to compile this as a `while`
        if goes_on:
            x = tl.load(table + _TAIL + 1) * _waiting_time(words + length, in_tail, IS_TWISTER)
            y = _waiting_time(words + length + 1, in_tail, IS_TWISTER)
            doubt |= in_tail & (tl.abs(y + y - x * x) < y * (2.0**-19 if y.dtype == tl.float32 else 2.0**-48))
            length = tl.where(in_tail, length + 2, length)
            in_tail &= y + y <= x * x
            goes_on = _any(in_tail)
    return length, doubt | in_tail


@triton.jit
def _attempt(words, table, is_made, METHOD: tl.constexpr, IS_TWISTER: tl.constexpr):
    """How many words an attempt takes, whether it fails, and whether either is in doubt."""
    layer, steps = fields(tl.load(words, mask=is_made, other=0), METHOD)
    unit = unit_of(tl.load(words + 1, mask=is_made, other=0), IS_TWISTER)
    steps, bound = steps.to(unit.dtype), tl.load(table + _BOUNDS + layer)
    is_slow = is_made & (steps >= bound)
    in_wedge = is_slow & (layer > 0)
    is_under, doubt = _wedge(table, layer, steps, unit, METHOD)
    doubt &= in_wedge
    if steps.dtype == tl.float64:  # these bounds are NumPy's only to a few steps
        doubt |= is_made & (tl.abs(steps - bound) < 8) & (bound > 0)
    length = 1 + is_slow.to(tl.int32)
    if METHOD == "normal":
        tail, more_doubt = _normal_tail(words, table, is_slow & (layer == 0), IS_TWISTER)
        length, doubt = tl.maximum(length, tail), doubt | more_doubt
    return length, in_wedge & ~is_under, doubt


@triton.jit
def _below(place):
    """A mask of the bits below `place`, which may lie outside 0 to 64."""
    one = tl.full([], 1, tl.uint64)
    return tl.where(place >= 64, 0 - one, (one << tl.minimum(tl.maximum(place, 0), 63).to(tl.uint64)) - one)


@triton.jit
def _count(bits):
    return libdevice.popc(bits.to(tl.int64)).to(tl.int32)


@triton.jit
def walked(words, table, slow, METHOD: tl.constexpr, IS_TWISTER: tl.constexpr):
    """Bit masks of the places that start an attempt and of those that succeed, and whether any is in doubt.

    `slow` is three words of marks: for the 64 places before a lane's `words`, and for its own 128. A lane
    guesses that an attempt starts a few places early. The guess is right if it agrees with the lane before.
    """
    slow = slow[0] >> (64 - _LEAD) << (64 - _LEAD), slow[1], slow[2]
    nothing, doubt = tl.zeros_like(slow[1]), tl.zeros(words.shape, tl.int1)
    taken, failed = (nothing, nothing), (nothing, nothing)
    entry, exit = tl.zeros(words.shape, tl.int32), tl.full(words.shape, 128, tl.int32)
    for _ in range(tl.max(_count(slow[0]) + _count(slow[1]) + _count(slow[2]))):
        bits = tl.where(slow[0] != 0, slow[0], tl.where(slow[1] != 0, slow[1], slow[2]))
        place = tl.where(slow[0] != 0, -64, tl.where(slow[1] != 0, 0, 64)) + _count((bits & (0 - bits)) - 1)
        length, fails, more_doubt = _attempt(words + place, table, bits != 0, METHOD, IS_TWISTER)
        end, doubt = place + length, doubt | more_doubt
        entry, exit = (
            tl.where(place < 0, tl.maximum(end, 0), entry),
            tl.where(bits != 0, tl.maximum(end, 128), exit),
        )
        upto, after = (_below(end), _below(end - 64)), (_below(place + 1), _below(place - 63))
        slow = (
            slow[0] - (slow[0] & _below(end + 64)),
            slow[1] - (slow[1] & upto[0]),
            slow[2] - (slow[2] & upto[1]),
        )
        taken = taken[0] | upto[0] ^ after[0], taken[1] | upto[1] ^ after[1]
        failed = (
            failed[0] | tl.where(fails, after[0] ^ _below(place), nothing),
            failed[1] | tl.where(fails, after[1] ^ _below(place - 64), nothing),
        )
    lane = tl.arange(0, words.shape[0])
    doubt |= (lane > 0) & (entry != tl.gather(exit, tl.maximum(lane - 1, 0), 0) - 128)
    starts = nothing - 1 - taken[0], nothing - 1 - taken[1]
    return starts, (starts[0] - failed[0], starts[1] - failed[1]), doubt


@triton.jit
def length_at(starts, place, mask):
    """The number of words in the attempt that starts at `place`."""
    near = tl.load(starts + (place >> 5), mask=mask, other=0).to(tl.uint32).to(tl.uint64)
    far = tl.load(starts + (place >> 5) + 1, mask=mask, other=0).to(tl.uint32).to(tl.uint64)
    later = (far << 32 | near) >> ((place & 31) + 1).to(tl.uint64)
    return 1 + _count((later & (0 - later)) - 1)


@triton.jit
def value(word, table, METHOD: tl.constexpr):
    """A word's value, and whether it falls in the tail, where `tail_value` must replace it."""
    layer, steps = fields(word, METHOD)
    steps = steps.to(table.dtype.element_ty)
    x = steps * tl.load(table + _WIDTHS + layer)
    if METHOD == "normal":
        x = tl.where((word >> 8 & 1) != 0, x * -1.0, x)
    return x, (layer == 0) & (steps >= tl.load(table + _BOUNDS))


@triton.jit
def tail_value(words, table, starts, place, in_tail, METHOD: tl.constexpr, IS_TWISTER: tl.constexpr):
    if METHOD == "normal":
        beyond = _waiting_time(words + place + length_at(starts, place, in_tail) - 2, in_tail, IS_TWISTER)
        x = tl.load(table + _TAIL) + beyond * tl.load(table + _TAIL + 1)
        return tl.where((tl.load(words + place, mask=in_tail, other=0) >> 17 & 1) != 0, x * -1.0, x)
    else:
        return tl.load(table + _TAIL) + _waiting_time(words + place + 1, in_tail, IS_TWISTER)
