"""Pooling, forward and backward, beside its peers."""

import math
from typing import Any

import torch

import tritonops

from .common import Call, _GPUBenchmark, forward_and_backward, peer_module

_IMPLEMENTATIONS = ["tritonops", "frontend", "eager", "compile", "jax"]


def _ours(implementation: str) -> Any:
    return tritonops if implementation == "tritonops" else peer_module("frontend").nn


class ProbMaxPool(_GPUBenchmark):
    """With top_down, and gradients for both results."""

    shape = (64, 96, 96, 128)
    params = (["prob_max_pool_c01b"], [2, 3], _IMPLEMENTATIONS)
    param_names = ["op", "pool", "implementation"]

    @classmethod
    def moved_bytes(cls, op: str, pool: int) -> float:
        """z and h, then z, gh and gz; top_down and p, then gp and its gradient."""
        return 4 * math.prod(cls.shape) * (5 + 4 / pool**2)

    def prepare(self, op: str, pool: int, implementation: str) -> Call:
        C, H, W, B = self.shape
        z, gh = torch.randn(2, *self.shape, device="cuda")
        top_down, gp = torch.randn(2, C, H // pool, W // pool, B, device="cuda")
        on_jax = implementation == "jax"
        xp = peer_module("jax.numpy") if on_jax else torch
        constant = peer_module("jax.lax").stop_gradient if on_jax else torch.detach

        def by_formula(z: Any, top_down: Any) -> tuple[Any, Any]:
            units = z.reshape(C, H // pool, pool, W // pool, pool, B)
            off = -top_down[:, :, None, :, None]
            peak = constant(xp.maximum(xp.amax(units, (2, 4), keepdims=True), off))
            weights = xp.exp(units - peak)
            on = xp.sum(weights, (2, 4), keepdims=True)
            total = on + xp.exp(off - peak)
            return (on / total).reshape(top_down.shape), (weights / total).reshape(z.shape)

        def by_us(z: Any, top_down: Any) -> tuple[Any, Any]:
            return getattr(_ours(implementation), op)(z, pool, top_down)

        function = by_us if implementation in ("tritonops", "frontend") else by_formula
        return forward_and_backward(implementation, function, [z, top_down], [gp, gh])


class Pool2d(_GPUBenchmark):
    """A window of 3, stride 2 and padding 1."""

    shape = (128, 64, 112, 112)
    params = (["max_pool2d", "avg_pool2d"], ["NCHW", "channels last"], _IMPLEMENTATIONS)
    param_names = ["op", "layout", "implementation"]

    @classmethod
    def moved_bytes(cls, op: str, layout: str) -> float:
        """The image and the result each way, and for a maximum one byte that says where it was."""
        return 2 * math.prod(cls.shape) * (4 + (4 + (op == "max_pool2d")) / 4)

    def prepare(self, op: str, layout: str, implementation: str) -> Call:
        N, C, H, W = self.shape
        memory_format = torch.contiguous_format if layout == "NCHW" else torch.channels_last
        x, g = (
            torch.randn(shape, device="cuda").contiguous(memory_format=memory_format)
            for shape in (self.shape, (N, C, H // 2, W // 2))
        )
        if implementation == "jax":
            return _in_jax(op, x, g, layout != "NCHW")
        if implementation == "frontend" and layout != "NCHW":  # as NumPy programs hold such images

            def nhwc(x: Any) -> Any:
                pooled = getattr(_ours(implementation), op)(x.transpose(0, 3, 1, 2), 3, 2, 1)
                return (pooled.transpose(0, 2, 3, 1),)

            return forward_and_backward(implementation, nhwc, [x.movedim(1, 3)], [g.movedim(1, 3)])
        pool = getattr(
            torch.nn.functional if implementation in ("eager", "compile") else _ours(implementation), op
        )
        return forward_and_backward(implementation, lambda x: (pool(x, 3, 2, 1),), [x], [g])


def _in_jax(op: str, x: torch.Tensor, g: torch.Tensor, channels_last: bool) -> Call:
    lax, spatial = peer_module("jax.lax"), (1, 2) if channels_last else (2, 3)
    window = [
        [inside if axis in spatial else other for axis in range(4)]
        for inside, other in ((3, 1), (2, 1), ((1, 1), (0, 0)))
    ]

    def pool(x: Any) -> tuple[Any]:
        if op == "max_pool2d":
            return (lax.reduce_window(x, -math.inf, lax.max, *window),)
        return (lax.reduce_window(x, 0.0, lax.add, *window) / 9,)

    x, g = (tensor.movedim(1, 3) if channels_last else tensor for tensor in (x, g))
    return forward_and_backward("jax", pool, [x], [g])
