"""Check the arguments of `stdp`."""

from collections.abc import Sequence

from torch import Tensor

from tritonops.runtime.operands import REALS, check_alike, match_axes, require_same_device


def check_shapes(spikes: Sequence[int], history: Sequence[int], weights: Sequence[int]) -> None:
    match_axes(
        "stdp",
        ("output_spike", spikes, ("B", "F", "H", "W")),
        ("H_out", history, ("B", "C", "H", "W")),
        ("weights", weights, ("F", "C", "kh", "kw")),
    )


def check_tensors(spikes: Tensor, history: Tensor, weights: Tensor) -> None:
    check_alike("stdp", {"weights": weights}, resolves_neg=True)
    for name, tensor in (("output_spike", spikes), ("H_out", history)):
        check_alike("stdp", {name: tensor}, REALS, resolves_neg=True)
        require_same_device("stdp", "weights", weights, name, tensor)
    check_shapes(spikes.shape, history.shape, weights.shape)
