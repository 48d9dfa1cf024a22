"""Recurrent layers beside cuDNN's, forward and backward."""

from typing import Any

import torch

from frontend.benchmark import Benchmark, require

from .common import Call, our_op

_SHAPES = [(256, 32, 256), (100, 64, 512)]


class Layers(Benchmark):
    """Two bidirectional layers on (T, B, n). "cudnn" has TF32 off, to match us. "tf32" is cuDNN's default."""

    workloads = {
        f"{cell} f+b {str(shape)[1:-1]} {dtype}": (cell, shape, dtype)
        for cell in ("GRU", "LSTM")
        for shape in _SHAPES
        for dtype in ("float32", "bfloat16")
    }
    implementations, peers = ["tritonops"], ["cudnn", "tf32"]

    def tolerance(self, implementation: str, cell: str, shape: tuple[int, int, int], dtype: str) -> Any:
        return 4e-3 if implementation == "tf32" else None  # TF32 has float16's digits

    def prepare(self, implementation: str, cell: str, shape: tuple[int, int, int], dtype: str) -> Call:
        if implementation == "tf32" and dtype != "float32":
            raise NotImplementedError
        module = require(f"{'tritonops' if implementation == 'tritonops' else 'torch'}.nn.{cell}")
        (*places, n), kind = shape, {"device": "cuda", "dtype": getattr(torch, dtype)}
        layers = module(n, n, 2, bidirectional=True, **kind)
        x, g = torch.randn(shape, **kind).requires_grad_(), torch.randn(*places, 2 * n, **kind)

        def call() -> object:
            torch.backends.cudnn.allow_tf32 = implementation == "tf32"
            output = layers(x)[0]
            return output, torch.autograd.grad(output, [x, *layers.parameters()], g)

        return call


class GRU(Benchmark):
    """Forward and backward over every state, with the input projection. cuDNN's gates differ a little."""

    workloads = {f"gru f+b {str(shape)[1:-1]}": [shape] for shape in _SHAPES}
    implementations, peers = ["tritonops"], ["cudnn"]
    reference = "reference"

    def compared(self, implementation: str, gradients: Any, shape: tuple[int, int, int]) -> Any:
        return NotImplemented if implementation == "cudnn" else gradients

    def prepare(self, implementation: str, shape: tuple[int, int, int]) -> Call:
        torch.backends.cudnn.allow_tf32 = False
        gru, n = our_op(implementation, "gru"), shape[2]
        x, g = torch.randn(shape, device="cuda", requires_grad=True), torch.randn(shape, device="cuda")
        if implementation == "cudnn":
            layer = torch.nn.GRU(n, n, device="cuda")
            return lambda: torch.autograd.grad(layer(x)[0], [x, *layer.parameters()], g)
        project = torch.nn.Linear(n, 3 * n, device="cuda")
        h, *weights = (
            0.02 * torch.randn(size, device="cuda", requires_grad=True) for size in [n, *[(n, n)] * 3]
        )

        def call() -> object:
            states = gru(h, *project(x).chunk(3, 2), *weights, return_sequence=True)
            return torch.autograd.grad(states, [x, h, *weights, *project.parameters()], g)

        return call
