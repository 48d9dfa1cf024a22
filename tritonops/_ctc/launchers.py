"""Allocate and launch for the CTC kernels.

A small batch takes the GPU a fraction of the time that Python needs to describe it. So all that
follows from shapes, strides and dtypes is worked out once, in a plan, and looked up afterwards.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from _tritonops.caches import remember
from tritonops._ctc import tiling
from tritonops._ctc.arguments import FAULTS, Options, describe
from tritonops._ctc.kernels.backtrack import backtrack_kernel
from tritonops._ctc.kernels.decode import best_symbol_kernel, collapse_kernel
from tritonops._ctc.kernels.gradient import gradient_kernel, shares_kernel
from tritonops._ctc.kernels.recursion import recursion_kernel
from tritonops._ctc.kernels.softmax import softmax_kernel
from tritonops._ctc.kernels.workspace import alignment_workspace_size, workspace_size
from tritonops.runtime.devices import ceil_div, upload
from tritonops.runtime.faults import fault_word, raise_reported
from tritonops.runtime.launcher import RepeatedLaunch, launch
from tritonops.runtime.operands import Placed

_plans: dict[Any, "_Plan"] = {}


def plan_for(scores: Tensor, labels: Any, frames: Any, counts: Any, options: Options) -> tuple["_Plan", Any]:
    """The plan for a call, and its labels and lengths on the device."""
    integers = labels, frames, counts
    if type(labels) is Tensor and type(frames) is Tensor and (counts is None or type(counts) is Tensor):
        # Only tensors on the device have plans, and those were checked when the plan was made.
        plan = _plans.get(_signature(scores, integers, options, labels.shape[-1:]))
        if plan is not None:
            return plan, integers
    problem = describe(scores, labels, frames, counts, options, on_host=False)
    labels, frames, counts = placed = _on_device(scores.device, *problem[:3])
    signature = _signature(scores, placed, options, (problem.longest,))
    plan = _plans.get(signature)
    if plan is None:
        plan = remember(_plans, signature, _Plan(scores, labels, frames, counts, problem.longest, options))
    return plan, placed


def _signature(scores: Tensor, integers: Any, options: Options, longest: tuple[int, ...]) -> tuple[Any, ...]:
    labels, frames, counts = integers
    return (
        options, longest, scores.is_neg(),
        scores.shape, scores.stride(), scores.dtype, scores.get_device(), scores.data_ptr() & 15,
        labels.shape, labels.stride(), labels.dtype, labels.get_device(),
        frames.shape, frames.stride(), frames.dtype, frames.get_device(),
        counts is None or (counts.shape, counts.stride(), counts.dtype, counts.get_device()),
    )  # fmt: skip


def kept_size(scores: Tensor, labels: Tensor) -> int:
    """That of what `forward` keeps for `backward`, if the lengths are on the device."""
    T, N, A = scores.shape
    return workspace_size(T, N, A, _columns(N, labels, labels.shape[-1]), True, A > tiling.WIDEST_ONE_HOT)


def _columns(N: int, labels: Tensor, longest: int) -> int:
    """Room for every label, and each sequence's last blank. An even count aligns the rings for float64."""
    return (N + (labels.shape[0] if labels.ndim == 1 else N * longest) + 1) // 2 * 2


class _Plan:
    def __init__(
        self,
        scores: Tensor,
        labels: Tensor,
        frames: Tensor,
        counts: Tensor | None,
        longest: int,
        options: Options,
    ) -> None:
        self.op, blank, zero_infinity, softmax, per_label = self._options = options
        T, N, A = scores.shape
        self._device, self._batch, self._interpreted = scores.device, N, not scores.is_cuda
        self._dtype = torch.float64 if scores.dtype is torch.float64 else torch.float32
        flat = labels.ndim == 1
        self._columns = columns = _columns(N, labels, longest)
        one_hot = A <= tiling.WIDEST_ONE_HOT
        self._sizes = [workspace_size(T, N, A, columns, keep, keep and not one_hot) for keep in (False, True)]
        frame_stride, batch_stride, symbol_stride = scores.stride()

        self._softmax: RepeatedLaunch | None = None
        softmax_inside = softmax and tiling.is_softmax_inside(T, A)
        if softmax and not softmax_inside:
            rows, symbols, warps = tiling.frame_tiling(A)
            vector = _vector_width(scores) if rows == 1 else 1
            self._softmax = RepeatedLaunch(
                softmax_kernel, (ceil_div(T, rows) * N,),
                (T, N, A // vector, frame_stride // vector, batch_stride // vector, symbol_stride,
                 frames.stride(0)),
                VECTOR=vector, BLOCK_R=rows, BLOCK_A=symbols, num_warps=warps,
            )  # fmt: skip

        blocks = tiling.recursion_tiling(min(longest, T), self._dtype is torch.float64)
        numbers = (
            T, N, A, frame_stride, batch_stride, symbol_stride,
            0 if flat else labels.stride(0), labels.stride(-1), labels.shape[-1], longest, columns,
            frames.stride(0), 0 if counts is None else counts.stride(0),
            blank, int(flat), int(zero_infinity), int(per_label), int(softmax_inside),
        )  # fmt: skip
        self._recursions = [
            RepeatedLaunch(
                recursion_kernel, (N, directions), numbers, SOFTMAX=softmax, BEST=best, BLOCK=blocks.block,
                UNROLL=blocks.unroll, IN_REGISTERS=blocks.in_registers, num_warps=blocks.warps, num_stages=1,
            )
            for directions, best in ((1, False), (2, False), (1, True))
        ]  # fmt: skip
        self._backtrack = RepeatedLaunch(
            backtrack_kernel,
            (N,),
            (T, N, *scores.stride(), columns, blank),
            BLOCK=256,
            num_warps=1,
            num_stages=1,
        )

        self._shares: RepeatedLaunch | None = None
        if not one_hot:
            tile = tiling.SHARES_TILING
            self._shares = RepeatedLaunch(
                shares_kernel, (ceil_div(T, tile.frames) * N,), (T, N, A, columns, blank),
                BLOCK_T=tile.frames, BLOCK_L=tile.columns, BLOCK_S=tile.symbols,
                num_warps=tile.warps, num_stages=1,
            )  # fmt: skip
        self._gradients: dict[Any, RepeatedLaunch] = {}

    def forward(self, scores: Tensor, integers: Any, keep: bool) -> tuple[Tensor, Tensor]:
        labels, frames, counts = integers
        losses, device = scores.new_empty(self._batch, dtype=self._dtype), self._device
        workspace = losses.new_empty(self._sizes[keep])
        if self._softmax is not None:
            self._softmax(scores, frames, workspace)
        self._recursions[keep](
            scores, labels, frames, counts, workspace, losses, fault_word(self.op, FAULTS, device)
        )
        if keep and self._shares is not None:
            self._shares(workspace)
        if self._interpreted:
            raise_reported()  # the interpreter has already finished
        return losses, workspace

    def align(self, scores: Tensor, integers: Any) -> tuple[Tensor, Tensor]:
        labels, frames, counts = integers
        (T, N, A), dtype, device = scores.shape, self._dtype, self._device
        workspace = torch.empty(alignment_workspace_size(T, N, A, self._columns), dtype=dtype, device=device)
        path = torch.empty((N, T), dtype=torch.int64, device=device)
        log_probs = torch.empty((N, T), dtype=dtype, device=device)
        if self._softmax is not None:
            self._softmax(scores, frames, workspace)
        self._recursions[-1](
            scores, labels, frames, counts, workspace, None, fault_word(self.op, FAULTS, device)
        )
        self._backtrack(scores, workspace, path, log_probs)
        if self._interpreted:
            raise_reported()
        return path, log_probs

    def backward(self, scores: Tensor, workspace: Tensor, g: Tensor) -> Tensor:
        gradient = torch.empty_like(scores)  # in the scores' axis order, so a transpose behind it is free
        layout = g.stride(), scores.stride(), scores.data_ptr() & 15  # hooks on saved tensors may move them
        write_gradient = self._gradients.get(layout)
        if write_gradient is None:
            write_gradient = self._gradients[layout] = self._plan_gradient(scores, gradient, g)
        write_gradient(scores, workspace, g, gradient)
        return gradient

    def _plan_gradient(self, scores: Tensor, gradient: Tensor, g: Tensor) -> RepeatedLaunch:
        _, blank, _, softmax, per_label = self._options
        T, N, A = scores.shape
        one_hot = self._shares is None
        vector = 1 if one_hot else min(_vector_width(scores), _vector_width(gradient))
        blocks = tiling.gradient_tiling(A)
        strides, out_strides = scores.stride(), gradient.stride()
        numbers = (
            T, N, A // vector, strides[0] // vector, strides[1] // vector, strides[2],
            out_strides[0] // vector, out_strides[1] // vector, out_strides[2],
            g.stride(0), self._columns, blank, int(per_label),
        )  # fmt: skip
        return RepeatedLaunch(
            gradient_kernel, (ceil_div(T, blocks.frames) * N,), numbers, SOFTMAX=softmax, VECTOR=vector,
            BLOCK_T=blocks.frames, BLOCK_L=blocks.columns, BLOCK_A=blocks.symbols, ONE_HOT=one_hot,
            num_warps=blocks.warps, num_stages=1,
        )  # fmt: skip


def greedy_decode(
    scores: torch.Tensor, lengths: Placed | None, blank: int
) -> tuple[torch.Tensor, torch.Tensor]:
    T, N, A = scores.shape
    device = scores.device
    (input_lengths,) = _on_device(device, lengths)
    best = torch.empty((N, T), dtype=torch.int32, device=device)
    tokens = torch.empty((N, T), dtype=torch.int64, device=device)
    counts = torch.empty(N, dtype=torch.int64, device=device)
    rows, symbols, warps = tiling.frame_tiling(A)
    launch(
        best_symbol_kernel, (ceil_div(T, rows) * N,), scores, best, T, N, A, *scores.stride(),
        BLOCK_R=rows, BLOCK_A=symbols, num_warps=warps,
    )  # fmt: skip
    fault = fault_word("ctc_greedy_decode", FAULTS, device)
    launch(
        collapse_kernel, (N,), best, input_lengths, tokens, counts, fault,
        T, 0 if input_lengths is None else input_lengths.stride(0), blank, BLOCK=512,
    )  # fmt: skip
    if not scores.is_cuda:
        raise_reported()
    return tokens, counts


def _vector_width(tensor: torch.Tensor) -> int:
    """The elements in 16 bytes if every frame is made of aligned runs of that many, else 1."""
    width = 16 // tensor.element_size()
    frame_stride, batch_stride, symbol_stride = tensor.stride()
    return width if symbol_stride == 1 and (tensor.shape[2] | frame_stride | batch_stride) % width == 0 else 1


def _on_device(device: torch.device, *integers: Placed | None) -> list[Any]:
    """The arguments as tensors on `device`. Those on the host travel in one copy."""
    on_host = [values for values in integers if isinstance(values, np.ndarray)]
    if not on_host:
        return list(integers)
    packed = upload(torch.from_numpy(np.concatenate(on_host, axis=None)), device)
    pieces = iter(packed.split_with_sizes([values.size for values in on_host]))
    placed: list[Any] = []
    for values in integers:
        if isinstance(values, np.ndarray):
            values = next(pieces) if values.ndim == 1 else next(pieces).view(values.shape)
        placed.append(values)
    return placed
