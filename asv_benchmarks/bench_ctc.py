"""CTC from logits, forward and backward, beside its peers.

Each implementation gets labels and lengths where it is fastest: torch reads lengths on the host, and
cuDNN the labels too. "with lists" is ours with torch's placement. "frontend" is `value_and_grad` on arrays,
and "jit" is that under `jit`.
"""

import random
from typing import Any

import torch

import frontend as fnp
import tritonops
from frontend.benchmark import Benchmark, require

from .common import Call, handed_to, our_op

# T, L, A, N
SHAPES = [
    (150, 40, 28, 64),
    (150, 20, 5000, 64),
    (1000, 200, 32, 32),
    (500, 100, 1024, 64),
    (4000, 800, 32, 8),
]


def _forward_and_backward(implementation: str, logits: torch.Tensor, L: int) -> Call:
    T, N, A = logits.shape
    labels = torch.randint(1, A, (N, L), device="cuda")
    lengths = [[T] * N, [L] * N]
    if implementation == "jax":
        return _in_jax(logits, labels)
    if implementation in ("frontend", "jit"):
        return _on_arrays(implementation, logits, labels, lengths)
    if implementation == "tritonops":
        lengths = [torch.tensor(values, device="cuda") for values in lengths]
    if implementation == "cudnn":  # torch uses cuDNN for these, if no label sequence is longer than 255
        labels, *lengths = (torch.as_tensor(x).int().cpu().flatten() for x in (labels, *lengths))
    logits, upstream = logits.detach().requires_grad_(), torch.ones(N, device="cuda")

    ours = implementation in CTC.implementations
    dtype = torch.float64 if implementation == "float64" else None

    def call() -> torch.Tensor:
        if ours:
            losses = tritonops.ctc(logits, labels, *lengths)
        else:
            log_probs = logits.log_softmax(2, dtype=dtype)
            losses = torch.nn.functional.ctc_loss(log_probs, labels, *lengths, reduction="none")
        return torch.autograd.grad(losses, logits, upstream)[0]

    return call


def _on_arrays(implementation: str, logits: torch.Tensor, labels: torch.Tensor, lengths: Any) -> Call:
    operands = handed_to("frontend", logits, labels, *(torch.tensor(x, device="cuda") for x in lengths))
    both = fnp.value_and_grad(our_op("frontend", "ctc"))
    both = require("frontend.jit")(both) if implementation == "jit" else both
    return lambda: fnp.compute(both(*operands))[1]


def _in_jax(logits: torch.Tensor, labels: torch.Tensor) -> Call:
    jax, optax = require("jax"), require("optax")
    x, y = (jax.numpy.asarray(tensor.cpu().numpy()) for tensor in (logits.transpose(0, 1), labels.int()))

    def loss(x: Any, y: Any) -> Any:
        with jax.default_matmul_precision("highest"):  # optax picks the labels by a product: no TF32
            return optax.ctc_loss(x, jax.numpy.zeros(x.shape[:2]), y, jax.numpy.zeros(y.shape)).sum()

    gradient = jax.jit(jax.grad(loss))
    return lambda: gradient(x, y)


def _tolerance(implementation: str) -> float | None:
    """The peers add float32 logarithms that reach -10^4, so their gradients keep about two digits."""
    return None if implementation in CTC.implementations else 0.1


class CTC(Benchmark):
    workloads = {f"ctc f+b {str(shape)[1:-1]}": shape for shape in SHAPES}
    implementations, peers = ["tritonops", "with lists", "frontend", "jit"], ["eager", "cudnn", "jax"]
    reference = "float64"

    def compared(self, implementation: str, gradient: Any, *shape: int) -> Any:
        return gradient.swapaxes(0, 1) if implementation == "jax" else gradient

    def tolerance(self, implementation: str, *shape: int) -> float | None:
        return _tolerance(implementation)

    def prepare(self, implementation: str, T: int, L: int, A: int, N: int) -> Call:
        return _forward_and_backward(implementation, torch.randn(T, N, A, device="cuda"), L)


class RandomBatches(Benchmark):
    """Batches of random sizes, so that nothing can be tuned or compiled for one shape."""

    workloads = {"ctc f+b, 500 random batches": ()}
    implementations, peers = CTC.implementations[:2], ["eager", "cudnn"]
    reference = "float64"

    def tolerance(self, implementation: str) -> float | None:
        return _tolerance(implementation)

    def prepare(self, implementation: str) -> Call:
        rng, memory = random.Random(0), torch.randn(2000 * 64 * 1024, device="cuda")
        batches = []
        for _ in range(500):
            T, N, A = rng.randint(10, 2000), rng.randint(1, 64), round(2 ** rng.uniform(2, 10))
            logits = memory[: T * N * A].view(T, N, A)
            batches.append(_forward_and_backward(implementation, logits, rng.randint(1, min(T // 2, 400))))

        def call() -> torch.Tensor:
            for batch in batches[:-1]:
                batch()
            return batches[-1]()  # all the gradients together would take 12 GB

        return batches[-1] if implementation == self.reference else call
