"""Replay a series of small launches as a CUDA graph: each costs the host more than it costs the device."""

import contextlib
import functools
import gc
import os
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from _tritonops.caches import remember

_Result = TypeVar("_Result")
_CALLS_BEFORE_CAPTURE = 2  # these also compile the kernels, which cannot be done during a capture
_MOST_GRAPHS = 4
_MOST_SHAPES = 256

capturing = threading.RLock()  # CUDA refuses to wait for a whole device while any thread captures


@functools.cache
def can_capture() -> bool:
    """Only torch's own caching allocator keeps a graph's memory in place once its tensors are gone."""
    is_caching = os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING", "0") == "0"
    return is_caching and torch.cuda.get_allocator_backend() == "native"


def captured(
    work: Callable[[], _Result], stream: torch.cuda.Stream, pool: Any = None
) -> tuple[torch.cuda.CUDAGraph, _Result]:
    """The launches of `work`, which do not run now. `stream` is any but the default one.

    This thread must have run the work before: cuBLAS and cuDNN set each thread up at its first call, which
    spoils a capture. After a failure, `pool` cannot be used again.
    """
    graph, pool = torch.cuda.CUDAGraph(), pool or torch.cuda.graph_pool_handle()
    # `torch.cuda.graph` would wait for the device and empty the allocator's cache.
    with capturing, torch.cuda.stream(stream):
        collects = gc.isenabled()
        try:
            gc.disable()  # freeing another graph would spoil the capture
            graph.capture_begin(pool, capture_error_mode="thread_local")
            result = work()
            _end_capture(graph, pool)
        except BaseException:
            with contextlib.suppress(RuntimeError):  # which would hide the cause
                if torch.cuda.is_current_stream_capturing():
                    _end_capture(graph, pool)
            raise
        finally:
            if collects:
                gc.enable()
    return graph, result


def _end_capture(graph: torch.cuda.CUDAGraph, pool: Any) -> None:
    try:
        graph.capture_end()
    except RuntimeError:
        # After a spoilt capture, torch's allocator goes on recording, and its generator refuses to draw
        # until another capture has ended.
        with contextlib.suppress(RuntimeError):
            torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), pool)
        scratch, other = torch.empty(1, device="cuda"), torch.cuda.CUDAGraph()
        other.capture_begin(capture_error_mode="thread_local")
        scratch.zero_()  # an empty graph gives a warning
        other.capture_end()
        raise


class Replays:
    """Calls a pure function of CUDA tensors, through a graph for the first few shapes that recur."""

    def __init__(self) -> None:
        self._this_thread = threading.local()
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, list[Tensor], Any]] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Replays, ()

    def __call__(self, function: Callable[..., _Result], tensors: Sequence[Tensor]) -> _Result:
        """`function` must be the same at every call. The next call may overwrite the results."""
        key = tuple([(tensor.shape, tensor.dtype) for tensor in tensors])
        if key not in self._graphs:
            seen: dict[Hashable, int] = vars(self._this_thread).setdefault("calls", {})
            calls = remember(seen, key, seen.get(key, 0) + 1, _MOST_SHAPES)
            if calls <= _CALLS_BEFORE_CAPTURE or len(self._graphs) >= _MOST_GRAPHS or not can_capture():
                return function(*tensors)
            inputs = [tensor.clone(memory_format=torch.contiguous_format) for tensor in tensors]
            with torch.cuda.device(tensors[0].device):
                graph, results = captured(lambda: function(*inputs), torch.cuda.Stream())
            self._graphs[key] = graph, inputs, results
        graph, inputs, results = self._graphs[key]
        torch._foreach_copy_(inputs, list(tensors))
        graph.replay()
        return results
