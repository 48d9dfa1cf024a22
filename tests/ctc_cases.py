"""Oracles for CTC that share no code with the product."""

import itertools

import numpy as np
import torch

from tritonops._ctc import launchers

PROBABILITIES = np.array([[0.5, 0.3, 0.2], [0.2, 0.6, 0.2], [0.4, 0.1, 0.5]])
LOG_PROBS = np.log(PROBABILITIES)


def brute_force(log_probs, labels, blank=0):
    """The loss and its gradient for (T, A) log-probabilities, summed over every path."""
    T, A = log_probs.shape
    total, through = 0.0, np.zeros((T, A))
    for path in itertools.product(range(A), repeat=T):
        if [symbol for symbol, _ in itertools.groupby(path) if symbol != blank] == list(labels):
            weight = np.exp(log_probs[range(T), path].sum())
            total += weight
            through[range(T), path] += weight
    return (-np.log(total), -through / total) if total else (np.inf, through)


def random_batch(T, L, A, N, seed=0, blank=0):
    """Logits, padded labels, both kinds of length and upstream gradients. The first sequence is full."""
    rng = np.random.default_rng(seed)
    labels = (blank + rng.integers(1, A, (N, L))) % A
    frames, counts = rng.integers(T // 2, T + 1, N), rng.integers(0, L + 1, N)
    frames[0], counts[0] = T, L
    arrays = rng.standard_normal((T, N, A)), labels, frames, counts, rng.standard_normal(N)
    return [torch.from_numpy(array) for array in arrays]


def by_torch(logits, labels, frames, counts, upstream, blank=0):
    """Losses and gradient in float64. torch's gradient is right only behind its log_softmax."""
    x = logits.detach().double().requires_grad_()
    losses = torch.nn.functional.ctc_loss(x.log_softmax(2), labels, frames, counts, blank, "none", True)
    return losses.detach(), torch.autograd.grad(losses, x, upstream.to(x))[0]


def workspace_sizes(monkeypatch):
    """A list that gets the size of each tensor that the loss's launcher allocates."""
    sizes, allocator = [], launchers.allocator

    def spy(shape, *args):
        allocate = allocator(shape, *args)
        return lambda: sizes.append(np.prod(shape)) or allocate()

    monkeypatch.setattr(launchers, "_plans", {})
    monkeypatch.setattr(launchers, "allocator", spy)
    return sizes
