"""A program's private bins in shared memory. Each bin has several copies, so that lanes seldom collide."""

import triton
import triton.language as tl

from tritonops.runtime import shared_memory


@triton.jit
def _nothing(target, THREADS: tl.constexpr):
    """The identity of addition: -0.0 for floats, as adding 0.0 would change a -0.0."""
    zeros = tl.zeros([THREADS], target.dtype.element_ty)
    return zeros * -1.0 if zeros.dtype.is_floating() else zeros


@triton.jit
def empty(target, BYTES: tl.constexpr, THREADS: tl.constexpr):
    size: tl.constexpr = target.dtype.element_ty.primitive_bitwidth // 8
    bins = shared_memory.allocate(BYTES)
    for start in range(0, BYTES, size * THREADS):
        shared_memory.store(bins + start + size * tl.arange(0, THREADS), _nothing(target, THREADS))
    tl.debug_barrier()
    return bins


@triton.jit
def add(bins, copies, x, place, value, mask):
    """Add `value` to a copy of its bin. `x` chooses the copy, and may step by 1, 2, 4 or 8 between lanes."""
    copy = (x + (x >> 5)).to(tl.int32) & (copies - 1)
    size: tl.constexpr = value.dtype.primitive_bitwidth // 8
    shared_memory.add(bins + size * (place.to(tl.int32) * copies + copy), value, mask)


@triton.jit
def add_to(target, bins, count, copies, THREADS: tl.constexpr):
    dtype: tl.constexpr = target.dtype.element_ty
    bits: tl.constexpr = tl.int64 if dtype.primitive_bitwidth == 64 else tl.int32
    tl.debug_barrier()
    for start in range(0, count, THREADS):
        place, total = start + tl.arange(0, THREADS), _nothing(target, THREADS)
        for copy in range(copies):
            cell = tl.minimum(place, count - 1) * copies + ((copy + place) & (copies - 1))
            total += shared_memory.load(bins + dtype.primitive_bitwidth // 8 * cell, dtype)
        # An atomic flushes a subnormal float32, so bins that got no term are skipped.
        has_terms = total.to(bits, bitcast=True) != _nothing(target, THREADS).to(bits, bitcast=True)
        tl.atomic_add(target + place, total, has_terms & (place < count), sem="relaxed")
