"""Plain NumPy programs: recorded afresh at every call, under `jit`, and in the peers."""

import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .common import Call, _GPUBenchmark, finish, peer_module, require_gpu, staged
from .programs import PROGRAMS, Library


def _assign(a: Any, key: Any, value: Any) -> Any:
    a[key] = value
    return a


def _astype(x: Any, like: Any) -> Any:
    return x.astype(like.dtype)


def _autograd(f: Callable[[Any], Any], inputs: Any) -> Any:
    inputs = [x.detach().requires_grad_() for x in inputs]
    value, aux = f(inputs)
    return list(torch.autograd.grad(value, inputs)), aux.detach()


def library(implementation: str) -> Library:
    if implementation in ("eager", "compile"):
        # Only torch.func lets torch.compile take in both passes and the update as one graph.
        grad = _autograd if implementation == "eager" else lambda f, x: torch.func.grad(f, has_aux=True)(x)
        return Library(torch, grad, _assign, lambda x, like: x.to(like.dtype))
    module = peer_module(implementation.removesuffix(" jit"))
    if implementation == "jax":
        module.config.update("jax_enable_x64", True)
        module.config.update("jax_default_matmul_precision", "highest")  # no TF32, like the others
        xp, assign = module.numpy, lambda a, key, value: a.at[key].set(value)
    else:
        xp, assign = module, _assign
    return Library(xp, lambda f, x: module.grad(f, has_aux=True)(x), assign, _astype)


def placed(inputs: Any, place: Callable[[np.ndarray], Any]) -> list[Any]:
    return [placed(x, place) if isinstance(x, list) else place(x) for x in inputs]


@functools.lru_cache(maxsize=1)
def _inputs(name: str) -> tuple[Any, ...]:
    return PROGRAMS[name].inputs(np.random.default_rng(0), 1)


class Programs(_GPUBenchmark):
    params = [list(PROGRAMS), ["frontend", "frontend jit", "eager", "cupy", "compile", "jax"]]
    param_names = ["program", "implementation"]
    timeout = 300

    def prepare(self, name: str, implementation: str) -> Call:
        program = PROGRAMS[name]
        if implementation == "cupy" and program.differentiates:
            raise NotImplementedError("CuPy has no gradients")
        lib = library(implementation)
        xp, function = lib.xp, functools.partial(program.function, lib)
        inputs = placed(_inputs(name), lambda x: torch.from_numpy(x).cuda() if xp is torch else xp.asarray(x))
        if implementation == "frontend":
            return lambda: xp.compute(function(*inputs))
        if implementation == "frontend jit":
            return functools.partial(xp.jit(function), *inputs)
        function = staged(implementation, function, donate_argnums=tuple(range(program.updates)))
        if implementation != "jax":
            return functools.partial(function, *inputs)

        def call() -> Any:
            result = function(*inputs)
            if program.updates:
                inputs[: program.updates] = result[: program.updates]
            while isinstance(result, tuple | list):
                result = result[0]
            return result

        return call


def cache_variables(folder: str) -> dict[str, str]:
    return {f"{name}_CACHE_DIR": f"{folder}/{name}" for name in ("TRITONOPS", "TRITON", "TORCHINDUCTOR")}


def first_call_seconds(name: str, implementation: str, folder: str) -> float:
    """In a new process, whose compilers keep their files in `folder`. The inputs are on the GPU already."""
    command = [sys.executable, "-m", __spec__.name, name, implementation]
    environment = os.environ | cache_variables(folder)
    root = Path(__file__).parent.parent
    return float(subprocess.check_output(command, env=environment, cwd=root, timeout=Programs.timeout))


class FirstCall:
    params = [list(PROGRAMS), ["empty", "filled"]]
    param_names = ["program", "cache"]
    timeout = Programs.timeout

    def setup(self, name: str, cache: str) -> None:
        require_gpu()

    def track_seconds(self, name: str, cache: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            return [first_call_seconds(name, "frontend", folder) for _ in range(1 + (cache == "filled"))][-1]

    track_seconds.unit = "seconds"


if __name__ == "__main__":
    first = Programs().prepare(*sys.argv[1:])
    finish(None)
    start = time.perf_counter()
    finish(first())
    print(time.perf_counter() - start)
