"""The words of PCG64 and of MT19937. An output's dtype chooses among uint32, uint64 and float64 in [0, 1)."""

import triton
import triton.language as tl

from frontend._backends.triton.kernels import marks
from tritonops.runtime.device_functions import for_any_size

# PTX has carry flags, which Triton lacks. They halve the instructions of a 128-bit multiply-add.
_MULTIPLY_ADD = tl.constexpr(
    "/* multiply and add 128 bits */ { .reg .u32 a<4>, b<4>, r<4>; "
    "mov.b64 {a2, a3}, $2; mov.b64 {a0, a1}, $3; "
    "mov.b64 {b2, b3}, $4; mov.b64 {b0, b1}, $5; mov.b64 {r2, r3}, $6; mov.b64 {r0, r1}, $7; "
    "mad.lo.cc.u32 r0, a0, b0, r0; madc.hi.cc.u32 r1, a0, b0, r1; "
    "madc.lo.cc.u32 r2, a1, b1, r2; madc.hi.u32 r3, a1, b1, r3; "
    "mad.lo.cc.u32 r2, a0, b2, r2; madc.hi.u32 r3, a0, b2, r3; "
    "mad.lo.cc.u32 r2, a2, b0, r2; madc.hi.u32 r3, a2, b0, r3; "
    "mad.lo.u32 r3, a0, b3, r3; mad.lo.u32 r3, a1, b2, r3; "
    "mad.lo.u32 r3, a2, b1, r3; mad.lo.u32 r3, a3, b0, r3; "
    "mad.lo.cc.u32 r1, a0, b1, r1; madc.hi.cc.u32 r2, a0, b1, r2; addc.u32 r3, r3, 0; "
    "mad.lo.cc.u32 r1, a1, b0, r1; madc.hi.cc.u32 r2, a1, b0, r2; addc.u32 r3, r3, 0; "
    "mov.b64 $0, {r2, r3}; mov.b64 $1, {r0, r1}; }"
)


@triton.jit
def unit_of(word, IS_TWISTER: tl.constexpr):
    """The number in [0, 1) that NumPy would have drawn in place of this word."""
    if word.dtype == tl.uint32:
        return (word >> 8).to(tl.float32) * 2.0**-24
    elif IS_TWISTER:
        return (word >> 37 << 26 | word << 32 >> 38).to(tl.float64) * 2.0**-53
    else:
        return (word >> 11).to(tl.float64) * 2.0**-53


@triton.jit
def _wide(high, low):
    return tl.cast(high, tl.int64).to(tl.uint64), tl.cast(low, tl.int64).to(tl.uint64)


@triton.jit
def _affine(x, times, plus):
    """`x * times + plus`, for pairs of a high and a low word."""
    halves = [x[0], x[1], times[0], times[1], plus[0], plus[1]]
    return tl.inline_asm_elementwise(
        _MULTIPLY_ADD, "=l,=l,l,l,l,l,l,l", halves, (tl.uint64, tl.uint64), True, 1
    )


@triton.jit
def _pcg_word(state):
    folded, turn = state[0] ^ state[1], state[0] >> 58
    return folded >> turn | folded << ((64 - turn) & 63)


@for_any_size
def pcg64(
    out, coarse_bounds, slow, count: tl.int64, lane_bits: tl.int64, state_high: tl.int64, state_low: tl.int64,
    times_high: tl.int64, times_low: tl.int64, plus_high: tl.int64, plus_low: tl.int64,
    has_half: tl.int64, half: tl.int64, LANES: tl.constexpr, ZIGGURAT: tl.constexpr,
):  # fmt: skip
    """Write `count` words, on `2**lane_bits` lanes. A `half` that an earlier word left over comes first.

    If ZIGGURAT names one, the words that may miss its fast path are marked in `slow`.
    """
    lane = tl.program_id(0) * LANES + tl.arange(0, LANES)
    nothing = tl.zeros([], tl.uint64)
    step_times, step_plus = _wide(times_high, times_low), _wide(plus_high, plus_low)
    state = _wide(state_high, state_low)
    if has_half == 0:
        state = _affine(state, step_times, step_plus)
    high, low = state[0] + tl.zeros([LANES], tl.uint64), state[1] + tl.zeros([LANES], tl.uint64)

    # The step is squared for each bit of a lane's number, and ends as the stride of all lanes.
    times, plus = step_times, step_plus
    for bit in range(tl.cast(lane_bits, tl.int32)):
        ahead, is_set = _affine((high, low), times, plus), (lane >> bit & 1) != 0
        high, low = tl.where(is_set, ahead[0], high), tl.where(is_set, ahead[1], low)
        plus = _affine(plus, times, plus)
        times = _affine(times, times, (nothing, nothing))

    # Integer arithmetic limits the speed, so the loop advances pointers and keeps its counter in 32 bits.
    lanes = tl.num_programs(0) * LANES
    last = tl.cast(count, tl.int64) - 1
    own_turns, out, slow = (last - lane >> lane_bits).to(tl.int32) + 1, out + lane, slow + (lane >> 5)
    for turn in range((last >> lane_bits).to(tl.int32) + 1):
        word = _pcg_word((high, low))
        if out.dtype.element_ty == tl.float64:
            tl.store(out, unit_of(word, False), mask=turn < own_turns)
        elif ZIGGURAT != "":
            tl.store(out, word, mask=turn < own_turns)
            marks.store(slow, lane, marks.may_be_slow(word, coarse_bounds, ZIGGURAT), turn < own_turns)
        else:
            if has_half != 0:
                word = tl.where((lane | turn) == 0, tl.cast(half, tl.int64).to(tl.uint64), word >> 32)
                word |= _pcg_word(_affine((high, low), step_times, step_plus)) << 32
            tl.store(out, word, mask=turn < own_turns)
        out, slow = out + lanes, slow + (lanes >> 5)
        high, low = _affine((high, low), times, plus)


@triton.jit
def _twisted(first, mask):
    joined = tl.load(first, mask=mask) >> 31 << 31 | tl.load(first + 1, mask=mask) & 0x7FFFFFFF
    return joined >> 1 ^ (joined & 1) * 0x9908B0DF


@for_any_size
def twist(raw, size: tl.int64, stride: tl.int64, length: tl.int64):
    """Each program extends the 624 words at its stride to `length`, within `size`."""
    first, lane = tl.program_id(0) * tl.cast(stride, tl.int64), tl.arange(0, 256)
    length = tl.minimum(tl.cast(length, tl.int64), size - first).to(tl.int32)
    # A word needs the one 227 places back. Its lane has that, so a barrier every 623 words is enough.
    for start in range(0, length - 624, 623):
        known, most = raw + first + start + lane, tl.minimum(length - 624 - start, 623)
        masks = (lane < 227) & (lane < most), (lane < 227) & (lane + 227 < most), lane + 454 < most
        early = tl.load(known + 397, mask=masks[0]) ^ _twisted(known, masks[0])
        middle = early ^ _twisted(known + 227, masks[1])
        late = middle ^ _twisted(known + 454, masks[2])
        tl.store(known + 624, early, mask=masks[0])
        tl.store(known + 624 + 227, middle, mask=masks[1])
        tl.store(known + 624 + 454, late, mask=masks[2])
        tl.debug_barrier()


@for_any_size
def jump(
    raw, exponents, size: tl.int64, terms: tl.int64, distance: tl.int64,
    TERMS: tl.constexpr, WORDS: tl.constexpr,
):  # fmt: skip
    """From the words at each even multiple of `distance`, compute the 624 at the next odd multiple."""
    across: tl.constexpr = (624 + WORDS - 1) // WORDS
    first = tl.program_id(0) // across * 2 * tl.cast(distance, tl.int64)
    word = tl.program_id(0) % across * WORDS + tl.arange(0, WORDS)
    total = tl.zeros([TERMS, WORDS], tl.uint32)
    for start in range(0, tl.cast(terms, tl.int32), TERMS):
        term = start + tl.arange(0, TERMS)[:, None]
        exponent = tl.load(exponents + term, mask=term < terms, other=0)
        total ^= tl.load(raw + first + (exponent + word), mask=term < terms, other=0)
    place = first + distance + word
    tl.store(raw + place, tl.xor_sum(total, 0), mask=(word < 624) & (place < size))


@triton.jit
def _tempered(raw, mask):
    word = tl.load(raw, mask=mask)
    word ^= word >> 11
    word ^= word << 7 & 0x9D2C5680
    word ^= word << 15 & 0xEFC60000
    return word ^ word >> 18


@for_any_size
def temper(raw, out, first: tl.int64, count: tl.int64, TILE: tl.constexpr):
    place = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    inside = place < count
    if out.dtype.element_ty == tl.uint32:
        value = _tempered(raw + first + place, inside)
    else:
        pair = raw + first + 2 * place
        value = _tempered(pair, inside).to(tl.uint64) << 32 | _tempered(pair + 1, inside).to(tl.uint64)
        if out.dtype.element_ty == tl.float64:
            value = unit_of(value, True)
    tl.store(out + place, value, mask=inside)
