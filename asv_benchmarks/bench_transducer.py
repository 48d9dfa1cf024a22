"""The transducer's loss from logits, forward and backward, beside torchaudio's."""

import torch

from frontend.benchmark import Benchmark, require

from .common import Call, our_op

# N, T, U, A
_SHAPES = [(16, 150, 40, 28), (16, 400, 100, 1024), (8, 1000, 200, 512), (16, 400, 100, 1025)]


class Transducer(Benchmark):
    workloads = {f"rnnt_loss f+b {str(shape)[1:-1]}": shape for shape in _SHAPES}
    implementations, peers = ["tritonops"], ["torchaudio"]
    reference = "reference"

    def tolerance(self, implementation: str, *shape: int) -> float | None:
        """torchaudio adds float32 logarithms that near -10^4, so its gradient keeps about two digits."""
        return 0.1 if implementation == "torchaudio" else None

    def moved_bytes(self, N: int, T: int, U: int, A: int) -> float:
        return 3 * 4 * N * T * (U + 1) * A

    def prepare(self, implementation: str, N: int, T: int, U: int, A: int) -> Call:
        if implementation == "torchaudio":
            rnnt_loss = require("torchaudio.functional.rnnt_loss")
        else:
            rnnt_loss = our_op(implementation, "rnnt_loss")
        logits = torch.randn(N, T, U + 1, A, device="cuda", requires_grad=True)
        targets = torch.randint(A - 1, (N, U), dtype=torch.int32, device="cuda")
        lengths = [targets.new_full((N,), length) for length in (T, U)]
        return lambda: torch.autograd.grad(rnnt_loss(logits, targets, *lengths), logits)[0]
