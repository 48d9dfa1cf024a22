"""STDP, the cropper and row selection. The peers are the references' arithmetic, without their checks."""

import math
from typing import Any

import torch

import frontend as fnp
from frontend.benchmark import Benchmark, require

from .common import OURS, Call, Recorded, forward_and_backward, handed_to, our_op, shape_name, staged


class STDP(Benchmark):
    """The kernel stops at the last spike that it needs, so its time depends on the spikes."""

    workloads = {f"stdp, {pattern}": [pattern] for pattern in ("all fire", "one a map", "none")}
    implementations, peers = ["tritonops"], ["eager", "compile"]

    def prepare(self, implementation: str, pattern: str) -> Call:
        spikes = torch.full((32, 30, 300, 400), float(pattern == "all fire"), device="cuda")
        if pattern == "one a map":
            spikes.flatten(2).scatter_(2, torch.randint(300 * 400, (32, 30, 1), device="cuda"), 1)
        history, weights = spikes.new_ones(32, 2, 300, 400), spikes.new_full((30, 2, 10, 10), 0.5)
        if implementation == "tritonops":
            stdp = our_op(implementation, "stdp")
        else:
            stdp = staged(implementation, require("tritonops._stdp.reference.changes"))
        return lambda: stdp(spikes, history, weights)


class Crop(Benchmark):
    """64 RGB frames of 240 x 320, at zooms from 0.25 to 2.25. "f+b" has all three gradients."""

    workloads = {f"crop {size} {passes}": (size, passes) for size in (8, 32) for passes in ("forward", "f+b")}
    implementations, peers = ["tritonops"], ["eager", "compile"]

    def prepare(self, implementation: str, size: int, passes: str) -> Call:
        ours, reference = our_op("tritonops", "crop"), require("tritonops._crop.reference")
        x = torch.randn(64, 3, 240, 320, device="cuda")
        centres, zooms = torch.rand(2, 64, 2, device="cuda")
        inputs = [x, centres * x.new_tensor(x.shape[2:]), 0.25 + 2 * zooms]

        def crop(x: torch.Tensor, centres: torch.Tensor, zooms: torch.Tensor) -> tuple[torch.Tensor]:
            if implementation == "tritonops":
                return (ours(x, l=centres, s=zooms, patch_shape=size),)
            matrices, _ = reference.weights((None, None, centres, zooms), x.shape[2:], (size, size), 3.0)
            return (reference.resampled(x, matrices),)

        if passes == "f+b":
            return forward_and_backward(
                implementation, crop, inputs, [torch.randn(64, 3, size, size, device="cuda")]
            )
        forward = staged(implementation, crop)
        return lambda: forward(*inputs)


class Rows(Recorded, Benchmark):
    """Half of the rows, at random, come from each side."""

    workloads = {
        f"{op} {shape_name(shape)}": (op, shape)
        for op in ("row_switch", "masked_careduce")
        for shape in [(8192, 128, 128), (64, 2048, 1024)]
    }
    implementations, peers = OURS, ["eager", "compile"]

    def moved_bytes(self, op: str, shape: tuple[int, ...]) -> float:
        return 4 * math.prod(shape) * (2 if op == "row_switch" else 1 + 1 / shape[0])

    def prepare(self, implementation: str, op: str, shape: tuple[int, ...]) -> Call:
        ours = our_op(implementation, op)
        cond = torch.rand(shape[0], device="cuda") < 0.5
        operands = handed_to(implementation, cond, *torch.randn(2, *shape, device="cuda"))
        if implementation == "frontend":
            return lambda: fnp.compute(ours(*operands))

        def by_where(cond: Any, ift: Any, iff: Any) -> Any:
            chosen = torch.where(cond[:, None, None], ift, iff)
            return chosen if op == "row_switch" else chosen.sum(0)

        select = ours if implementation == "tritonops" else staged(implementation, by_where)
        return lambda: select(*operands)
