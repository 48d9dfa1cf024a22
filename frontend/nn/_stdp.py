"""Convolutional spike-timing-dependent plasticity."""

from typing import Any

from frontend._array.atomic import atomic
from frontend._array.conversion import convert, convert_all
from frontend._core.array import Array
from frontend._families.stdp import changes
from frontend.nn._operands import float_dtype


@atomic
def stdp(output_spike: Any, H_out: Any, weights: Any) -> Array:
    """Each example's change (B, F, C, kh, kw) to the weights. See `tritonops.stdp`."""
    from tritonops._stdp.arguments import check_shapes

    spikes, history, weights = convert_all(output_spike, H_out, weights)
    check_shapes(spikes.shape, history.shape, weights.shape)
    return changes(spikes, history, convert(weights, float_dtype([weights])))
