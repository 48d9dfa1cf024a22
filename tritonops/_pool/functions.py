"""torch's pooling signatures and their autograd, over either the kernels or the reference.

An engine is `launchers` or `reference`. Once the taps are known all is linear, so derivatives of
any order come from one function and its transpose.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from tritonops._pool.arguments import Pooling, describe
from tritonops.runtime.families import EngineChooser, exported
from tritonops.runtime.gradients import apply, needs_autograd
from tritonops.runtime.operands import FLOATS, INTEGERS, check_alike
from tritonops.runtime.remembering import Check, remembered
from tritonops.runtime.shapes import PerAxis, is_channels_last


def pooling_functions(module: str, engine_for: EngineChooser) -> list[Callable[..., Any]]:
    """max_pool1d, 2d and 3d, then avg_pool1d, 2d and 3d."""

    def max_pool(op: str, rank: int) -> Callable[..., Any]:
        checked = _checker(op, rank, FLOATS | INTEGERS)

        def pool(
            input: Tensor, kernel_size: PerAxis, stride: PerAxis | None = None, padding: PerAxis = 0,
            dilation: PerAxis = 1, ceil_mode: bool = False, return_indices: bool = False,
        ) -> Any:  # fmt: skip
            """Each window's maximum, and with `return_indices` its index in its plane, as in torch."""
            pooling = checked(input, None, (kernel_size, stride, padding, dilation, ceil_mode))
            engine = engine_for(op, input)
            if needs_autograd(input):
                return apply(_Maxima, input, engine, pooling, bool(return_indices))
            input = input.resolve_neg() if input.is_neg() else input
            y, _, indices = engine.maxima(input, pooling, False, bool(return_indices))
            return (y, indices) if return_indices else y

        pool.__name__ = op
        return pool

    def avg_pool(op: str, rank: int) -> Callable[..., Any]:
        checked = _checker(op, rank, FLOATS)

        def pool(
            input: Tensor, kernel_size: PerAxis, stride: PerAxis | None = None, padding: PerAxis = 0,
            ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None,
        ) -> Tensor:  # fmt: skip
            """Each window's average, as in torch."""
            window = kernel_size, stride, padding, 1, ceil_mode, count_include_pad, divisor_override
            pooling = checked(input, None, window)
            return _sums(input, None, engine_for(op, input), pooling, False)

        pool.__name__ = op
        return pool

    pools = [make(f"{make.__name__}{rank}d", rank) for make in (max_pool, avg_pool) for rank in (1, 2, 3)]
    return exported(module, *pools)


def _checker(op: str, rank: int, dtypes: Any) -> Check[Pooling]:
    def check(x: Tensor, _: None, window: tuple[Any, ...]) -> Pooling:
        check_alike(op, {"input": x}, dtypes, resolves_neg=True)
        return describe(op, rank, x.shape, _is_in_channels_last_format(x), *window)

    return remembered(check)


def _is_in_channels_last_format(x: Tensor) -> bool:
    """Only then does torch give results that are not contiguous, and callers may `view` all others."""
    if not is_channels_last(x.shape, x.stride()):
        return False
    others = [stride for axis, stride in enumerate(x.stride()) if axis != 1 and x.shape[axis] > 1]
    return others == sorted(others, reverse=True)


def _sums(
    source: Tensor, taps: Tensor | None, engine: ModuleType, pooling: Pooling, backward: bool
) -> Tensor:
    if needs_autograd(source):
        return apply(_Sums, source, taps, engine, pooling, backward)
    return engine.sums(source.resolve_neg() if source.is_neg() else source, taps, pooling, backward)


class _Sums(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, source: Tensor, taps: Tensor | None, engine: ModuleType, pooling: Pooling, backward: bool
    ) -> Tensor:
        ctx.transposed = engine, pooling, not backward
        ctx.save_for_backward(taps)
        return engine.sums(source.resolve_neg(), taps, pooling, backward)

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        (taps,) = ctx.saved_tensors
        return _sums(g, taps, *ctx.transposed), None, None, None, None


class _Maxima(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, engine: ModuleType, pooling: Pooling, with_indices: bool) -> Any:
        y, taps, indices = engine.maxima(x.resolve_neg() if x.is_neg() else x, pooling, True, with_indices)
        ctx.transposed = engine, pooling, True
        ctx.save_for_backward(taps)
        ctx.set_materialize_grads(False)  # or zeros would be made for the indices
        return (y, indices) if with_indices else y

    @staticmethod
    def backward(ctx: Any, g: Tensor | None, *for_indices: None) -> tuple[Tensor | None, ...]:
        (taps,) = ctx.saved_tensors
        return None if g is None else _sums(g, taps, *ctx.transposed), None, None, None
