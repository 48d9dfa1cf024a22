"""The launchers of `_stdp` as torch ops."""

from torch import Tensor

from tritonops._library.launches import launch_op
from tritonops._stdp import reference


@launch_op("_stdp", reference)
def changes(spikes: Tensor, history: Tensor, weights: Tensor) -> Tensor:
    return weights.new_empty((spikes.shape[0], *weights.shape))
