"""`scan` with its gradient: the time of a small step, and the time and memory of a wide recurrent layer."""

import torch

import frontend as fnp

from .common import Call, _GPUBenchmark, handed_to, microseconds


def _random(implementation: str, *shapes: tuple[int, ...]) -> list:
    """Scaled so that a product with one keeps a state from growing."""
    tensors = (torch.randn(shape, device="cuda") * 0.9 / shape[-2] ** 0.5 for shape in shapes)
    return handed_to(implementation, *tensors)


class SmallSteps(_GPUBenchmark):
    """`h = tanh(x[t] + h @ W)`, for 16 examples of 64 units."""

    params = ([1000, 10000], ["frontend", "eager"])
    param_names = ["steps", "implementation"]

    def prepare(self, steps: int, implementation: str) -> Call:
        xs, start, W = _random(implementation, (steps, 16, 64), (16, 64), (64, 64))
        if implementation == "frontend":
            both = fnp.value_and_grad(
                lambda xs, W: (fnp.scan(lambda x, h: fnp.tanh(x + h @ W), xs, start) ** 2).sum(), (0, 1)
            )
            return lambda: fnp.compute(both(xs, W))

        def call() -> object:
            states = [start]
            for x in xs.unbind():
                states.append(torch.tanh(x + states[-1] @ W))
            return torch.autograd.grad((torch.stack(states[1:]) ** 2).sum(), (xs, W))

        xs.requires_grad_(), W.requires_grad_()
        return call

    def track_time_a_step(self, steps: int, implementation: str) -> float:
        return microseconds(self.call, rounds=3) / steps

    track_time_a_step.unit = "microseconds"


class WideLayer(_GPUBenchmark):
    """`h = x[t] @ U + h @ V` and the squared error of `h @ W`: batch 2, 100 in and out, 4000 units."""

    params = ([200, 2000], ["frontend"])
    param_names = ["steps", "implementation"]

    def prepare(self, steps: int, implementation: str) -> Call:
        xs, targets, *weights = _random(
            implementation, (steps, 2, 100), (steps, 2, 100), (100, 4000), (4000, 4000), (4000, 100)
        )

        def loss(weights: list) -> object:
            def step(x: object, h: object, U: object, V: object, W: object) -> tuple:
                h = x @ U + h @ V
                return h, h @ W

            _, outputs = fnp.scan(step, xs, [fnp.zeros((2, 4000), fnp.float32), None], weights)
            return ((outputs - targets) ** 2).sum()

        return lambda: fnp.compute(fnp.value_and_grad(loss)(weights))

    def track_peak_memory(self, steps: int, implementation: str) -> int:
        """All that torch has allocated, with the weights, their gradients and cuBLAS's workspaces."""
        self.result = None
        torch.cuda.reset_peak_memory_stats()
        self.call()
        return torch.cuda.max_memory_allocated()

    track_peak_memory.unit = "bytes"
