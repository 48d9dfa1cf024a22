"""Two oracles for the transducer that share nothing with its recursion, and random batches."""

import itertools

import torch


def random_batch(N, T, U, A, blank=-1, device="cpu", dtype=torch.float32):
    """Logits, targets, both lengths and an upstream gradient. The first sequence has no padding."""
    rng = torch.Generator(device).manual_seed(0)
    draw = {"generator": rng, "device": device}
    targets = torch.randint(A - 1, (N, U), **draw)
    frames, counts = torch.randint(1, T + 1, (N,), **draw), torch.randint(U + 1, (N,), **draw)
    frames[0], counts[0] = T, U
    logits = torch.randn(N, T, U + 1, A, dtype=dtype, **draw)
    return logits, targets + (targets >= blank % A), frames, counts, torch.randn(N, **draw)


def brute_force(log_probs, labels, blank):
    """One sequence's loss from (T, U + 1, A), by listing every path."""
    moves, paths = len(log_probs) - 1 + len(labels), []
    for emitting in itertools.combinations(range(moves), len(labels)):
        t = u = score = 0
        for move in range(moves + 1):
            if move in emitting:
                score, u = score + log_probs[t, u, labels[u]], u + 1
            else:
                score, t = score + log_probs[t, u, blank], t + 1
        paths.append(score)
    return -torch.stack(paths).logsumexp(0)


def by_frames(log_probs, labels, blank):
    """The same with a running log-sum in each frame. The labels' scores must be finite."""
    emitted = torch.nn.functional.pad(log_probs[:, range(len(labels)), labels].cumsum(1), (1, 0))
    blanks = log_probs[..., blank]
    leaving = emitted[0] + blanks[0]
    for emitted_here, blanks_here in zip(emitted[1:], blanks[1:]):
        leaving = emitted_here + (leaving - emitted_here).logcumsumexp(0) + blanks_here
    return -leaving[-1]


def expected(logits, targets, frames, counts, upstream, blank=-1, clamp=-1, softmax=True, oracle=by_frames):
    """The losses and their gradient, by autograd in float64."""
    losses, gradient = [], torch.zeros_like(logits, dtype=torch.float64)
    for n, (T, U) in enumerate(zip(frames.tolist(), counts.tolist())):
        x = logits[n, :T, : U + 1].detach().double().requires_grad_()
        losses.append(oracle(x.log_softmax(2) if softmax else x, targets[n, :U].tolist(), blank))
        (unit,) = torch.autograd.grad(losses[-1], x)
        gradient[n, :T, : U + 1] = (unit.clamp(-clamp, clamp) if clamp > 0 else unit) * upstream[n]
    return torch.stack(losses).detach(), gradient
