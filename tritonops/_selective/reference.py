"""The selective scan in plain torch. Like the kernels, it holds the states of one span at a time."""

from typing import Any

import torch
from torch import Tensor

from tritonops._selective.tiling import SPAN
from tritonops.runtime.declaring import Needed


def forward(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor | None, resets: Tensor | None,
    initial: Tensor | None, needed: Needed,
) -> tuple[Tensor, Tensor | None, Tensor | None]:  # fmt: skip
    state = A.new_zeros((u.shape[0], *A.shape)) if initial is None else initial
    y, checkpoints = u.new_empty(u.shape), []
    for start in range(0, u.shape[1], SPAN):
        if needed[2]:
            checkpoints.append(state)
        us, deltas, Bs, Cs, cuts = _span(start, A.dtype, (u, delta, B, C), resets)
        states = _advance(state, us, deltas, A, Bs, cuts)[2]
        state, out = states[:, -1].clone(), (states * Cs[:, :, None]).sum(3)
        y[:, start : start + SPAN] = out if D is None else out + D * us
    return y, state if needed[1] else None, torch.stack(checkpoints, 1) if needed[2] else None


def backward(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor | None, resets: Tensor | None,
    checkpoints: Tensor, g: Tensor, g_final: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    (batch, T, channels), N = u.shape, A.shape[1]
    for_u, for_delta, for_BC = u.new_empty(u.shape), delta.new_empty(u.shape), A.new_empty((batch, 2, T, N))
    for_A, for_D = A.new_zeros((batch, channels, N)), A.new_zeros((batch, channels))
    carried = torch.zeros_like(for_A) if g_final is None else g_final
    for start in reversed(range(0, T, SPAN)):
        us, deltas, Bs, Cs, gs, cuts = _span(start, A.dtype, (u, delta, B, C, g), resets)
        decays, remains, states = _advance(checkpoints[:, start // SPAN], us, deltas, A, Bs, cuts)
        for_states = gs[..., None] * Cs[:, :, None]
        for t in reversed(range(us.shape[1])):
            carried = _unless_reset(cuts, t, decays[:, t] * for_states[:, t].add_(carried))
        slopes, for_drives = for_states * remains, (for_states * Bs[:, :, None]).sum(3)
        steps = slice(start, start + SPAN)
        for_u[:, steps] = for_drives * deltas if D is None else for_drives * deltas + D * gs
        for_delta[:, steps] = for_drives * us + (slopes * A).sum(3)
        for_BC[:, 0, steps] = (for_states * (deltas * us)[..., None]).sum(2)
        for_BC[:, 1, steps] = (states * gs[..., None]).sum(2)
        for_A += (slopes * deltas[..., None]).sum(1)
        for_D += (gs * us).sum(1)
    return for_u, for_delta, for_A, for_BC, for_D, carried


def _span(start: int, dtype: torch.dtype, streams: tuple[Tensor, ...], resets: Tensor | None) -> list[Any]:
    steps = slice(start, start + SPAN)
    return [*[x[:, steps].to(dtype) for x in streams], None if resets is None else resets[:, steps]]


def _unless_reset(resets: Tensor | None, t: int, value: Tensor) -> Tensor:
    return value if resets is None else value.masked_fill(resets[:, t, None, None], 0)


def _advance(
    state: Tensor, u: Tensor, delta: Tensor, A: Tensor, B: Tensor, resets: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """For each step: its decay, what is left of the state before it, and its own state."""
    decays, states = (delta[..., None] * A).exp_(), ((delta * u)[..., None] * B[:, :, None]).contiguous()
    remains = torch.empty_like(states)
    for t in range(u.shape[1]):
        remains[:, t] = _unless_reset(resets, t, decays[:, t] * state)
        state = states[:, t].add_(remains[:, t])
    return decays, remains, states
