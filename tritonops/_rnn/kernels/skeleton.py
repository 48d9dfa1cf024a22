"""The building blocks of the persistent recurrent kernels.

A phase of a step multiplies the weights by a whole row of what the phase before it made. A tile is some
examples by some units, and the tiles of one block of examples meet at a counter after every phase. Programs
take their tiles phase by phase, so any number of them will do, if all are resident at once.

Weights are dense, with a row for each output. Where `TILING.holds`, all of a program's tiles have the same
units, and it loads their weights once. Otherwise it streams them at every step.
"""

import triton
import triton.language as tl
from triton.language.extra import libdevice

from tritonops._rnn.tiling import COUNTER_SPACING, STAGES

_SPACING, _STAGES = tl.constexpr(COUNTER_SPACING), tl.constexpr(STAGES)


@triton.jit
def count_tiles(batch, n, TILING: tl.constexpr):
    return tl.cdiv(tl.cast(batch, tl.int32), TILING.rows) * tl.cdiv(n, TILING.units)


@triton.jit
def tile(number, counters, n, TILING: tl.constexpr):
    """A tile's counter, its examples, its first unit, and all its units."""
    across = tl.cdiv(n, TILING.units)
    block = number // across
    rows = block * TILING.rows + tl.arange(0, TILING.rows).to(tl.int64)
    counter = counters + (block * tl.num_programs(1) + tl.program_id(1)) * _SPACING
    first = number % across * TILING.units
    return counter, rows, first, first + tl.arange(0, TILING.units)


@triton.jit
def wait(counter, phase, n, TILING: tl.constexpr):
    """Spin until every tile of the block has finished all earlier phases."""
    while tl.atomic_add(counter, 0, sem="acquire") < phase * tl.cdiv(n, TILING.units):
        pass


@triton.jit
def arrive(counter):
    tl.debug_barrier()  # every thread's stores come before the release
    tl.atomic_add(counter, 1, sem="release")


@triton.jit
def own(places, inside):
    """Load values that this program stored in an earlier phase, perhaps from other threads."""
    return tl.load(places, mask=inside, other=0.0, cache_modifier=".cg")


@triton.jit
def sigmoid(x):
    return 1 / (1 + libdevice.exp(0 - x))


@triton.jit
def _stretch(starts, wanted, first, size, TILING: tl.constexpr, CACHE: tl.constexpr):
    """Part of the rows that begin at `starts`, as [splits, rows, depth], or without the splits if one."""
    inner = first + tl.arange(0, TILING.depth)
    if TILING.splits > 1:
        inner = inner + tl.arange(0, TILING.splits)[:, None, None] * TILING.depth
    return tl.load(starts[:, None] + inner, wanted[:, None] & (inner < size), 0.0, cache_modifier=CACHE)


@triton.jit
def _outputs(weights, first, n, size, GATES: tl.constexpr, TILING: tl.constexpr):
    """The weights' rows for a tile, and which exist. A unit's gates are neighbours, padded to four."""
    if GATES == 1:
        units, gates = first + tl.arange(0, TILING.units), 0
    else:
        outputs = tl.arange(0, 4 * TILING.units)
        units, gates = first + outputs // 4, outputs % 4
    return weights + (gates * n + units).to(tl.int64) * size, (units < n) & (gates < GATES)


@triton.jit
def held(weights, n, size, GATES: tl.constexpr, TILING: tl.constexpr):
    """What a program passes to `product` for (GATES * n, size) weights."""
    if TILING.holds:
        first = tl.program_id(0) % tl.cdiv(n, TILING.units) * TILING.units
        starts, wanted = _outputs(weights, first, n, size, GATES, TILING)
        return _stretch(starts, wanted, 0, size, TILING, "")
    else:
        return weights


@triton.jit
def _add_product(total, slab, vectors, TILING: tl.constexpr):
    return tl.dot(slab, tl.trans(vectors), total, input_precision=TILING.precision, out_dtype=total.dtype)


@triton.jit
def product(weights, starts, wanted, first, n, size, GATES: tl.constexpr, TILING: tl.constexpr):
    """The weights of the units from `first` on, times the rows at `starts`: [rows, units and their gates]."""
    dtype: tl.constexpr = tl.float64 if starts.dtype.element_ty == tl.float64 else tl.float32
    OUTPUTS: tl.constexpr = TILING.units * (1 if GATES == 1 else 4)
    total = tl.full([OUTPUTS, TILING.rows], 0, dtype)
    if TILING.splits > 1:
        total = tl.broadcast_to(total[None], [TILING.splits, OUTPUTS, TILING.rows])
    if TILING.holds:
        total = _add_product(total, weights, _stretch(starts, wanted, 0, size, TILING, ".cg"), TILING)
    else:
        outputs, exist = _outputs(weights, first, n, size, GATES, TILING)
        for start in tl.range(0, size, TILING.splits * TILING.depth, num_stages=_STAGES):
            slab = _stretch(outputs, exist, start, size, TILING, "")
            total = _add_product(total, slab, _stretch(starts, wanted, start, size, TILING, ".cg"), TILING)
    return _summed(total, TILING) if TILING.splits > 1 else tl.trans(total)


@triton.jit
def _summed(parts, TILING: tl.constexpr):
    """Sum over the splits by halving.

    Unlike `tl.sum`, that takes one trip through shared memory, and leaves each sum to one thread.
    """
    ROWS: tl.constexpr = parts.shape[2]
    OUTPUTS: tl.constexpr = parts.shape[1]
    parts = tl.permute(parts, 2, 1, 0)
    for level in tl.static_range(1, 6):
        if TILING.splits >> level:
            even, odd = tl.split(tl.reshape(parts, ROWS, OUTPUTS, TILING.splits >> level, 2))
            parts = even + odd
    return tl.reshape(parts, ROWS, OUTPUTS)


@triton.jit
def by_gate(outputs):
    """What `product` gave for several gates, as four [rows, units]."""
    even, odd = tl.split(tl.reshape(outputs, outputs.shape[0], outputs.shape[1] // 4, 2, 2))
    first, third = tl.split(even)
    second, fourth = tl.split(odd)
    return first, second, third, fourth
