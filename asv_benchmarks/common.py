"""Give one workload to each library.

The suite also measures older commits, so a function that those may lack is imported with `require`.
"""

import os
from collections.abc import Callable
from typing import Any

import numpy
import torch

import frontend as fnp
from frontend.benchmark import require

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the card with torch

Call = Callable[[], Any]
OURS = ("tritonops", "frontend")
PEERS = ("eager", "compile", "jax", "cupy")
VISIBLE_RATE = 0.25  # for updates in place: large enough that skipping the update fails the check


class Recorded:
    """For benchmarks of recording, launches or kernels, which NumPy must not stand in for on small arrays."""

    def setup(self, *params: Any) -> None:
        """asv calls this in the benchmark's own process."""
        fnp.config.set(host_limit=0)


def is_quick() -> bool:
    return os.environ.get("FRONTEND_BENCHMARK_QUICK") == "1"


def our_op(implementation: str, name: str) -> Any:
    module = {"frontend": "frontend.nn", "reference": "tritonops.reference"}.get(implementation, "tritonops")
    return require(f"{module}.{name}")


def shape_name(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def handed_to(implementation: str, *tensors: torch.Tensor) -> list[Any]:
    """The tensors as that library's arrays."""
    torch.cuda.synchronize()
    if implementation == "jax":
        return [require("jax.numpy").from_dlpack(tensor).copy() for tensor in tensors]
    if implementation == "cupy":
        return [require("cupy").from_dlpack(tensor) for tensor in tensors]
    return [_our_copy(tensor) if implementation == "frontend" else tensor for tensor in tensors]


def _our_copy(tensor: torch.Tensor) -> Any:
    """A row-major copy, made on the device by a primitive: a trip through the host takes seconds."""
    dtype = fnp.bfloat16 if tensor.dtype == torch.bfloat16 else str(tensor.dtype).removeprefix("torch.")
    spec = fnp.ArraySpec(tuple(tensor.shape), numpy.dtype(dtype))
    waiting = [tensor]  # emptied, or the primitive would keep it
    copy = fnp.primitive(
        "handed_over",
        type_rule=lambda like: spec,
        gpu=lambda like: waiting.pop().clone(memory_format=torch.contiguous_format),
        reference=None,
    )
    return fnp.compute(copy(fnp.zeros(1, fnp.float32, device="cuda")))


def staged(implementation: str, function: Callable[..., Any], **jit_options: object) -> Callable[..., Any]:
    if implementation == "compile":
        torch.compiler.reset()  # or it stops compiling after a few shapes
        return torch.compile(function, dynamic=False)
    return require("jax").jit(function, **jit_options) if implementation == "jax" else function


def updating(implementation: str, function: Callable[..., Any], first: Any, *rest: Any) -> Call:
    """A call that replaces the first argument by the function's result, which JAX may write over it."""
    function = staged(implementation, function, donate_argnums=0)

    def call() -> Any:
        nonlocal first
        first = function(first, *rest)
        return first

    return call


def forward_and_backward(
    implementation: str,
    function: Callable[..., Any],
    inputs: list[torch.Tensor],
    upstream: list[torch.Tensor],
) -> Call:
    """A call that gives the results of `function`, which are a tuple, and the gradients for its inputs."""
    inputs, cotangents = handed_to(implementation, *inputs), tuple(handed_to(implementation, *upstream))
    if implementation in ("jax", "frontend"):
        vjp = require(f"{implementation}.vjp")

        def both(inputs: list[Any], cotangents: tuple[Any, ...]) -> Any:
            results, pull_back = vjp(function, *inputs)
            return results, pull_back(cotangents)

        if implementation == "frontend":
            return lambda: fnp.compute(both(inputs, cotangents))
        compiled = staged("jax", both)
        return lambda: compiled(inputs, cotangents)
    function, inputs = staged(implementation, function), [x.detach().requires_grad_() for x in inputs]

    def call() -> Any:
        results = function(*inputs)
        return results, torch.autograd.grad(results, inputs, cotangents)

    return call
