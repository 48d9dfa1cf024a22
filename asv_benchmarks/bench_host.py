"""What the front end costs the host: its import, recording ops, flushing a cached plan, and `cpu`."""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import numpy

import frontend as fnp
from frontend.benchmark import Benchmark, require

from .common import Call

STEPS = 25  # of four ops each


def _chain(x: Any, tanh: Any = fnp.tanh) -> Any:
    for _ in range(STEPS):
        x = tanh(x * 1.01 + 0.5) - x
    return x


class _Bare:
    """The least that a lazy array does: a node with a remembered type and its caller's place."""

    __slots__ = ("args", "op", "position", "type")
    types: dict[Any, Any] = {}

    def __init__(self, op: str, *args: Any) -> None:
        frame = sys._getframe(2)
        self.op, self.args, self.position = op, args, (frame.f_code, frame.f_lasti)
        self.type = self.types.setdefault((op, args[0].type), "float32") if args else "float32"

    def __mul__(self, other: Any) -> "_Bare":
        return _Bare("multiply", self, other)

    def __add__(self, other: Any) -> "_Bare":
        return _Bare("add", self, other)

    def __sub__(self, other: Any) -> "_Bare":
        return _Bare("subtract", self, other)

    def tanh(self) -> "_Bare":
        return _Bare("tanh", self)

    def plan(self) -> Any:
        """The least that a flush does: a walk that makes a key, and a look-up."""
        nodes, places, key = [self], {self: 0}, []
        for node in nodes:
            key.append(node.op)
            for arg in node.args:
                if isinstance(arg, _Bare):
                    if arg not in places:
                        places[arg] = len(nodes)
                        nodes.append(arg)
                    key.append(places[arg])
        return self.types.setdefault(tuple(key), "plan")


class Recording(Benchmark):
    """Recording and a cached flush, with the steps left out. The peer always records 100 ops."""

    workloads = {
        "1 op": [lambda x: x + 1],
        "100 ops": [_chain],
        "100 ops and their gradient": [fnp.grad(_chain)],
    }
    implementations, peers, needs_gpu = ["frontend"], ["bare recorder"], False

    def compared(self, implementation: str, result: Any, f: Callable[[Any], Any]) -> Any:
        return NotImplemented  # no step runs, so there are no values

    def prepare(self, implementation: str, f: Callable[[Any], Any]) -> Call:
        if implementation != "frontend":
            leaf = _Bare("input")
            return lambda: _chain(leaf, _Bare.tanh).plan()
        x = fnp.array(numpy.ones(1024, numpy.float32), device="cpu")
        execute, run_steps = (
            require("frontend._runtime.execute"),
            require("frontend._runtime.execute.run_steps"),
        )

        def call() -> None:
            execute.run_steps = _nothing  # mock.patch would take longer than one op
            try:
                fnp.compute(f(x))
            finally:
                execute.run_steps = run_steps

        return call


def _nothing(*args: Any) -> None:
    pass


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


class OnTheHost(Benchmark):
    """A million float64 elements, unless the name says otherwise."""

    workloads = {name: [f] for name, f in _ON_THE_HOST.items()}
    implementations, peers, needs_gpu = ["frontend"], ["numpy"], False

    def prepare(self, implementation: str, f: Callable[..., Any]) -> Call:
        if f is _ON_THE_HOST["cumsum"]:
            require("frontend.cumsum")
        values = numpy.random.default_rng(0).standard_normal((2, 10**4 if f is _twenty_ops else 1000, 1000))
        if implementation == "numpy":
            return functools.partial(f, numpy, *map(numpy.copy, values))
        a, b = (fnp.array(x, device="cpu") for x in values)
        return lambda: fnp.compute(f(fnp, a, b))


class Import:
    params, param_names, version = [["import frontend"], ["frontend"]], ["workload", "implementation"], "1"

    def track_time(self, workload: str, implementation: str) -> float:
        """Beyond NumPy's."""
        script = (
            "import time, numpy; t = time.perf_counter(); import frontend; print(time.perf_counter() - t)"
        )
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        with tempfile.TemporaryDirectory() as folder:  # for the bytecode, which an installed package has
            command = [sys.executable, "-P", "-X", f"pycache_prefix={folder}", "-c", script]
            return statistics.median(
                float(subprocess.check_output(command, env=environment)) for _ in range(5)
            )

    track_time.unit = "seconds"
