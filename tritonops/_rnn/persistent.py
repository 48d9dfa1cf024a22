"""Launch a kernel whose programs wait for each other."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tritonops._rnn.tiling import COUNTER_SPACING, Products, choose_tiling
from tritonops.runtime.devices import ceil_div, multiprocessors
from tritonops.runtime.launcher import launch


def launch_persistent(
    kernel: Any, products: Products, data: Tensor, directions: int, batch: int,
    tensors: Sequence[Tensor | None], numbers: Sequence[int], **constants: Any,
) -> None:  # fmt: skip
    """The kernel takes the tensors, the counters, `batch`, n and the numbers. `data` gives the dtype."""
    tiling, n = choose_tiling(products, batch, directions, data.dtype, data.device), products.n
    blocks, across = ceil_div(batch, tiling.rows), ceil_div(n, tiling.units)
    counters = data.new_zeros(blocks * directions * COUNTER_SPACING, dtype=torch.int64)
    # All programs must be resident at once. The interpreter runs one at a time.
    room = multiprocessors(data.device) // directions if data.is_cuda else 1
    programs = min(blocks * across, room - room % across if tiling.holds else room)
    launch(
        kernel, (programs, directions), *tensors, counters, batch, n, *numbers, **constants,
        TILING=tiling, num_warps=tiling.warps, num_stages=1, launch_cooperative_grid=True,
    )  # fmt: skip
