"""Read the chosen rows of a factored layer. Padding gives zeros, and a bad index NaN."""

import triton
import triton.language as tl

from tritonops.runtime.device_functions import report


@triton.jit
def _row(V, index, place, D, d):
    """Part of a row of [V, 1], in float64."""
    exists = (index >= 0) & (index < D)
    values = tl.load(V + tl.where(exists, index, 0) * d + place, mask=place < d, other=1.0)
    return tl.where(exists, values, tl.where(index < 0, 0.0, float("nan"))).to(tl.float64)


@triton.jit(do_not_specialize=["D", "d"], do_not_specialize_on_alignment=["idx"])
def rows_kernel(rows, V, idx, D: tl.int64, d: tl.int64, BLOCK: tl.constexpr):
    number = tl.program_id(0).to(tl.int64)
    index = tl.load(idx + number).to(tl.int64)
    for start in range(0, d + 1, BLOCK):
        place = start + tl.arange(0, BLOCK)
        tl.store(rows + number * (d + 1) + place, _row(V, index, place, D, d), mask=place <= d)


@triton.jit(do_not_specialize=["D", "d", "K"], do_not_specialize_on_alignment=["H", "idx"])
def outputs_kernel(
    A, q, s, rows, V, H, seen, idx, fault, D: tl.int64, d: tl.int64, K: tl.int64, BLOCK: tl.constexpr
):
    """One chosen output of an example, or after those, its q and s. `seen` is H times the probe."""
    example, k = tl.program_id(0).to(tl.int64) // (K + 1), tl.program_id(0).to(tl.int64) % (K + 1)
    seen += example * (2 * d + 2)
    total = tl.zeros([BLOCK], tl.float64)
    if k < K:
        number = example * K + k
        index = tl.load(idx + number).to(tl.int64)
        report(fault, index >= D, 1, index)
        for start in range(0, d + 1, BLOCK):
            place = start + tl.arange(0, BLOCK)
            values = _row(V, index, place, D, d)
            tl.store(rows + number * (d + 1) + place, values, mask=place <= d)
            total += values * tl.load(seen + place, mask=place <= d, other=0.0)
        tl.store(A + number, tl.sum(total).to(A.dtype.element_ty))
    else:
        for start in range(0, d, BLOCK):
            place = start + tl.arange(0, BLOCK)
            Hq = tl.load(seen + d + 1 + place, mask=place < d, other=0.0)
            total += Hq * tl.load(H + example * d + place, mask=place < d, other=0.0)
        tl.store(q + example, tl.sum(total).to(q.dtype.element_ty))
        tl.store(s + example, tl.load(seen + 2 * d + 1).to(s.dtype.element_ty))
