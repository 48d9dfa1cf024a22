"""The products of long rows of floats."""

import torch

from frontend._backends.triton.handwritten import Handwritten, aligned, empty, spans
from tritonops.runtime import devices

_LANES, _ITEMS, _PROGRAMS_A_PROCESSOR = 256, 8, 8

_multiply = Handwritten("products", "multiply")


def products(x: torch.Tensor) -> torch.Tensor:
    (rows, length), device = x.shape, x.device
    count, span = spans(
        length, _LANES * _ITEMS, _PROGRAMS_A_PROCESSOR * devices.multiprocessors(device) // rows
    )
    parts = [empty(rows * count, dtype, device) for dtype in (torch.float64, torch.int64)]
    out, tiles = empty(rows, x.dtype, device), {"LANES": _LANES, "ITEMS": _ITEMS, "num_warps": _LANES // 32}
    _multiply(rows * count, [aligned(x), parts[1], *parts], length, span, IS_FIRST=True, **tiles)
    _multiply(rows, [*parts, out, parts[1]], count, count, IS_FIRST=False, **tiles)
    return out
