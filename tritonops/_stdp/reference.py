"""`stdp` in plain torch, in one pass over the spikes."""

import torch
from torch import Tensor

from tritonops.runtime.dtypes import as_signed, working_dtype


def changes(spikes: Tensor, history: Tensor, weights: Tensor) -> Tensor:
    (B, _, H, W), (F, C, kh, kw), device = spikes.shape, weights.shape, spikes.device
    if not spikes.numel() or not weights.numel():
        return weights.new_zeros(B, F, C, kh, kw)
    down, right = (torch.arange(size, device=device) - size // 2 for size in (kh, kw))
    columns, rows = (torch.arange(size, dtype=torch.int32, device=device) for size in (W, H))
    last_column = _last_usable(torch.where(as_signed(spikes) == 1, columns, -1), right).transpose(2, 3)
    y = _last_usable(torch.where(last_column >= 0, rows, -1), down).long()
    x = last_column.gather(3, y.clamp(min=0))
    pixels = torch.where(y >= 0, (y + down) * W + x + right[:, None], -1).transpose(2, 3)[:, :, None]

    examples, channels = torch.arange(B, device=device), torch.arange(C, device=device)
    seen = as_signed(history).flatten(2)
    fired = seen[examples.view(B, 1, 1, 1, 1), channels.view(C, 1, 1), pixels] != 0
    w = weights.to(working_dtype(weights.dtype))
    step = w * (1 - w)
    return torch.where(pixels >= 0, torch.where(fired, step, -step), 0).to(weights.dtype)


def _last_usable(places: Tensor, shifts: Tensor) -> Tensor:
    """For each shift, the last of `places` that it keeps inside the axis, or -1. `places` has -1 for none."""
    size = places.shape[-1]
    safe = max(size - (len(shifts) - 1) // 2, 0)  # no shift takes these past the end
    ends = [places[..., :safe].amax(-1, keepdim=True)] if safe else []
    candidates = torch.cat([*ends, places[..., safe:]], -1)[..., None]
    last = torch.where(candidates + shifts < size, candidates, -1).amax(-2)
    return torch.where(last + shifts >= 0, last, -1)
