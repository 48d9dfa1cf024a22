"""Plain NumPy programs: recorded afresh at every call, under `jit`, and in the peers."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .common import Call, _GPUBenchmark, peer_module, staged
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
