"""How a program's threads share its work, and where that is in memory.

A team of four threads shares WIDTH channels, and each member has DEPTH of their states. So a state tile has
the shape TILE = (WIDTH, DEPTH, THREADS), and a step of the recurrence needs no other thread. In a chunk of
STEPS steps, the members take turns to load and store.

Two teams interleave in eight threads. Each thread then has a near neighbour that reads the same B and C from
shared memory, and one that reads the same u and delta, which halves the time of a wide read.

Memory is addressed by flat tiles, and the threads are the last axis of every other: Triton then leaves each
element with the thread that its position names.
"""

import inspect

import triton
import triton.language as tl

from tritonops._selective import tiling
from tritonops.runtime.logarithms import NEVER, to_base_2

SPAN = tl.constexpr(tiling.SPAN)


def for_any_layout(function):
    """`triton.jit`, with one compiled kernel for all sizes, strides and alignments.

    A load that Triton could prove wide would also give its elements to other threads.
    """
    parameters = inspect.signature(function).parameters.values()
    variables = [p.name for p in parameters if p.annotation is not tl.constexpr]
    return triton.jit(function, do_not_specialize=variables)


@triton.jit
def locate(T, channels, segment_steps, TILE: tl.constexpr, BEFORE: tl.constexpr = 0, AFTER: tl.constexpr = 0):
    """The program's sequence, its row among all segments, its first step and channel, and how many of each.

    The grid leaves out the first BEFORE and the last AFTER segments of each sequence.
    """
    BLOCK: tl.constexpr = TILE[0] * TILE[2] // 4
    blocks, segments = tl.cdiv(channels, BLOCK), tl.cdiv(T, segment_steps)
    program, taken = tl.program_id(0).to(tl.int64), segments - BEFORE - AFTER
    sequence, segment = program // blocks // taken, program // blocks % taken + BEFORE
    start, first = segment * segment_steps, program % blocks * BLOCK
    steps, width = tl.minimum(T - start, segment_steps), tl.minimum(channels - first, BLOCK)
    return sequence, sequence * segments + segment, start, steps.to(tl.int32), first, width.to(tl.int32)


@triton.jit
def _team_and_member(i, THREADS: tl.constexpr):
    """Of the thread that has element i of a flat tile."""
    return i % THREADS // 8 * 2 + i % 2, i // 2 % 4


@triton.jit
def state_places(first, width, low, N, TILE: tl.constexpr):
    """The offsets and the mask, in a row-major (channels, N), of the tile that starts at state `low`."""
    i = tl.arange(0, TILE[0] * TILE[1] * TILE[2])
    team, member = _team_and_member(i, TILE[2])
    channel = i // (TILE[1] * TILE[2]) * (TILE[2] // 4) + team
    state = i // TILE[2] % TILE[1] * 4 + member
    return (first + channel) * N + low + state, (channel < width) & (state < N - low)


@triton.jit
def load_state(pointers, mask, TILE: tl.constexpr):
    return tl.load(pointers, mask=mask, other=0).reshape(TILE[0], TILE[1], TILE[2])


@triton.jit
def store_state(pointers, state, mask):
    tl.store(pointers, state.reshape(state.numel), mask=mask)


@triton.jit
def load_rates(pointers, mask, TILE: tl.constexpr):
    """A in base 2. It is finite, as a step past the end has delta 0 and must leave the state alone."""
    rates = to_base_2(load_state(pointers, mask, TILE))
    return tl.where(rates == NEVER, -3e38, rates)


@triton.jit
def channel_places(STEPS: tl.constexpr, TILE: tl.constexpr):
    """The step and the channel of each element in a chunk of u, or of anything else of that shape."""
    i = tl.arange(0, STEPS // 4 * TILE[0] * TILE[2])
    team, member = _team_and_member(i, TILE[2])
    return i // (TILE[0] * TILE[2]) * 4 + member, i // TILE[2] % TILE[0] * (TILE[2] // 4) + team


@triton.jit
def shared_places(STEPS: tl.constexpr, TILE: tl.constexpr):
    """The step and the state of each element in a chunk of B or C, which all channels share.

    There may be steps to spare: with fewer elements than threads, Triton has each thread load all it needs.
    """
    i = tl.arange(0, max(STEPS * 4 * TILE[1], TILE[2]))
    return i // (4 * TILE[1]), i % (4 * TILE[1])


@triton.jit
def window(tensor, batch_stride, step_stride, column_stride, sequence, start, first, width):
    """The program's part of a tensor of three axes, for `load_chunk` and `store_chunk`."""
    corner = tensor + sequence * batch_stride + start * step_stride + first * column_stride
    return corner, step_stride, column_stride, width


@triton.jit
def dense_window(tensor, T, columns, sequence, start, first, width):
    columns = tl.cast(columns, tl.int64)
    return window(tensor, T * columns, columns, 1, sequence, start, first, width)


@triton.jit
def _addressed(window, places, t, steps):
    corner, step_stride, column_stride, width = window
    step, column = places
    pointers = corner + (step * step_stride + column * column_stride) + t * step_stride
    return pointers, (step < steps - t) & (column < width)


@triton.jit
def load_chunk(window, places, t, steps):
    """From step t on, with zeros past the window's edges."""
    pointers, inside = _addressed(window, places, t, steps)
    return tl.load(pointers, mask=inside, other=0)


@triton.jit
def store_chunk(window, places, t, steps, values):
    pointers, inside = _addressed(window, places, t, steps)
    tl.store(pointers, values.to(pointers.dtype.element_ty), mask=inside)
