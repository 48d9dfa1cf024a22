"""The best CTC paths in plain torch: a step for each frame, over all sequences and states at once."""

import math

import torch
from torch import Tensor

from tritonops.runtime.dtypes import working_dtype

_FRAMES_A_CALL = 50  # whose moves are then packed into bytes


def _advance(arrivals: Tensor, emissions: Tensor, no_skip: Tensor) -> tuple[Tensor, Tensor]:
    """Through some frames: the best score of a path into each state, and how far it climbed at each frame."""
    every_move = []
    for frame in emissions:
        padded = torch.nn.functional.pad(arrivals + frame, (2, 0), value=-math.inf)
        arrivals, moves = torch.stack([padded[:, 2:], padded[:, 1:-1], padded[:, :-2] + no_skip]).max(0)
        every_move.append(moves)
    return arrivals, torch.stack(every_move).to(torch.int8)


def _retreat(state: Tensor, moves: Tensor) -> Tensor:
    """The states (N, frames) from which those moves lead to `state` (N, 1)."""
    path = []
    for frame in reversed(moves.unbind()):
        state = state - frame.gather(1, state)
        path.append(state)
    return torch.cat(path[::-1], 1)


def best_paths(scores: Tensor, states: Tensor, counts: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """`states` (N, S) has each state's symbol."""
    T, device = len(scores), scores.device
    in_time = torch.arange(T, device=device)[:, None] < lengths
    last, positions = 2 * counts[:, None], torch.arange(states.shape[1], device=device)
    log_probs = scores.log_softmax(2, torch.float64).gather(2, states.expand(T, -1, -1))
    # Past its end, a path waits in the last blank.
    waiting = log_probs.new_zeros(states.shape).masked_fill_(positions != last, -math.inf)
    emissions = torch.where(in_time[..., None], log_probs, waiting)
    no_skip = torch.zeros_like(waiting)
    no_skip[:, 2:].masked_fill_(states[:, 2:] == states[:, :-2], -math.inf)

    arrivals, every_move = torch.zeros_like(waiting).masked_fill_(positions > 1, -math.inf), []
    for start in range(0, T, _FRAMES_A_CALL):
        arrivals, moves = _advance(arrivals, emissions[start : start + _FRAMES_A_CALL], no_skip)
        every_move.append(moves)
    total, path = arrivals.gather(1, last), [last]
    for moves in reversed(every_move):
        path.append(_retreat(path[-1][:, :1].contiguous(), moves))

    visited, on_path = torch.cat(path[::-1], 1)[:, :T], in_time.T & total.isfinite()
    along = log_probs.transpose(0, 1).gather(2, visited[..., None])[..., 0]
    missing = torch.where(in_time.T & total.isnan(), math.nan, -math.inf)
    return (
        torch.where(on_path, states.gather(1, visited), -1).contiguous(),
        torch.where(on_path, along, missing).to(working_dtype(scores.dtype)).contiguous(),
    )
