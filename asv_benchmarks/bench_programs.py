"""Plain NumPy programs: recorded afresh at every call, under `jit`, and in the peers."""

import functools
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch

from frontend.benchmark import Benchmark, require

from .common import PEERS, Call, Recorded, staged
from .programs import APPLICATIONS, PATTERNS, PROGRAMS, Library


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
    module = require("frontend" if implementation == "jit" else implementation)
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


class Applications(Benchmark):
    workloads = {name: [name] for name in APPLICATIONS}
    implementations, peers = ["frontend", "jit"], PEERS

    def tolerance(self, implementation: str, name: str) -> float | None:
        return PROGRAMS[name].tolerance

    def prepare(self, implementation: str, name: str) -> Call:
        program = PROGRAMS[name]
        if implementation == "cupy" and program.differentiates:
            raise NotImplementedError("CuPy has no gradients")
        lib = library(implementation)
        xp, function = lib.xp, functools.partial(program.function, lib)
        inputs = placed(_inputs(name), lambda x: torch.from_numpy(x).cuda() if xp is torch else xp.asarray(x))
        if implementation == "frontend":
            return lambda: xp.compute(function(*inputs))
        if implementation == "jit":
            return functools.partial(require("frontend.jit")(function), *inputs)
        function = staged(implementation, function, donate_argnums=tuple(range(program.updates)))
        if implementation != "jax":
            return functools.partial(function, *inputs)

        def call() -> Any:
            result = function(*inputs)
            if program.updates:
                inputs[: program.updates] = result[: program.updates]
            return result

        return call


class Patterns(Recorded, Applications):
    workloads = {name: [name] for name in PATTERNS}


def _first_calls(name: str) -> dict[str, float]:
    """Each in a new process, with the inputs already on the GPU."""
    script = f"from {__name__} import _print_first_call as run; run({name!r})"
    search = [str(Path(__file__).parent.parent)]  # last, as the commit under test may be on the path
    command = [sys.executable, "-P", "-c", f"import sys; sys.path += {search}; {script}"]
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {f"{x}_CACHE_DIR": f"{folder}/{x}" for x in ("TRITONOPS", "TRITON")}
        environment["FRONTEND_HOST_LIMIT"] = "0"
        return {
            cache: float(subprocess.check_output(command, env=environment)) for cache in FirstCall.params[1]
        }


def _print_first_call(name: str) -> None:
    call = Patterns().prepare("frontend", name)
    torch.cuda.synchronize()
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    print(time.perf_counter() - start)


class FirstCall:
    params = [list(PATTERNS), ["empty cache", "filled cache"]]
    param_names = ["workload", "implementation"]
    version, timeout = "1", 300

    def setup_cache(self) -> dict[str, dict[str, float]]:
        names = list(PATTERNS) if torch.cuda.is_available() else []
        with ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) // 2, 1)) as pool:
            return dict(zip(names, pool.map(_first_calls, names)))

    def track_time(self, seconds: dict[str, dict[str, float]], name: str, cache: str) -> float:
        return seconds[name][cache] if seconds else math.nan

    track_time.unit = "seconds"
