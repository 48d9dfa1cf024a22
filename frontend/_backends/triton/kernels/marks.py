"""Bit masks with one bit for each position of a random stream, and the test that marks slow words."""

import triton
import triton.language as tl

_BALLOT = tl.constexpr("/* ballot */ { .reg .pred p; setp.ne.b32 p, $1, 0; vote.sync.ballot.b32 $0, p, -1; }")


@triton.jit
def store(entries, place, is_marked, inside):
    """Store a warp's flags as one word. Its threads hold 32 consecutive places, from a multiple of 32."""
    bits = tl.inline_asm_elementwise(_BALLOT, "=r,r", [is_marked.to(tl.int32)], tl.int32, False, 1)
    tl.store(entries, bits, mask=(place & 31 == 0) & inside)


@triton.jit
def fields(word, METHOD: tl.constexpr):
    """The ziggurat's layer that a word chooses, and the position within that layer."""
    is_wide: tl.constexpr = word.dtype == tl.uint64
    if METHOD == "normal":
        layer, steps = word, word << 3 >> 12 if is_wide else word >> 9
    else:
        layer, steps = word >> (3 if is_wide else 1), word >> (11 if is_wide else 9)
    return (layer & 255).to(tl.int32), steps


@triton.jit
def may_be_slow(word, coarse_bounds, METHOD: tl.constexpr):
    """Whether a word may miss the fast path: the part of its layer that lies wholly under the density."""
    layer, steps = fields(word, METHOD)
    return (steps >> 32 if word.dtype == tl.uint64 else steps).to(tl.int32) >= tl.load(coarse_bounds + layer)
