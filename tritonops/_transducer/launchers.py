"""Allocate and launch for the transducer's kernels. What follows from a call's layout is planned once."""

from typing import Any

import torch
from torch import Tensor

from _tritonops.caches import remember
from tritonops._transducer import tiling
from tritonops._transducer.arguments import FAULTS, OP, Options
from tritonops._transducer.kernels.gradient import gradient_kernel
from tritonops._transducer.kernels.lattice import workspace_size
from tritonops._transducer.kernels.recursion import recursion_kernel
from tritonops._transducer.kernels.scores import scores_kernel
from tritonops._transducer.kernels.shares import shares_kernel
from tritonops.runtime.devices import ceil_div
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.faults import fault_word
from tritonops.runtime.launcher import RepeatedLaunch

_plans: dict[Any, Any] = {}


def losses(
    logits: Tensor, targets: Tensor, frames: Tensor, counts: Tensor, options: Options, keep: bool
) -> tuple[Tensor, Tensor]:
    key = options, keep, _layout(logits), _layout(targets), _layout(frames), _layout(counts)
    plan = _plans.get(key) or remember(_plans, key, _Forward(logits, targets, frames, counts, options, keep))
    return plan.run(logits, targets, frames, counts)


def gradient(logits: Tensor, targets: Tensor, kept: Tensor, g: Tensor, options: Options) -> Tensor:
    out = torch.empty_like(logits)  # in the logits' axis order, so a transpose behind it is free
    key = options, _layout(logits), _layout(targets), _layout(g)
    write = _plans.get(key) or remember(_plans, key, _plan_gradient(logits, targets, g, out, options))
    write(logits, targets, kept.contiguous(), g, out)
    return out


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.get_device(), tensor.data_ptr() & 15


class _Forward:
    def __init__(
        self, logits: Tensor, targets: Tensor, frames: Tensor, counts: Tensor, options: Options, keep: bool
    ) -> None:
        N, T, W, A = logits.shape
        self._device, self._dtype = logits.device, working_dtype(logits.dtype)
        self._batch, self._kept_shape = N, (N, 4 * keep, T, W)
        self._workspace_size = N * workspace_size(T * W, self._dtype.itemsize, keep)
        lengths = frames.stride(0), counts.stride(0), min(targets.shape[1], W - 1)

        grid, tile = _row_pass(logits, logits)
        self._scores = RepeatedLaunch(
            scores_kernel, grid,
            (T, W, A, *logits.stride(), *targets.stride(), *lengths, options.blank, int(keep)),
            SOFTMAX=options.softmax, **tile,
        )  # fmt: skip
        strips, unroll = tiling.recursion_tiling(W, self._dtype is torch.float64)
        self._recursion = RepeatedLaunch(
            recursion_kernel, (N, 1 + keep), (T, W, *lengths, int(options.softmax)),
            STRIPS=strips, UNROLL=unroll, num_warps=strips, num_stages=1,
        )  # fmt: skip
        self._shares = RepeatedLaunch(
            shares_kernel, (keep * N * ceil_div(T * W, tiling.SHARES_BLOCK),), (T, W, *lengths),
            BLOCK=tiling.SHARES_BLOCK, num_warps=tiling.SHARES_WARPS,
        )  # fmt: skip

    def run(self, logits: Tensor, targets: Tensor, frames: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        losses = logits.new_empty(self._batch, dtype=self._dtype)
        kept = losses.new_empty(self._kept_shape)
        workspace = losses.new_empty(self._workspace_size, dtype=torch.float64)
        fault = fault_word(OP, FAULTS, self._device)
        self._scores(logits, targets, frames, counts, workspace, kept, fault)
        self._recursion(frames, counts, workspace, losses, fault)
        self._shares(frames, counts, workspace, kept)
        return losses, kept


def _plan_gradient(
    logits: Tensor, targets: Tensor, g: Tensor, out: Tensor, options: Options
) -> RepeatedLaunch:
    _, T, W, A = logits.shape
    # Log-probabilities are not read, so only the gradient's own alignment counts.
    source = logits if options.softmax else out
    grid, tile = _row_pass(source, out)
    numbers = (
        T, W, A, *source.stride(), *out.stride(), *targets.stride(), g.stride(0),
        min(targets.shape[1], W - 1), options.blank, options.clamp,
    )  # fmt: skip
    return RepeatedLaunch(
        gradient_kernel, grid, numbers, SOFTMAX=options.softmax, CLAMP=options.clamp > 0, **tile
    )


def _row_pass(logits: Tensor, out: Tensor) -> tuple[tuple[int], dict[str, Any]]:
    """The grid and the options of a kernel that goes over the rows of both tensors together."""
    N, T, W, A = logits.shape
    vector = 16 // logits.element_size()
    strides = [pair for size, *pair in zip((N, T, W), logits.stride(), out.stride()) if size > 1]
    adjacent = logits.stride(3) == out.stride(3) == 1 and logits.data_ptr() % 16 == 0
    if not adjacent or any((ours - theirs) % vector for ours, theirs in strides):
        vector = 1
    ragged = A % vector != 0 or any(stride % vector for stride, _ in strides)
    rows, lanes, chunks, warps = tiling.row_tiling(A // vector)
    return (N * ceil_div(T * W, rows),), dict(
        VECTOR=vector, RAGGED=ragged, ROWS=rows, LANES=lanes, CHUNKS=chunks, num_warps=warps, num_stages=1
    )
