"""Replay a series of small launches as a CUDA graph: each costs the host more than it costs the device."""

import contextlib
import functools
import gc
import os
import threading
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from _tritonops.caches import remember

_Result = TypeVar("_Result")
_CALLS_BEFORE_CAPTURE = 2  # eager calls also compile the kernels, which a capture cannot do
_MOST_GRAPHS = 4
_MOST_SHAPES = 256

capturing = threading.RLock()  # CUDA refuses to wait for a whole device while any thread captures
# By device and replaying stream: a stream to capture on, and the last graph, which keeps the pool alive.
_shared: dict[tuple[int, int], tuple[torch.cuda.Stream, torch.cuda.CUDAGraph | None]] = {}


@functools.cache
def can_capture() -> bool:
    """Only torch's own caching allocator keeps a graph's memory in place once its tensors are gone."""
    is_caching = os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING", "0") == "0"
    return is_caching and torch.cuda.get_allocator_backend() == "native"


class Graph(Generic[_Result]):
    """The launches of `work`, which do not run until `replay`. Each replay overwrites its `result`.

    This thread must have run the work before: cuBLAS and cuDNN set each thread up at its first call, which
    spoils a capture. With `shares_memory`, the graph replays on the current stream only, and shares a memory
    pool with that stream's other such graphs, so its allocations are valid only until another is replayed.
    What `work` adds to `counts.launches` is added at each replay instead.
    """

    def __init__(
        self, work: Callable[[], _Result], device: torch.device, shares_memory: bool, counts: Any = None
    ) -> None:
        self._counts = counts = counts or types.SimpleNamespace(launches=0)
        self._index, before = device.index, counts.launches
        with capturing, torch.cuda.device(device):
            self._stream = torch._C._cuda_getCurrentRawStream(self._index)
            pools, key = _shared if shares_memory else {}, (self._index, self._stream)
            side, last = pools.get(key) or (torch.cuda.Stream(), None)
            pools[key] = side, None  # a failure spoils the pool
            self._graph, self.result = _captured(work, side, None if last is None else last.pool())
            pools[key] = side, self._graph
        self._launches, counts.launches = counts.launches - before, before

    def is_on_its_stream(self) -> bool:
        return torch._C._cuda_getCurrentRawStream(self._index) == self._stream

    def replay(self) -> None:
        self._counts.launches += self._launches
        self._graph.replay()


def _captured(
    work: Callable[[], _Result], stream: torch.cuda.Stream, pool: Any
) -> tuple[torch.cuda.CUDAGraph, _Result]:
    graph, pool = torch.cuda.CUDAGraph(), pool or torch.cuda.graph_pool_handle()
    # `torch.cuda.graph` would wait for the device and empty the allocator's cache.
    with torch.cuda.stream(stream):
        collects = gc.isenabled()
        try:
            gc.disable()  # freeing another graph would spoil the capture
            graph.capture_begin(pool, capture_error_mode="thread_local")
            result = work()
            _end_capture(graph, pool)
        except BaseException:
            with contextlib.suppress(RuntimeError):  # an error from ending the capture would hide the cause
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
    """Calls a pure function of CUDA tensors, through a `Graph` for the first few shapes that recur.

    A pickled `FactoredLayer` names this class.
    """

    def __init__(self) -> None:
        self._this_thread = threading.local()
        self._graphs: dict[Hashable, tuple[Graph[Any], list[Tensor]]] = {}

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
            graph = Graph(lambda: function(*inputs), tensors[0].device, shares_memory=False)
            self._graphs[key] = graph, inputs
        graph, inputs = self._graphs[key]
        torch._foreach_copy_(inputs, list(tensors))
        graph.replay()
        return graph.result
