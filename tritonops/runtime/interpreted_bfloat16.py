"""bfloat16 for Triton's interpreter, which holds it as uint16 and computes on those bits as integers."""

import ctypes
from typing import Any

import ml_dtypes
import numpy as np
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpreterBuilder, ReduceOps, TensorHandle

_BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
_FLOAT8 = {tl.float8e4nv: ml_dtypes.float8_e4m3fn, tl.float8e5: ml_dtypes.float8_e5m2}


def mend() -> None:
    _hold_as_numbers()
    for name in ("load", "store", "atomic_cas"):
        _access_memory_as_bits(name)
    _mend_casts()
    _mend_float8_casts()
    _mend_fma()
    _mend_reductions()
    _supply_atomic_add()


def _rounded_to_odd(values: np.ndarray) -> np.ndarray:
    """float32 bits, with the lowest set if any were lost, so that a second rounding is as good as one."""
    near, exact = values.astype(np.float32), values.astype(np.longdouble)
    return near.view(np.uint32) - (abs(near) > abs(exact)) | (near != exact)


def _nearest(values: np.ndarray) -> Any:
    if values.dtype != np.float32:  # ml_dtypes, like torch, would round to float32 first
        values = _rounded_to_odd(values).view(np.float32)
    return TensorHandle(values.astype(_BFLOAT16), tl.bfloat16)


def _hold_as_numbers() -> None:
    original = interpreter._get_np_dtype
    interpreter._get_np_dtype = lambda kind: _BFLOAT16 if kind.scalar == tl.bfloat16 else original(kind)
    InterpreterBuilder.get_bf16 = lambda builder, value: _nearest(np.array([value], np.float32))


def _access_memory_as_bits(name: str) -> None:
    # Triton 3.9's loads and stores take only NumPy's own dtypes.
    original = getattr(interpreter._interpreter, name)

    def access(*args: Any) -> Any:
        if not any(getattr(arg, "dtype", None) == _BFLOAT16 for arg in args):
            return original(*args)
        result = original(*map(_bits, args))
        return result if result is None else result.view(_BFLOAT16)

    setattr(interpreter._interpreter, name, access)


def _bits(arg: Any) -> Any:
    if arg is _BFLOAT16:
        return np.dtype(np.uint16)
    return arg.view(np.uint16) if getattr(arg, "dtype", None) == _BFLOAT16 else arg


def _mend_casts() -> None:
    original = InterpreterBuilder.cast_impl

    def cast(builder: Any, source: Any, target: Any) -> Any:
        if target.scalar == tl.bfloat16:
            return _nearest(source.data)
        if source.data.dtype == _BFLOAT16:
            source = TensorHandle(source.data.astype(np.float32), tl.float32)
        return original(builder, source, target)

    InterpreterBuilder.cast_impl = cast


def _mend_float8_casts() -> None:
    # Casts that round towards zero come here too.
    original = InterpreterBuilder.create_fp_to_fp

    def cast(builder: Any, source: Any, target: Any, rounding: Any) -> Any:
        given, wanted = source.dtype.scalar, target.scalar
        if given in _FLOAT8 and wanted == tl.bfloat16:
            return _nearest(source.data.view(_FLOAT8[given]).astype(np.float32))
        if given == tl.bfloat16 and wanted in _FLOAT8 and rounding.name == "RTNE":
            largest = float(ml_dtypes.finfo(_FLOAT8[wanted]).max)  # a GPU saturates
            values = source.data.astype(np.float32).clip(-largest, largest)
            return TensorHandle(values.astype(_FLOAT8[wanted]).view(np.uint8), wanted)
        if given in (tl.float32, tl.float64) and wanted == tl.bfloat16:
            return _nearest((_rounded_to_odd(source.data) & 0xFFFF0000).view(np.float32))
        return original(builder, source, target, rounding)

    InterpreterBuilder.create_fp_to_fp = cast


def _mend_fma() -> None:
    original = InterpreterBuilder.create_fma

    def fma(builder: Any, x: Any, y: Any, z: Any) -> Any:
        if z.data.dtype != _BFLOAT16:
            return original(builder, x, y, z)
        return _nearest(x.data.astype(np.float64) * y.data.astype(np.float64) + z.data.astype(np.float64))

    InterpreterBuilder.create_fma = fma


def _mend_reductions() -> None:
    # Added from the left, a sum of ones would stop at 256. A GPU adds in a tree.
    original_sum, original_reduce = ReduceOps.sum, ReduceOps.generic_reduce

    def total(self: Any, tensor: Any) -> Any:
        if tensor.dtype != tl.bfloat16:
            return original_sum(self, tensor)
        sums = tensor.handle.data.astype(np.float32).sum(self.axis, keepdims=self.keep_dims)
        return self.to_tensor(sums, tl.bfloat16)

    def reduce(self: Any, tensors: Any) -> Any:
        if all(tensor.dtype != tl.bfloat16 for tensor in tensors):
            return original_reduce(self, tensors)
        rank = tensors[0].handle.data.ndim
        axes = range(rank) if self.axis is None else [self.axis % rank]
        for axis in axes:
            while (shape := tensors[0].handle.data.shape)[axis] > 1:
                in_pairs = (*shape[:axis], -1, 2, *shape[axis + 1 :])
                pairs = [self.to_tensor(x.handle.data.reshape(in_pairs), x.dtype) for x in tensors]
                tensors = original_reduce(ReduceOps(axis + 1, self.combine_fn, False), pairs)
        dropped = () if self.keep_dims else tuple(axes)
        return [self.to_tensor(x.handle.data.squeeze(dropped), x.dtype) for x in tensors]

    ReduceOps.sum, ReduceOps.generic_reduce = total, reduce


def _supply_atomic_add() -> None:
    original = InterpreterBuilder.create_atomic_rmw

    # Programs run in turn, so nothing need be atomic. Addresses may repeat within a block.
    def update(builder: Any, op: Any, pointers: Any, values: Any, mask: Any, *ordering: Any) -> Any:
        if values.data.dtype != _BFLOAT16 or op.name != "FADD":
            return original(builder, op, pointers, values, mask, *ordering)
        before = np.zeros(pointers.data.shape, _BFLOAT16)
        for place in zip(*np.nonzero(mask.data)):
            cell = np.asarray((ctypes.c_uint16 * 1).from_address(int(pointers.data[place]))).view(_BFLOAT16)
            before[place] = cell[0]
            cell += values.data[place]
        return TensorHandle(before, tl.bfloat16)

    InterpreterBuilder.create_atomic_rmw = update
