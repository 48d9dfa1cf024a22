"""The best CTC paths in NumPy, a step for each frame, with the arithmetic and the ties of the kernels.

A column is a label together with the blank before it: state 2c is column c's blank, and 2c + 1 its label.
The states are kept only before each stage of about sqrt(T) frames. A path climbs at most one column a frame,
so tracing it back through a stage needs only that many columns again.
"""

import math
from collections.abc import Callable

import numpy as np

# Problems of up to this many frames times columns are one stage, and so are swept once.
STAGE_CELLS = 2**20


def best_states(
    emissions: Callable[[int, int], np.ndarray],
    labels: np.ndarray,
    repeats: np.ndarray,
    counts: np.ndarray,
    steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The states (N, steps) of the best paths that end in their last blank, and whether each is possible.

    `emissions(start, stop)` gives those frames' scores (frames, N, symbols), with the blank's last.
    `labels` (N, columns) indexes them, and `repeats` marks those that equal the one before.
    Entries from a sequence's count on do not matter.
    """
    N, columns = labels.shape
    sequences = np.arange(N)[:, None]
    length = max(math.isqrt(steps), STAGE_CELLS // max(labels.size, 1), 1)
    starts = range(0, steps, length)
    skips = np.where(repeats, -np.inf, 0)

    checkpoints = [np.full((2, N, columns), -np.inf)]
    checkpoints[0][0, :, 0] = 0
    for start in starts[:-1]:
        # Columns above this band cannot be reached yet, and those below cannot lead to the end.
        band = slice(max(counts.min(initial=columns) - (steps - start), 0), start + length + 1)
        checkpoints.append(checkpoints[-1].copy())
        _sweep(checkpoints[-1][..., band], emissions(start, start + length), labels[:, band], skips[:, band])

    path, state = np.empty((N, steps), np.int64), 2 * counts
    width = min(length + 1, columns)
    for start in reversed(starts):
        stop = min(start + length, steps)
        lowest = np.maximum(state // 2 + 1 - width, 0)
        window = sequences, lowest[:, None] + np.arange(width)
        states, before = checkpoints.pop()[:, window[0], window[1]], np.empty((stop - start, 2, N, width))
        _sweep(states, emissions(start, stop), labels[window], skips[window], before)
        if stop == steps:
            possible = states[0, sequences[:, 0], counts - lowest] > -np.inf
        origins = 2 * (width * sequences[:, 0] - lowest)
        for frame, moves in zip(range(stop - 1, -1, -1), _moves(before, skips[window])[::-1]):
            path[:, frame] = state
            state = state - moves.take(origins + state)
    return path, possible


def _sweep(
    states: np.ndarray,
    emissions: np.ndarray,
    labels: np.ndarray,
    skips: np.ndarray,
    before: np.ndarray | None = None,
) -> None:
    """Advance the blanks' and labels' `states` (2, N, columns) in place, keeping each frame's in `before`."""
    places = labels + emissions.shape[2] * np.arange(len(labels))[:, None]
    in_blank, in_label = states
    below, skips = in_label[:, :-1], skips[:, 1:]
    blank_above, skipping = in_blank[:, 1:], np.empty(below.shape)
    entering = np.empty(in_label.shape)
    for t, frame in enumerate(emissions):
        if before is not None:
            before[t] = states
        np.maximum(in_label, in_blank, out=entering)
        np.add(below, skips, out=skipping)
        np.maximum(entering[:, 1:], skipping, out=entering[:, 1:])
        np.maximum(blank_above, below, out=blank_above)
        in_blank += frame[:, -1:]
        np.add(entering, frame.take(places), out=in_label)


def _moves(before: np.ndarray, skips: np.ndarray) -> np.ndarray:
    """Back-pointers (frames, N, columns, 2): how many states each best path climbs. Ties go to the fewest."""
    in_blank, in_label = before[:, 0], before[:, 1]
    below = np.full(in_label.shape, -np.inf)
    below[..., 1:] = in_label[..., :-1]
    moves = np.empty((*below.shape, 2), np.int8)
    moves[..., 0] = below > in_blank
    below += skips
    moves[..., 1] = np.where(below > np.maximum(in_blank, in_label), 2, in_blank > in_label)
    return moves
