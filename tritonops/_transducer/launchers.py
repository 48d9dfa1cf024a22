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
from tritonops.runtime.declaring import Needed
from tritonops.runtime.devices import allocator, ceil_div
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.faults import fault_word, raise_reported
from tritonops.runtime.losses import divisor, reduced
from tritonops.runtime.repeated import RepeatedLaunch

_plans: dict[Any, Any] = {}


def losses(
    logits: Tensor, targets: Tensor, frames: Tensor, counts: Tensor, options: Options, needed: Needed
) -> tuple[Tensor, Tensor | None]:
    keep = needed[1]
    key: Any = options, keep, _layout(logits), targets.shape, targets.stride(), targets.dtype
    key += frames.stride(), frames.dtype, counts.stride(), counts.dtype
    plan = _plans.get(key) or remember(_plans, key, _Losses(logits, targets, frames, counts, options, keep))
    result, workspace, fault = plan.new_losses(), plan.new_workspace(), fault_word(OP, FAULTS, plan.device)
    kept = plan.new_kept() if keep else result  # an unwritten stand-in saves another specialisation
    plan.scores(logits, targets, frames, counts, workspace, kept, fault)
    plan.recursion(frames, counts, workspace, result, fault)
    total = plan.new_total() if plan.shares_reduce else result
    if keep:
        plan.shares(frames, counts, workspace, kept, result, total)
    if not logits.is_cuda:
        raise_reported()  # the interpreter has already finished
    return total if plan.shares_reduce else reduced(result, options.reduction), kept if keep else None


def gradient(logits: Tensor, targets: Tensor, kept: Tensor, g: Tensor, options: Options) -> Tensor:
    out = torch.empty_like(logits)
    key = options, _layout(logits), targets.shape, targets.stride(), targets.dtype, g.stride()
    write = _plans.get(key) or remember(_plans, key, _plan_gradient(logits, targets, g, out, options))
    write(logits, targets, kept.contiguous(), g, out)
    return out


def _layout(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.get_device(), tensor.data_ptr() & 15


class _Losses:
    def __init__(
        self, logits: Tensor, targets: Tensor, frames: Tensor, counts: Tensor, options: Options, keep: bool
    ) -> None:
        N, T, W, A = logits.shape
        self.device, dtype = logits.device, working_dtype(logits.dtype)
        self.new_losses = allocator((N,), dtype, self.device)
        self.new_kept = allocator((N, 4, T, W), dtype, self.device)
        size = workspace_size(T * W, dtype.itemsize, keep)
        self.new_workspace = allocator((N, size), torch.float64, self.device)
        lengths = frames.stride(0), counts.stride(0), min(targets.shape[1], W - 1)

        grid, tile = _row_pass(logits, logits)
        self.scores = RepeatedLaunch(
            scores_kernel, grid,
            (T, W, A, *logits.stride(), *targets.stride(), *lengths, options.blank, int(keep)),
            SOFTMAX=options.softmax, **tile,
        )  # fmt: skip
        strips, unroll = tiling.recursion_tiling(W, dtype is torch.float64)
        self.recursion = RepeatedLaunch(
            recursion_kernel, (N, 1 + keep), (T, W, *lengths, int(options.softmax)),
            STRIPS=strips, UNROLL=unroll, num_warps=strips, num_stages=1,
        )  # fmt: skip
        self.shares_reduce = keep and options.reduction != "none" and N * T > 0
        self.new_total = allocator((), dtype, self.device)
        self.shares = RepeatedLaunch(
            shares_kernel, (N * ceil_div(T * W, tiling.SHARES_BLOCK),),
            (T, W, *lengths, N, divisor(options.reduction, N) * self.shares_reduce),
            BLOCK=tiling.SHARES_BLOCK, num_warps=tiling.SHARES_WARPS,
        )  # fmt: skip


def _plan_gradient(
    logits: Tensor, targets: Tensor, g: Tensor, out: Tensor, options: Options
) -> RepeatedLaunch:
    N, T, W, A = logits.shape
    # Log-probabilities are not read, so only the gradient's own alignment counts.
    source = logits if options.softmax else out
    grid, tile = _row_pass(source, out)
    numbers = (
        T, W, A, *source.stride(), *out.stride(), *targets.stride(), g.stride(0) if g.ndim else 0,
        divisor(options.reduction, N), min(targets.shape[1], W - 1), options.blank, options.clamp,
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
    tile = {"VECTOR": vector, "RAGGED": ragged, "ROWS": rows, "LANES": lanes, "CHUNKS": chunks}
    return (N * ceil_div(T * W, rows),), tile | {"num_warps": warps, "num_stages": 1}
