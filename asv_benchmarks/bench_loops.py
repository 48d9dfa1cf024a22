"""Loops with their gradients: small steps, a wide recurrent layer, a wave solver, and loops over rows."""

import functools
import itertools
from typing import Any

import torch

import frontend as fnp
from frontend.benchmark import Benchmark, require

from .common import Call, Recorded, handed_to, staged


def _random(implementation: str, *shapes: tuple[int, ...]) -> list[Any]:
    """Scaled so that a product with one keeps a state from growing."""
    tensors = (torch.randn(shape, device="cuda") * 0.9 / shape[-2] ** 0.5 for shape in shapes)
    return handed_to(implementation, *tensors)


class SmallSteps(Recorded, Benchmark):
    """`h = tanh(x[t] + h @ W)`, for 16 examples of 64 units."""

    workloads = {"scan f+b, 1000 small steps": [1000]}
    implementations, peers = ["frontend"], ["eager"]

    def prepare(self, implementation: str, steps: int) -> Call:
        scan = require("frontend.scan")
        xs, start, W = _random(implementation, (steps, 16, 64), (16, 64), (64, 64))
        if implementation == "frontend":
            both = fnp.value_and_grad(
                lambda xs, W: (scan(lambda x, h: fnp.tanh(x + h @ W), xs, start) ** 2).sum(), (0, 1)
            )
            return lambda: fnp.compute(both(xs, W))

        def call() -> object:
            states = [start]
            for x in xs.unbind():
                states.append(torch.tanh(x + states[-1] @ W))
            value = (torch.stack(states[1:]) ** 2).sum()
            return value, torch.autograd.grad(value, (xs, W))

        xs.requires_grad_(), W.requires_grad_()
        return call


class WideLayer(Recorded, Benchmark):
    """`h = x[t] @ U + h @ V` and the squared error of `h @ W`: batch 2, 100 in and out, 4000 units."""

    workloads = {f"scan f+b, {steps} wide steps": [steps] for steps in (200, 2000)}
    implementations, reference = ["frontend"], "eager"

    def prepare(self, implementation: str, steps: int) -> Call:
        scan = require("frontend.scan")
        xs, targets, *weights = _random(
            implementation, (steps, 2, 100), (steps, 2, 100), (100, 4000), (4000, 4000), (4000, 100)
        )
        if implementation == "eager":
            U, V, W = (weight.requires_grad_() for weight in weights)

            def by_a_loop() -> Any:
                states = [xs.new_zeros(2, 4000)]
                for driven in (xs @ U).unbind():
                    states.append(driven + states[-1] @ V)
                value = ((torch.stack(states[1:]) @ W - targets) ** 2).sum()
                return value, torch.autograd.grad(value, weights)

            return by_a_loop

        def loss(weights: list[Any]) -> Any:
            def step(x: Any, h: Any, U: Any, V: Any, W: Any) -> tuple[Any, Any]:
                h = x @ U + h @ V
                return h, h @ W

            _, outputs = scan(step, xs, [fnp.zeros((2, 4000), fnp.float32), None], weights)
            return ((outputs - targets) ** 2).sum()

        return lambda: fnp.compute(fnp.value_and_grad(loss)(weights))


class Waves(Benchmark):
    """The gradient of `examples/fit_waves.py`'s solver for its speed map, with checkpoints."""

    workloads = {"wave gradient, 1024x1024, 1000 steps": [1024, 40, 25]}  # the stretches that ours chooses
    implementations, peers, version = ["frontend", "jit"], ["jax"], "2"

    def prepare(self, implementation: str, size: int, segments: int, length: int) -> Call:
        library = "jax" if implementation == "jax" else "frontend"
        fori_loop, xp = require("frontend.fori_loop"), require("jax.numpy") if library == "jax" else fnp
        places = torch.linspace(0.18 * size, 0.82 * size, 5, device="cuda").int()
        speed, damping, signals, rows, columns = handed_to(
            library,
            1 + 0.01 * torch.rand(size, size, device="cuda"),
            1 - 0.001 * torch.rand(size, size, device="cuda"),
            torch.randn(segments * length, 25, device="cuda"),
            places.repeat_interleave(5),
            places.repeat(5),
        )

        def advanced(before: Any, u: Any, stiffness: Any, damping: Any) -> Any:
            around = xp.pad(u, 1)
            laplacian = around[2:, 1:-1] + around[:-2, 1:-1] + around[1:-1, 2:] + around[1:-1, :-2] - 4 * u
            return damping * (2 * u - damping * before + stiffness * laplacian)

        def ours(speed: Any) -> Any:
            def step(t: Any, state: tuple[Any, ...]) -> tuple[Any, ...]:
                before, u, traces = state
                after = advanced(before, u, stiffness, damping)
                after[rows, columns] += signals[t]
                traces[t] = after[rows, columns]
                return u, after, traces

            stiffness, at_rest = (0.55 * speed) ** 2, fnp.zeros_like(speed)
            start = at_rest, at_rest, fnp.zeros_like(signals)
            return (fori_loop(0, len(signals), step, start, checkpoint=True)[2] ** 2).sum()

        def theirs(speed: Any, damping: Any) -> Any:
            def step(state: tuple[Any, Any], signal: Any) -> Any:
                after = advanced(*state, stiffness, damping).at[rows, columns].add(signal)
                return (state[1], after), after[rows, columns]

            jax, stiffness, at_rest = require("jax"), (0.55 * speed) ** 2, xp.zeros_like(speed)
            segment = jax.checkpoint(lambda state, some: jax.lax.scan(step, state, some), prevent_cse=False)
            _, traces = jax.lax.scan(segment, (at_rest, at_rest), signals.reshape(segments, length, -1))
            return (traces**2).sum()

        if library == "jax":
            compiled = staged("jax", require("jax.value_and_grad")(theirs))
            return lambda: compiled(speed, damping)
        both = fnp.jit(fnp.value_and_grad(ours)) if implementation == "jit" else fnp.value_and_grad(ours)
        return lambda: fnp.compute(both(speed))


class Convergence(Recorded, Benchmark):
    """Jacobi's iteration on 64 by 64 cells, until no cell changes by more than the tolerance."""

    workloads = {"while_loop, small steps": [64, 2e-5]}
    implementations, peers = ["frontend"], ["jax", "eager"]
    reference = "eager"

    def prepare(self, implementation: str, size: int, tolerance: float) -> Call:
        while_loop = require("frontend.while_loop")
        xp = require("jax.numpy") if implementation == "jax" else fnp
        (source,) = handed_to(implementation, torch.rand(size, size, device="cuda") / size**2)

        def step(state: tuple[Any, Any]) -> tuple[Any, Any]:
            u = state[0]
            around = torch.nn.functional.pad(u, [1] * 4) if implementation == "eager" else xp.pad(u, 1)
            after = (around[2:, 1:-1] + around[:-2, 1:-1] + around[1:-1, 2:] + around[1:-1, :-2]) / 4 + source
            return after, abs(after - u).max()

        def by_a_loop() -> Any:
            state = source, source.sum()
            while state[1] > tolerance:
                state = step(state)
            return state[0]

        def solve(source: Any) -> Any:
            loop = require("jax.lax.while_loop") if implementation == "jax" else while_loop
            return loop(lambda state: state[1] > tolerance, step, (source, source.sum()))[0]

        compiled = staged(implementation, solve)
        return by_a_loop if implementation == "eager" else lambda: compiled(source)


class RowLoops(Recorded, Benchmark):
    """The gradient of `A[i] = tanh(A[i - 1] + A[i])`, for each row of 4096 in turn."""

    workloads = {f"gradient of {rows} rows": [rows] for rows in (400, 4000)}
    implementations, reference = ["Python loop", "fori_loop"], "eager"

    def prepare(self, implementation: str, rows: int) -> Call:
        fori_loop = require("frontend.fori_loop")
        (start,) = _random("eager" if implementation == "eager" else "frontend", (rows, 4096))

        def step(i: Any, A: Any) -> Any:
            A[i] = fnp.tanh(A[i - 1] + A[i])
            return A

        def ours(A: Any) -> Any:
            if implementation == "fori_loop":
                return fori_loop(1, rows, step, A).sum()
            return functools.reduce(lambda A, i: step(i, A), range(1, rows), A.copy()).sum()

        def by_a_list() -> Any:
            made = itertools.accumulate(start.requires_grad_().unbind(), lambda x, y: torch.tanh(x + y))
            return torch.autograd.grad(torch.stack([*made]).sum(), start)

        return by_a_list if implementation == "eager" else lambda: fnp.compute(fnp.grad(ours)(start))
