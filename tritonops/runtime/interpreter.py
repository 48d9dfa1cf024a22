"""Run kernels under Triton's interpreter, patched where it differs from compiled code."""

import importlib
import inspect
import math
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.language.extra import libdevice
from triton.runtime import Autotuner, InterpreterError
from triton.runtime import interpreter as triton_interpreter
from triton.runtime.jit import _normalize_ty

from tritonops.runtime import interpreted_assembly, interpreted_bfloat16, tuning
from tritonops.runtime.interpreted_assembly import on_tensors


@dataclass(frozen=True)
class Pointer:
    """A picklable stand-in for a tensor, with all that Triton specialises on."""

    dtype: torch.dtype
    misalignment: int

    def data_ptr(self) -> int:
        return self.misalignment


@dataclass(frozen=True)
class Specialisation:
    """One launch, reduced to what a compiler needs to build the same kernel for a GPU."""

    kernel: Any
    args: tuple[Any, ...]
    options: tuple[tuple[str, Any], ...]


launched: set[Specialisation] = set()

# The interpreter keeps its program index and its patches of `tl` in globals.
_lock = threading.RLock()
_patched_modules: set[int] | None = None
_blocks_tested = 0


def run(kernel: Any, grid: Any, args: Sequence[Any], options: dict[str, Any]) -> bool:
    """Interpret one launch. Returns whether a GPU would have had to compile for it."""
    global _patched_modules
    with _lock, np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN", RuntimeWarning)
        _patched_modules = set()
        try:
            kernel[grid](*args, **options)
        finally:
            _patched_modules = None
        if not isinstance(kernel, triton_interpreter.InterpretedFunction):
            return False
        before = len(launched)
        launched.add(Specialisation(kernel, _representatives(kernel, args), tuple(options.items())))
        return len(launched) > before


def _representatives(kernel: Any, args: Sequence[Any]) -> tuple[Any, ...]:
    """One fixed value for each class of arguments that share a compiled kernel."""
    unspecialised = kernel.kwargs.get("do_not_specialize") or ()
    any_alignment = kernel.kwargs.get("do_not_specialize_on_alignment") or ()
    values = []
    for param, arg in zip(inspect.signature(kernel.fn).parameters.values(), args):
        plain = param.name in unspecialised
        if "constexpr" in str(param.annotation):
            pass
        elif isinstance(arg, torch.Tensor):
            aligned = plain or param.name in any_alignment or arg.data_ptr() % 16 == 0
            arg = Pointer(arg.dtype, 0 if aligned else 8)
        elif type(arg) is float:
            arg = 0.5
        elif type(arg) is int and (plain or arg != 1):
            narrow = -(2**31) <= arg < 2**31 or param.annotation is not param.empty
            arg = (0 if narrow else 2**32) + (3 if plain or arg % 16 else 16)
        values.append(arg)
    return tuple(values)


def _mend_index() -> None:
    # Triton 3.6 calls int() on a one-element vector, which NumPy 2.4 refuses.
    original = triton_interpreter._patch_lang_tensor

    def patch(tensor: Any, scope: Any) -> None:
        original(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    triton_interpreter._patch_lang_tensor = patch


def _mend_wide_arguments() -> None:
    # Arguments from 2**31 to 2**32 are typed int64 but held as uint32.
    original = triton_interpreter._implicit_cvt

    def convert(arg: Any) -> Any:
        value = original(arg)
        if type(arg) is int and 2**31 <= arg < 2**32:
            value.handle.data = value.handle.data.astype(np.int64)
        return value

    triton_interpreter._implicit_cvt = convert


def _mend_comparisons() -> None:
    # A comparison keeps its operands' type, so broadcasting a scalar one gives numbers, not booleans.
    original = triton_interpreter.InterpreterBuilder.binary_op

    def binary_op(builder: Any, left: Any, right: Any, op: Any) -> Any:
        result = original(builder, left, right, op)
        if result.data.dtype == np.bool_:
            result.dtype = tl.int1
        return result

    triton_interpreter.InterpreterBuilder.binary_op = binary_op


def _mend_extrema() -> None:
    # Unless told to propagate NaN, compiled minimum and maximum drop it.
    builder = triton_interpreter.InterpreterBuilder
    builder.create_minnumf = lambda self, left, right: self.binary_op(left, right, np.fmin)
    builder.create_maxnumf = lambda self, left, right: self.binary_op(left, right, np.fmax)


def _mend_arguments() -> None:
    # A grid function would be given the interpreter's own values, in place of integers and tensors.
    original = triton_interpreter.InterpretedFunction.run

    def run(kernel: Any, /, *args: Any, grid: Any, warmup: bool, **options: Any) -> Any:
        named = tuning.by_name(kernel, args, options)
        grid = tuple(grid(named)) if callable(grid) else grid
        typed = {name: _typed(kernel, name, named[name]) for name in kernel.arg_names if name in named}
        first = [typed.pop(name) for name in kernel.arg_names[: len(args)]]
        rest = args[len(first) :]  # too many, which Triton reports
        return original(kernel, *first, *rest, grid=grid, warmup=warmup, **options | typed)

    triton_interpreter.InterpretedFunction.run = run


def _typed(kernel: Any, name: str, arg: Any) -> Any:
    """A float argument as a Triton scalar.

    A Python float would take the other operand's dtype, and in bfloat16 0.999 is 1.
    """
    if type(arg) is not float:
        return arg
    annotation = _normalize_ty(kernel.fn.__annotations__.get(name, "fp32"))
    if annotation == "constexpr":
        return arg
    dtype = tl.dtype(annotation) if annotation in tl.dtype.STANDARD_FP_TYPES else tl.float32
    return tl.tensor(getattr(triton_interpreter.interpreter_builder, f"get_{dtype.name}")(arg), dtype)


def _supply_timer() -> None:
    # There is no driver to time configurations. Each runs once, for its faults to show, and the first wins.
    def do_bench(call: Callable[[], None], quantiles: Sequence[float]) -> list[float]:
        try:
            call()
        except InterpreterError as error:
            cause: BaseException = error
            while cause.__cause__:
                cause = cause.__cause__
            if not isinstance(cause, AssertionError):
                raise
            return [math.inf] * len(quantiles)  # as when `static_assert` rules one out on a GPU
        return [0.0] * len(quantiles)

    Autotuner.do_bench = staticmethod(do_bench)


def _unless_it_branches(on_blocks: Callable[..., Any], on_elements: Callable[..., Any]) -> Callable[..., Any]:
    """Combine whole blocks, but redo it by element if the combiner has an `if`: any block counts as true."""

    def combine(self: Any, tensors: Sequence[Any]) -> Any:
        before = _blocks_tested
        result = on_blocks(self, tensors)
        return result if _blocks_tested == before else on_elements(self, tensors)

    return combine


def _count_tested_blocks() -> None:
    original = triton_interpreter._patch_lang_tensor

    def is_true(tensor: Any) -> bool:
        global _blocks_tested
        data = tensor.handle.data
        _blocks_tested += data.size > 1
        return data.size > 1 or bool(data)

    def patch(tensor: Any, scope: Any) -> None:
        original(tensor, scope)
        scope.set_attr(tensor, "__bool__", is_true)

    triton_interpreter._patch_lang_tensor = patch


def _scan_in_tree_order() -> None:
    # The interpreter folds from the left, one element at a time: slow, and blind to a combiner's grouping.
    def scan(self: Any, tensors: Sequence[Any]) -> list[Any]:
        def moved(arrays: list[np.ndarray], by: int) -> list[Any]:
            return [self.to_tensor(np.roll(data, by, -1), like.dtype) for data, like in zip(arrays, tensors)]

        arrays = [np.moveaxis(tensor.handle.data, self.axis, -1).copy() for tensor in tensors]
        reach = 1
        while reach < arrays[0].shape[-1]:
            combined = self.combine_fn(*moved(arrays, reach), *moved(arrays, 0))
            for data, tensor in zip(arrays, combined if isinstance(combined, tuple) else [combined]):
                data[..., reach:] = np.broadcast_to(tensor.handle.data, data.shape)[..., reach:]
            reach *= 2
        return [
            self.to_tensor(np.moveaxis(data, -1, self.axis), like.dtype)
            for data, like in zip(arrays, tensors)
        ]

    triton_interpreter.ScanOps.generic_scan = _unless_it_branches(
        scan, triton_interpreter.ScanOps.generic_scan
    )


def _reduce_in_halves() -> None:
    # As with scans, the interpreter takes one element at a time.
    original = triton_interpreter.ReduceOps.generic_reduce

    def reduce(self: Any, tensors: Sequence[Any]) -> Any:
        if self.axis is None or self.keep_dims or len(tensors[0].shape) < 2:
            return original(self, tensors)

        def alternate(first: int) -> list[Any]:
            return [self.to_tensor(data[..., first::2], like.dtype) for data, like in zip(arrays, tensors)]

        arrays = [np.moveaxis(tensor.handle.data, self.axis, -1) for tensor in tensors]
        while arrays[0].shape[-1] > 1:
            combined = self.combine_fn(*alternate(0), *alternate(1))
            arrays = [x.handle.data for x in (combined if isinstance(combined, tuple) else [combined])]
        return [self.to_tensor(data[..., 0], like.dtype) for data, like in zip(arrays, tensors)]

    triton_interpreter.ReduceOps.generic_reduce = _unless_it_branches(reduce, original)


def _patch_once_a_launch() -> None:
    # The interpreter patches all of `tl` at each call of a helper, which dominates a small kernel's time.
    original = triton_interpreter.InterpretedFunction.__call__

    def call(helper: Any, *args: Any, **kwargs: Any) -> Any:
        if _patched_modules is not None:
            if id(helper.fn.__globals__) in _patched_modules:
                return helper.rewrite()(*args, **kwargs)
            _patched_modules.add(id(helper.fn.__globals__))
        return original(helper, *args, **kwargs)

    triton_interpreter.InterpretedFunction.__call__ = call


def _supply_libdevice() -> None:
    same = "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh cbrt hypot rint trunc fmod"
    numpy_names = {name: name for name in [*same.split(), "nextafter", "copysign", "ldexp"]}
    numpy_names |= {f"a{name}": f"arc{name}" for name in "sin cos tan tan2 sinh cosh tanh".split()}
    numpy_names |= {"pow": "power", "fast_log2f": "log2", "fast_expf": "exp"}
    for name, numpy_name in numpy_names.items():
        setattr(libdevice, name, on_tensors(getattr(np, numpy_name)))

    def special(name: str) -> Callable[..., Any]:
        return lambda x: getattr(importlib.import_module("scipy.special"), name)(x).astype(x.dtype)

    scipy_names = {name: name for name in "erf erfc erfcx erfinv erfcinv j0 j1 y0 y1".split()}
    scipy_names |= {"lgamma": "gammaln", "tgamma": "gamma", "normcdf": "ndtr", "normcdfinv": "ndtri"}
    for name, scipy_name in (scipy_names | {"cyl_bessel_i0": "i0", "cyl_bessel_i1": "i1"}).items():
        setattr(libdevice, name, on_tensors(special(scipy_name)))

    libdevice.popc = on_tensors(lambda x: np.bitwise_count(x.view(f"u{x.itemsize}")).astype(x.dtype))

    tl.inline_asm_elementwise = interpreted_assembly.run


_mend_index()
_mend_wide_arguments()
_mend_comparisons()
_mend_extrema()
_mend_arguments()
interpreted_bfloat16.mend()
_count_tested_blocks()
_scan_in_tree_order()
_reduce_in_halves()
_patch_once_a_launch()
_supply_libdevice()
_supply_timer()
