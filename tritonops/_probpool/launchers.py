"""Allocate and launch for the probabilistic pooling kernels. The functions are those of `reference`."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torch import Tensor

from _tritonops.caches import remember
from tritonops._pool.walk import walk
from tritonops._probpool.arguments import Problem
from tritonops._probpool.kernels import backward_kernel, forward_kernel
from tritonops._probpool.tiling import tiling_for, widest_vector
from tritonops.runtime.devices import LARGEST_NARROW_INDEX, allocator, vector_width
from tritonops.runtime.repeated import RepeatedLaunch
from tritonops.runtime.shapes import reach


class _Plan(NamedTuple):
    launch: RepeatedLaunch
    new_pools: Callable[[], Tensor]
    new_units: Callable[[], Tensor]


_plans: dict[Any, _Plan] = {}


def forward(
    z: Tensor, top_down: Tensor | None, uniform: Tensor | None, problem: Problem
) -> tuple[Tensor, ...]:
    launch, new_pools, new_units = _plan_for(forward_kernel, (z, top_down, uniform), problem, ())
    results = new_pools(), new_units()
    if uniform is None:
        launch(z, top_down, None, *results, None, None)
        return results
    samples = new_pools(), new_units()
    launch(z, top_down, uniform, *results, *samples)
    return *results, *samples


def backward(
    z: Tensor, top_down: Tensor | None, gp: Tensor | None, gh: Tensor | None, problem: Problem,
    needed: tuple[bool, ...],
) -> tuple[Tensor | None, Tensor | None]:  # fmt: skip
    launch, new_pools, new_units = _plan_for(backward_kernel, (z, top_down, gp, gh), problem, needed)
    for_z = new_units() if needed[0] else None
    for_top_down = new_pools() if needed[1] else None
    launch(z, top_down, gp, gh, for_z, for_top_down)
    return for_z, for_top_down


def _plan_for(
    kernel: Any, operands: Sequence[Tensor | None], problem: Problem, needed: tuple[bool, ...]
) -> _Plan:
    z = operands[0]
    assert z is not None
    layouts = [x is None or (x.stride(), x.dtype, x.data_ptr() & 15) for x in operands]
    key = problem, needed, z.get_device(), *layouts
    plan = _plans.get(key)
    if plan is None:
        launch = _launch_for(kernel, z, operands, problem)
        results = problem.layout(of_units=False), problem.layout(of_units=True)
        new = [allocator(shape, z.dtype, z.device, strides) for shape, strides in results]
        plan = remember(_plans, key, _Plan(launch, *new))
    return plan


def _launch_for(
    kernel: Any, z: Tensor, operands: Sequence[Tensor | None], problem: Problem
) -> RepeatedLaunch:
    images = [None if x is None else x.detach().permute(problem.axes) for x in operands]
    planes, channels, middle, strides, vector = walk(images, 2, problem.channels_last)
    if problem.channels_last:
        vector = min(vector, widest_vector(problem.pool))
    else:
        of_units = [*strides[0][:-1], *(strides[3][:-1] if kernel is backward_kernel else ())]
        vector = vector_width(z.element_size(), [problem.pool[1], *of_units])
    largest = max(z.numel(), *(reach(x.shape, x.stride()) for x in images if x is not None))
    pool, tile = tiling_for(
        problem.pool, channels if problem.channels_last else None, vector, largest > LARGEST_NARROW_INDEX
    )
    height, width = (problem.pooled[axis] for axis in problem.axes[2:])
    numbers = planes, channels, middle, height, width, *itertools.chain(*strides)
    programs = tile.programs(planes * height * width, channels) if z.numel() else 0
    return RepeatedLaunch(kernel, (programs,), numbers, P=pool, T=tile, num_warps=tile.warps, num_stages=1)
