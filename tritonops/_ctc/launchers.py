"""Allocate and launch for the CTC kernels.

A small batch takes the GPU a fraction of the time that Python needs to describe it. So all that
follows from shapes, strides and dtypes is worked out once, in a plan, and looked up afterwards.
"""

from typing import Any

import torch
from torch import Tensor

from _tritonops.caches import remember
from tritonops._ctc import operations, tiling
from tritonops._ctc.arguments import FAULTS, Options
from tritonops._ctc.kernels.decode import best_symbol_kernel, collapse_kernel
from tritonops._ctc.kernels.gradient import gradient_kernel, shares_kernel
from tritonops._ctc.kernels.recursion import recursion_kernel
from tritonops._ctc.kernels.softmax import softmax_kernel
from tritonops.runtime.declaring import Needed
from tritonops.runtime.devices import allocator, ceil_div
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.faults import fault_word, raise_reported
from tritonops.runtime.launcher import launch
from tritonops.runtime.losses import divisor, reduced
from tritonops.runtime.repeated import RepeatedLaunch

_plans: dict[Any, "_Losses"] = {}
_gradient_plans: dict[Any, "_Gradient"] = {}


def losses(
    scores: Tensor,
    labels: Tensor,
    frames: Tensor | None,
    counts: Tensor | None,
    options: Options,
    needed: Needed,
) -> tuple[Tensor, Tensor | None]:
    keeps = needed[1]
    key = (
        scores.shape, scores.stride(), scores.dtype, scores.get_device(), scores.data_ptr() & 15,
        options, keeps, labels.shape, labels.stride(), labels.dtype,
        frames is None or (frames.stride(), frames.dtype), counts is None or (counts.stride(), counts.dtype),
    )  # fmt: skip
    plan = _plans.get(key) or remember(_plans, key, _Losses(scores, labels, frames, counts, options, keeps))
    result, workspace = plan.new_losses(), plan.new_workspace()
    if plan.softmax is not None:
        plan.softmax(scores, frames, workspace)
    plan.recursion(
        scores, labels, frames, counts, workspace, result, fault_word(options.op, FAULTS, plan.device)
    )
    if plan.shares is not None:
        plan.shares(workspace)
    if plan.is_interpreted:
        raise_reported()  # the interpreter has already finished
    return reduced(result, options.reduction), workspace if keeps else None


class _Losses:
    def __init__(
        self, scores: Tensor, labels: Tensor, frames: Tensor | None, counts: Tensor | None, options: Options,
        keeps: bool,
    ) -> None:  # fmt: skip
        (T, N, A), dtype, flat = scores.shape, working_dtype(scores.dtype), options.is_flat
        self.device, self.is_interpreted = scores.device, not scores.is_cuda
        size = tiling.kept_size(T, A, options.room) if keeps else tiling.scratch_size(T, options.room)
        self.new_losses = allocator((N,), dtype, self.device)
        self.new_workspace = allocator((N, size), dtype, self.device)
        columns, (frame_stride, batch_stride, symbol_stride) = N * (options.room + 2), scores.stride()
        frames_stride, counts_stride = map(tiling.length_stride, (frames, counts))

        self.softmax: RepeatedLaunch | None = None
        softmax_inside = options.softmax and tiling.is_softmax_inside(T, A)
        if options.softmax and not softmax_inside:
            rows, sizes, frame_tile = tiling.frame_pass(scores)
            self.softmax = RepeatedLaunch(
                softmax_kernel, (ceil_div(T, rows) * N,), (T, N, *sizes, frames_stride), **frame_tile
            )

        blocks = tiling.recursion_tiling(min(options.longest, T), dtype is torch.float64)
        numbers = (
            T, N, A, frame_stride, batch_stride, symbol_stride,
            0 if flat else labels.stride(0), labels.stride(-1), labels.shape[-1], options.longest, columns,
            frames_stride, counts_stride,
            options.blank, int(flat), int(options.zero_infinity), int(options.per_label), int(softmax_inside),
        )  # fmt: skip
        self.recursion = RepeatedLaunch(
            recursion_kernel, (N, 1 + keeps), numbers, SOFTMAX=options.softmax, WARPS=blocks.warps,
            SLOTS=blocks.slots, ROUND=blocks.round, num_warps=blocks.warps, num_stages=1,
        )  # fmt: skip

        self.shares: RepeatedLaunch | None = None
        if keeps and A > tiling.WIDEST_ONE_HOT:
            tile = tiling.SHARES_TILING
            self.shares = RepeatedLaunch(
                shares_kernel, (ceil_div(T, tile.frames) * N,), (T, N, A, columns, options.blank),
                BLOCK_T=tile.frames, BLOCK_L=tile.columns, BLOCK_S=tile.symbols,
                num_warps=tile.warps, num_stages=1,
            )  # fmt: skip


def gradient(scores: Tensor, kept: Tensor, g: Tensor, options: Options) -> Tensor:
    if kept.data_ptr() & 15 or not kept.is_contiguous():  # hooks on saved tensors may move them
        kept = kept.clone(memory_format=torch.contiguous_format)
    key = (
        options, scores.shape, scores.stride(), scores.dtype, scores.get_device(), scores.data_ptr() & 15,
        g.stride(),
    )  # fmt: skip
    plan = _gradient_plans.get(key) or remember(_gradient_plans, key, _Gradient(scores, g, options))
    result = plan.new_gradient()
    plan.launch(scores, kept, g, result)
    return result


class _Gradient:
    def __init__(self, scores: Tensor, g: Tensor, options: Options) -> None:
        (T, N, A), like = scores.shape, torch.empty_like(scores, device="meta")
        one_hot, blocks = A <= tiling.WIDEST_ONE_HOT, tiling.gradient_tiling(A)
        vector = 1 if one_hot else min(tiling.vector_width(scores), tiling.vector_width(like))
        strides, out_strides = scores.stride(), like.stride()
        numbers = (
            T, N, A // vector, strides[0] // vector, strides[1] // vector, strides[2],
            out_strides[0] // vector, out_strides[1] // vector, out_strides[2],
            g.stride(0) if g.ndim else 0, divisor(options.reduction, N),
            N * (options.room + 2), options.blank, int(options.per_label),
        )  # fmt: skip
        self.new_gradient = allocator(scores.shape, scores.dtype, scores.device, out_strides)
        self.launch = RepeatedLaunch(
            gradient_kernel, (ceil_div(T, blocks.frames) * N,), numbers, SOFTMAX=options.softmax,
            VECTOR=vector, BLOCK_T=blocks.frames, BLOCK_L=blocks.columns, BLOCK_A=blocks.symbols,
            ONE_HOT=one_hot, num_warps=blocks.warps, num_stages=1,
        )  # fmt: skip


def greedy_decode(scores: Tensor, frames: Tensor | None, blank: int) -> tuple[Tensor, Tensor]:
    (T, N, A), device = scores.shape, scores.device
    best = torch.empty((N, T), dtype=torch.int32, device=device)
    tokens, counts = operations.greedy_decode.allocate(scores, frames, blank)
    rows, symbols, warps = tiling.frame_tiling(A)
    launch(
        best_symbol_kernel, (ceil_div(T, rows) * N,), scores, best, T, N, A, *scores.stride(),
        BLOCK_R=rows, BLOCK_A=symbols, num_warps=warps,
    )  # fmt: skip
    fault = fault_word("ctc_greedy_decode", FAULTS, device)
    launch(
        collapse_kernel, (N,), best, frames, tokens, counts, fault,
        T, tiling.length_stride(frames), blank, BLOCK=512,
    )  # fmt: skip
    if not scores.is_cuda:
        raise_reported()
    return tokens, counts
