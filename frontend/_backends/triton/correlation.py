"""Launch the kernel that cross-correlates a real 1-D signal with a vector of taps."""

import torch

from frontend._backends.triton.handwritten import Handwritten, aligned, empty, spans
from tritonops.runtime import devices

_LANES, _WARPS = 256, 4
_FEWEST_RESULTS = 64  # to make up for the idle lanes of a tile
_PROGRAMS_A_PROCESSOR, _FEWEST_TAPS_A_PROGRAM = 8, 256

_correlate = Handwritten("correlation", "correlate")


def correlate(signal: torch.Tensor, taps: torch.Tensor, before: int, after: int) -> torch.Tensor:
    """The signal counts as padded with `before` zeros in front and `after` zeros behind."""
    reach = before + len(signal) + after
    results = reach - len(taps) + 1
    if not (before or after) and results < min(len(taps), _FEWEST_RESULTS):  # a matrix with a few long rows
        import tritonops

        return tritonops.gemv(signal.unfold(0, len(taps), 1), taps)
    tiles = devices.ceil_div(results, 4 * _LANES)
    most = _PROGRAMS_A_PROCESSOR * devices.multiprocessors(signal.device) // tiles
    shares, share = spans(len(taps) + 3, _FEWEST_TAPS_A_PROGRAM, most)  # aligning shifts the taps by up to 3
    out = empty(results if shares == 1 else shares * tiles * 4 * _LANES, signal.dtype, signal.device)
    _correlate(
        shares * tiles, [aligned(signal), aligned(taps), out], len(signal), len(taps), results, before, share,
        LANES=_LANES, WIDE=reach > devices.LARGEST_NARROW_INDEX, num_warps=_WARPS,
    )  # fmt: skip
    return out if shares == 1 else out.view(shares, -1)[:, :results].sum(0)
