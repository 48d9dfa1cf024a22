"""Launch the kernels that find which pairs share a block."""

import torch
from torch import Tensor

from tritonops._blocksparse import tiling
from tritonops._blocksparse.kernels.grouping import keys_kernel, rank_kernel, tasks_kernel
from tritonops.runtime.devices import ceil_div, ceil_pow2
from tritonops.runtime.launcher import RepeatedLaunch

_LARGEST_NARROW = 2**30


class Grouping:
    """For indices (B, nI) and (B, nO) into a `grid` of blocks. With `longest`, it also cuts tasks."""

    def __init__(
        self, sizes: tuple[int, int, int], grid: tuple[int, int], copies: int = 1, longest: int | None = None
    ) -> None:
        batch, nI, nO = sizes
        pairs, keys = batch * nI * nO, grid[0] * grid[1] * copies + 1
        self._pairs = pairs
        self._dtype = torch.int32 if max(pairs, keys) <= _LARGEST_NARROW else torch.int64
        self._keys = RepeatedLaunch(
            keys_kernel, (ceil_div(pairs, 256),), (pairs, nI, nO, *grid, copies), BLOCK=256, num_warps=8
        )
        self._rank = None
        if pairs <= tiling.MOST_RANKED and self._dtype is torch.int32:
            self._rank = RepeatedLaunch(rank_kernel, (ceil_div(pairs, 32),), (pairs,), **RANK)
        self.tasks, self._cut = 0, None
        if longest is not None:
            full = ceil_div(pairs, longest) if longest <= pairs else 0
            self.tasks = min(full + keys, pairs)
            numbers = self.tasks, pairs, longest, full, int(self.tasks < pairs), ceil_pow2(pairs + 1) // 2
            self._cut = RepeatedLaunch(tasks_kernel, (ceil_div(self.tasks, 64),), numbers, BLOCK=64)

    def __call__(self, iIdx: Tensor | None, oIdx: Tensor, fault: Tensor) -> tuple[Tensor, Tensor]:
        """The pairs in the order of their keys; and the tasks if there are any, or else those keys."""
        keys = oIdx.new_empty(self._pairs, dtype=self._dtype)
        self._keys(keys, iIdx, oIdx, fault)
        if self._rank is None:
            ordered, order = torch.sort(keys, stable=True)
            order = order.to(self._dtype)
        else:
            ordered, order = torch.empty_like(keys), torch.empty_like(keys)
            self._rank(keys, ordered, order)
        if self._cut is None:
            return order, ordered
        tasks = keys.new_empty(3 * self.tasks)
        self._cut(ordered, tasks)
        return order, tasks


RANK = {"ROWS": 32, "BLOCK": 256, "num_warps": 8}
