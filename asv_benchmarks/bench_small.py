"""Python's loops over tiny arrays and single elements, with the default settings on each device."""

import functools
import types
from collections.abc import Callable
from typing import Any

import numpy
import torch

import frontend as fnp
from frontend.benchmark import Benchmark, require

from .common import Call, is_quick
from .small_programs import SMALL, lorenz

DEVICES = ["cuda", "cpu"]
PLACES = [1 + n % 99 for n in range(1000)]


def _on(implementation: str, f: Callable[..., Any], *inputs: numpy.ndarray) -> Call:
    """A call of `f(xp, *inputs)`, on one of our devices or in a peer, that reads the result."""
    if implementation in ("cuda", "cupy") and not torch.cuda.is_available():
        raise NotImplementedError("there is no GPU")
    if implementation not in DEVICES:
        xp = require(implementation)
        theirs = [xp.array(x) for x in inputs]
        return lambda: numpy.asarray(f(xp, *theirs))
    ours = [fnp.array(x, device=implementation) for x in inputs]

    def call() -> numpy.ndarray:
        with fnp.config(device=implementation):
            return numpy.asarray(f(fnp, *ours))

    return call


class SmallPrograms(Benchmark):
    workloads = {program.__name__: [program] for program in SMALL}
    implementations, peers, needs_gpu = DEVICES, ["numpy"], False

    def prepare(self, implementation: str, program: Callable[..., Any]) -> Call:
        small = is_quick()
        return _on(implementation, lambda xp: program(xp, small))


class SmallGradient(Benchmark):
    """Of the sum of the whole path, for its start. The peer is torch on the CPU."""

    workloads = {"gradient of lorenz": []}
    implementations, peers, needs_gpu = DEVICES, ["eager"], False

    def prepare(self, implementation: str) -> Call:
        small = is_quick()
        if implementation in DEVICES:
            gradient = fnp.grad(lambda start: lorenz(fnp, small, start).sum())
            return _on(implementation, lambda xp, start: gradient(start), numpy.ones(3))
        xp, start = types.SimpleNamespace(array=torch.stack), torch.ones(3).double().requires_grad_()
        return lambda: torch.autograd.grad(lorenz(xp, small, start).sum(), start)


# Each is a statement in a loop of its own, as a call to a function would take longer than most of them.
_STATEMENTS = {
    "a + b, small": "c = a + b",
    "a[1:] + b[:-1]": "c = a[1:] + b[:-1]",
    "a[i]": "c = a[i]",
    "a[i] = v": "c[i] = 0.5",
    "float(a[i])": "c = float(a[i])",
    "a.sum()": "c = a.sum()",
    "c[i] = c[i-1] * .5 + a[i]": "c[i] = c[i - 1] * 0.5 + a[i]",
}


class SmallOps(Benchmark):
    """A thousand of each, on 100 elements."""

    workloads = {name: [statement] for name, statement in _STATEMENTS.items()}
    implementations, peers, needs_gpu = DEVICES, ["numpy"], False

    def prepare(self, implementation: str, statement: str) -> Call:
        names: dict[str, Any] = {"places": PLACES[:10] if is_quick() else PLACES}
        exec(f"def loop(xp, a, b, c):\n    for i in places:\n        {statement}\n    return c", names)
        return _on(implementation, names["loop"], *numpy.random.random((3, 100)))


def _updates(xp: Any, start: Any) -> float:
    m, n = start * 2, len(start)
    for k in range(100 if is_quick() else 10**5):
        m[k % n, 7 * k // n % n] += 1.0
    return float(m.sum())


def _alternation(xp: Any, start: Any) -> float:
    m = start * 2
    for k in range(3 if is_quick() else 100):
        m[k, k] = float(m[k, k + 1]) + 1
        m *= 0.99
    return float(m.sum())


class Elements(Benchmark):
    """Of a 3000x3000 matrix that the device has computed."""

    workloads = {"10^5 element updates": [_updates], "an element, then the whole, 100 times": [_alternation]}
    implementations, peers, needs_gpu = DEVICES, ["numpy", "cupy"], False

    def prepare(self, implementation: str, f: Callable[[Any, Any], float]) -> Call:
        if implementation == "cupy" and f is _updates:
            raise NotImplementedError("a launch for each element takes seconds")
        return _on(implementation, f, numpy.random.random((300, 300) if is_quick() else (3000, 3000)))


def _cube_roots(xp: Any, b: Any, reads: bool) -> Any:
    x = b + 1
    for _ in range(3 if is_quick() else 100):
        step = (x * x * x - b) / (3 * x * x)
        x = x - step
        if reads and float(abs(step).max()) > 10:
            raise ArithmeticError("Newton's method diverges")
    return x


class HostLimit(Benchmark):
    """A hundred Newton steps on `cuda`, with `host_limit` above the arrays' size and below it."""

    workloads = {
        f"{size} KB, {'a read at each step' if reads else 'one read'}": [1024 * size, reads]
        for reads in (True, False)
        for size in (16, 64, 256, 1024)
    }
    implementations, peers, reference = ["host", "device"], [], "numpy"

    def prepare(self, implementation: str, nbytes: int, reads: bool) -> Call:
        f, b = functools.partial(_cube_roots, reads=reads), 1 + numpy.random.random(nbytes // 8)
        if implementation == "numpy":
            return _on(implementation, f, b)
        limited = functools.partial(fnp.config, host_limit=nbytes if implementation == "host" else nbytes - 1)
        with limited():
            solve = _on("cuda", f, b)

        def call() -> numpy.ndarray:
            with limited():
                return solve()

        return call
