"""Single calls on large arrays, draws and transfers, beside CuPy."""

import gc
from typing import Any

import numpy
import torch

import frontend as fnp
from frontend.benchmark import Benchmark, require

from . import large_calls
from .common import Call, handed_to

_SIDE = large_calls.FULL_SIDE


def _named(calls: list[str]) -> dict[str, tuple[str]]:
    return {large_calls.name_of(call): (call,) for call in calls}


def _finished(implementation: str, call: Call) -> Call:
    return (lambda: fnp.compute(call())) if implementation == "frontend" else call


class Sweep(Benchmark):
    workloads = _named(large_calls.SWEEP)
    implementations, peers, timeout = ["frontend"], ["cupy"], 3600

    def setup(self, *params: Any) -> None:
        gc.freeze()  # or the collection before each call would walk all that was imported

    def prepare(self, implementation: str, call: str) -> Call:
        tensors = large_calls.inputs_of(call, _SIDE, "cuda")
        inputs = dict(zip(tensors, handed_to(implementation, *tensors.values())))
        function = large_calls.as_function(call, require(implementation), _SIDE, inputs)
        if implementation == "cupy":
            try:
                function()
            except (AttributeError, TypeError) as error:
                raise NotImplementedError("CuPy lacks the function, or this form of it") from error
        return _finished(implementation, function)

    def compared(self, implementation: str, result: Any, call: str) -> Any:
        return NotImplemented if call.startswith("?") else result


# asv starts a process for each number, which for so many calls would take longer than measuring them.
Sweep.track_launches = Sweep.track_device_time = Sweep.track_peak_memory = Sweep.track_compiles = None


class TinyMatrices(Sweep):
    workloads = _named(large_calls.TINY)

    def moved_bytes(self, call: str) -> float:
        inputs = large_calls.inputs_of(call, _SIDE, "meta")
        return sum(
            x.nbytes for x in (*inputs.values(), large_calls.as_function(call, torch, _SIDE, inputs)())
        )


class Draws(Benchmark):
    """CuPy draws different numbers, so ours are compared only with NumPy's."""

    workloads = {
        f"{stream}.{method}": (stream, method)
        for stream, methods in {
            "default_rng()": ["random(N)", "standard_normal(N)", "integers(0, 1000, N)", "exponential(2, N)"],
            "random": ["rand(N)", "normal(0, 1, N)", "randint(0, 1000, N)"],
        }.items()
        for method in methods
    }
    implementations, peers, reference = ["frontend"], ["cupy", "numpy"], "numpy"

    def prepare(self, implementation: str, stream: str, method: str) -> Call:
        random = require(implementation).random
        rng = random.RandomState(0) if stream == "random" else random.default_rng(0)
        return _finished(implementation, eval(f"lambda: rng.{method}", {"rng": rng, "N": _SIDE**2}))

    def compared(self, implementation: str, result: Any, *workload: str) -> Any:
        return NotImplemented if implementation == "cupy" else result


class Transfers(Benchmark):
    """Of 2**24 float64. "pinned" is torch's copy to or from page-locked memory: the time of the bus alone."""

    workloads = {"numpy.asarray(d)": (False,), "asarray(h)": (True,)}
    implementations, peers = ["frontend"], ["cupy", "pinned"]

    def prepare(self, implementation: str, uploads: bool) -> Call:
        on_host = numpy.random.random(_SIDE**2)
        if implementation == "pinned":
            ends = [torch.from_numpy(on_host).pin_memory(), torch.from_numpy(on_host).cuda()]
            return lambda: ends[uploads].copy_(ends[not uploads])
        xp = require(implementation)
        if uploads:
            return lambda: xp.asarray(on_host)
        on_card = xp.asarray(on_host)
        return on_card.get if implementation == "cupy" else lambda: numpy.asarray(on_card)
