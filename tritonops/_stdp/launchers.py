"""Allocate and launch for the STDP kernels."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from _tritonops.caches import remember
from tritonops._stdp.kernels import change_kernel, search_kernel
from tritonops.runtime.devices import LARGEST_NARROW_INDEX, ceil_div, multiprocessors, vector_width
from tritonops.runtime.repeated import RepeatedLaunch
from tritonops.runtime.shapes import reach

_PROGRAMS_A_PROCESSOR = 4
_MOST_SPLITS = 128
_BLOCK = 512


class _Plan(NamedTuple):
    search: RepeatedLaunch
    change: RepeatedLaunch
    candidates: int
    index_dtype: torch.dtype


_plans: dict[Any, _Plan] = {}


def changes(spikes: Tensor, history: Tensor, weights: Tensor) -> Tensor:
    if not spikes.numel() or not weights.numel():
        return weights.new_zeros(len(spikes), *weights.shape)
    weights = weights.contiguous()
    key = (
        spikes.shape, spikes.stride(), spikes.dtype, spikes.data_ptr() & 15, spikes.get_device(),
        history.stride(), history.dtype, history.data_ptr() & 15,
        weights.shape, weights.dtype, weights.data_ptr() & 15,
    )  # fmt: skip
    plan = _plans.get(key) or remember(_plans, key, _planned(spikes, history, weights))
    found = spikes.new_empty(plan.candidates, dtype=plan.index_dtype)
    result = weights.new_empty((spikes.shape[0], *weights.shape))
    plan.search(spikes, found)
    plan.change(found, history, weights, result)
    return result


def search_tile(width: int) -> tuple[int, int, int, int]:
    """Rows, columns, column blocks that are loaded together, and warps."""
    return (8, 32, 1, 1) if width <= 64 else (16, 128, 4, 4)


def _planned(spikes: Tensor, history: Tensor, weights: Tensor) -> _Plan:
    (B, F, H, W), (_, C, kh, kw), strides = spikes.shape, weights.shape, spikes.stride()
    rows, columns, unroll, warps = search_tile(W)
    taps = 8 if max(kh, kw) <= 8 else 16
    searches = B * F * ceil_div(kh, taps) * ceil_div(kw, taps)
    to_fill = ceil_div(_PROGRAMS_A_PROCESSOR * multiprocessors(spikes.device), searches)
    splits, size = min(to_fill, ceil_div(H, rows), _MOST_SPLITS), B * weights.numel()
    wide = max(reach((H, W), strides[2:]), (H + kh) * (W + kw), size) > LARGEST_NARROW_INDEX
    vector = vector_width(spikes.element_size(), (W, *strides[:3])) if strides[3] == 1 else 1
    search = RepeatedLaunch(
        search_kernel, (searches * splits,), (F, H, W, kh, kw, splits, *strides),
        ROWS=rows, COLUMNS=columns, UNROLL=unroll, TAPS=taps, VECTOR=vector, WIDE=wide,
        num_warps=warps, num_stages=1,
    )  # fmt: skip
    change = RepeatedLaunch(
        change_kernel, (ceil_div(size, _BLOCK),), (size, F, C, W, kh * kw, splits, *history.stride()),
        BLOCK=_BLOCK, WIDE=wide,
    )  # fmt: skip
    return _Plan(search, change, B * F * splits * kh * kw, torch.int64 if wide else torch.int32)
