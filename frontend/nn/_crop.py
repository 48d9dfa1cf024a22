"""The Gaussian attention cropper."""

from typing import Any

import numpy as np

from frontend._array.atomic import atomic
from frontend._array.conversion import common_device, convert
from frontend._core.array import Array
from frontend._families.crop import patches
from frontend.nn._operands import PerAxis, float_dtype, placed


@atomic
def crop(
    x: Any, a: Any = None, b: Any = None, l: Any = None, s: Any = None,  # noqa: E741
    patch_shape: PerAxis | None = None, *, cutoff: float = 3.0,
) -> Array:  # fmt: skip
    """A patch of each image or volume, about the centres `l` at the zooms `s`. See `tritonops.crop`."""
    from tritonops._crop.arguments import check_zooms, checked_patch

    device = common_device((x, a, b, l, s))
    x = convert(x, None, device)
    poses = {name: v if v is None else convert(v, None, device) for name, v in zip("lsab", (l, s, a, b))}
    patch = checked_patch(x.shape, poses, patch_shape, cutoff)
    zooms = placed("crop", s, device)
    if not isinstance(zooms, Array):
        check_zooms(np.asarray(zooms, np.float64))
    given = [pose for pose in poses.values() if pose is not None]
    return patches(convert(x, float_dtype([x])), *given, patch=patch, cutoff=float(cutoff))
