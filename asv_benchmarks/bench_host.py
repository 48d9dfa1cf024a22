"""What the front end costs the host: starting, recording ops, flushing a cached plan, and `cpu`."""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import numpy
import torch

import frontend as fnp
from frontend.benchmark import Benchmark, require

from .common import Call, Recorded

CALLS = 1000


def _add(a: Any, b: Any) -> None:
    for _ in range(CALLS):
        a + b


def _slice(a: Any, b: Any) -> None:
    for _ in range(CALLS):
        a[1:-1]


def _assign(a: Any, b: Any) -> None:
    for _ in range(CALLS // 25):
        c = a.copy()  # a longer chain of writes might be flushed
        for i in range(25):
            c[i] = 0.5


class RecordedOps(Recorded, Benchmark):
    """A thousand ops on 100 elements, which are recorded and dropped. The peer always computes `a + b`."""

    workloads = {"record a + b": [_add], "record a[1:-1]": [_slice], "record a[i] = v": [_assign]}
    implementations, peers, needs_gpu = ["frontend"], ["numpy"], False

    def compared(self, implementation: str, result: Any, f: Callable[..., None]) -> Any:
        return NotImplemented  # nothing runs, so there are no values

    def prepare(self, implementation: str, f: Callable[..., None]) -> Call:
        values = numpy.random.random((2, 100))
        if implementation == "numpy":
            return functools.partial(_add, *values)
        return functools.partial(f, *map(fnp.array, values))


class RepeatedFlush(Recorded, Benchmark):
    """A thousand sums of 100 elements, each started by itself."""

    workloads = {"compute(a + b)": []}
    implementations, peers, reference, needs_gpu = ["frontend"], ["cupy"], "numpy", False

    def prepare(self, implementation: str) -> Call:
        if implementation == "cupy" and not torch.cuda.is_available():
            raise NotImplementedError("there is no GPU")
        a, b = map(require(implementation).array, numpy.random.random((2, 100)))

        def ours() -> Any:
            for _ in range(CALLS):
                c = fnp.compute(a + b)
            return c

        def eager() -> Any:
            for _ in range(CALLS):
                c = a + b
            return c

        return ours if implementation == "frontend" else eager


def _twenty_ops(xp: Any, a: Any, b: Any) -> Any:
    for _ in range(5):
        a = (a * 1.01 + b) * 0.5 - b
    return a


_ON_THE_HOST: dict[str, Callable[..., Any]] = {
    "a + b": lambda xp, a, b: a + b,
    "exp": lambda xp, a, b: xp.exp(a),
    "where": lambda xp, a, b: xp.where(a > b, a, 0),
    "clip": lambda xp, a, b: xp.clip(a, 0, 1),
    "astype": lambda xp, a, b: a.astype("float32"),
    "a[a > b]": lambda xp, a, b: a[a > b],
    "(a > b).sum()": lambda xp, a, b: (a > b).sum(),
    "a.T + b": lambda xp, a, b: a.T + b,
    "sum": lambda xp, a, b: a.sum(),
    "sum, axis 0": lambda xp, a, b: a.sum(0),
    "max, axis 1": lambda xp, a, b: a.max(1),
    "argmax": lambda xp, a, b: a.argmax(),
    "var": lambda xp, a, b: a.var(1),
    "cumsum": lambda xp, a, b: a.cumsum(1),
    "a @ x": lambda xp, a, b: a @ b[0],
    "a @ b": lambda xp, a, b: a @ b,
    "concatenate": lambda xp, a, b: xp.concatenate([a, b]),
    "20 ops on 10^7 elements": _twenty_ops,
}


class OnTheHost(Recorded, Benchmark):
    """A million float64 elements, unless the name says otherwise."""

    workloads = {name: [f] for name, f in _ON_THE_HOST.items()}
    implementations, peers, needs_gpu = ["frontend"], ["numpy"], False

    def prepare(self, implementation: str, f: Callable[..., Any]) -> Call:
        values = numpy.random.default_rng(0).standard_normal((2, 10**4 if f is _twenty_ops else 1000, 1000))
        if implementation == "numpy":
            return functools.partial(f, numpy, *map(numpy.copy, values))
        a, b = (fnp.array(x, device="cpu") for x in values)
        return lambda: fnp.compute(f(fnp, a, b))


def _new_process(script: str) -> Callable[[], float]:
    """A call that returns what the script prints. The first caches bytecode, as an installation would."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    folder = tempfile.TemporaryDirectory()  # removed when `call` is collected

    def call() -> float:
        command = [sys.executable, "-P", "-X", f"pycache_prefix={folder.name}", "-c", script]
        return float(subprocess.check_output(command, env=environment))

    return call


class Import:
    params, param_names, version = [["import frontend"], ["frontend"]], ["workload", "implementation"], "1"

    def track_time(self, workload: str, implementation: str) -> float:
        """With NumPy already imported."""
        seconds = _new_process(
            "import time, numpy; t = time.perf_counter(); import frontend; print(time.perf_counter() - t)"
        )
        return statistics.median(seconds() for _ in range(5))

    track_time.unit = "seconds"


class StartUp(Benchmark):
    workloads = {"a process that prints a small sum": []}
    implementations, peers, needs_gpu = ["frontend"], ["numpy"], False

    def prepare(self, implementation: str) -> Call:
        return _new_process(f"import {implementation} as np; print(np.arange(100.0).sum())")
