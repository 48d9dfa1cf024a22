"""Base-2 logarithms for the kernels that sum over paths. The GPU's own instructions are in that base."""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)
LN_2 = tl.constexpr(0.6931471805599453)
NEVER = tl.constexpr(float("-inf"))


@triton.jit
def to_base_2(natural):
    return natural * tl.full([], LOG2_E, natural.dtype)


@triton.jit
def finite_or_zero(peak):
    """A shift that is safe to subtract: -inf minus -inf is NaN."""
    return tl.where(peak == NEVER, 0.0, peak)
