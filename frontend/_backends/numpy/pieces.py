"""Run an elementwise loop, or its full reduction, in pieces, so that no temporary leaves the CPU's cache."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from frontend._backends.backend import hand_back, value_of
from frontend._backends.dims import map_dims
from frontend._compiler import linear
from frontend._compiler.plan import Address, Compute, Load, Nest, Number, Reduce, Step
from frontend._compiler.values import operands_of
from frontend._core.counts import counts
from frontend._core.dtypes import FLOAT32, is_half
from frontend._core.types import Shape, Type
from frontend._ir.elementwise import CAST, FIXED_POWER

_PIECE_BYTES = 2**17  # a few of them fit a second-level cache, and a call on one hides Python's time
_FEW_OPS, _LONGER_PIECES = 4, 4  # a short chain has few temporaries, so its pieces can be longer
_ALIGNMENT = 64
_EXTREMA = (np.maximum, np.minimum)
_REDUCERS = {"sum": np.add.reduce, "max": np.maximum.reduce, "min": np.minimum.reduce}
_MOST_FILLED = 4  # scalar operands of maximum and minimum that are expanded to arrays
_ROOM_FOR_BUFFERS, _ROOM_FOR_TEMPORARIES = 2**18, 2**24  # bytes that one call on a piece may allocate


def bind_pieces(step: Step, loop: Nest, types: Sequence[Type]) -> Callable[[list[Any], list[Any]], None]:
    total = loop.body[-1] if isinstance(loop.body[-1], Reduce) else None
    dims = map_dims(loop)
    shape = tuple(dim.size for dim in dims)
    body, last_use = loop.body, {i: place for place, x in enumerate(loop.body) for i in operands_of(x)}
    computes = [(place, value) for place, value in enumerate(body) if isinstance(value, Compute)]
    length = _PIECE_BYTES // max(value.dtype.itemsize for value in body)
    length *= _LONGER_PIECES if len(computes) <= _FEW_OPS else 1
    if len(computes) == 1 and _filler(computes[0][1], body) and not total:
        length = math.prod(shape)  # there is no temporary to keep in the cache

    stores = () if total else loop.stores
    # A result goes straight to its array, unless that array's old value is read later.
    last_read = {
        x.address.slot: last_use.get(place, 0) for place, x in enumerate(body) if isinstance(x, Load)
    }
    direct = {
        store.value: number
        for number, store in enumerate(stores)
        if isinstance(body[store.value], Compute) and last_read.get(store.address.slot, 0) <= store.value
    }
    late = [(number, store.value) for number, store in enumerate(stores) if direct.get(store.value) != number]
    last_use |= {value: len(body) for _, value in late}
    registers, dtypes = _registers(computes, last_use, direct)
    numbers = [(place, value_of(value)) for place, value in enumerate(body) if isinstance(value, Number)]
    # NumPy's maximum is twice as fast on two arrays as on an array and a number.
    compared = {i for _, x in computes if x.op.numpy in _EXTREMA and len(computes) > 1 for i in x.operands}
    bounds = [place for place, _ in numbers if place in compared][:_MOST_FILLED]
    calls = [
        (
            place,
            _filler(value, body) or _by_way_of_temporaries(value, body),
            value.operands,
            direct.get(place, registers.get(place, 0) + len(stores)),
        )
        for place, value in computes
    ]
    room = _ROOM_FOR_BUFFERS if all(_filler(x, body) for _, x in computes) else _ROOM_FOR_TEMPORARIES

    def view(address: Address, slots: list[Any], dynamic: list[Any]) -> np.ndarray:
        dtype, offset = types[address.slot].dtype, linear.evaluate(linear.fixed_part(address.form), dynamic)
        strides = [dim.strides[address.form] * dtype.itemsize for dim in dims]
        return np.ndarray(shape, dtype, slots[address.slot], offset * dtype.itemsize, strides)

    def run(slots: list[Any], dynamic: list[Any]) -> None:
        counts.launches += 1
        values: list[Any] = [None] * len(body)
        for place, number in numbers:
            values[place] = np.asarray(number(dynamic))
        try:
            for store in loop.stores:
                if slots[store.address.slot] is None:
                    type = types[store.address.slot]
                    slots[store.address.slot] = np.empty(type.shape, type.dtype)
            scratch = [_aligned(length, dtype) for dtype in dtypes]
            filled = [(place, np.full(length, values[place])) for place in bounds]
            if step.overwrites:  # run out of memory now, if at all: a written piece cannot be undone
                np.empty(room, np.uint8)
        except MemoryError:
            hand_back(step, slots)
            raise
        loads = [(i, view(x.address, slots, dynamic)) for i, x in enumerate(body) if isinstance(x, Load)]
        results = [view(store.address, slots, dynamic) for store in stores]
        outline, partials, last, temporaries = np.broadcast_to(0, shape), [], None, []
        for piece in _pieces(shape, length):
            for place, array in loads:
                values[place] = array[piece]
            if (part := outline[piece]).shape != last:
                last, temporaries = part.shape, [x[: part.size].reshape(part.shape) for x in scratch]
                for place, memory in filled:
                    values[place] = memory[: part.size].reshape(last)
            outs = [*[result[piece] for result in results], *temporaries]
            for place, call, operands, out in calls:
                values[place] = call(*[values[operand] for operand in operands], outs[out])
            for out, place in late:
                outs[out][...] = values[place]
            if total:
                partials.append(_REDUCERS[total.name](values[total.operands[0]], None, total.dtype))
        if total:
            slots[loop.stores[0].address.slot][...] = _REDUCERS[total.name](partials, None, total.dtype)

    return run


def _registers(
    computes: list[tuple[int, Compute]], last_use: dict[int, int], direct: dict[int, int]
) -> tuple[dict[int, int], list[np.dtype]]:
    """A piece of scratch memory for each temporary, shared among those that are not alive at once."""
    registers: dict[int, int] = {}
    dtypes: list[np.dtype] = []
    free: list[int] = []
    for place, value in computes:
        free += [registers[i] for i in set(value.operands) if i in registers and last_use[i] == place]
        if place not in direct:
            registers[place] = next((i for i in reversed(free) if dtypes[i] == value.dtype), len(dtypes))
            if registers[place] == len(dtypes):
                dtypes.append(value.dtype)
            else:
                free.remove(registers[place])
    return registers, dtypes


def _widens(value: Compute, body: Sequence[Any]) -> bool:
    return value.op is not CAST and any(is_half(body[operand].dtype) for operand in value.operands)


def _filler(value: Compute, body: Sequence[Any]) -> Callable[..., np.ndarray] | None:
    """A function of the operands and then the array to fill, if NumPy can do that with no temporary."""
    form = value.op.numpy
    if value.op is CAST and not (is_half(value.dtype) or is_half(body[value.operands[0]].dtype)):
        return _cast_into
    if _widens(value, body):
        return None
    if value.op is FIXED_POWER and value.params == 2:
        return np.square
    if form in _EXTREMA:  # only these refuse their output by position
        return lambda x, y, out: form(x, y, out=out)
    return form if isinstance(form, np.ufunc) else None


def _cast_into(x: np.ndarray, out: np.ndarray) -> np.ndarray:
    np.copyto(out, x, "unsafe")
    return out


def _by_way_of_temporaries(value: Compute, body: Sequence[Any]) -> Callable[..., np.ndarray]:
    form, params, widens = value.op.numpy, value.params, _widens(value, body)

    def call(*arrays: np.ndarray) -> np.ndarray:
        *operands, out = arrays
        if widens:
            operands = [x.astype(FLOAT32) if is_half(x.dtype) else x for x in operands]
        if isinstance(form, np.ufunc):
            return form(*operands, out=out, casting="unsafe")
        out[...] = form(params, *operands)
        return out

    return call


def _aligned(length: int, dtype: np.dtype) -> np.ndarray:
    memory = np.empty(length * dtype.itemsize + _ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :][: length * dtype.itemsize].view(dtype)


def _pieces(shape: Shape, length: int) -> Iterator[tuple[Any, ...]]:
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= length)
    step = length // math.prod(shape[axis + 1 :])
    cuts = [slice(start, start + step) for start in range(0, shape[axis], step)]
    return itertools.product(*map(range, shape[:axis]), cuts)
