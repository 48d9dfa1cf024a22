"""The `cpu` device: a step is one NumPy call, or a chain of them on pieces of large arrays."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from frontend._backends.backend import BoundStep, Recording, hand_back, value_of
from frontend._backends.numpy.pieces import bind_pieces
from frontend._backends.plugin_checks import plugin_results, wrong_result
from frontend._compiler import linear
from frontend._compiler.plan import Invocation, Number, Plan, Step, Strided
from frontend._core.counts import counts
from frontend._core.dtypes import FLOAT32, is_half
from frontend._core.executor import Executable
from frontend._core.primitive import Kind, Primitive
from frontend._core.types import Type, dense_strides
from frontend._ir.elementwise import CAST

_Fetch = Callable[[list[Any], list[Any]], Any]


class HostStacks:
    def fetcher(self, operand: Strided | Number) -> _Fetch:
        return _fetcher(operand, False)

    def empty(self, count: int, type: Type) -> np.ndarray:
        return np.empty((count, type.size), type.dtype)

    def of(self, values: np.ndarray) -> np.ndarray:
        values = values if values[:1].flags.c_contiguous else np.ascontiguousarray(values)
        return values.reshape(len(values), math.prod(values.shape[1:]))

    def are_buffers(self, rows: np.ndarray) -> bool:
        return True

    def address(self, buffer: np.ndarray) -> int:
        return int(buffer.ctypes.data)

    def dense(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def joined(self, buffers: Iterable[np.ndarray]) -> np.ndarray:
        return np.array([buffer.reshape(-1) for buffer in buffers])

    def fill(self, row: np.ndarray, buffer: np.ndarray) -> None:
        row[...] = buffer.reshape(row.shape)  # NumPy skips a copy onto itself

    def copy(self, pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
        for target, source in pairs:
            target[...] = source

    def can_record(self) -> bool:
        return False

    def recorded(self, work: Callable[[], None]) -> Recording:
        raise NotImplementedError("NumPy's calls cannot be recorded")


class HostBackend:
    stacks, model = HostStacks(), "cpu"

    def follow_stream(self, data: Iterable[Any]) -> None:
        """NumPy's calls end before they return."""

    def upload(self, values: np.ndarray) -> np.ndarray:
        return np.array(values, order="C")

    def download(self, data: np.ndarray, type: Type) -> np.ndarray:
        return data.reshape(type.shape).copy()

    duplicate = upload

    def nonzero(self, data: np.ndarray, type: Type) -> list[np.ndarray]:
        return [np.ascontiguousarray(indices) for indices in np.nonzero(data.reshape(type.shape))]

    def window(self, data: np.ndarray, start: int, size: int) -> np.ndarray:
        return data.reshape(-1)[start : start + size]

    def replayer(self, executable: Executable, plan: Plan, pools_results: bool) -> None:
        """NumPy's calls cannot be recorded."""

    def make_ready(self, kernels: Sequence[Any]) -> None:
        """Nothing is compiled."""

    def timed(self, work: Callable[[], Any]) -> tuple[Any, float]:
        start = time.perf_counter()
        return work(), time.perf_counter() - start

    def synchronize(self) -> None:
        """Steps have finished when they return."""

    def generate(self, step: Step, types: Sequence[Type]) -> None:
        """NumPy needs no code."""

    def bind(self, step: Step, types: Sequence[Type], code: None) -> BoundStep:
        call = step.work
        if not isinstance(call, Invocation):
            return BoundStep(bind_pieces(step, step.nests()[0], types))
        op = call.op
        numbers = op.numbers if op else ()
        lends = op is not None and isinstance(op.numpy, np.ufunc)
        fetches = [_fetcher(operand, i in numbers, lends) for i, operand in enumerate(call.operands)]
        finish = _copy(call) if op is None else _plugin(op, call) if op.foreign else _builtin(op, call)

        def run(slots: list[Any], dynamic: list[Any]) -> None:
            counts.launches += 1
            try:
                operands = []
                for fetch in fetches:
                    operands.append(fetch(slots, dynamic))
                finish(slots, operands)
            except MemoryError:
                if op is None or op.is_ours or not op.foreign:  # these allocate all before they write
                    hand_back(step, slots)
                raise

        return BoundStep(run)


def _fetcher(operand: Strided | Number, as_python_number: bool, lends: bool = False) -> _Fetch:
    """A function from the slots and the dynamic values to an operand.

    With `lends`, that may be the stored array itself, and not a new view.
    """
    if isinstance(operand, Number):
        value, stretched = value_of(operand), operand.shape
        if stretched:
            return lambda slots, dynamic: np.broadcast_to(value(dynamic), stretched)
        if as_python_number:
            return lambda slots, dynamic: value(dynamic).item()
        return lambda slots, dynamic: np.asarray(value(dynamic))
    slot, type, strides, offset = operand
    shape, dtype, itemsize = type.shape, type.dtype, type.dtype.itemsize
    if type.size == 0:
        return lambda slots, dynamic: np.empty(shape, dtype)
    may_be_whole = lends and not offset and strides == dense_strides(shape)
    strides = tuple(stride * itemsize for stride in strides)
    if may_be_whole:
        return lambda slots, dynamic: (
            data
            if (data := slots[slot]).shape == shape and data.dtype is dtype
            else np.ndarray(shape, dtype, data, 0, strides)
        )
    if not offset:
        return lambda slots, dynamic: np.ndarray(shape, dtype, slots[slot], 0, strides)
    return lambda slots, dynamic: np.ndarray(
        shape, dtype, slots[slot], linear.evaluate(offset, dynamic) * itemsize, strides
    )


def _copy(call: Invocation) -> Callable[[list[Any], list[Any]], None]:
    ((slot, _),) = call.results

    def finish(slots: Any, operands: list[Any]) -> None:
        slots[slot] = np.array(operands[0], order="C")

    return finish


def _builtin(op: Primitive, call: Invocation) -> Callable[[list[Any], list[Any]], None]:
    ((slot, type),) = call.results
    form, params, is_ufunc = op.numpy, call.params, isinstance(op.numpy, np.ufunc)
    computes = op.kind in (Kind.ELEMENTWISE, Kind.REDUCE, Kind.SCAN, Kind.CALL) and op is not CAST
    widens = computes and any(
        is_half(x.dtype if isinstance(x, Number) else x.type.dtype) for x in call.operands
    )

    def finish(slots: Any, operands: list[Any]) -> None:
        if widens:
            operands = [x.astype(FLOAT32) if is_half(x.dtype) else x for x in operands]
        if op.overwrites is not None:
            form(params, *operands)
        elif is_ufunc:
            out = np.empty(type.shape, type.dtype) if slots[slot] is None else slots[slot].reshape(type.shape)
            slots[slot] = form(*operands, out=out, casting="unsafe")
        else:
            slots[slot] = np.asarray(form(params, *operands), type.dtype, order="C")

    return finish


def _plugin(op: Primitive, call: Invocation) -> Callable[[list[Any], list[Any]], None]:
    needed = tuple(slot is not None for slot, _ in call.results)
    types = dict(call.results)

    def finish(slots: list[Any], operands: list[Any]) -> None:
        arrays = [operand for operand in operands if isinstance(operand, np.ndarray)]
        for position, operand in enumerate(operands):
            if isinstance(operand, np.ndarray) and position != op.overwrites:
                operand.flags.writeable = False
        returned = op.numpy(call.params, needed, *operands)
        if op.overwrites is not None and (returned is None or returned is operands[op.overwrites]):
            return
        for slot, value in plugin_results(op.name, returned, call.results, call.several).items():
            type = types[slot]
            expected = type.shape, type.dtype
            if not isinstance(value, np.ndarray | np.generic) or (value.shape, value.dtype) != expected:
                raise wrong_result(op.name, value, type)
            result = np.asarray(value, order="C")
            shared = not result.flags.writeable or any(np.may_share_memory(result, other) for other in arrays)
            slots[slot] = result.copy() if shared else result
            arrays.append(result)

    return finish
