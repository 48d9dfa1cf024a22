"""Launch the kernels that find which pairs share a block."""

import torch
from torch import Tensor

from tritonops._blocksparse import tiling
from tritonops._blocksparse.kernels.grouping import few_pairs_kernel, keys_kernel, rank_kernel, tasks_kernel
from tritonops.runtime.devices import ceil_div, ceil_pow2
from tritonops.runtime.repeated import RepeatedLaunch

_LARGEST_NARROW = 2**30


class Grouping:
    """Sorts the pairs of indices (B, nI) and (B, nO) into a `grid` of blocks, by block.

    With `longest`, it also cuts them into tasks: runs of at most that many pairs with one block.
    """

    def __init__(
        self, sizes: tuple[int, int, int], grid: tuple[int, int], copies: int = 1, longest: int | None = None
    ) -> None:
        batch, nI, nO = sizes
        pairs, keys = batch * nI * nO, grid[0] * grid[1] * copies + 1
        full = 0 if longest is None or longest > pairs else ceil_div(pairs, longest)
        self._pairs, self.tasks = pairs, pairs if longest is None else min(full + keys, pairs)
        is_narrow, numbers = max(pairs, keys) <= _LARGEST_NARROW, (pairs, nI, nO, *grid, copies)
        self._dtype = torch.int32 if is_narrow else torch.int64
        self._all = self._rank = self._cut = None
        if is_narrow and pairs <= tiling.MOST_IN_ONE_LAUNCH and pairs <= 2 * self.tasks:
            self.tasks, programs = pairs, ceil_div(pairs, 16)
            self._all = RepeatedLaunch(
                few_pairs_kernel, (programs,), (*numbers, longest or 1), ROWS=16, BLOCK=256, num_warps=8
            )
            return
        self._keys = RepeatedLaunch(keys_kernel, (ceil_div(pairs, 256),), numbers, BLOCK=256, num_warps=8)
        if is_narrow and pairs <= tiling.MOST_RANKED:
            self._rank = RepeatedLaunch(
                rank_kernel, (ceil_div(pairs, 32),), (pairs,), ROWS=32, BLOCK=256, num_warps=8
            )
        if longest is None:
            self.tasks = 0
        else:
            numbers = self.tasks, pairs, longest, full, int(self.tasks < pairs), ceil_pow2(pairs + 1) // 2
            self._cut = RepeatedLaunch(tasks_kernel, (ceil_div(self.tasks, 64),), numbers, BLOCK=64)

    def __call__(self, iIdx: Tensor | None, oIdx: Tensor, fault: Tensor) -> Tensor:
        """The tensor `groups`, whose layout `kernels.grouping` describes."""
        pairs = self._pairs
        groups = oIdx.new_empty(2 * pairs + 3 * self.tasks, dtype=self._dtype)
        if self._all is not None:
            self._all(groups, iIdx, oIdx, fault)
            return groups
        keys = groups.new_empty(pairs)
        self._keys(keys, iIdx, oIdx, fault)
        if self._rank is None:
            groups[pairs : 2 * pairs], groups[:pairs] = torch.sort(keys, stable=True)
        else:
            self._rank(groups, keys)
        if self._cut is not None:
            self._cut(groups)
        return groups
