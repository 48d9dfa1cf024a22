"""Pooling, forward and backward, beside its peers."""

import math
from typing import Any

import torch

from frontend.benchmark import Benchmark, require

from .common import OURS, Call, Recorded, forward_and_backward, our_op

_PEERS = ["eager", "compile", "jax"]


class ProbMaxPool(Recorded, Benchmark):
    """With top_down, and gradients for both results."""

    shape = (64, 96, 96, 128)
    workloads = {f"prob_max_pool_c01b f+b {pool}x{pool}": [pool] for pool in (2, 3)}
    implementations, peers = OURS, _PEERS

    def moved_bytes(self, pool: int) -> float:
        """Five arrays of z's size (z twice, h, gh, gz) and four pooled (top_down, p, their gradients)."""
        return 4 * math.prod(self.shape) * (5 + 4 / pool**2)

    def prepare(self, implementation: str, pool: int) -> Call:
        ours = our_op(implementation, "prob_max_pool_c01b")
        C, H, W, B = self.shape
        z, gh = torch.randn(2, *self.shape, device="cuda")
        top_down, gp = torch.randn(2, C, H // pool, W // pool, B, device="cuda")
        on_jax = implementation == "jax"
        xp = require("jax.numpy") if on_jax else torch
        constant = require("jax.lax").stop_gradient if on_jax else torch.detach

        def by_formula(z: Any, top_down: Any) -> tuple[Any, Any]:
            units = z.reshape(C, H // pool, pool, W // pool, pool, B)
            off = -top_down[:, :, None, :, None]
            peak = constant(xp.maximum(xp.amax(units, (2, 4), keepdims=True), off))
            weights = xp.exp(units - peak)
            on = xp.sum(weights, (2, 4), keepdims=True)
            total = on + xp.exp(off - peak)
            return (on / total).reshape(top_down.shape), (weights / total).reshape(z.shape)

        function = (lambda z, top_down: ours(z, pool, top_down)) if implementation in OURS else by_formula
        return forward_and_backward(implementation, function, [z, top_down], [gp, gh])


class Pool2d(Recorded, Benchmark):
    """A window of 3, stride 2 and padding 1."""

    shape = (128, 64, 112, 112)
    workloads = {
        f"{op} f+b {layout}": (op, layout)
        for op in ("max_pool2d", "avg_pool2d")
        for layout in ("NCHW", "channels last")
    }
    implementations, peers, reference = OURS, _PEERS, "eager NCHW"

    def compared(self, implementation: str, result: Any, op: str, layout: str) -> Any:
        (y,), (gradient,) = result
        if layout != "NCHW" and implementation in ("frontend", "jax"):
            return y.transpose(0, 3, 1, 2), gradient.transpose(0, 3, 1, 2)
        # On a GPU, torch 2.11 leaves the padding out of this gradient (pytorch/pytorch#188344).
        is_shifted = (implementation, op, layout) == ("eager", "avg_pool2d", "channels last")
        return y, NotImplemented if is_shifted else gradient

    def moved_bytes(self, op: str, layout: str) -> float:
        return _moved_bytes(self.shape, self.shape[-1] // 2, "float32", op == "max_pool2d")

    def prepare(self, implementation: str, op: str, layout: str) -> Call:
        pool = our_op(implementation, op) if implementation in OURS else getattr(torch.nn.functional, op)
        N, C, H, W = self.shape
        layout = "NCHW" if implementation == self.reference else layout
        memory_format = torch.contiguous_format if layout == "NCHW" else torch.channels_last
        x, g = (
            torch.randn(shape, device="cuda").contiguous(memory_format=memory_format)
            for shape in (self.shape, (N, C, H // 2, W // 2))
        )
        if implementation == "jax":
            return _in_jax(op, x, g, layout != "NCHW")
        if implementation == "frontend" and layout != "NCHW":  # as NumPy programs hold such images

            def nhwc(x: Any) -> Any:
                return (pool(x.transpose(0, 3, 1, 2), 3, 2, 1).transpose(0, 2, 3, 1),)

            return forward_and_backward(implementation, nhwc, [x.movedim(1, 3)], [g.movedim(1, 3)])
        return forward_and_backward(implementation, lambda x: (pool(x, 3, 2, 1),), [x], [g])


class AdaptivePool(Recorded, Benchmark):
    shapes = {"": (128, 256, 56, 56), "7x7 ": (1024, 2048, 7, 7)}
    workloads = {
        f"adaptive_{kind}_pool2d f+b {image}to {side}, {dtype}": (kind, image, side, dtype)
        for kind, image, side, dtype in (
            ("avg", "", 1, "float32"), ("avg", "", 7, "float32"), ("avg", "", 7, "bfloat16"),
            ("avg", "", 6, "float32"), ("max", "", 7, "float32"), ("avg", "7x7 ", 1, "float32"),
        )
    }  # fmt: skip
    implementations, peers = OURS, ["eager"]

    def moved_bytes(self, kind: str, image: str, side: int, dtype: str) -> float:
        return _moved_bytes(self.shapes[image], side, dtype, kind == "max")

    def prepare(self, implementation: str, kind: str, image: str, side: int, dtype: str) -> Call:
        return _pooled(implementation, f"adaptive_{kind}_pool2d", self.shapes[image], side, dtype, side)


class SlidingPool(Recorded, Benchmark):
    """Padded so that the result is as large as the image."""

    shapes = {5: (64, 256, 56, 56), 13: (16, 256, 40, 40)}
    workloads = {
        f"max_pool2d f+b {window}, stride 1, {dtype}": (window, dtype)
        for window, dtype in ((5, "float32"), (5, "bfloat16"), (13, "float32"))
    }
    implementations, peers = OURS, ["eager"]

    def moved_bytes(self, window: int, dtype: str) -> float:
        return _moved_bytes(self.shapes[window], self.shapes[window][-1], dtype, True)

    def prepare(self, implementation: str, window: int, dtype: str) -> Call:
        shape = self.shapes[window]
        return _pooled(implementation, "max_pool2d", shape, shape[-1], dtype, window, 1, window // 2)


def _moved_bytes(shape: tuple[int, ...], side: int, dtype: str, is_max: bool) -> float:
    """The image and the result each way, and for a maximum one byte that says where it was."""
    size = getattr(torch, dtype).itemsize
    return 2 * (math.prod(shape) * size + math.prod(shape[:2]) * side**2 * (size + is_max))


def _pooled(
    implementation: str, op: str, shape: tuple[int, ...], side: int, dtype: str, *window: int
) -> Call:
    pool = our_op(implementation, op) if implementation in OURS else getattr(torch.nn.functional, op)
    x, g = (
        torch.randn(sizes, device="cuda", dtype=getattr(torch, dtype))
        for sizes in (shape, (*shape[:2], side, side))
    )
    return forward_and_backward(implementation, lambda x: (pool(x, *window),), [x], [g])


def _in_jax(op: str, x: torch.Tensor, g: torch.Tensor, channels_last: bool) -> Call:
    lax, spatial = require("jax.lax"), (1, 2) if channels_last else (2, 3)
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
