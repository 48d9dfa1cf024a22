"""Grid functions, and kernels under `triton.autotune` or `triton.heuristics`."""

import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from tritonops.runtime import writes
from tritonops.runtime.shapes import reach

# An autotuner keeps the arguments of the call in progress, and the values to restore, on itself.
_lock = threading.RLock()


def is_wrapper(kernel: Any) -> bool:
    return hasattr(getattr(kernel, "fn", None), "fn")


def by_name(kernel: Any, args: Sequence[Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """What a grid function is given."""
    names, defaults = _parameters(kernel.fn)
    return {**defaults, **dict(zip(names, args)), **options}


@functools.lru_cache(1024)
def _parameters(function: Callable[..., Any]) -> tuple[list[str], dict[str, Any]]:
    parameters = inspect.signature(function).parameters
    return list(parameters), {name: p.default for name, p in parameters.items() if p.default is not p.empty}


@contextlib.contextmanager
def timing_undone(kernel: Any, args: Sequence[Any], options: Mapping[str, Any]) -> Iterator[None]:
    """Within the block, what `kernel` writes while its configurations are timed is put back."""

    def timed(do_bench: Callable[..., Any], *call: Any, **how: Any) -> Any:
        if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            raise RuntimeError(
                "launch: a kernel cannot be autotuned while a CUDA graph is captured. "
                "Launch it once before, with the same key and dtypes"
            )
        targets: list[Tensor] = []
        writes.report(targets.append, kernel, args, options)
        saved = [(memory, memory.clone()) for memory in map(_memory_of, filter(Tensor.numel, targets))]
        try:
            return do_bench(*call, **how)
        finally:
            for memory, copy in saved:
                memory.copy_(copy)

    autotuners = [layer for layer in _wrappers(kernel) if hasattr(layer, "configs")]
    with _lock if autotuners else contextlib.nullcontext():
        timers = {autotuner: autotuner.do_bench for autotuner in autotuners}
        try:
            for autotuner, do_bench in timers.items():
                autotuner.do_bench = functools.partial(timed, do_bench)
            yield
        finally:
            for autotuner, do_bench in timers.items():
                autotuner.do_bench = do_bench


def _wrappers(kernel: Any) -> list[Any]:
    return [kernel, *_wrappers(kernel.fn)] if is_wrapper(kernel) else []


def _memory_of(tensor: Tensor) -> torch.UntypedStorage:
    """The tensor's raw storage, which autograd does not watch and which is writable whatever the strides."""
    start = tensor.storage_offset() * tensor.itemsize
    return tensor.untyped_storage()[start : start + reach(tensor.shape, tensor.stride()) * tensor.itemsize]
