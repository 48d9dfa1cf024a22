"""CTC forced alignment, beside torchaudio and a loop over frames."""

import math
from typing import Any

import torch

from frontend.benchmark import Benchmark, require

from .bench_ctc import SHAPES
from .common import Call, our_op

# T, L, A, N
_SHAPES = [*SHAPES, (1000, 200, 32, 1), (15000, 4500, 32, 1), (180000, 55000, 32, 1)]
_MOST_FOR_PEERS = 15000  # frames: the peers keep a back-pointer for every frame and state


def _plain_viterbi(logits: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    states = labels.new_zeros(len(labels), 2 * labels.shape[1] + 1)
    states[:, 1::2] = labels
    emissions = logits.log_softmax(2, torch.float64).gather(2, states.expand(len(logits), -1, -1))
    no_skip = torch.where(states == states.roll(2, 1), -math.inf, 0)
    arrivals, every_move = torch.full_like(emissions[0], -math.inf), []
    arrivals[:, :2] = 0
    for frame in emissions:
        padded = torch.nn.functional.pad(arrivals + frame, (2, 0), value=-math.inf)
        arrivals, moves = torch.stack([padded[:, 2:], padded[:, 1:-1], padded[:, :-2] + no_skip]).max(0)
        every_move.append(moves)
    path = [torch.full_like(states[:, :1], states.shape[1] - 1)]
    for moves in reversed(every_move):
        path.append(path[-1] - moves.gather(1, path[-1]))
    visited = torch.cat(path[:0:-1], 1)
    return states.gather(1, visited), emissions.transpose(0, 1).gather(2, visited[..., None])[..., 0].float()


class Align(Benchmark):
    """torchaudio takes log-probabilities, of one sequence. The hour-long input is too large for the peers."""

    workloads = {f"ctc_align {str(shape)[1:-1]}": shape for shape in _SHAPES}
    implementations, peers = ["tritonops"], ["eager", "torchaudio"]

    def compared(self, implementation: str, alignment: Any, T: int, *shape: int) -> Any:
        """The score of each path, as rounding chooses between paths that all but tie."""
        return alignment[1].sum(1) if T <= _MOST_FOR_PEERS else NotImplemented

    def prepare(self, implementation: str, T: int, L: int, A: int, N: int) -> Call:
        logits, labels = torch.randn(T, N, A, device="cuda"), torch.randint(1, A, (N, L), device="cuda")
        frames, counts = (torch.full((N,), length, device="cuda") for length in (T, L))
        if implementation == "tritonops":
            align = our_op(implementation, "ctc_align")
            return lambda: align(logits, labels, frames, counts)
        if T > _MOST_FOR_PEERS or (implementation == "torchaudio" and N > 1):
            raise NotImplementedError
        if implementation == "eager":
            return lambda: _plain_viterbi(logits, labels)
        forced_align = require("torchaudio.functional.forced_align")
        log_probs = logits.log_softmax(2).transpose(0, 1).contiguous()
        return lambda: forced_align(log_probs, labels, frames, counts)
