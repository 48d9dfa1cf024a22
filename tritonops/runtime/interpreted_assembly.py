"""Emulate our inline PTX under Triton's interpreter. A long snippet is identified by its leading comment."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from tritonops.runtime import interpreted_shared_memory


def on_tensors(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a NumPy function for the interpreter's tensors. Results have the first argument's dtype."""

    def call(*args: Any) -> Any:
        def tensor(data: np.ndarray) -> Any:
            dtype = args[0].dtype
            kind = tl.block_type(dtype, list(data.shape)) if any(arg.shape for arg in args) else dtype
            return tl.tensor(TensorHandle(data, dtype), kind)

        made = function(*(arg.handle.data for arg in args))
        return tuple(map(tensor, made)) if isinstance(made, tuple) else tensor(made)

    return call


def _ballot(flags: np.ndarray) -> np.ndarray:
    return np.packbits(flags, bitorder="little").view(np.int32).repeat(32)


def _multiply_add(*halves: np.ndarray) -> tuple[np.ndarray, ...]:
    x, times, plus = (
        high.astype(object) << 64 | low.astype(object) for high, low in zip(halves[::2], halves[1::2])
    )
    return tuple(((x * times + plus) >> shift & 2**64 - 1).astype(np.uint64) for shift in (64, 0))


_ON_ARRAYS: dict[str, Callable[..., Any]] = {
    "ex2.approx.ftz.f32 $0, $1;": np.exp2,
    "rcp.approx.ftz.f32 $0, $1;": np.reciprocal,
    "ballot": _ballot,
    "gcd": np.gcd,
    "multiply and add 128 bits": _multiply_add,
}


def run(asm: Any, constraints: Any, args: Sequence[Any], dtype: Any, *rest: Any, **options: Any) -> Any:
    """The replacement for `tl.inline_asm_elementwise`."""
    text = getattr(asm, "value", asm)
    name = text[3:].partition(" */")[0] if text.startswith("/* ") else text
    if name.startswith("shared "):
        _, operation, size = name.split()
        return interpreted_shared_memory.run(operation, size, args=args, dtype=dtype)
    if name == "look back":  # programs run in order, so the one before has its total
        return tl.load(args[0].to(tl.pointer_type(tl.int32))) & (2**30 - 1)
    if name not in _ON_ARRAYS:
        raise NotImplementedError(f"the interpreter does not know the assembly {text!r}")
    return on_tensors(_ON_ARRAYS[name])(*args)
