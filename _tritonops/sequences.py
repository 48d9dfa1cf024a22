"""Lay the sequences between resets side by side, so that a scan on the host can take each by itself."""

from collections.abc import Iterator

import numpy as np


def side_by_side(resets: np.ndarray) -> Iterator[np.ndarray]:
    """Matrices of flat indices, with a column for each sequence. Steps run along the last axis of `resets`.

    Columns are padded with the index `resets.size`. Sequences of similar length share a matrix, so that
    padding at most doubles the work.
    """
    is_start = resets.copy()
    is_start[..., :1] = True
    starts = np.flatnonzero(is_start)
    lengths = np.diff(starts, append=resets.size)
    groups = np.frexp(lengths)[1]
    for group in np.unique(groups):
        chosen = groups == group
        steps = np.arange(lengths[chosen].max())[:, None]
        yield np.where(steps < lengths[chosen], starts[chosen] + steps, resets.size)
