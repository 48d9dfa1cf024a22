"""Read and write the operands of `scan_kernel`. Each is a pointer and its strides.

`at` holds the sizes, the lanes y, the positions x, and which of both are inside.
"""

import triton
import triton.language as tl

from tritonops._scan.kernels.parts import read, write


@triton.jit
def lane_start(operand, sizes, y, OPTIONS: tl.constexpr):
    pointer, strides = operand
    if OPTIONS.lane_axes == 1:
        return pointer + y * strides[2]
    elif OPTIONS.lane_axes == 2:
        return pointer + (y // sizes[1] * strides[1] + y % sizes[1] * strides[2])
    else:
        rest = y // sizes[1]
        return pointer + (
            rest // sizes[0] * strides[0] + rest % sizes[0] * strides[1] + y % sizes[1] * strides[2]
        )


@triton.jit
def exists(at, LATER: tl.constexpr, OPTIONS: tl.constexpr):
    """Whether there is a step LATER (-1 or 1) steps on, in the order of the forward scan."""
    sizes, _, x, _, _ = at
    if (LATER > 0) != OPTIONS.reverse:
        return x < sizes[2] - 1
    else:
        return x > 0


@triton.jit
def _places(operand, at, LATER: tl.constexpr, OPTIONS: tl.constexpr):
    """The addresses -1, 0 or 1 steps later, and which of them are inside."""
    sizes, y, x, yin, xin = at
    start = lane_start(operand, sizes, y, OPTIONS)
    if LATER == 0:
        return start + x * operand[1][3], yin & xin
    else:
        place = x - LATER if OPTIONS.reverse else x + LATER
        return start + place * operand[1][3], yin & xin & exists(at, LATER, OPTIONS)


@triton.jit
def get_parts(operand, at, LATER: tl.constexpr, OPTIONS: tl.constexpr):
    """The operand LATER steps on. It is zero past either end, and outside the tile."""
    places, inside = _places(operand, at, LATER, OPTIONS)
    return read(places, inside, OPTIONS.parts)


@triton.jit
def get(operand, at, LATER: tl.constexpr, other, OPTIONS: tl.constexpr):
    """A real operand, with `other` past either end."""
    (values,) = get_parts(operand, at, LATER, OPTIONS)
    if LATER == 0:
        return values
    else:
        return tl.where(exists(at, LATER, OPTIONS), values, other)


@triton.jit
def is_reset(resets, at, LATER: tl.constexpr, OPTIONS: tl.constexpr):
    """Whether a new sequence starts at this step, or at the next."""
    sizes, y, x, _, xin = at
    if OPTIONS.shares_resets:  # bytes are neither prefetched nor loaded as vectors, so the fewer the better
        at = sizes, tl.min(y), x, True, xin
    places, inside = _places(resets, at, LATER, OPTIONS)
    return tl.broadcast(tl.load(places, mask=inside, other=0) != 0, y)[0]


@triton.jit
def put_parts(operand, at, z, OPTIONS: tl.constexpr):
    places, inside = _places(operand, at, 0, OPTIONS)
    write(places, z, inside)


@triton.jit
def put(operand, at, values, OPTIONS: tl.constexpr):
    put_parts(operand, at, (values,), OPTIONS)
