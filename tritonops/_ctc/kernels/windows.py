"""How the recursions spread their columns over warps, so that a frame costs one shuffle and no barrier.

A thread holds a few adjacent columns, and a path climbs at most one column a frame. So a warp that repeats
the last ROUND columns of the warp below, its halo, needs to fetch them only once in a round of ROUND frames.
"""

import triton
import triton.language as tl


@triton.jit
def window_places(WARPS: tl.constexpr, SLOTS: tl.constexpr, ROUND: tl.constexpr):
    """The index of each thread's lowest column, and whether its SLOTS columns lie outside the halo."""
    threads = tl.arange(0, 32 * WARPS)
    return threads // 32 * (32 * SLOTS - ROUND) + threads % 32 * SLOTS - ROUND, threads % 32 >= ROUND // SLOTS


@triton.jit
def from_lane_below(values):
    rows = tl.reshape(values, [values.shape[0] // 32, 32])
    lanes = tl.broadcast_to(tl.maximum(tl.arange(0, 32) - 1, 0)[None, :], rows.shape)
    return tl.reshape(tl.gather(rows, lanes, 1), values.shape)


@triton.jit
def side_by_side(lower, upper):
    """Two columns, each a blank's state and a label's, as (threads, 4)."""
    return tl.reshape(
        tl.join(tl.join(lower[0], upper[0]), tl.join(lower[1], upper[1])), [lower[0].shape[0], 4]
    )


@triton.jit
def with_fresh_halos(lower, upper, HALO_LANES: tl.constexpr):
    """Refill each warp's halo from the warp below. As one tensor, four states take one pair of barriers."""
    threads: tl.constexpr = lower[0].shape[0]
    entries = tl.arange(0, 4 * threads)
    in_halo = (entries // 4 % 32 < HALO_LANES) & (entries // 4 >= 32)
    states = tl.reshape(side_by_side(lower, upper), [4 * threads])
    states = tl.gather(states, tl.where(in_halo, entries - 4 * HALO_LANES, entries), 0)
    blanks, labels = tl.split(tl.reshape(states, [threads, 2, 2]))
    blanks, labels = tl.split(blanks), tl.split(labels)
    return (blanks[0], labels[0]), (blanks[1], labels[1])
