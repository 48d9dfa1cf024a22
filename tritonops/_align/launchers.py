"""Allocate and launch for the alignment kernels."""

from typing import Any

import torch
from torch import Tensor

from _tritonops.caches import remember
from tritonops._align import operations, tiling
from tritonops._align.arguments import Scoring
from tritonops._align.kernels import workspace
from tritonops._align.kernels.frames import greedy_kernel, prepare_kernel
from tritonops._align.kernels.spans import spans_kernel
from tritonops._align.kernels.viterbi import advance_kernel, trace_kernel
from tritonops._ctc.arguments import FAULTS
from tritonops._ctc.tiling import frame_pass, length_stride
from tritonops.runtime.devices import allocator, ceil_div
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.faults import fault_word, raise_reported
from tritonops.runtime.launcher import launch
from tritonops.runtime.repeated import RepeatedLaunch

_plans: dict[Any, "_Plan"] = {}


def forced_path(
    scores: Tensor,
    labels: Tensor,
    frames: Tensor | None,
    counts: Tensor | None,
    longest: int,
    scoring: Scoring,
) -> tuple[Tensor, Tensor]:
    key = (
        scores.shape, scores.stride(), scores.dtype, scores.get_device(), scores.data_ptr() & 15,
        longest, scoring, labels.shape, labels.stride(), labels.dtype,
        frames is None or (frames.stride(), frames.dtype), counts is None or (counts.stride(), counts.dtype),
    )  # fmt: skip
    plan = _plans.get(key) or remember(_plans, key, _Plan(scores, labels, frames, counts, longest, scoring))
    return plan.run(scores, labels, frames, counts)


class _Plan:
    def __init__(
        self,
        scores: Tensor,
        labels: Tensor,
        frames: Tensor | None,
        counts: Tensor | None,
        longest: int,
        scoring: Scoring,
    ) -> None:
        T, N, _ = scores.shape
        self._device = device = scores.device
        flat, width = labels.ndim == 1, labels.shape[-1]
        columns, P = min(longest, T) + 1, workspace.loaded_frames(T)
        self._schedule = schedule = tiling.schedule(T, N, columns)
        moves_at, checkpoints_at, size = workspace.layout(T, N, labels.numel(), columns, schedule)
        self._new_workspace = allocator((size,), torch.float64, device)
        self._new_path = allocator((N, T), torch.int64, device)
        self._new_log_probs = allocator((N, T), working_dtype(scores.dtype), device)

        rows, (alphabet, *strides), blocks = frame_pass(scores)
        numbers = (
            T, N, alphabet, P, *strides, 0 if flat else labels.stride(0), labels.stride(-1), width,
            length_stride(frames), length_stride(counts), int(flat), scoring.blank, scoring.wildcard,
        )  # fmt: skip
        self._prepare = RepeatedLaunch(prepare_kernel, ((1 + ceil_div(P, rows)) * N,), numbers, **blocks)

        self._advance_numbers = (
            N, P, *scores.stride(), scoring.wildcard, scoring.wildcard_penalty,
            schedule.stage_frames, schedule.stages, schedule.period, columns, checkpoints_at,
        )  # fmt: skip
        self._trace_numbers = *self._advance_numbers, moves_at, T, scoring.blank, int(scoring.normalize)
        warps = tiling.STAGE_WARPS
        tiles = ceil_div(columns, warps * tiling.WARP_COLUMNS - tiling.STAGE_FRAMES)
        self._advance = RepeatedLaunch(
            advance_kernel, (tiles * N,), WARPS=warps, num_warps=warps, num_stages=1
        )
        warps = schedule.trace_warps
        self._trace = RepeatedLaunch(
            trace_kernel, (N,), (0, *self._trace_numbers), WARPS=warps, num_warps=warps, num_stages=1
        )

    def run(self, scores: Tensor, *integers: Tensor | None) -> tuple[Tensor, Tensor]:
        scratch = self._new_workspace()
        self._prepare(scores, *integers, scratch, fault_word("ctc_align", FAULTS, self._device))
        path, log_probs = self._new_path(), self._new_log_probs()
        _, stages, period, _ = self._schedule
        # The first pass goes through every stage. Later ones restore the checkpoints of one period.
        start, stop = 0, stages
        for first in range((stages - 1) // period * period, -1, -period):
            for stage in range(start, stop - 1):
                self._advance(scores, scratch, numbers=(stage, *self._advance_numbers))
            self._trace(scores, scratch, path, log_probs, numbers=(first, *self._trace_numbers))
            start, stop = first - period, first
        if not scores.is_cuda:
            raise_reported()  # the interpreter has already finished
        return path, log_probs


def greedy_path(scores: Tensor, frames: Tensor | None, scoring: Scoring) -> tuple[Tensor, Tensor]:
    T, N, _ = scores.shape
    path, log_probs = operations.greedy_path.allocate(scores, frames, scoring)
    rows, numbers, blocks = frame_pass(scores)
    launch(
        greedy_kernel, (ceil_div(max(T, 1), rows) * N,), scores, frames, path, log_probs,
        fault_word("ctc_align", FAULTS, scores.device), T, N, *numbers, length_stride(frames),
        int(scoring.normalize), **blocks,
    )  # fmt: skip
    if not scores.is_cuda:
        raise_reported()
    return path, log_probs


def spans(path: Tensor, log_probs: Tensor, blank: int, delimiter: int) -> tuple[Tensor, ...]:
    N, T = path.shape
    results = operations.spans.allocate(path, log_probs, blank, delimiter)
    launch(
        spans_kernel, (N,), path, log_probs, *results, T, *path.stride(), *log_probs.stride(), blank,
        delimiter, BLOCK=tiling.SPAN_FRAMES, num_warps=tiling.SPAN_WARPS, num_stages=1,
    )  # fmt: skip
    return results
