"""The kernel of every built-in scan and of its gradient."""

import triton
import triton.language as tl

from tritonops._scan.kernels import cumulative, recurrences
from tritonops._scan.kernels.combiners import combiner
from tritonops._scan.kernels.in_order import walk_adjoint, walk_recurrence
from tritonops._scan.kernels.products import walk_product_gradient
from tritonops._scan.kernels.skeleton import scan
from tritonops.runtime.device_functions import for_any_size


@triton.jit
def _strides(outer, middle, inner, step, ALIGNED: tl.constexpr, TILING: tl.constexpr, INDEX: tl.constexpr):
    """An operand's strides. If ALIGNED they come in vectors, so the compiler knows them to be divisible."""
    UNIT: tl.constexpr = TILING.vector if ALIGNED else 1
    outer, middle = tl.cast(outer, INDEX) * UNIT, tl.cast(middle, INDEX) * UNIT
    inner, step = tl.cast(inner, INDEX) * UNIT, tl.cast(step, INDEX) * UNIT
    if ALIGNED and TILING.across:
        inner = tl.full([], 1, INDEX)
    elif ALIGNED:
        step = tl.full([], 1, INDEX)
    return outer, middle, inner, step


@triton.jit
def _given(pointer, other):
    """Triton cannot pass on a tuple that holds None."""
    return other if pointer is None else pointer


@triton.constexpr_function
def _load_and_store(kind, backward):
    if kind in ("recurrence", "adjoint", "integer_recurrence"):
        if backward:
            return recurrences.load_backward, recurrences.store_backward
        return recurrences.load_forward, recurrences.store_forward
    if backward:
        return cumulative.load_backward, cumulative.store_backward
    return cumulative.load_forward, cumulative.store_forward


@triton.constexpr_function
def _mender(kind, combines):
    if kind == "prod" and combines == "adjoint":
        return walk_product_gradient
    return {"recurrence": walk_recurrence, "adjoint": walk_adjoint}.get(combines)


@for_any_size
def scan_kernel(
    first, second, initial, resets, result, gradient, second_gradient, scale, last, final_gradient, board,
    lanes: tl.int64, middle: tl.int64, inner: tl.int64, length: tl.int64,
    a0: tl.int64, a1: tl.int64, a2: tl.int64, a3: tl.int64,
    b0: tl.int64, b1: tl.int64, b2: tl.int64, b3: tl.int64,
    c0: tl.int64, c1: tl.int64, c2: tl.int64, c3: tl.int64,
    d0: tl.int64, d1: tl.int64, d2: tl.int64, d3: tl.int64,
    e0: tl.int64, e1: tl.int64, e2: tl.int64, e3: tl.int64,
    TILING: tl.constexpr, OPTIONS: tl.constexpr,
):  # fmt: skip
    """An operand has strides for three axes of lanes and for the steps. `result` to `scale` share theirs."""
    INDEX: tl.constexpr = tl.int64 if OPTIONS.wide else tl.int32
    LANE_UNIT: tl.constexpr = TILING.vector if TILING.across else 1
    STEP_UNIT: tl.constexpr = 1 if TILING.across or TILING.ragged else TILING.vector
    lanes, length = tl.cast(lanes, INDEX) * LANE_UNIT, tl.cast(length, INDEX) * STEP_UNIT
    dense = _strides(e0, e1, e2, e3, OPTIONS.aligned & 16, TILING, INDEX)
    context = (
        (tl.cast(middle, INDEX), tl.cast(inner, INDEX) * LANE_UNIT, length),
        (first, _strides(a0, a1, a2, a3, OPTIONS.aligned & 1, TILING, INDEX)),
        (_given(second, result), _strides(b0, b1, b2, b3, OPTIONS.aligned & 2, TILING, INDEX)),
        (_given(initial, result), _strides(c0, c1, c2, c3, OPTIONS.aligned & 4, TILING, INDEX)),
        (_given(resets, result), _strides(d0, d1, d2, d3, OPTIONS.aligned & 8, TILING, INDEX)),
        (result, dense),
        (_given(gradient, result), dense),
        (_given(second_gradient, result), dense),
        (_given(scale, result), dense),
        (_given(last, result), _given(final_gradient, result)),
    )
    load: tl.constexpr = _load_and_store(OPTIONS.kind, OPTIONS.backward)[0]
    store: tl.constexpr = _load_and_store(OPTIONS.kind, OPTIONS.backward)[1]
    combine: tl.constexpr = combiner(OPTIONS.combines, OPTIONS.parts, OPTIONS.has_resets)
    mend: tl.constexpr = _mender(OPTIONS.kind, OPTIONS.combines)
    scan(load, combine, store, mend, context, lanes, length, board, TILING, OPTIONS)
