"""Allocate and launch for the block-sparse kernels. `reference` has the same functions.

Input indices of None choose the first row of blocks.
"""

from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import increment_version

from _tritonops.caches import remember
from tritonops._blocksparse import tiling
from tritonops._blocksparse.grouping import Grouping
from tritonops._blocksparse.kernels.gemv import direct_kernel, grouped_kernel, sum_inputs_kernel
from tritonops._blocksparse.kernels.outer import blocks_kernel, runs_kernel
from tritonops._blocksparse.tiling import Layout, Problem
from tritonops.runtime.devices import ceil_div
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.faults import Messages, fault_word, unread_word
from tritonops.runtime.repeated import RepeatedLaunch

_MESSAGES: Messages = {1: (IndexError, "block index {value} is out of range")}
_gemv_plans: dict[Any, "_Direct | _Grouped"] = {}
_outer_plans: dict[Any, "_Outer"] = {}


def add_products(o: Tensor, W: Tensor, h: Tensor, iIdx: Tensor | None, oIdx: Tensor, op: str | None) -> None:
    """`o[b, j] += sum(h[b, i] @ W[iIdx[b, i], oIdx[b, j]] for i)`."""
    if o.is_contiguous():
        _gemv(op, o, o, W, h, iIdx, oIdx)
    else:
        o.copy_(products(o, W, h, iIdx, oIdx, op))


def products(
    o: Tensor | None, W: Tensor, h: Tensor, iIdx: Tensor | None, oIdx: Tensor, op: str | None
) -> Tensor:
    """As `add_products`, but as a new tensor. An `o` of None is zero."""
    out = h.new_empty((*oIdx.shape, W.shape[3]))
    _gemv(op, out, None if o is None else o.contiguous(), W, h, iIdx, oIdx)
    return out


def _gemv(
    op: str | None, out: Tensor, o: Tensor | None, W: Tensor, h: Tensor, iIdx: Tensor | None, oIdx: Tensor
) -> None:
    if not (out.numel() and h.numel()):
        out.zero_() if o is None else out.copy_(o)
        return
    h, iIdx, oIdx = h.contiguous(), None if iIdx is None else iIdx.contiguous(), oIdx.contiguous()
    key = _layout(W, h, out, iIdx, oIdx), o is None or (o.dtype, o.data_ptr() & 15)
    plan = _gemv_plans.get(key) or remember(_gemv_plans, key, _gemv_plan(W, h, out))
    if plan.batch >= len(h):
        plan(out, o, W, h, iIdx, oIdx, _word(op, W))
        return
    for start in range(0, len(h), plan.batch):
        part = slice(start, start + plan.batch)
        _gemv(op, out[part], _part(o, part), W, h[part], _part(iIdx, part), oIdx[part])
        increment_version(out)  # the next part may run out of memory


def add_outer_products(
    o: Tensor, x: Tensor | None, y: Tensor, xIdx: Tensor | None, yIdx: Tensor, alpha: float | Tensor,
    op: str | None,
) -> None:  # fmt: skip
    """`o[xIdx[b, i], yIdx[b, j]] += alpha * outer(x[b, i], y[b, j])`.

    With no x, nI is 1 and y (B, nO, P * Q) holds the blocks to add.
    """
    prepare_outer_products(o, x, y, xIdx, yIdx, alpha, op)()


def prepare_outer_products(
    o: Tensor, x: Tensor | None, y: Tensor, xIdx: Tensor | None, yIdx: Tensor, alpha: float | Tensor,
    op: str | None,
) -> Callable[[], None]:  # fmt: skip
    """Do the part of `add_outer_products` that allocates. Returns a function that does the writing."""
    if not y.numel() or (x is not None and not x.numel()):
        return lambda: None
    if x is not None and xIdx is not None and _is_column_major(o):
        o, x, y, xIdx, yIdx = o.permute(1, 0, 3, 2), y, x, yIdx, xIdx
    x, y = None if x is None else x.contiguous(), y.contiguous()
    xIdx, yIdx = None if xIdx is None else xIdx.contiguous(), yIdx.contiguous()
    scale = alpha.to(torch.float64) if isinstance(alpha, Tensor) else None
    key = _layout(o, x, y, xIdx, yIdx), scale is None
    plan = _outer_plans.get(key) or remember(_outer_plans, key, _Outer(o, x, y))
    return plan(o, x, y, xIdx, yIdx, 1.0 if isinstance(alpha, Tensor) else float(alpha), scale, _word(op, o))


def _is_column_major(blocks: Tensor) -> bool:
    return blocks.shape[2] > 1 and (blocks.shape[3] == 1 or blocks.stride(2) < blocks.stride(3))


def _layout(blocks: Tensor, x: Tensor | None, y: Tensor, xIdx: Tensor | None, yIdx: Tensor) -> Hashable:
    """All that a plan and its compiled kernels depend on."""
    return (
        blocks.shape, blocks.stride(), blocks.dtype, blocks.get_device(), blocks.data_ptr() & 15,
        x is None or (x.shape, x.dtype, x.data_ptr() & 15), y.shape, y.dtype, y.data_ptr() & 15,
        xIdx is None or xIdx.dtype, yIdx.dtype,
    )  # fmt: skip


def _part(tensor: Tensor | None, part: slice) -> Tensor | None:
    return None if tensor is None else tensor[part]


def _word(op: str | None, blocks: Tensor) -> Tensor:
    return unread_word() if op is None else fault_word(op, _MESSAGES, blocks.device)


def _problem(blocks: Tensor, sizes: tuple[int, int, int], vectors: Tensor) -> Problem:
    rows, columns, P, Q = blocks.shape
    pairs = sizes[0] * sizes[1] * sizes[2]
    return Problem(
        rows * columns,
        P,
        Q,
        pairs,
        sizes[0] * sizes[2],
        vectors.element_size(),
        blocks.element_size(),
        blocks.device,
    )


def _gemv_plan(W: Tensor, h: Tensor, out: Tensor) -> "_Direct | _Grouped":
    sizes = len(h), h.shape[1], out.shape[1]
    problem, layout = _problem(W, sizes, h), tiling.layout_of(W)
    return (_Grouped if tiling.should_group(problem, layout) else _Direct)(W, problem, layout, sizes)


class _Direct:
    def __init__(self, W: Tensor, problem: Problem, layout: Layout, sizes: tuple[int, int, int]) -> None:
        self.batch, nI, nO = sizes
        tile = tiling.direct_tiling(problem, layout)
        self._launch = RepeatedLaunch(
            direct_kernel, (ceil_div(self.batch * nO, tile.pairs) * ceil_div(problem.Q, tile.q),),
            (self.batch * nO, nI, nO, *W.shape[:2], *layout.numbers(W)),
            LAYOUT=layout, TILING=tile, num_warps=tile.warps,
        )  # fmt: skip

    def __call__(self, *tensors: Tensor | None) -> None:
        self._launch(*tensors)


class _Grouped:
    def __init__(self, W: Tensor, problem: Problem, layout: Layout, sizes: tuple[int, int, int]) -> None:
        (batch, nI, nO), Q = sizes, problem.Q
        tile = tiling.grouped_tiling(problem, layout)
        an_example = nI * nO * Q * max(problem.itemsize, 4)
        self.batch = batch if nI == 1 else max(1, tiling.MOST_PRODUCT_BYTES // an_example)
        self._group = Grouping(sizes, (W.shape[0], W.shape[1]), longest=tile.pairs)
        programs = self._group.tasks * ceil_div(Q, tile.q)
        numbers = problem.pairs, nO, *W.shape[:2], *layout.numbers(W)
        self._multiply = RepeatedLaunch(
            grouped_kernel, (programs,), numbers, LAYOUT=layout, TILING=tile, num_warps=tile.warps
        )
        self._size, self._sum = problem.pairs * Q, None
        if nI > 1:
            vector, size = 1 if nO * Q % 4 else 4, batch * nO * Q
            numbers = size // vector, nI, nO * Q // vector
            self._sum = RepeatedLaunch(
                sum_inputs_kernel, (ceil_div(size, 512),), numbers, VECTOR=vector, BLOCK=512
            )

    def __call__(
        self, out: Tensor, o: Tensor | None, W: Tensor, h: Tensor, iIdx: Tensor | None, oIdx: Tensor,
        fault: Tensor,
    ) -> None:  # fmt: skip
        groups = self._group(iIdx, oIdx, fault)
        if self._sum is None:
            self._multiply(out, o, W, h, groups)
        else:
            each_pair = h.new_empty(self._size, dtype=working_dtype(h.dtype))
            self._multiply(each_pair, None, W, h, groups)
            self._sum(out, o, each_pair)


class _Outer:
    def __init__(self, o: Tensor, x: Tensor | None, y: Tensor) -> None:
        sizes = len(y), 1 if x is None else x.shape[1], y.shape[1]
        problem = _problem(o, sizes, y)
        by_runs = x is None or tiling.has_small_blocks(problem)
        tile = tiling.runs_tiling(problem) if by_runs else tiling.blocks_tiling(problem)
        rows, columns, P, Q = o.shape
        programs = ceil_div(P * Q, tile.q) if by_runs else ceil_div(P, tile.p) * ceil_div(Q, tile.q)
        self._copies = copies = tiling.copies_for(problem, programs)
        self._group = Grouping(sizes, (rows, columns), copies, None if by_runs else problem.pairs + 1)
        if copies > 1:
            o = torch.empty((rows, columns * copies, P, Q), dtype=working_dtype(y.dtype), device="meta")
        layout = tiling.layout_of(o)
        self._numbers = (problem.pairs, *sizes[1:], *o.shape[:2], *layout.numbers(o))
        programs *= ceil_div(problem.pairs, tile.pairs) if by_runs else self._group.tasks
        # With no fused multiply-add, the result equals o + alpha * (the sum added to zeros) bit for bit.
        self._add = RepeatedLaunch(
            runs_kernel if by_runs else blocks_kernel, (programs,),
            LAYOUT=layout, TILING=tile, num_warps=tile.warps, enable_fp_fusion=False,
        )  # fmt: skip

    def __call__(
        self, o: Tensor, x: Tensor | None, y: Tensor, xIdx: Tensor | None, yIdx: Tensor,
        alpha: float, scale: Tensor | None, fault: Tensor,
    ) -> Callable[[], Any]:  # fmt: skip
        groups = self._group(xIdx, yIdx, fault)

        def add() -> None:
            self._add(o, x, y, groups, scale, numbers=(*self._numbers, alpha))
            increment_version(o)

        if self._copies == 1:
            return add
        sums = y.new_zeros((*o.shape[:2], self._copies, *o.shape[2:]), dtype=working_dtype(y.dtype))
        self._add(sums, x, y, groups, None, numbers=(*self._numbers, 1.0))
        total = sums.sum(2).to(torch.promote_types(o.dtype, sums.dtype))
        change = total.where(total == 0, total * (alpha if scale is None else scale))  # alpha may be infinite
        return lambda: o.add_(change)
