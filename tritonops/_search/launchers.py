"""Allocate and launch for the beam search."""

from typing import Any

import torch
from torch import Tensor

from _tritonops.caches import remember
from tritonops._ctc.arguments import FAULTS
from tritonops._ctc.tiling import length_stride
from tritonops._search import operations, tiling
from tritonops._search.kernels.search import search_kernel
from tritonops._search.kernels.shortlist import LISTED, shortlist_kernel
from tritonops._search.settings import OP, Settings
from tritonops.runtime.devices import ceil_div
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.faults import fault_word, raise_reported
from tritonops.runtime.repeated import RepeatedLaunch

_plans: dict[Any, tuple[RepeatedLaunch, RepeatedLaunch, int]] = {}


def beam_search(
    scores: Tensor,
    input_lengths: Tensor | None,
    ngrams: Tensor | None,
    lexicon: Tensor | None,
    spellings: Tensor | None,
    transitions: Tensor | None,
    gains: Tensor | None,
    settings: Settings,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    T, N, _ = scores.shape
    sizes = 0 if ngrams is None else ngrams.shape[0], 0 if lexicon is None else lexicon.shape[0]
    layout = (
        settings, sizes, gains is None, scores.shape, scores.stride(), scores.dtype, scores.get_device(),
        input_lengths is None or (input_lengths.stride(), input_lengths.dtype),
    )  # fmt: skip
    plan = _plans.get(layout) or remember(_plans, layout, _plan(scores, input_lengths, sizes, settings))
    shortlist, search, slots = plan

    levels = scores.new_empty((N, T, settings.tried + LISTED.value), dtype=working_dtype(scores.dtype))
    shortlists = scores.new_empty((N, T, settings.tried), dtype=torch.int32)
    shortlist(scores, input_lengths, shortlists, levels)
    nodes = scores.new_empty((N, T, slots), dtype=torch.int64)
    operands = scores, input_lengths, ngrams, lexicon, spellings, transitions, gains
    results = operations.beam_search.allocate(*operands, settings)
    search(*operands, shortlists, levels, nodes, *results, fault_word(OP, FAULTS, scores.device))
    if not scores.is_cuda:
        raise_reported()  # the interpreter has already finished
    return results


def _plan(
    scores: Tensor, input_lengths: Tensor | None, sizes: tuple[int, int], settings: Settings
) -> tuple[RepeatedLaunch, RepeatedLaunch, int]:
    T, N, A = scores.shape
    strides = *scores.stride(), length_stride(input_lengths)
    tile = tiling.shortlist_tiling(A)
    shortlist = RepeatedLaunch(
        shortlist_kernel, (ceil_div(T, tile.frames) * N,),
        (T, N, A, *strides, settings.blank, settings.tried, settings.separator),
        BLOCK_R=tile.frames, BLOCK_A=tile.symbols, num_warps=tile.warps, num_stages=1,
    )  # fmt: skip
    blocks = tiling.search_tiling(settings.beam, has_model=sizes[0] > 0)
    numbers = (
        T, A, *strides, *sizes, settings.beam, settings.n_best, settings.tried,
        settings.weight, settings.length_bonus, settings.unknown_penalty, settings.unknown_outlook,
    )  # fmt: skip
    search = RepeatedLaunch(
        search_kernel, (N,), numbers, ORDER=settings.order, SLOTS=blocks.slots, CHUNK=blocks.chunk,
        num_warps=blocks.warps, num_stages=1,
    )  # fmt: skip
    return shortlist, search, blocks.slots
