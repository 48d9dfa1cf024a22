"""What the front end costs the host: its import, recording ops, flushing a cached plan, and `cpu`."""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import numpy

import frontend as fnp

STEPS = 25  # of four ops each


def _chain(x: Any, tanh: Any = fnp.tanh) -> Any:
    for _ in range(STEPS):
        x = tanh(x * 1.01 + 0.5) - x
    return x


class _OnDevice:
    params = ["cpu", "cuda"]
    param_names = ["device"]

    def setup(self, device: str) -> None:
        try:
            self.x = fnp.array(numpy.linspace(0, 1, 1024, dtype=numpy.float32), device=device)
        except RuntimeError as error:
            raise NotImplementedError(str(error)) from error
        fnp.compute(_chain(self.x), wait=True)
        fnp.compute(self.x + 1, wait=True)


class Recording(_OnDevice):
    def time_100_ops(self, device: str) -> None:
        _chain(self.x)

    def time_100_ops_and_their_gradient(self, device: str) -> None:
        fnp.grad(_chain)(self.x)


class Flushing(_OnDevice):
    def time_record_and_flush_1_op(self, device: str) -> None:
        fnp.compute(self.x + 1)

    def time_record_and_flush_100_ops(self, device: str) -> None:
        fnp.compute(_chain(self.x))

    def track_launches_for_100_ops(self, device: str) -> int:
        fnp.stats(reset=True)
        fnp.compute(_chain(self.x))
        return fnp.stats()["launches"]

    track_launches_for_100_ops.unit = "launches"


def in_turns(calls: Sequence[Callable[[], Any]], number: int = 5) -> list[float]:
    """Median microseconds. The calls take turns, as a host's speed wanders."""
    turns = [
        [timeit.timeit(call, "import gc; gc.enable()", number=number) for call in calls] for _ in range(21)
    ]
    return [1e6 * statistics.median(times) / number for times in zip(*turns)]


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


RECORDED: dict[str, tuple[int, Callable[[Any], Any]]] = {  # the count of ops, and a function
    "1 op": (1, lambda x: x + 1),
    "100 ops": (100, _chain),
    "100 ops and their gradient": (100 + 250, fnp.grad(_chain)),
}


class Budget:
    """Recording and a cached flush, with the steps left out."""

    params = [list(RECORDED)]
    param_names = ["work"]

    def measure(self, name: str) -> list[float]:
        """Its microseconds, and those of one op of a bare recorder."""
        x, leaf, f = fnp.array(numpy.ones(1024, numpy.float32)), _Bare("input"), RECORDED[name][1]
        with mock.patch("frontend.runtime.execute.run_steps", lambda *args: None):
            ours, bare = in_turns([lambda: fnp.compute(f(x)), lambda: _chain(leaf, _Bare.tanh).plan()], 50)
        return [ours, bare / (4 * STEPS)]

    def track_ops_of_a_bare_recorder(self, name: str) -> float:
        ours, unit = self.measure(name)
        return ours / unit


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


class OnTheHost:
    """A million float64 elements, unless the name says otherwise."""

    params = [list(_ON_THE_HOST), ["frontend", "numpy"]]
    param_names = ["work", "implementation"]

    def prepare(self, name: str, implementation: str) -> Callable[[], Any]:
        f = _ON_THE_HOST[name]
        values = numpy.random.default_rng(0).standard_normal((2, 10**4 if f is _twenty_ops else 1000, 1000))
        if implementation == "numpy":
            return functools.partial(f, numpy, *map(numpy.copy, values))
        a, b = (fnp.array(x, device="cpu") for x in values)
        return lambda: fnp.compute(f(fnp, a, b))

    def setup(self, name: str, implementation: str) -> None:
        self.call = self.prepare(name, implementation)

    def time_call(self, name: str, implementation: str) -> None:
        self.call()


class Import:
    def track_seconds_beyond_numpy(self) -> float:
        script = (
            "import time, numpy; t = time.perf_counter(); import frontend; print(time.perf_counter() - t)"
        )
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        with tempfile.TemporaryDirectory() as folder:  # for the bytecode, which an installed package has
            command = [sys.executable, "-X", f"pycache_prefix={folder}", "-c", script]
            return statistics.median(
                float(subprocess.check_output(command, env=environment)) for _ in range(7)
            )

    track_seconds_beyond_numpy.unit = "seconds"
