"""One step of SGD on a huge output layer: its loss, the gradient for its input, and its update."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch

import frontend as fnp
from frontend.benchmark import Benchmark

from .common import OURS, Call, Recorded, handed_to, our_op

OUTPUTS, WIDTH, BATCH, RATE = 793471, 513, 200, 0.01
SIDE = 891  # classes, and outputs in each


def _batches(implementation: str) -> Iterator[list[Any]]:
    """Inputs of unit length, and a target for each."""
    inputs = torch.nn.functional.normalize(torch.randn(50, BATCH, WIDTH, device="cuda"), dim=2)
    targets = torch.randint(OUTPUTS, (50, BATCH, 1), device="cuda")
    return itertools.cycle([handed_to(implementation, *batch) for batch in zip(inputs, targets)])


def _weights(implementation: str, *shapes: tuple[int, ...]) -> list[Any]:
    return handed_to(implementation, *(torch.randn(shape, device="cuda") / WIDTH**0.5 for shape in shapes))


def _dense_step(gradient_for_outputs: Callable[[Any, Any], tuple[Any, Any]], rate: float) -> Call:
    """By hand, as that is faster than autograd: three products, and no gradient as large as W."""
    (W,), batches = _weights("eager", (OUTPUTS, WIDTH)), _batches("eager")

    def call() -> Any:
        H, targets = next(batches)
        loss, g = gradient_for_outputs(H @ W.T, targets)
        for_H = g @ W
        W.addmm_(g.T, H, alpha=-rate)
        return loss, for_H

    return call


def _cross_entropy(logits: Any, targets: Any) -> tuple[Any, Any]:
    p = logits.softmax(1)
    chosen = p.gather(1, targets)
    return -chosen.log().sum(), p.scatter_(1, targets, chosen - 1)


def _squared_error(outputs: Any, targets: Any) -> tuple[Any, Any]:
    errors = outputs.scatter_(1, targets, outputs.gather(1, targets) - 1)
    return torch.linalg.vector_norm(errors) ** 2, errors  # half the gradient: no pass to double it


class HierarchicalSoftmax(Recorded, Benchmark):
    """Cross-entropy, against a full softmax in torch."""

    workloads = {"h_softmax, one step": ()}
    implementations, peers, reference = OURS, ["eager"], "reference"

    def compared(self, implementation: str, result: Any) -> Any:
        if implementation == "eager":
            return NotImplemented  # it is another model
        losses, for_H, weights = result
        return losses.sum(), for_H, weights

    def prepare(self, implementation: str) -> Call:
        if implementation == "eager":
            return _dense_step(_cross_entropy, RATE)
        op = our_op(implementation, "h_softmax" if implementation == "frontend" else "h_softmax_step_")
        weights = _weights(implementation, (WIDTH, SIDE), (SIDE,), (SIDE, WIDTH, SIDE), (SIDE, SIDE))
        sizes, batches = (BATCH, OUTPUTS, SIDE, SIDE), _batches(implementation)
        if implementation != "frontend":

            def step() -> Any:
                H, targets = next(batches)
                return *op(H, *sizes, *weights, targets, RATE), weights

            return step

        both = fnp.value_and_grad(
            lambda weights, H, targets: -fnp.log(op(H, *sizes, *weights, targets)).sum(), (0, 1)
        )

        def call() -> Any:
            value, (gradients, for_H) = both(weights, *next(batches))
            for array, g in zip(weights, gradients):
                array -= RATE * g
            return fnp.compute(value, for_H, weights)

        return call


class Factored(Recorded, Benchmark):
    """Squared error to one-hot targets. One of a call's steps stabilises the layer."""

    workloads = {"FactoredLayer, 10 steps": [10]}
    implementations, peers = OURS, ["eager"]

    def compared(self, implementation: str, results: Any, steps: int) -> Any:
        return [(losses.sum(), 2 * g if implementation == "eager" else g) for losses, g in results]

    def prepare(self, implementation: str, steps: int) -> Call:
        step = (
            _dense_step(_squared_error, 2 * RATE)
            if implementation == "eager"
            else _factored_step(implementation, steps)
        )
        return lambda: [step() for _ in range(steps)]


def _factored_step(implementation: str, period: int) -> Call:
    make = our_op(implementation, "FactoredLayer")
    layer = make(*_weights(implementation, (OUTPUTS, WIDTH)), stabilize_period=period)
    batches = _batches(implementation)

    def step() -> Any:
        H, targets = next(batches)
        return fnp.compute(layer.step(H, targets, layer.squared_error(targets), RATE))

    return step
