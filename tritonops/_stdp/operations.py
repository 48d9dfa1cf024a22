"""The weight changes of STDP, which have no gradient."""

from torch import Tensor

from tritonops._library import operation


@operation("stdp", reads={"weights": ""})
def changes(spikes: Tensor, history: Tensor, weights: Tensor) -> Tensor:
    return weights.new_empty((spikes.shape[0], *weights.shape))
