"""Spread the NaN of a non-finite scale to the weights that a sparse update did not touch."""

import triton
import triton.language as tl

from tritonops.runtime.device_functions import widen


@triton.jit(do_not_specialize=["size"], do_not_specialize_on_alignment=["weights", "scale"])
def untouched_to_nan_kernel(weights, scale, size: tl.int64, BLOCK: tl.constexpr):
    """If `scale` is not finite, set the finite weights to NaN: a dense update would add 0 * scale to them."""
    factor = tl.load(scale)
    if (factor != factor) | (tl.abs(factor) == float("inf")):
        first, step = tl.program_id(0).to(tl.int64) * BLOCK, tl.num_programs(0).to(tl.int64) * BLOCK
        for start in range(first, size, step):
            places = start + tl.arange(0, BLOCK).to(tl.int64)
            old = tl.load(weights + places, mask=places < size, other=0.0)
            new = tl.where(tl.abs(widen(old)) < float("inf"), float("nan"), widen(old))
            tl.store(weights + places, new.to(old.dtype), mask=places < size)
