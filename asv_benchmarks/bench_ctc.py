"""CTC from logits, forward and backward, beside its peers.

Each implementation gets labels and lengths where it is fastest: torch reads lengths on the host, and
cuDNN the labels too. "tritonops-lists" is ours with torch's placement.
"""

import random

import torch

import tritonops
from tritonops._ctc import viterbi

from .common import Call, _GPUBenchmark, peer_module, staged


def _forward_and_backward(implementation: str, logits: torch.Tensor, L: int) -> Call:
    T, N, A = logits.shape
    labels = torch.randint(1, A, (N, L), device="cuda")
    lengths = [[T] * N, [L] * N]
    if implementation == "jax":
        return _in_jax(logits, labels)
    if implementation == "tritonops":
        lengths = [torch.tensor(values, device="cuda") for values in lengths]
    if implementation == "cudnn":  # torch uses cuDNN for these, if no label sequence is longer than 255
        labels, *lengths = (torch.as_tensor(x).int().cpu().flatten() for x in (labels, *lengths))
    logits, upstream = logits.detach().requires_grad_(), torch.ones(N, device="cuda")

    def call() -> torch.Tensor:
        if implementation.startswith("tritonops"):
            losses = tritonops.ctc(logits, labels, *lengths)
        else:
            losses = torch.nn.functional.ctc_loss(logits.log_softmax(2), labels, *lengths, reduction="none")
        return torch.autograd.grad(losses, logits, upstream)[0]

    return call


def _in_jax(logits: torch.Tensor, labels: torch.Tensor) -> Call:
    jax, optax = peer_module("jax"), peer_module("optax")
    x, y = (jax.numpy.asarray(tensor.cpu().numpy()) for tensor in (logits.transpose(0, 1), labels.int()))
    zeros = jax.numpy.zeros
    gradient = jax.jit(jax.grad(lambda x, y: optax.ctc_loss(x, zeros(x.shape[:2]), y, zeros(y.shape)).sum()))
    return lambda: gradient(x, y)


class CTC(_GPUBenchmark):
    params = (
        [
            (150, 40, 28, 64),
            (150, 20, 5000, 64),
            (1000, 200, 32, 32),
            (500, 100, 1024, 64),
            (4000, 800, 32, 8),
        ],
        ["tritonops", "tritonops-lists", "eager", "cudnn", "jax"],
    )
    param_names = ["T, L, A, N", "implementation"]

    def prepare(self, shape: tuple[int, int, int, int], implementation: str) -> Call:
        T, L, A, N = shape
        return _forward_and_backward(implementation, torch.randn(T, N, A, device="cuda"), L)


class Align(_GPUBenchmark):
    """Forced alignment. The peers are the reference, with its integers already on the GPU.

    "compile" compiles its two walks ten frames at a time, as whole sequences take minutes to compile.
    """

    params = (CTC.params[0], ["tritonops", "eager", "compile"])
    param_names = CTC.param_names

    def prepare(self, shape: tuple[int, int, int, int], implementation: str) -> Call:
        T, L, A, N = shape
        logits, labels = torch.randn(T, N, A, device="cuda"), torch.randint(1, A, (N, L), device="cuda")
        frames, counts = (torch.full((N,), length, device="cuda") for length in (T, L))
        if implementation == "tritonops":
            return lambda: tritonops.ctc_align(logits, labels, frames, counts)
        states = labels.new_zeros(N, 2 * L + 1)
        states[:, 1::2] = labels
        walks = {name: staged(implementation, getattr(viterbi, name)) for name in ("advance", "retreat")}
        return lambda: viterbi.best_paths(logits, states, counts, frames, frames_a_call=10, **walks)


class RandomBatches(_GPUBenchmark):
    """500 batches, no two of one size."""

    params = (["tritonops", "tritonops-lists", "eager", "cudnn"],)
    param_names = ["implementation"]

    def prepare(self, implementation: str) -> Call:
        rng, memory = random.Random(0), torch.randn(2000 * 64 * 1024, device="cuda")
        batches = []
        for _ in range(500):
            T, N, A = rng.randint(10, 2000), rng.randint(1, 64), round(2 ** rng.uniform(2, 10))
            logits = memory[: T * N * A].view(T, N, A)
            batches.append(_forward_and_backward(implementation, logits, rng.randint(1, min(T // 2, 400))))

        def call() -> None:
            for batch in batches:
                batch()

        return call
