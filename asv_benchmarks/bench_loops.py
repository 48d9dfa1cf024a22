"""`scan` with its gradient: the time of a small step, and the time and memory of a wide recurrent layer."""

from typing import Any

import torch

import frontend as fnp
from frontend.benchmark import Benchmark, require

from .common import Call, Recorded, handed_to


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
