"""Check the cropper's arguments as far as the host can see them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tritonops.runtime.faults import Messages
from tritonops.runtime.operands import require_real
from tritonops.runtime.shapes import Shape, per_axis

BAD_ZOOM = 1
FAULTS: Messages = {BAD_ZOOM: (ValueError, "s must be positive, but the zoom of example {value} is not")}


def checked_patch(image: Shape, poses: Mapping[str, Any], patch_shape: Any, cutoff: Any) -> Shape:
    """`poses` has a, b, l and s, each None or with a shape."""
    if poses["l"] is None or poses["s"] is None or patch_shape is None:
        raise TypeError("crop: l, s and patch_shape are required; only the window a, b may be left out")
    if (poses["a"] is None) != (poses["b"] is None):
        raise TypeError("crop: give both ends of the window, a and b, or neither")
    if len(image) not in (4, 5):
        raise ValueError(f"crop: x must be (B, C, H, W) or (B, C, D, H, W), got shape {tuple(image)}")
    wanted = image[0], len(image) - 2
    for name, values in poses.items():
        if values is not None and values.shape != wanted:
            raise ValueError(
                f"crop: {name} must be {wanted}, for x of {tuple(image)}, got shape {tuple(values.shape)}"
            )
    patch = per_axis("crop", "patch_shape", patch_shape, wanted[1])
    if min(patch) < 0:
        raise ValueError(f"crop: patch_shape must not be negative, got {patch}")
    require_real("crop", "cutoff", cutoff)
    if not 0 <= float(cutoff) <= math.inf:
        raise ValueError(f"crop: cutoff must not be negative, got {cutoff}")
    return patch


def check_zooms(zooms: np.ndarray) -> None:
    if not (zooms > 0).all():
        example = np.argwhere(~(zooms > 0))[0, 0]
        raise ValueError(
            f"crop: s must be positive, but the zoom of example {example} is {zooms[example].tolist()}"
        )
