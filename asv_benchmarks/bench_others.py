"""STDP, the cropper and row selection. The peers are the references' arithmetic, without their checks."""

import math
from typing import Any

import torch

import tritonops
from tritonops._crop import reference as crop_reference
from tritonops._stdp import reference as stdp_reference

from .common import Call, _GPUBenchmark, forward_and_backward, handed_to, peer_module, staged


class STDP(_GPUBenchmark):
    """The kernel stops at the last spike that it needs, so its time depends on the spikes."""

    params = (["all fire", "one a map", "none"], ["tritonops", "eager", "compile"])
    param_names = ["spikes", "implementation"]

    def prepare(self, pattern: str, implementation: str) -> Call:
        spikes = torch.full((32, 30, 300, 400), float(pattern == "all fire"), device="cuda")
        if pattern == "one a map":
            spikes.flatten(2).scatter_(2, torch.randint(300 * 400, (32, 30, 1), device="cuda"), 1)
        history, weights = spikes.new_ones(32, 2, 300, 400), spikes.new_full((30, 2, 10, 10), 0.5)
        stdp = (
            tritonops.stdp
            if implementation == "tritonops"
            else staged(implementation, stdp_reference.changes)
        )
        return lambda: stdp(spikes, history, weights)


class Crop(_GPUBenchmark):
    """64 RGB frames of 240 x 320, at zooms from 0.25 to 2.25. "f+b" has all three gradients."""

    params = ([8, 32], ["forward", "f+b"], ["tritonops", "eager", "compile"])
    param_names = ["patch", "passes", "implementation"]

    def prepare(self, size: int, passes: str, implementation: str) -> Call:
        x = torch.randn(64, 3, 240, 320, device="cuda")
        centres, zooms = torch.rand(2, 64, 2, device="cuda")
        inputs = [x, centres * x.new_tensor(x.shape[2:]), 0.25 + 2 * zooms]

        def crop(x: torch.Tensor, centres: torch.Tensor, zooms: torch.Tensor) -> tuple[torch.Tensor]:
            if implementation == "tritonops":
                return (tritonops.crop(x, l=centres, s=zooms, patch_shape=size),)
            matrices, _ = crop_reference.weights((None, None, centres, zooms), x.shape[2:], (size, size), 3.0)
            return (crop_reference.resampled(x, matrices),)

        if passes == "f+b":
            return forward_and_backward(
                implementation, crop, inputs, [torch.randn(64, 3, size, size, device="cuda")]
            )
        forward = staged(implementation, crop)
        return lambda: forward(*inputs)


class Rows(_GPUBenchmark):
    """Half of the rows, at random, come from each side."""

    params = (
        ["row_switch", "masked_careduce"],
        [(8192, 128, 128), (64, 2048, 1024)],
        ["tritonops", "frontend", "eager", "compile"],
    )
    param_names = ["op", "shape", "implementation"]

    @staticmethod
    def moved_bytes(op: str, shape: tuple[int, ...]) -> float:
        return 4 * math.prod(shape) * (2 if op == "row_switch" else 1 + 1 / shape[0])

    def prepare(self, op: str, shape: tuple[int, ...], implementation: str) -> Call:
        cond = torch.rand(shape[0], device="cuda") < 0.5
        operands = handed_to(implementation, cond, *torch.randn(2, *shape, device="cuda"))
        if implementation == "frontend":
            fnp = peer_module("frontend")
            return lambda: fnp.compute(getattr(fnp.nn, op)(*operands))

        def by_where(cond: Any, ift: Any, iff: Any) -> Any:
            chosen = torch.where(cond[:, None, None], ift, iff)
            return chosen if op == "row_switch" else chosen.sum(0)

        select = getattr(tritonops, op) if implementation == "tritonops" else staged(implementation, by_where)
        return lambda: select(*operands)
