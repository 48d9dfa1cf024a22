"""Read the chosen rows of a factored layer."""

import triton
import triton.language as tl

from tritonops.runtime.device_functions import report


@triton.jit(do_not_specialize=["D", "d"], do_not_specialize_on_alignment=["idx"])
def rows_kernel(rows, V, idx, fault, D: tl.int64, d: tl.int64, BLOCK: tl.constexpr):
    """One row of V and then a 1, in float64. Padding gives zeros, and a bad index NaN."""
    number = tl.program_id(0).to(tl.int64)
    index = tl.load(idx + number).to(tl.int64)
    report(fault, index >= D, 1, index)
    exists = (index >= 0) & (index < D)
    for start in range(0, d + 1, BLOCK):
        place = start + tl.arange(0, BLOCK)
        values = tl.load(V + tl.where(exists, index, 0) * d + place, mask=place < d, other=1.0)
        values = tl.where(exists, values, tl.where(index < 0, 0.0, float("nan")))
        tl.store(rows + number * (d + 1) + place, values.to(tl.float64), mask=place <= d)
