"""Allocate and launch for the CTC kernels: two launches forward, one backward."""

from typing import Any

import numpy as np
import torch

from tritonops._ctc import tiling
from tritonops._ctc.arguments import FAULTS, Placed, Problem
from tritonops._ctc.kernels.decode import best_symbol_kernel, collapse_kernel
from tritonops._ctc.kernels.gradient import gradient_kernel, shares_kernel
from tritonops._ctc.kernels.recursion import recursion_kernel
from tritonops._ctc.kernels.softmax import softmax_kernel
from tritonops._ctc.kernels.workspace import workspace_size
from tritonops.runtime.devices import ceil_div, upload
from tritonops.runtime.faults import fault_word, raise_reported
from tritonops.runtime.launcher import launch

ON_HOST = False


def forward(scores: torch.Tensor, problem: Problem, keep: bool) -> tuple[torch.Tensor, torch.Tensor]:
    T, N, A = scores.shape
    device = scores.device
    dtype = torch.float64 if scores.dtype is torch.float64 else torch.float32
    columns = _columns(problem, N)
    losses = torch.empty(N, dtype=dtype, device=device)
    workspace = torch.empty(workspace_size(T, N, columns, keep), dtype=dtype, device=device)
    if N == 0:
        return losses, workspace
    labels, input_lengths, label_lengths = _on_device(
        device, problem.labels, problem.input_lengths, problem.label_lengths
    )
    frame_stride, batch_stride, symbol_stride = scores.stride()
    length_stride = input_lengths.stride(0)

    if problem.softmax:
        rows, symbols, warps = tiling.frame_tiling(A)
        vector = _vector_width(scores) if rows == 1 else 1
        launch(
            softmax_kernel, (ceil_div(T, rows) * N,),
            scores, input_lengths, workspace, T, N, A // vector,
            frame_stride // vector, batch_stride // vector, symbol_stride, length_stride,
            VECTOR=vector, BLOCK_R=rows, BLOCK_A=symbols, num_warps=warps,
        )  # fmt: skip

    flat = labels.ndim == 1
    blocks = tiling.recursion_tiling(min(problem.longest, T), dtype is torch.float64)
    launch(
        recursion_kernel, (N, 2 if keep else 1),
        scores, labels, input_lengths, label_lengths, workspace, losses, fault_word(problem.op, FAULTS, device),
        T, N, A, frame_stride, batch_stride, symbol_stride,
        0 if flat else labels.stride(0), labels.stride(-1), labels.shape[-1], problem.longest, columns,
        length_stride, 0 if label_lengths is None else label_lengths.stride(0),
        problem.blank, int(flat), int(problem.zero_infinity), int(problem.per_label),
        SOFTMAX=problem.softmax, BLOCK=blocks.block, UNROLL=blocks.unroll, IN_REGISTERS=blocks.in_registers,
        num_warps=blocks.warps, num_stages=1,
    )  # fmt: skip
    if not scores.is_cuda:
        raise_reported()  # the interpreter has already finished
    return losses, workspace


def backward(
    scores: torch.Tensor, problem: Problem, workspace: torch.Tensor, g: torch.Tensor
) -> torch.Tensor:
    T, N, A = scores.shape
    gradient = torch.empty_like(scores)  # in the scores' axis order, so a transpose behind it is free
    columns = _columns(problem, N)
    blocks = tiling.gradient_tiling(A)
    shares = places = None
    vector = 1
    if A > tiling.WIDEST_ONE_HOT:
        vector = min(_vector_width(scores), _vector_width(gradient))
        shares = workspace.new_empty(columns * T)
        places = workspace.new_empty(N * A, dtype=torch.int32)
        compact = tiling.SHARES_TILING
        launch(
            shares_kernel, (ceil_div(T, compact.frames) * N,),
            workspace, shares, places, T, N, A, columns, problem.blank,
            BLOCK_T=compact.frames, BLOCK_L=compact.columns, BLOCK_S=compact.symbols,
            num_warps=compact.warps, num_stages=1,
        )  # fmt: skip
    strides, out_strides = scores.stride(), gradient.stride()
    launch(
        gradient_kernel, (ceil_div(T, blocks.frames) * N,),
        scores, workspace, shares, places, g, gradient, T, N, A // vector,
        strides[0] // vector, strides[1] // vector, strides[2],
        out_strides[0] // vector, out_strides[1] // vector, out_strides[2],
        g.stride(0), columns, problem.blank, int(problem.per_label),
        SOFTMAX=problem.softmax, VECTOR=vector, BLOCK_T=blocks.frames, BLOCK_L=blocks.columns,
        BLOCK_A=blocks.symbols, num_warps=blocks.warps, num_stages=1,
    )  # fmt: skip
    return gradient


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
    launch(
        collapse_kernel, (N,), best, input_lengths, tokens, counts, fault_word("ctc_greedy_decode", FAULTS, device),
        T, 0 if input_lengths is None else input_lengths.stride(0), blank, BLOCK=512,
    )  # fmt: skip
    if not scores.is_cuda:
        raise_reported()
    return tokens, counts


def _columns(problem: Problem, N: int) -> int:
    """Room for every label, and for each sequence's last blank."""
    return N + (problem.labels.shape[0] if problem.labels.ndim == 1 else N * problem.longest)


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
