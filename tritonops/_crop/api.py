"""The public `crop`."""

from torch import Tensor

from tritonops._crop.arguments import check_zooms, checked_patch
from tritonops._crop.operations import forward
from tritonops._library import public
from tritonops.runtime.declaring import Library
from tritonops.runtime.operands import Reals
from tritonops.runtime.shapes import PerAxis


@public()
def crop(
    lib: Library, x: Tensor, a: Reals | None = None, b: Reals | None = None, l: Reals | None = None,  # noqa: E741
    s: Reals | None = None, patch_shape: PerAxis | None = None, *, cutoff: float = 3.0,
) -> Tensor:  # fmt: skip
    """A patch (B, C, *patch_shape) of each image or volume, resampled through Gaussians.

    `l` is the centre in pixels, and `s` the zoom, in patch pixels for each image pixel. Only pixels from
    `a` up to `b` are read. By default that window ends `cutoff` standard deviations beyond the patch.
    All four are (B, k) for k spatial axes. x, l and s have gradients.
    """
    (x,) = lib.alike("crop", {"x": x})
    poses = {name: v if v is None else lib.reals("crop", name, v, x) for name, v in zip("abls", (a, b, l, s))}
    patch = checked_patch(x.shape, poses, patch_shape, cutoff)
    if (zooms := lib.known(s)) is not None:
        check_zooms(zooms)
    start, end, *moving = poses.values()
    if start is not None and end is not None:
        start, end = lib.detached(start), lib.detached(end)
    return lib[forward](x, start, end, *moving, patch, float(cutoff))
