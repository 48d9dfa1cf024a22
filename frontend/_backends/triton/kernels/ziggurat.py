"""NumPy's ziggurats, for a tile of words at once.

Most attempts take one word. One in a wedge takes two, and one in the tail two or more. So every word is tried
as the start of an attempt, and then those are dropped that an earlier attempt has taken.

A decision is in doubt if another library's last place could change it. That would shift all later numbers.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from frontend._backends.triton.kernels.bit_generators import unit_of

# The rows of a table. After them stand the tail's start and its reciprocal.
_BOUNDS, _WIDTHS, _HEIGHTS, _TAIL = (tl.constexpr(256 * row) for row in range(4))


@triton.jit
def _any(flags):
    return tl.max(flags.to(tl.int32)) > 0


@triton.jit
def _fields(word, METHOD: tl.constexpr):
    """The layer, and the distance along it."""
    is_wide: tl.constexpr = word.dtype == tl.uint64
    if METHOD == "normal":
        layer, steps = word, word << 3 >> 12 if is_wide else word >> 9
    else:
        layer, steps = word >> (3 if is_wide else 1), word >> (11 if is_wide else 9)
    return (layer & 255).to(tl.int32), steps.to(tl.float64 if is_wide else tl.float32)


@triton.jit
def _waiting_time(words, mask, IS_TWISTER: tl.constexpr):
    return 0.0 - libdevice.log1p(0.0 - unit_of(tl.load(words, mask=mask, other=0), IS_TWISTER))


@triton.jit
def _wedge(table, layer, steps, unit, in_wedge, METHOD: tl.constexpr):
    """Whether the point lies under the density, and whether that is in doubt."""
    x = (steps * tl.load(table + _WIDTHS + layer, mask=in_wedge, other=0.0)).to(tl.float64)
    bottom = tl.load(table + _HEIGHTS + layer, mask=in_wedge, other=0.0)
    y = (tl.load(table + _HEIGHTS + layer - 1, mask=in_wedge, other=0.0) - bottom) * unit + bottom
    density = libdevice.exp(-0.5 * x * x if METHOD == "normal" else 0.0 - x)
    if METHOD == "exponential" and y.dtype == tl.float32:  # C's expf is rounded from some 33 bits
        margin = density * 2.0**-32
        is_under = y < (density - margin).to(tl.float32)
        return is_under, is_under != (y < (density + margin).to(tl.float32))
    else:
        return y < density, tl.abs(y - density) < density * 2.0**-48


@triton.jit
def _normal_tail(words, table, in_tail, IS_TWISTER: tl.constexpr, LONGEST: tl.constexpr):
    """How many words the attempt takes, and whether that is in doubt."""
    length, doubt, goes_on = tl.full(in_tail.shape, 1, tl.int32), tl.zeros_like(in_tail), _any(in_tail)
    for _ in range((LONGEST - 1) // 2):
        if goes_on:
            x = tl.load(table + _TAIL + 1) * _waiting_time(words + length, in_tail, IS_TWISTER)
            y = _waiting_time(words + length + 1, in_tail, IS_TWISTER)
            doubt |= in_tail & (tl.abs(y + y - x * x) < y * (2.0**-19 if y.dtype == tl.float32 else 2.0**-48))
            length = tl.where(in_tail, length + 2, length)
            in_tail &= y + y <= x * x
            goes_on = _any(in_tail)
    return length, doubt | in_tail


@triton.jit
def _furthest(earlier, earlier_but_last, later, later_but_last):
    return tl.maximum(earlier, later), tl.maximum(earlier, later_but_last)


@triton.jit
def _is_taken(lane, length, is_dropped):
    """Whether an earlier attempt that is not dropped reaches a lane's word."""
    ends = tl.where(is_dropped, 0, lane + length)
    return tl.associative_scan((ends, tl.zeros_like(ends)), 0, _furthest)[1] > lane


@triton.jit
def judged(
    words, table, place, inside,
    METHOD: tl.constexpr, IS_TWISTER: tl.constexpr, TILE: tl.constexpr, HALO: tl.constexpr,
):  # fmt: skip
    """The lengths of the successful attempts, and the doubts. The first HALO lanes only lead in."""
    layer, steps = _fields(tl.load(words + place, mask=inside, other=0), METHOD)
    bound = tl.load(table + _BOUNDS + layer)
    is_slow = inside & (steps >= bound)
    in_wedge = is_slow & (layer > 0)
    unit = unit_of(tl.load(words + place + 1, mask=in_wedge, other=0), IS_TWISTER)
    is_under, doubt = _wedge(table, layer, steps, unit, in_wedge, METHOD)
    doubt &= in_wedge
    if steps.dtype == tl.float64:  # these bounds are NumPy's only to a few steps
        doubt |= inside & (tl.abs(steps - bound) < 8)
    length = 1 + is_slow.to(tl.int32)
    if METHOD == "normal":
        tail, more_doubt = _normal_tail(words + place, table, is_slow & (layer == 0), IS_TWISTER, HALO // 2)
        length, doubt = tl.maximum(length, tail), doubt | more_doubt

    # No attempt is longer than half the halo. So a word in its second half that none could take starts one.
    lane = tl.arange(0, TILE)
    is_taken = _is_taken(lane, length, tl.zeros([TILE], tl.int1))
    has_start = _any(~is_taken & (lane >= HALO // 2) & (lane <= HALO))
    changes = _any(is_slow & is_taken)
    for _ in range(HALO // 2):  # Triton 3.6 fails to compile this as a `while`
        if changes:
            was_taken = is_taken
            is_taken = _is_taken(lane, length, was_taken)
            changes = _any(is_slow & (is_taken != was_taken))
    return tl.where(is_taken | (in_wedge & ~is_under), 0, length), doubt | changes | ~has_start


@triton.jit
def value(words, table, place, inside, length, METHOD: tl.constexpr, IS_TWISTER: tl.constexpr):
    word = tl.load(words + place, mask=inside, other=0)
    layer, steps = _fields(word, METHOD)
    x, in_tail = steps * tl.load(table + _WIDTHS + layer), (length > 1) & (layer == 0)
    if _any(in_tail):
        if METHOD == "normal":
            beyond = _waiting_time(words + place + length - 2, in_tail, IS_TWISTER)
            beyond *= tl.load(table + _TAIL + 1)
        else:
            beyond = _waiting_time(words + place + 1, in_tail, IS_TWISTER)
        x = tl.where(in_tail, tl.load(table + _TAIL) + beyond, x)
    if METHOD == "normal":
        x = tl.where((tl.where(in_tail, word >> 17, word >> 8) & 1) != 0, x * -1.0, x)
    return x
