"""What the GPU benchmarks share: skipping, warm-up, synchronisation and the memory floor."""

import functools
import importlib
import os
import statistics
import time
from collections.abc import Callable, Collection
from typing import Any

import torch

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the card with torch

Call = Callable[[], Any]


def peer_module(name: str) -> Any:
    """An optional library. asv reads NotImplementedError as "skip"."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise NotImplementedError(f"{name} is not installed") from error


def handed_to(implementation: str, *tensors: torch.Tensor) -> list[Any]:
    """The tensors as that library's arrays."""
    torch.cuda.synchronize()
    if implementation == "jax":
        return [peer_module("jax.numpy").from_dlpack(tensor).copy() for tensor in tensors]
    if implementation == "cupy":
        return [peer_module("cupy").from_dlpack(tensor) for tensor in tensors]
    if implementation == "frontend":
        return [peer_module("frontend").array(tensor.cpu().numpy(), device="cuda") for tensor in tensors]
    return list(tensors)


def random_array(shape: tuple[int, ...], scale: float = 1.0) -> Any:
    """A frontend array of normal float32 values, drawn on the GPU: the host would take many seconds."""
    fnp = peer_module("frontend")
    draw = fnp.primitive(
        "randn",
        type_rule=lambda like: fnp.ArraySpec(shape, like.dtype),
        gpu=lambda like: like.new_empty(shape).normal_(std=scale),
        reference=None,
    )
    return fnp.compute(draw(fnp.zeros(1, fnp.float32, device="cuda")))


def staged(implementation: str, function: Callable[..., Any], **jit_options: object) -> Callable[..., Any]:
    if implementation == "compile":
        torch.compiler.reset()  # or it stops compiling after a few shapes
        return torch.compile(function, dynamic=False)
    return peer_module("jax").jit(function, **jit_options) if implementation == "jax" else function


def forward_and_backward(
    implementation: str,
    function: Callable[..., Any],
    inputs: list[torch.Tensor],
    upstream: list[torch.Tensor],
) -> Call:
    """A call that gives the results of `function`, which are a tuple, and the gradients for its inputs."""
    inputs, upstream = handed_to(implementation, *inputs), tuple(handed_to(implementation, *upstream))
    if implementation in ("jax", "frontend"):
        library = peer_module(implementation)

        def both(inputs: list[Any], upstream: tuple[Any, ...]) -> Any:
            results, pull_back = library.vjp(function, *inputs)
            return results, pull_back(upstream)

        if implementation == "frontend":
            return lambda: library.compute(both(inputs, upstream))
        compiled = library.jit(both)
        return lambda: compiled(inputs, upstream)[1][0]
    function, inputs = staged(implementation, function), [x.detach().requires_grad_() for x in inputs]
    return lambda: torch.autograd.grad(function(*inputs), inputs, upstream)


def require_gpu() -> None:
    if not torch.cuda.is_available():
        raise NotImplementedError("there is no GPU")


def finish(result: Any) -> None:
    if hasattr(result, "block_until_ready"):  # JAX queues work from a thread of its own
        result.block_until_ready()
    torch.cuda.synchronize()


def microseconds(call: Call, rounds: int = 5, seconds_a_round: float = 0.04) -> float:
    """The median over rounds of back-to-back calls that end in one synchronisation. Host time counts."""

    def timed(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            result = call()
        finish(result)
        return (time.perf_counter() - start) / calls

    timed(1)
    calls = max(1, round(seconds_a_round / timed(2)))
    return 1e6 * statistics.median(timed(calls) for _ in range(rounds))


def microseconds_in_turns(calls: Collection[Call], turns: int = 5) -> list[float]:
    """For calls whose pace the host sets, as its speed wanders."""
    times = [[microseconds(call, rounds=1) for call in calls] for _ in range(turns)]
    return [statistics.median(column) for column in zip(*times)]


@functools.cache
def copy_bandwidth() -> float:
    """Bytes read and written in a microsecond by a large copy. A workload's floor is its bytes over this."""
    source = torch.randn(2**28, device="cuda")
    target = torch.empty_like(source)
    return 2 * source.nbytes / microseconds(lambda: target.copy_(source))


class _GPUBenchmark:
    """A subclass gives `params`, the implementation last, and `prepare`, which returns the call to time."""

    timeout = 180  # torch.compile is slow to start
    rounds, repeat = 1, 5

    def prepare(self, *params: Any) -> Call:
        raise NotImplementedError

    def setup(self, *params: Any) -> None:
        require_gpu()
        self.call = self.prepare(*params)
        self.result = self.call()

    def timer(self) -> float:
        finish(self.result)
        return time.perf_counter()

    def time_call(self, *params: Any) -> None:
        self.result = self.call()
