"""The public GRU, and its gradient."""

from typing import Any

import torch
from torch import Tensor

from tritonops._gru import reference
from tritonops._gru.arguments import check_tensors
from tritonops._gru.results import forward_results
from tritonops.runtime.devices import runs_kernels
from tritonops.runtime.faults import raise_reported
from tritonops.runtime.gradients import apply, needs_autograd


def gru(
    initial_state: Tensor, inp_state: Tensor, inp_update: Tensor, inp_reset: Tensor,
    state_to_state: Tensor, state_to_update: Tensor, state_to_reset: Tensor, *, return_sequence: bool = False,
) -> Tensor:  # fmt: skip
    """The final state (B, n) of a gated recurrent unit, or with `return_sequence` every state (T, B, n).

        r = sigmoid(h @ state_to_reset + inp_reset[t])
        u = sigmoid(h @ state_to_update + inp_update[t])
        h = u * tanh((h * r) @ state_to_state + inp_state[t]) + (1 - u) * h

    The inputs (T, B, n) include their projections and biases. `initial_state` is (n,) or (B, n).
    These gates are not those of `torch.nn.GRU`.
    """
    operands = (
        initial_state,
        inp_state,
        inp_update,
        inp_reset,
        state_to_state,
        state_to_update,
        state_to_reset,
    )
    check_tensors(operands)
    if not runs_kernels("gru", inp_state) or inp_state.numel() == 0:
        return reference.gru(*operands, return_sequence=return_sequence)
    raise_reported()
    resolved = [tensor.resolve_neg() for tensor in operands]
    if needs_autograd(*operands):
        return apply(_Gru, bool(return_sequence), *resolved)
    return _forward(resolved, bool(return_sequence), False)[0]


def _forward(operands: Any, return_sequence: bool, keep: bool) -> tuple[Tensor, Tensor, Tensor]:
    from tritonops._gru import launchers  # imports Triton, which the references do without

    return forward_results(launchers, operands, return_sequence, keep)


class _Gru(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, return_sequence: bool, *operands: Tensor) -> Tensor:
        result, states, gates = _forward(operands, return_sequence, True)
        ctx.save_for_backward(states, gates, *operands)
        return result

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        saved, wanted = ctx.saved_tensors, ctx.needs_input_grad[5:]
        return None, *(_Gradients.apply if torch.is_grad_enabled() else _gradients)(wanted, g, *saved)


def _gradients(
    wanted: tuple[bool, ...], g: Tensor, states: Tensor, gates: Tensor, *operands: Tensor
) -> tuple[Tensor | None, ...]:
    """`wanted` says which of the weights get one."""
    from tritonops._gru import launchers

    for_initial, for_inputs = launchers.backward(g.resolve_neg(), operands[4:], states, gates)
    before, gated = states[:-1].flatten(0, 1), gates[3].flatten(0, 1)
    with torch.autocast(g.device.type, enabled=False):
        for_weights = [
            left.T @ right.flatten(0, 1) if want else None
            for left, right, want in zip((gated, before, before), for_inputs, wanted)
        ]
    return for_initial.sum_to_size(operands[0].shape), *for_inputs, *for_weights


class _Gradients(torch.autograd.Function):
    """Ties the gradients to the operands, so that a second derivative is refused and not taken for zero."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor | None, ...]:
        return tuple(None if x is None else x.clone() for x in _gradients(*arguments))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> None:
        raise NotImplementedError(
            "gru: the second derivative is not implemented; use tritonops.reference.gru"
        )
