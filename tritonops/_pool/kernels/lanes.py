"""Find a lane's cell, and address tensors from it. Coordinates and sizes are tuples, one entry an axis."""

import triton
import triton.language as tl

from tritonops.runtime.device_functions import multiple, widen


@triton.jit
def index(number, T: tl.constexpr):
    return tl.cast(number, tl.int64 if T.wide else tl.int32)


@triton.jit
def unsigned(number):
    return number.to(tl.uint64 if number.dtype == tl.int64 else tl.uint32)


@triton.jit
def axes(z, y, x, T: tl.constexpr):
    """The last T.rank of three arguments."""
    return (index(z, T), index(y, T), index(x, T))[3 - T.rank :]


@triton.jit
def quotient(number, divisor):
    """Division of non-negative numbers, which takes half the instructions when unsigned."""
    return (unsigned(number) // unsigned(divisor)).to(number.dtype)


@triton.jit
def unravel(number, sizes):
    """The quotient by the product of `sizes`, and the row-major coordinates of the remainder."""
    coordinates = ()
    for axis in tl.static_range(len(sizes) - 1, -1, -1):
        rest = quotient(number, sizes[axis])
        coordinates = (number - rest * sizes[axis],) + coordinates
        number = rest
    return number, coordinates


@triton.jit
def volume(sizes):
    total = sizes[0]
    for axis in tl.static_range(1, len(sizes)):
        total *= sizes[axis]
    return total


@triton.jit
def locate(planes, channels, cells, T: tl.constexpr):
    """Each lane's plane (an example, with channels last), cell and channel, and the channel's mask."""
    program = index(tl.program_id(0), T)
    channel = tl.arange(0, T.channels)[None, None, :]
    if T.channels_last:
        program, block = unravel(program, (tl.cdiv(channels, T.channels),))
        channel += block[0] * T.channels
    # Spare lanes repeat the last cell, and so need no mask.
    lane = program * T.cells + tl.arange(0, T.cells)[:, None, None]
    plane, cell = unravel(tl.minimum(lane, index(planes, T) * volume(cells) - 1), cells)
    return plane, cell, channel, channel < channels


@triton.jit
def channel_count(channels, T: tl.constexpr):
    """The channels that lie side by side."""
    if T.channels_last:
        return multiple(index(channels, T), T.vector)
    else:
        return index(1, T)


@triton.jit
def strided(tensor, strides, plane, channel, middle, T: tl.constexpr, VECTOR: tl.constexpr):
    """Where a lane's plane starts, and the spatial strides.

    `strides` are in memory order and end with the innermost. If that is 1, the others are multiples of
    VECTOR. Planes come in runs of `middle`.
    """
    innermost = index(strides[len(strides) - 1], T)
    outer = ()
    for axis in tl.static_range(len(strides) - 1):
        stride = index(strides[axis], T)
        outer = outer + (tl.where(innermost == 1, multiple(stride, VECTOR), stride),)
    if T.channels_last:
        return tensor + (plane * outer[0] + channel * innermost), outer[len(outer) - T.rank :]
    else:
        run, within = unravel(plane, (index(middle, T),))
        start = tensor + (run * outer[0] + within[0] * outer[1])
        return start, (outer + (innermost,))[len(strides) - T.rank :]


@triton.jit
def offset(coordinates, strides):
    total = coordinates[0] * strides[0]
    for axis in tl.static_range(1, len(strides)):
        total += coordinates[axis] * strides[axis]
    return total


@triton.jit
def ravel(plane, coordinates, sizes):
    for axis in tl.static_range(len(sizes)):
        plane = plane * sizes[axis] + coordinates[axis]
    return plane


@triton.jit
def dense(sizes, plane, channel, channels):
    """`strided` for a dense tensor: the offset of a lane's plane, and the spatial strides."""
    strides = ()
    for axis in tl.static_range(len(sizes) - 1, -1, -1):
        strides = (channels,) + strides
        channels *= sizes[axis]
    return plane * channels + channel, strides


@triton.jit
def is_inside(coordinates, sizes, live):
    for axis in tl.static_range(len(sizes)):
        live = live & (unsigned(coordinates[axis]) < unsigned(sizes[axis]))
    return live


@triton.jit
def moved(coordinates, by):
    result = ()
    for axis in tl.static_range(len(coordinates)):
        result = result + (coordinates[axis] + by[axis],)
    return result


@triton.jit
def scaled(coordinates, by):
    result = ()
    for axis in tl.static_range(len(coordinates)):
        result = result + (coordinates[axis] * by[axis],)
    return result


@triton.jit
def zeros_for(tensor, ACROSS: tl.constexpr, T: tl.constexpr):
    """A tile to sum the elements of `tensor` into."""
    return widen(tl.full([T.cells, ACROSS, T.channels], 0, tl.float32).to(tensor.dtype.element_ty))


@triton.jit
def constants(VALUES: tl.constexpr, T: tl.constexpr):
    numbers = ()
    for axis in tl.static_range(tl.constexpr(T.rank)):
        numbers = numbers + (index(VALUES[axis], T),)
    return numbers


@triton.jit
def store_cell(pointer, results, corner, sizes, strides, live, S: tl.constexpr, T: tl.constexpr):
    """In a plane, the results of one row of a cell go out together."""
    WIDTH: tl.constexpr = 1 if T.channels_last else S.target_step[T.rank - 1]
    column = tl.arange(0, T.across)[None, :, None]
    corner = corner[: T.rank - 1] + (corner[T.rank - 1] + column,)
    pointer += offset(corner, strides)
    for first in tl.static_range(0, len(results), WIDTH):
        row = results[first]
        for i in tl.static_range(1, WIDTH):
            row = tl.where(column == i, results[first + i], row)
        shift = constants(tl.constexpr(S.targets[first]), T)
        inside = is_inside(moved(corner, shift), sizes, live & (column < WIDTH))
        tl.store(pointer + offset(shift, strides), row.to(pointer.dtype.element_ty), mask=inside)
