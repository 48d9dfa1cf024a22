"""The cropper's signature and its autograd, over either the kernels or the reference."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from tritonops._crop.arguments import check_zooms, checked_patch
from tritonops.runtime.families import EngineChooser, exported
from tritonops.runtime.gradients import apply, final, needs_autograd
from tritonops.runtime.operands import Reals, beside, check_alike, real_tensor, resolved
from tritonops.runtime.shapes import PerAxis, Shape
from tritonops.runtime.tracing import is_placeholder


def crop_function(module: str, engine_for: EngineChooser) -> Callable[..., Tensor]:
    def crop(
        x: Tensor, a: Reals | None = None, b: Reals | None = None, l: Reals | None = None,  # noqa: E741
        s: Reals | None = None, patch_shape: PerAxis | None = None, *, cutoff: float = 3.0,
    ) -> Tensor:  # fmt: skip
        """A patch (B, C, *patch_shape) of each image or volume, resampled through Gaussians.

        `l` is the centre in pixels, and `s` the zoom, in patch pixels for each image pixel. Only pixels from
        `a` up to `b` are read. By default that window ends `cutoff` standard deviations beyond the patch.
        All four are (B, k) for k spatial axes. x, l and s have gradients.
        """
        check_alike("crop", {"x": x}, resolves_neg=True)
        given = zip("abls", (a, b, l, s))
        poses: dict[str, Any] = {name: v if v is None else real_tensor("crop", name, v) for name, v in given}
        patch, engine = checked_patch(x.shape, poses, patch_shape, cutoff), engine_for("crop", x)
        if poses["s"].is_cpu and not is_placeholder(poses["s"]):
            check_zooms(poses["s"].detach().resolve_neg().cpu().double().numpy())
        x, *placed = resolved(
            x, *(v if v is None else beside("crop", name, v, x) for name, v in poses.items())
        )
        if needs_autograd(x, *placed[2:]):
            return apply(_Crop, engine, patch, float(cutoff), x, *placed)
        return engine.forward(x, placed, patch, float(cutoff))

    return exported(module, crop)[0]


class _Crop(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, engine: ModuleType, patch: Shape, cutoff: float, x: Tensor, *poses: Any) -> Tensor:
        ctx.call = engine, cutoff
        ctx.save_for_backward(x, *poses)
        return engine.forward(x, poses, patch, cutoff)

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        (engine, cutoff), wants = ctx.call, ctx.needs_input_grad

        def gradients(g: Tensor, x: Tensor, *poses: Any) -> Any:
            return engine.backward(g, x, poses, cutoff, (wants[3], wants[6] or wants[7]))

        for_x, for_pose = final("crop", gradients, g.resolve_neg(), *ctx.saved_tensors)
        for_centre, for_zoom = (None, None) if for_pose is None else for_pose.unbind()
        return None, None, None, for_x, None, None, for_centre, for_zoom
