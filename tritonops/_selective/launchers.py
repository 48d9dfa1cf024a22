"""Allocate and launch for the selective scan's kernels. What follows from a call's layout is planned once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from _tritonops.caches import remember
from tritonops._selective import tiling
from tritonops._selective.kernels.backward import backward_kernel
from tritonops._selective.kernels.forward import forward_kernel
from tritonops._selective.kernels.segments import carry_kernel, summary_kernel
from tritonops.runtime.declaring import Needed
from tritonops.runtime.devices import allocator, ceil_div, multiprocessors
from tritonops.runtime.repeated import RepeatedLaunch

_plans: dict[Any, Any] = {}


def forward(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor | None, resets: Tensor | None,
    initial: Tensor | None, needed: Needed,
) -> tuple[Tensor, Tensor | None, Tensor | None]:  # fmt: skip
    streams, given = (u, delta, B, C), (D is not None, resets is not None, initial is not None)
    key = _layout(streams), given, needed
    plan = _plans.get(key) or remember(_plans, key, _Forward(streams, A, given, needed))
    A, resets = A.contiguous(), _bytes(resets)
    y = plan.new_y()
    final = plan.new_state() if needed[1] else None
    checkpoints = plan.new_checkpoints() if needed[2] else None
    starts = plan.entering(u, delta, A, B, resets, _or(initial, A))
    plan.launch(u, delta, A, B, C, _or(D, A), resets, starts, y, _or(final, A), _or(checkpoints, A))
    return y.to(u.dtype) if plan.adds else y, final, checkpoints


def backward(
    u: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor | None, resets: Tensor | None,
    checkpoints: Tensor, g: Tensor, g_final: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    streams, given = (u, delta, B, C, g), (D is not None, resets is not None, g_final is not None)
    key = _layout(streams), given
    plan = _plans.get(key) or remember(_plans, key, _Backward(streams, A, given))
    A, resets = A.contiguous(), _bytes(resets)
    ends = plan.entering(g, delta, A, C, resets, _or(g_final, A))
    for_u, for_delta, for_initial = plan.new_for_u(), plan.new_for_delta(), plan.new_state()
    parts = plan.new_states(), plan.new_BC_parts(), plan.new_D_parts()
    plan.launch(
        u, delta, A, B, C, _or(D, A), resets, checkpoints.contiguous(), g, ends, plan.new_scratch(),
        for_u, for_delta, *parts, for_initial,
    )  # fmt: skip
    if plan.adds:
        for_u = for_u.to(u.dtype)
        for_delta = for_delta.to(delta.dtype)
    for_A, for_BC, for_D = (part.squeeze(1) if part.shape[1] == 1 else part.sum(1) for part in parts)
    return for_u, for_delta, for_A, for_BC, for_D, for_initial


def _layout(streams: tuple[Tensor, ...]) -> tuple[Any, ...]:
    u = streams[0]
    return u.shape, streams[2].shape, u.get_device(), *[(x.dtype, x.stride()) for x in streams]


def _or(tensor: Tensor | None, stand_in: Tensor) -> Tensor:
    """The tensor, or a stand-in that the kernel never touches. None would need another specialisation."""
    return stand_in if tensor is None else tensor.contiguous()


def _bytes(resets: Tensor | None) -> Tensor | None:
    return None if resets is None else resets.contiguous().view(torch.uint8)


def _strides(*streams: Tensor) -> list[int]:
    return [stride for x in streams for stride in x.stride()]


class _Pass:
    """What both directions need. `summed` are the streams that `summary_kernel` reads."""

    def __init__(
        self, summed: tuple[Tensor, ...], A: Tensor, tile: tiling.Tiling, has_state: bool, reverse: bool
    ) -> None:
        (batch, T, channels), N, dtype, device = summed[1].shape, A.shape[1], A.dtype, A.device
        self.blocks = ceil_div(channels, tile.channels)
        steps = tiling.segment_steps(T, batch * self.blocks, multiprocessors(device), reverse)
        self.segments = ceil_div(T, steps)
        self.programs, self.sizes = batch * self.segments * self.blocks, (T, channels, N, steps)
        self.has_entering = int(has_state or self.segments > 1)
        self.states, self._dtype = tiling.states_at_once(N), dtype
        self.adds = N > self.states
        self.new_state = allocator((batch, channels, N), dtype, device)
        self.new_states = allocator((batch, self.segments, channels, N), dtype, device)

        tile = tiling.forward_tiling(dtype is torch.float64)
        self._summary = RepeatedLaunch(
            summary_kernel, (batch * (self.segments - 1) * ceil_div(channels, tile.channels),),
            (*self.sizes, *_strides(*summed)), REVERSE=int(reverse), **self._options(tile),
        )  # fmt: skip
        self._carry = RepeatedLaunch(
            carry_kernel, (batch * ceil_div(channels * N, tiling.CARRY_BLOCK),),
            (channels * N, self.segments, int(has_state), int(reverse)),
            BLOCK=tiling.CARRY_BLOCK, UNROLL=tiling.CARRY_UNROLL,
        )  # fmt: skip

    def _options(self, tile: tiling.Tiling) -> dict[str, Any]:
        shape = tile.width, self.states // 4, 32 * tile.warps
        return {"STEPS": tile.steps, "TILE": shape, "num_warps": tile.warps, "num_stages": 1}

    def _like(self, stream: Tensor) -> Callable[[], Tensor]:
        """Blocks of states add to a result in the working dtype, so that it is rounded once."""
        return allocator(stream.shape, self._dtype if self.adds else stream.dtype, stream.device)

    def entering(
        self, u: Tensor, delta: Tensor, A: Tensor, B: Tensor, resets: Tensor | None, given: Tensor
    ) -> Tensor:
        """What enters each segment, when `given` enters the sequence."""
        if self.segments == 1:
            return given
        leftovers, decays, entering = self.new_states(), self.new_states(), self.new_states()
        self._summary(u, delta, A, B, resets, leftovers, decays)
        self._carry(given, leftovers, decays, entering)
        return entering


class _Forward(_Pass):
    def __init__(
        self, streams: tuple[Tensor, ...], A: Tensor, given: tuple[bool, ...], needed: Needed
    ) -> None:
        tile, (batch, T, _) = tiling.forward_tiling(A.dtype is torch.float64), streams[0].shape
        super().__init__(streams[:3], A, tile, given[2], reverse=False)
        self.new_y = self._like(streams[0])
        self.new_checkpoints = allocator((batch, ceil_div(T, tiling.SPAN), *A.shape), A.dtype, A.device)
        numbers = *self.sizes, int(given[0]), self.has_entering, *map(int, needed[1:]), *_strides(*streams)
        self.launch = RepeatedLaunch(
            forward_kernel, (self.programs,), numbers, ADDS=self.adds, **self._options(tile)
        )


class _Backward(_Pass):
    def __init__(self, streams: tuple[Tensor, ...], A: Tensor, given: tuple[bool, ...]) -> None:
        (u, delta, _, C, g), dtype, device = streams, A.dtype, A.device
        tile, (batch, T, channels) = tiling.backward_tiling(dtype is torch.float64), u.shape
        super().__init__((g, delta, C), A, tile, given[2], reverse=True)
        notes = ceil_div(min(T, tiling.SPAN), tile.steps)
        self.new_for_u, self.new_for_delta = self._like(u), self._like(delta)
        self.new_scratch = allocator((self.programs, notes, tile.channels, self.states), dtype, device)
        self.new_BC_parts = allocator((batch, self.blocks, 2, T, A.shape[1]), dtype, device)
        self.new_D_parts = allocator((batch, self.segments, channels), dtype, device)
        self.launch = RepeatedLaunch(
            backward_kernel, (self.programs,),
            (*self.sizes, int(given[0]), self.has_entering, notes, *_strides(*streams)),
            ADDS=self.adds, STRIDE=tiling.noting_steps(dtype is torch.float64), **self._options(tile),
        )  # fmt: skip
