"""The public `stdp`."""

from torch import Tensor

from tritonops._library import public
from tritonops._stdp.operations import changes
from tritonops.runtime.declaring import Library
from tritonops.runtime.operands import REALS, match_axes, require_same_device


@public()
def stdp(lib: Library, output_spike: Tensor, H_out: Tensor, weights: Tensor) -> Tensor:
    """Each example's change (B, F, C, kh, kw) to the weights of a same-size convolution. It has no gradient.

    Where `output_spike` (B, F, H, W) is exactly 1, a weight w changes by w * (1 - w) if the input that it
    saw has fired, which is when `H_out` (B, C, H, W) is not 0 there, and by minus that if not. Of a map's
    spikes, each weight follows the last in row-major order from which it sees the inside of the image.
    """
    (weights,) = lib.alike("stdp", {"weights": weights})
    (spikes,) = lib.alike("stdp", {"output_spike": output_spike}, REALS)
    (history,) = lib.alike("stdp", {"H_out": H_out}, REALS)
    require_same_device("stdp", "weights", weights, "output_spike", spikes)
    require_same_device("stdp", "weights", weights, "H_out", history)
    match_axes(
        "stdp",
        ("output_spike", spikes.shape, ("B", "F", "H", "W")),
        ("H_out", history.shape, ("B", "C", "H", "W")),
        ("weights", weights.shape, ("F", "C", "kh", "kw")),
    )
    return lib[changes](spikes, history, weights)
