"""The sums of a real signal's windows times some taps."""

import torch

from frontend._backends.triton.handwritten import Handwritten, aligned, empty
from tritonops.runtime import devices

_LANES, _WARPS = 256, 4
_FEWEST_RESULTS = 2**13  # for enough programs

_correlate = Handwritten("correlation", "correlate")


def correlate(signal: torch.Tensor, taps: torch.Tensor, before: int, after: int) -> torch.Tensor:
    """The windows start `before` places ahead of the signal, and end `after` places behind it."""
    reach = before + len(signal) + after
    results = reach - len(taps) + 1
    if not (before or after) and results < min(len(taps), _FEWEST_RESULTS):  # a matrix with a few long rows
        import tritonops

        return tritonops.gemv(signal.unfold(0, len(taps), 1), taps)
    out = empty(results, signal.dtype, signal.device)
    _correlate(
        devices.ceil_div(results, 4 * _LANES), [aligned(signal), aligned(taps), out], len(signal), len(taps),
        results, before, LANES=_LANES, WIDE=reach > devices.LARGEST_NARROW_INDEX, num_warps=_WARPS,
    )  # fmt: skip
    return out
