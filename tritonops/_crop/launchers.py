"""Allocate and launch for the cropper's kernels. The functions are those of `reference`."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from _tritonops.caches import remember
from tritonops._crop.arguments import FAULTS
from tritonops._crop.kernels.patches import forward_kernel, image_gradient_kernel, pose_gradient_kernel
from tritonops._crop.reference import Poses
from tritonops.runtime.declaring import Needed
from tritonops.runtime.devices import ceil_div
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.faults import fault_word, raise_reported
from tritonops.runtime.repeated import RepeatedLaunch
from tritonops.runtime.shapes import Shape

_SAMPLES = 16  # along each side of a tile. Small tiles skip more of the weights that are zero
# Each plan is a launch, and its number of programs for one example.
_plans: dict[Any, tuple[RepeatedLaunch, int]] = {}


def forward(
    x: Tensor, a: Tensor | None, b: Tensor | None, centres: Tensor, zooms: Tensor, patch: Shape, cutoff: float
) -> Tensor:
    poses = _dense((a, b, centres, zooms))
    patches = x.new_empty((*x.shape[:2], *patch))
    launch, _ = _plan_for(forward_kernel, x, poses, patch, cutoff)
    launch(x, *poses, patches, fault_word("crop", FAULTS, x.device))
    if not x.is_cuda:
        raise_reported()  # the interpreter has already finished
    return patches


def backward(
    g: Tensor, x: Tensor, a: Tensor | None, b: Tensor | None, centres: Tensor, zooms: Tensor, cutoff: float,
    needed: Needed,
) -> tuple[Tensor | None, Tensor | None]:  # fmt: skip
    g, *poses = _dense((g, a, b, centres, zooms))
    patch, for_x, for_pose = g.shape[2:], None, None
    fault = fault_word("crop", FAULTS, x.device)  # a lazy caller may never have run the forward pass
    if needed[0]:
        for_x = x.new_empty(x.shape)
        _plan_for(image_gradient_kernel, x, poses, patch, cutoff)[0](g, *poses, for_x, fault)
    if needed[1]:
        launch, shares = _plan_for(pose_gradient_kernel, x, poses, patch, cutoff)
        partials = x.new_empty((2, x.shape[0], shares, len(patch)), dtype=working_dtype(x.dtype))
        launch(x, *poses, g, partials, fault)
        for_pose = partials.sum(2)
    return for_x, for_pose


def _dense(tensors: Sequence[Tensor | None]) -> list[Any]:
    """Contiguous and aligned, so that their layout need not be in a plan's key."""
    return [
        x if x is None else x.clone().contiguous() if x.data_ptr() & 15 else x.contiguous() for x in tensors
    ]


def _plan_for(
    kernel: Any, x: Tensor, poses: Poses, patch: Shape, cutoff: float
) -> tuple[RepeatedLaunch, int]:
    dtypes = [pose is None or pose.dtype for pose in poses]
    key = id(kernel), x.shape, x.stride(), x.dtype, x.get_device(), x.data_ptr() & 15, patch, cutoff, *dtypes
    return _plans.get(key) or remember(_plans, key, _planned(kernel, x, patch, cutoff))


def _planned(kernel: Any, x: Tensor, patch: Shape, cutoff: float) -> tuple[RepeatedLaunch, int]:
    (batch, channels, *image), rank = x.shape, len(patch)
    rows, columns = (16, 64) if kernel is image_gradient_kernel else (32, 32)
    numbers = [channels, *(1, *image)[-3:], *(1, *patch)[-3:], cutoff]
    if kernel is image_gradient_kernel:
        programs = channels * math.prod(image[:-2]) * ceil_div(image[-2], rows)
    else:
        programs = channels * math.prod(patch[:-2]) * math.prod(ceil_div(n, _SAMPLES) for n in patch[-2:])
        numbers += *x.stride()[:2], *(0, *x.stride()[2:])[-3:]
    launch = RepeatedLaunch(
        kernel, (batch * programs,), numbers, RANK=rank, SAMPLES=_SAMPLES, ROWS=rows, COLUMNS=columns,
        num_stages=1,
    )  # fmt: skip
    return launch, programs
