"""The cropper in plain torch, as one matrix of weights for each axis."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from tritonops._crop.arguments import check_zooms
from tritonops.runtime.declaring import Needed
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.shapes import Shape

# The start and end of the window, or None for both; the centre; the zoom.
Poses = Sequence[Tensor | None]


def forward(
    x: Tensor, a: Tensor | None, b: Tensor | None, centres: Tensor, zooms: Tensor, patch: Shape, cutoff: float
) -> Tensor:
    check_zooms(zooms.detach().cpu().double().numpy())
    matrices, windows = weights((a, b, centres, zooms), x.shape[2:], patch, cutoff)
    inside = windows[0]
    for window in windows[1:]:
        inside = inside[..., None] & window.view(len(x), *[1] * (inside.ndim - 1), window.shape[1])
    # A weight of zero would not keep out a NaN that lies outside the window.
    pixels = torch.where(inside[:, None], x.to(working_dtype(x.dtype)), 0)
    with torch.autocast(x.device.type, enabled=False):
        patches = resampled(pixels, matrices)
    undefined = (0 * centres.double()).sum(1)
    if a is not None and b is not None:
        undefined = undefined.masked_fill((a.isnan() | b.isnan()).any(1), math.nan)
    return (patches + undefined.view(-1, *[1] * (x.ndim - 1))).to(x.dtype).contiguous()


def backward(
    g: Tensor, x: Tensor, a: Tensor | None, b: Tensor | None, centres: Tensor, zooms: Tensor, cutoff: float,
    needed: Needed,
) -> tuple[Tensor | None, Tensor | None]:  # fmt: skip
    # This differentiates the forward pass, but inside an op torch has switched autograd off.
    with (
        torch._C._SetExcludeDispatchKeyGuard(torch.DispatchKey.AutogradFunctionality, False),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(x.device.type, enabled=False),
    ):
        a, b = (end if end is None else end.detach().clone() for end in (a, b))
        pose = torch.stack([centres.detach().double(), zooms.detach().double()]).requires_grad_(needed[1])
        x = x.detach().clone().requires_grad_(needed[0])
        y = forward(x, a, b, pose[0], pose[1], g.shape[2:], cutoff)
        leaves = [leaf for leaf in (x, pose) if leaf.requires_grad]
        gradients = list(torch.autograd.grad(y, leaves, g.clone()))
    for_pose = gradients.pop().to(working_dtype(x.dtype)) if needed[1] else None
    return gradients[0].contiguous() if needed[0] else None, for_pose


def weights(poses: Poses, image: Shape, patch: Shape, cutoff: float) -> tuple[list[Tensor], list[Tensor]]:
    """For each axis, the weights (B, patch, image) in float64, and the window as a mask (B, image)."""
    matrices, windows = [], []
    for axis, (size, count) in enumerate(zip(image, patch)):
        a, b, centre, zoom = (pose if pose is None else pose[:, axis, None].double() for pose in poses)
        assert centre is not None and zoom is not None
        sigma = 0.5 / torch.where(zoom < 1, zoom, 1)
        if a is None or b is None:
            radius = count / (2 * zoom) + cutoff * sigma
            start = (centre - radius).clamp(max=size - 1).clamp(min=0)
            a, b = start.floor(), torch.maximum(centre + radius, start + 1).ceil()
        pixels, samples = (torch.arange(n, dtype=zoom.dtype, device=zoom.device) for n in (size, count))
        distances = (((samples - count / 2) / zoom + centre)[:, :, None] - pixels) / sigma[:, :, None]
        gaussians = torch.exp(-0.5 * distances * distances) / (math.sqrt(2 * math.pi) * sigma[:, :, None])
        windows.append((a <= pixels) & (pixels < b))
        matrices.append(torch.where(windows[-1][:, None], gaussians, 0))
    return matrices, windows


def resampled(x: Tensor, matrices: Sequence[Tensor]) -> Tensor:
    for matrix in reversed(matrices):
        x = (x.flatten(1, -2) @ matrix.to(x.dtype).mT).view(*x.shape[:-1], matrix.shape[1]).movedim(-1, 2)
    return x
