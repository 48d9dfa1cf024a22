"""Row selection in plain torch."""

from typing import Any

import torch
from torch import Tensor

from tritonops.runtime.dtypes import accumulated_dtype, as_signed


def switch(cond: Tensor, ift: Tensor | None, iff: Tensor | None) -> Tensor:
    like: Any = iff if ift is None else ift
    sides = [as_signed(like.new_zeros(()) if side is None else side) for side in (ift, iff)]
    chosen = (as_signed(cond) != 0).view(-1, *[1] * (like.ndim - 1))
    return torch.where(chosen, sides[0], sides[1]).view(like.dtype).contiguous()


def total(cond: Tensor, ift: Tensor, iff: Tensor) -> Tensor:
    wide = torch.float64 if ift.is_floating_point() else torch.int64
    return switch(cond, ift, iff).to(wide).sum(0).to(accumulated_dtype(ift.dtype))
