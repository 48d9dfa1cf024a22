"""The public GRU, and its gradient."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from tritonops._gru import reference
from tritonops._gru.arguments import check_tensors
from tritonops._gru.results import forward_results
from tritonops.runtime.families import engine_chooser
from tritonops.runtime.gradients import apply, final, needs_autograd
from tritonops.runtime.operands import resolved

_engine_for = engine_chooser("_gru", reference)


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
    engine = _engine_for("gru", inp_state)
    if engine is reference or inp_state.numel() == 0:
        return reference.gru(*operands, return_sequence=return_sequence)
    if needs_autograd(*operands):
        return apply(_Gru, engine, bool(return_sequence), *resolved(*operands))
    return forward_results(engine, resolved(*operands), bool(return_sequence), False)[0]


class _Gru(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, engine: ModuleType, return_sequence: bool, *operands: Tensor) -> Tensor:
        result, states, gates = forward_results(engine, operands, return_sequence, True)
        ctx.engine = engine
        ctx.save_for_backward(states, gates, *operands)
        return result

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        saved, wanted = ctx.saved_tensors, ctx.needs_input_grad[6:]
        advice = "; use tritonops.reference.gru"
        return None, None, *final("gru", _gradients, ctx.engine, wanted, g, *saved, advice=advice)


def _gradients(
    engine: ModuleType, wanted: tuple[bool, ...], g: Tensor, states: Tensor, gates: Tensor, *operands: Tensor
) -> tuple[Tensor | None, ...]:
    """`wanted` says which of the weights get one."""
    for_initial, for_inputs = engine.backward(g.resolve_neg(), operands[4:], states, gates)
    before, gated = states[:-1].flatten(0, 1), gates[3].flatten(0, 1)
    with torch.autocast(g.device.type, enabled=False):
        for_weights = [
            left.T @ right.flatten(0, 1) if want else None
            for left, right, want in zip((gated, before, before), for_inputs, wanted)
        ]
    return for_initial.sum_to_size(operands[0].shape), *for_inputs, *for_weights
