"""One step of SGD on a huge output layer: its loss, the gradient for its input, and its update."""

import itertools

import torch

import frontend as fnp
import tritonops

from .common import Call, _GPUBenchmark, handed_to, microseconds, random_array

OUTPUTS, WIDTH, BATCH, RATE = 793471, 513, 200, 0.01
SIDE = 891  # classes, and outputs in each


def _batches(implementation: str) -> itertools.cycle:
    """Inputs of unit length, and a target for each."""
    inputs = torch.nn.functional.normalize(torch.randn(50, BATCH, WIDTH, device="cuda"), dim=2)
    targets = torch.randint(OUTPUTS, (50, BATCH, 1), device="cuda")
    return itertools.cycle([handed_to(implementation, *batch) for batch in zip(inputs, targets)])


def _dense_step(gradient_for_outputs) -> Call:
    """By hand, as that is faster than autograd: three products, and no gradient as large as W."""
    W, batches = torch.randn(OUTPUTS, WIDTH, device="cuda") / WIDTH**0.5, _batches("eager")

    def call():
        H, targets = next(batches)
        loss, g = gradient_for_outputs(H @ W.T, targets)
        for_H = g @ W
        W.addmm_(g.T, H, alpha=-RATE)
        return loss, for_H

    return call


class HierarchicalSoftmax(_GPUBenchmark):
    """Cross-entropy, against a full softmax in torch."""

    params = (["tritonops", "frontend", "eager"],)
    param_names = ["implementation"]

    def prepare(self, implementation: str) -> Call:
        if implementation == "eager":

            def cross_entropy(logits, targets):
                p = logits.softmax(1)
                chosen = p.gather(1, targets)
                return -chosen.log().sum(), p.scatter_(1, targets, chosen - 1)

            return _dense_step(cross_entropy)

        shapes = (WIDTH, SIDE), (SIDE,), (SIDE, WIDTH, SIDE), (SIDE, SIDE)
        sizes, batches = (BATCH, OUTPUTS, SIDE, SIDE), _batches(implementation)
        if implementation == "tritonops":
            tensors = [torch.randn(shape, device="cuda") / WIDTH**0.5 for shape in shapes]

            def step():
                H, targets = next(batches)
                return tritonops.h_softmax_step_(H, *sizes, *tensors, targets, RATE)

            return step

        weights = [random_array(shape, WIDTH**-0.5) for shape in shapes]

        def loss(weights, H, targets):
            return -fnp.log(fnp.nn.h_softmax(H, *sizes, *weights, targets)).sum()

        both = fnp.value_and_grad(loss, (0, 1))

        def call():
            value, (gradients, for_H) = both(weights, *next(batches))
            for array, g in zip(weights, gradients):
                array -= RATE * g
            return fnp.compute(value, for_H, weights)[:2]

        return call


class Factored(_GPUBenchmark):
    """Squared error to one-hot targets. A call is `steps` steps: for ours, enough to count stabilisation."""

    params = ([10, 100], ["tritonops", "frontend", "eager"])
    param_names = ["stabilize_period", "implementation"]

    def track_time_a_step(self, period: int, implementation: str) -> float:
        return microseconds(self.call) / self.steps

    track_time_a_step.unit = "microseconds"

    def prepare(self, period: int, implementation: str) -> Call:
        self.steps = 1 if implementation == "eager" else 100
        if implementation == "eager":

            def squared_error(outputs, targets):
                errors = outputs.scatter_(1, targets, outputs.gather(1, targets) - 1)
                return torch.linalg.vector_norm(
                    errors
                ) ** 2, errors  # half the gradient: no pass to double it

            step = _dense_step(squared_error)
        else:
            if implementation == "frontend":
                layer = fnp.nn.FactoredLayer(
                    random_array((OUTPUTS, WIDTH), WIDTH**-0.5), stabilize_period=period
                )
            else:
                W = torch.randn(OUTPUTS, WIDTH, device="cuda") / WIDTH**0.5
                layer = tritonops.FactoredLayer(W, stabilize_period=period)
            batches = _batches(implementation)

            def step():
                H, targets = next(batches)
                results = layer.step(H, targets, layer.squared_error(targets), RATE)
                return fnp.compute(results)

        def call():
            for _ in range(self.steps):
                results = step()
            return results

        return call
