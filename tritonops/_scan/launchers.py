"""Allocate and launch for the scan kernels. Arguments are already checked, and broadcast to one shape."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from _tritonops.caches import remember
from tritonops._scan.arguments import Scan, identity
from tritonops._scan.kernels.scans import scan_kernel
from tritonops._scan.kinds import GRADIENT_KINDS, RECURRENCES, kind_for, state_words
from tritonops._scan.tiling import Problem, scan_tiling
from tritonops.runtime.declaring import Needed
from tritonops.runtime.devices import LARGEST_NARROW_INDEX, multiprocessors
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.launcher import RepeatedLaunch

_LANE_AXES = 3


@dataclass(frozen=True)
class Options:
    """The constants of `scan_kernel`, but for its tiling."""

    kind: str
    combines: str
    checked: bool
    backward: bool
    reverse: bool
    exclusive: bool
    identity: float
    has_initial: bool
    wants_first: bool
    has_scale: bool
    lane_axes: int
    aligned: int  # a bit for each set of strides
    wide: bool


def forward(first: Tensor, second: Any, initial: Any, scan: Scan, dtype: torch.dtype) -> Tensor:
    result = torch.empty_like(first if second is None else second, dtype=dtype)
    _run(scan, first, second, initial, result, None, None, None)
    return result


def with_scale(x: Tensor, scan: Scan, needed: Needed) -> tuple[Tensor, Tensor | None]:
    result = torch.empty_like(x)
    scale = torch.empty_like(x, dtype=working_dtype(x.dtype)) if needed[1] else None
    _run(scan, x, None, None, result, None, None, scale)
    return result, scale


def backward(
    first: Tensor, g: Tensor, initial: Any, result: Tensor, scale: Any, scan: Scan, wants_first: bool
) -> tuple[Tensor | None, Tensor | None]:
    if 0 in result.stride() or (scale is not None and scale.stride() != result.stride()):
        # The kernel has one dense layout for these and the gradients, but `vmap` may have changed theirs.
        result, scale = result.contiguous(), None if scale is None else scale.contiguous()
    gradient = torch.empty_like(result, dtype=g.dtype) if wants_first else None
    second_gradient = torch.empty_like(result) if scan.kind in RECURRENCES else None
    _run(scan, first, g, initial, result, gradient, second_gradient, scale)
    return gradient, second_gradient


_plans: dict[Any, "_Plan"] = {}


def _run(scan: Scan, *tensors: Any) -> None:
    result = tensors[3]
    if result.numel() == 0:
        return
    layouts = [None if t is None else (t.stride(), t.dtype, t.data_ptr() & 15) for t in tensors]
    key = (scan, result.shape, result.get_device(), *layouts)
    plan = _plans.get(key)
    if plan is None:
        if len(_lane_axes(scan.axis, tensors[:4])) > _LANE_AXES:
            copies = [t if t is None else _laid_out_like(result, t) for t in tensors[:3]]
            _run(scan, *copies, *tensors[3:])
            return
        plan = remember(_plans, key, _Plan(scan, tensors))
    plan(tensors)


def _laid_out_like(result: Tensor, tensor: Tensor) -> Tensor:
    return torch.empty_like(result, dtype=tensor.dtype).copy_(tensor)


def _lane_axes(axis: int, operands: Sequence[Any]) -> list[tuple[int, list[int]]]:
    """Each one's size and strides, in the result's memory order, with neighbours merged where they can."""
    result = operands[-1]
    merged: list[tuple[int, list[int]]] = []
    for lane_axis in sorted(range(result.ndim), key=lambda i: -result.stride(i)):
        size, strides = result.shape[lane_axis], [0 if t is None else t.stride(lane_axis) for t in operands]
        if lane_axis != axis and size > 1:
            if merged and merged[-1][1] == [stride * size for stride in strides]:
                size *= merged.pop()[0]
            merged.append((size, strides))
    return merged


class _Plan:
    def __init__(self, scan: Scan, tensors: Sequence[Any]) -> None:
        operands, result = tensors[:4], tensors[3]
        backward = tensors[4] is not None or tensors[5] is not None
        axes = _lane_axes(scan.axis, operands)
        used = max(len(axes), 1)
        axes = [(1, [0] * 4)] * (_LANE_AXES - len(axes)) + axes
        sizes, length = [size for size, _ in axes], result.shape[scan.axis]
        lanes = math.prod(sizes)
        across = axes[-1][1][-1] == 1

        kind = kind_for(scan.kind, result.is_floating_point())
        combines = GRADIENT_KINDS[kind] if backward else kind
        words = state_words(combines, result.is_floating_point(), result.itemsize)
        reads = [t for t in (*tensors[:2], *[result, tensors[6]] * backward) if t is not None]
        problem = Problem(
            lanes, length, sizes[-1] if across else 1, scan.reverse != backward, words,
            sum(tensor.itemsize for tensor in reads), result.itemsize,
        )  # fmt: skip
        tiling = scan_tiling(problem, multiprocessors(result.device))
        lane_unit, step_unit = (tiling.vector, 1) if across else (1, 1 if tiling.ragged else tiling.vector)
        numbers = [lanes // lane_unit, sizes[1], sizes[2] // lane_unit, length // step_unit]

        aligned, reach = 0, lanes * length
        for place, tensor in enumerate(operands):
            strides = [
                *(by_operand[place] for _, by_operand in axes),
                0 if tensor is None else tensor.stride(scan.axis),
            ]
            reach = max(reach, sum(size * stride for size, stride in zip([*sizes, length], strides)))
            *others, neighbour = [*strides[:2], strides[3], strides[2]] if across else strides
            if neighbour == 1 and all(stride % tiling.vector == 0 for stride in others):
                aligned |= 1 << place
                strides = [stride // tiling.vector for stride in strides]
            numbers += strides

        self._board = tiling.board_size(problem)
        options = Options(
            kind, combines, combines in RECURRENCES, backward, scan.reverse, scan.exclusive,
            identity(scan.kind, tensors[0].dtype) if scan.exclusive else 0, tensors[2] is not None,
            tensors[4] is not None, tensors[6] is not None, used, aligned,
            max(reach, self._board) > LARGEST_NARROW_INDEX,
        )  # fmt: skip
        self._launches = [
            RepeatedLaunch(
                scan_kernel, (each.programs(problem),), numbers,
                TILING=each, OPTIONS=options, num_warps=each.warps, maxnreg=each.registers,
            )
            for each in tiling.launches(options.checked)
        ]  # fmt: skip

    def __call__(self, tensors: Sequence[Any]) -> None:
        result = tensors[3]
        board = result.new_zeros(self._board, dtype=torch.int64) if self._board else None
        for launch in self._launches:
            launch(*(result if tensor is None else tensor for tensor in tensors), board)
