"""The forward pass as its callers want it, over either the launchers or the reference."""

from collections.abc import Sequence
from types import ModuleType

from torch import Tensor


def forward_results(
    passes: ModuleType, operands: Sequence[Tensor], return_sequence: bool, keep: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The result; and the states and gates, which serve a backward pass only with `keep`."""
    states, gates = passes.forward(operands[0], operands[1:4], operands[4:], return_sequence or keep, keep)
    result = states[1:] if return_sequence else states[-1]
    return result.to(operands[0].dtype, copy=keep), states, gates
