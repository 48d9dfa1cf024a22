"""Allocate and launch for the scan kernels. Arguments are already checked, and broadcast to one shape."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from _tritonops.caches import remember
from tritonops._scan.arguments import Scan, empty_state, identity
from tritonops._scan.kernels.scans import scan_kernel
from tritonops._scan.kinds import GRADIENT_KINDS, RECURRENCES, kind_for, state_words
from tritonops._scan.tiling import Problem, scan_tiling
from tritonops.runtime.declaring import Needed
from tritonops.runtime.devices import LARGEST_NARROW_INDEX, multiprocessors
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.repeated import RepeatedLaunch

_LANE_AXES = 3
_RESULT, _TENSORS = 4, 10  # the result's position among the kernel's tensors, and their number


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
    parts: int  # 1 for real numbers, 2 for complex
    span: int  # how many elements of a pointer's dtype a number takes
    has_initial: bool
    has_resets: bool
    shares_resets: bool  # all lanes of a tile have the same resets
    wants_first: bool
    has_scale: bool
    leaves_last: bool
    has_final_gradient: bool
    lane_axes: int
    aligned: int  # a bit for each set of strides
    wide: bool


def forward(first: Tensor, second: Any, initial: Any, resets: Any, scan: Scan, dtype: torch.dtype) -> Tensor:
    result = torch.empty_like(first if second is None else second, dtype=dtype)
    _run(scan, first, second, initial, resets, result)
    return result


def with_final(first: Tensor, second: Tensor, initial: Any, resets: Any, scan: Scan) -> tuple[Tensor, Tensor]:
    result = torch.empty_like(second)
    final = empty_state(result, scan)
    _run(scan, first, second, initial, resets, result, None, None, None, final)
    return result, final


def with_scale(x: Tensor, resets: Any, scan: Scan, needed: Needed) -> tuple[Tensor, Tensor | None]:
    result = torch.empty_like(x)
    scale = torch.empty_like(x, dtype=working_dtype(x.dtype)) if needed[1] else None
    _run(scan, x, None, None, resets, result, None, None, scale)
    return result, scale


def backward(
    first: Tensor, g: Tensor, initial: Any, resets: Any, result: Tensor, scale: Any, final_g: Any, scan: Scan,
    wants_first: bool, wants_initial: bool,
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:  # fmt: skip
    if 0 in result.stride() or (scale is not None and scale.stride() != result.stride()):
        # The kernel has one dense layout for these and the gradients, but `vmap` may have changed theirs.
        result, scale = result.contiguous(), None if scale is None else scale.contiguous()
    if final_g is not None and not (final_g.is_contiguous() and result.is_contiguous()):
        final_g = empty_state(result, scan).copy_(final_g)
    for_first = torch.empty_like(result, dtype=g.dtype) if wants_first else None
    for_second = torch.empty_like(result) if scan.kind in RECURRENCES else None
    for_initial = empty_state(result, scan) if wants_initial else None
    _run(scan, first, g, initial, resets, result, for_first, for_second, scale, for_initial, final_g)
    return for_first, for_second, for_initial


_plans: dict[Any, "_Plan"] = {}


def _run(scan: Scan, *tensors: Any) -> None:
    """`tensors` are the kernel's. Those at the end that are None may be left out."""
    result, resets = tensors[_RESULT], tensors[_RESULT - 1]
    if result.numel() == 0:
        return
    if resets is not None:
        tensors = (*tensors[: _RESULT - 1], resets.expand_as(result), *tensors[_RESULT:])
    layouts = [None if t is None else (t.stride(), t.dtype, t.data_ptr() & 15) for t in tensors]
    key = (scan, result.shape, result.get_device(), *layouts)
    plan = _plans.get(key)
    if plan is None:
        if len(_lane_axes(scan.axis, tensors[: _RESULT + 1])) > _LANE_AXES:
            copies = [t if t is None else _laid_out_like(result, t) for t in tensors[:_RESULT]]
            _run(scan, *copies, *tensors[_RESULT:])
            return
        plan = remember(_plans, key, _Plan(scan, tensors))
    plan(tensors)


def _laid_out_like(result: Tensor, tensor: Tensor) -> Tensor:
    return torch.empty_like(result, dtype=tensor.dtype).copy_(tensor)


def _lane_axes(axis: int, operands: Sequence[Any]) -> list[tuple[int, list[int]]]:
    """The size and strides of each axis that is not scanned, in the result's memory order.

    Neighbouring axes are merged where they can be.
    """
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
        self._absent = [None] * (_TENSORS - len(tensors))
        every: list[Any] = [*tensors, *self._absent]
        first, second, initial, resets, result, for_first, for_second, scale, last, final_g = every
        operands, backward = tensors[: _RESULT + 1], for_first is not None or for_second is not None
        axes = _lane_axes(scan.axis, operands)
        used = max(len(axes), 1)
        axes = [(1, [0] * len(operands))] * (_LANE_AXES - len(axes)) + axes
        sizes, length = [size for size, _ in axes], result.shape[scan.axis]
        lanes = math.prod(sizes)
        across = axes[-1][1][-1] == 1

        self._is_complex, span = result.is_complex(), 2 if result.dtype == torch.complex128 else 1
        is_float, parts = self._is_complex or result.is_floating_point(), 1 + self._is_complex
        kind = kind_for(scan.kind, is_float)
        combines = GRADIENT_KINDS[kind] if backward else kind
        words = state_words(combines, is_float, result.itemsize, parts, resets is not None)
        reads = [t for t in (first, second, *[result, scale] * backward) if t is not None]
        problem = Problem(
            lanes, length, sizes[-1] if across else 1, scan.reverse != backward, words,
            sum(tensor.itemsize for tensor in reads), result.itemsize, self._is_complex, resets is not None,
            is_generated=False,
        )  # fmt: skip
        tiling = scan_tiling(problem, multiprocessors(result.device))
        lane_unit, step_unit = (tiling.vector, 1) if across else (1, 1 if tiling.ragged else tiling.vector)
        numbers = [lanes // lane_unit, sizes[1], sizes[2] // lane_unit, length // step_unit]

        aligned, reach = 0, lanes * length * span
        for place, tensor in enumerate(operands):
            strides = [
                *(by_operand[place] for _, by_operand in axes),
                0 if tensor is None else tensor.stride(scan.axis),
            ]
            strides = strides if tensor is resets else [stride * span for stride in strides]
            reach = max(reach, sum(size * stride for size, stride in zip([*sizes, length], strides)))
            *others, neighbour = [*strides[:2], strides[3], strides[2]] if across else strides
            if neighbour == 1 and all(stride % tiling.vector == 0 for stride in others):
                aligned |= 1 << place
                strides = [stride // tiling.vector for stride in strides]
            numbers += strides

        is_broadcast = resets is not None and across and axes[-1][1][_RESULT - 1] == 0
        shares_resets = is_broadcast and tiling.loads_by_step and (used == 1 or sizes[-1] % tiling.lanes == 0)
        self._board = tiling.board_size(problem)
        options = Options(
            kind, combines, combines in RECURRENCES, backward, scan.reverse, scan.exclusive,
            identity(scan.kind, first.dtype) if scan.exclusive else 0, parts, span,
            initial is not None, resets is not None, shares_resets, for_first is not None, scale is not None,
            last is not None, final_g is not None, used, aligned,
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
        board = tensors[_RESULT].new_zeros(self._board, dtype=torch.int64) if self._board else None
        if self._is_complex:
            tensors = [_as_real(tensor) for tensor in tensors]
        for launch in self._launches:
            launch(*tensors, *self._absent, board)


def _as_real(tensor: Tensor | None) -> Tensor | None:
    """Triton has no complex dtypes: see `kernels.parts`."""
    if tensor is None or not tensor.is_complex():
        return tensor
    return tensor.view(torch.int64) if tensor.itemsize == 8 else torch.view_as_real(tensor)
