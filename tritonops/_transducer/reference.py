"""The transducer in plain torch, in float64."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from tritonops._transducer.arguments import OP, Options, check_values
from tritonops.runtime.declaring import Needed
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.losses import divisor, reduced
from tritonops.runtime.operands import host_integers

_NEVER = -math.inf


def losses(
    logits: Tensor, targets: Tensor, frames: Tensor, counts: Tensor, options: Options, needed: Needed
) -> tuple[Tensor, Tensor | None]:
    N, T, W, _ = logits.shape
    labels, *lengths = (host_integers(OP, "integers", x.cpu().numpy()) for x in (targets, frames, counts))
    check_values(logits.shape, options.blank, labels, *lengths)
    kept = logits.new_zeros((N, 4, T, W), dtype=torch.float64)
    live = torch.zeros_like(kept[:, 0], dtype=torch.bool)
    # A finished path goes on for free, down its column and along an extra frame, so all end in one corner.
    down, right = kept.new_full((N, T, W), _NEVER), kept.new_full((N, T + 1, W - 1), _NEVER)
    for n, (length, count) in enumerate(zip(*lengths)):
        scores = logits[n, :length, : count + 1].double()
        if options.softmax:
            peaks = scores.amax(2, keepdim=True)
            scores = scores - peaks
            log_sums = scores.logsumexp(2, keepdim=True)
            scores -= log_sums
            kept[n, :2, :length, : count + 1] = torch.stack([peaks, log_sums / math.log(2)])[..., 0]
        live[n, :length, : count + 1] = True
        down[n, :length, : count + 1] = scores[..., options.blank]
        down[n, length - 1 : length, :count] = _NEVER
        right[n, :length, :count] = scores[:, range(count), labels[n, :count].tolist()]
        down[n, length:, count] = right[n, T, count:] = 0

    betas = _sums_of_paths(down.flip(1, 2), right.flip(1, 2)).flip(1, 2)
    log_totals, dtype = betas[:, 0, 0], working_dtype(logits.dtype)
    result = (0.0 - log_totals).clamp(min=0 if options.softmax else _NEVER).to(dtype)
    result = reduced(result, options.reduction)
    if not needed[1]:
        return result, None
    reached = _sums_of_paths(down, right)[:, :T] - log_totals[:, None, None]
    live &= (log_totals != _NEVER)[:, None, None]
    kept[:, 2] = (reached + down + betas[:, 1:]).exp().where(live, 0)
    kept[:, 3, :, :-1] = (reached[..., :-1] + right[:, :T] + betas[:, :T, 1:]).exp().where(live[..., 1:], 0)
    return result, kept.to(dtype)


def _sums_of_paths(down: Tensor, right: Tensor) -> Tensor:
    """For each node of a grid, log of the summed scores of the paths to it from the first."""
    rows, columns = right.shape[1], down.shape[2]
    # With a border above and to the left, an anti-diagonal and its two sources are slices of the flat grid.
    down = pad(down, (1, 0, 2, 0), value=_NEVER).flatten(1)
    right = pad(right, (2, 0, 1, 0), value=_NEVER).flatten(1)
    sums, pitch = torch.full_like(down, _NEVER), columns + 1
    sums[:, pitch + 1] = 0
    for diagonal in range(1, rows + columns - 1):
        first, last = (
            pitch + 1 + diagonal + row * columns
            for row in (max(diagonal - columns + 1, 0), min(diagonal, rows - 1))
        )
        here, above, left = (slice(first - back, last - back + 1, columns) for back in (0, pitch, 1))
        sums[:, here] = torch.logaddexp(sums[:, above] + down[:, here], sums[:, left] + right[:, here])
    return sums.unflatten(1, (rows + 1, pitch))[:, 1:, 1:]


def gradient(logits: Tensor, targets: Tensor, kept: Tensor, g: Tensor, options: Options) -> Tensor:
    N, T, W, A = logits.shape
    out, g = torch.empty_like(logits), g.expand(N) / divisor(options.reduction, N)
    labels = targets[:, :W].long().clamp(0, A - 1)  # the padding may hold anything, and has no share
    labels = pad(labels, (0, W - labels.shape[1]))
    for n in range(len(logits)):
        peaks, log_sums, blank_shares, label_shares = kept[n, ..., None].double()
        visits = blank_shares + label_shares
        if options.softmax:
            values = (logits[n] - peaks).sub_(log_sums * math.log(2)).exp_().mul_(visits)
        else:
            values = visits.new_zeros((T, W, A))
        values[..., options.blank] -= blank_shares[..., 0]
        values.scatter_add_(2, labels[n, :, None].expand(T, W, 1), -label_shares)
        if options.clamp:
            values.clamp_(-options.clamp, options.clamp)
        out[n] = values.mul_(g[n]).masked_fill_(visits == 0, 0)
    return out
