"""Reductions: a step that each lane of a tile takes by itself, and a finish across the lanes of each row."""

import triton
import triton.language as tl

from tritonops.runtime.device_functions import same

NOWHERE = tl.constexpr(2**63 - 1)


@triton.jit
def sum_step(total, value):
    return total + value


@triton.jit
def sum_finish(total):
    return tl.sum(total, 1)


@triton.jit
def prod_step(total, value):
    return total * value


@triton.jit
def prod_finish(total):
    return tl.reduce(total, 1, prod_step)


@triton.jit
def max_step(total, value):
    return tl.maximum(total, value, tl.PropagateNan.ALL)


@triton.jit
def min_step(total, value):
    return tl.minimum(total, value, tl.PropagateNan.ALL)


@triton.jit
def _with_nans(result, total):
    """Triton's own reductions skip NaN."""
    if total.dtype.is_floating():
        result = tl.where(tl.max((total != total).to(tl.int32), 1) > 0, float("nan"), result)
    return result.to(total.dtype)


@triton.jit
def max_finish(total):
    return _with_nans(tl.max(total, 1), total)


@triton.jit
def min_finish(total):
    return _with_nans(tl.min(total, 1), total)


@triton.jit
def pick_step(best, place, value, position, inside, LARGEST: tl.constexpr):
    """A NaN beats every number, and of equals the first wins."""
    beats = value > best if LARGEST else value < best
    wins = inside & (beats | ((value != value) & (best == best)) | (same(value, best) & (position < place)))
    return tl.where(wins, value, best), tl.where(wins, position, place)


@triton.jit
def pick_finish(best, place, LARGEST: tl.constexpr):
    result = max_finish(best) if LARGEST else min_finish(best)
    return result, tl.min(tl.where(same(best, result[:, None]), place, NOWHERE), 1)
