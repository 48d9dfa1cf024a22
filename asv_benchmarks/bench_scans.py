"""The cumulative ops, the linear recurrence and the GRU, beside their peers."""

import torch

import frontend as fnp
import tritonops

from .common import Call, _GPUBenchmark, handed_to, peer_module, staged

OURS = ["tritonops", "frontend"]


def _compose(earlier: tuple, later: tuple) -> tuple:
    return earlier[0] * later[0], earlier[1] * later[0] + later[1]


class Cumsum(_GPUBenchmark):
    params = (
        [
            ((2**27,), 0), ((8192, 16384), 0), ((8192, 16384), 1), ((2097152, 64), 0), ((32, 4194304), 1),
            ((4194304, 32), 1), ((2**27 + 1,), 0), ((8191, 16383), 0), ((8191, 16383), 1),
            ((44739242, 3), 0),
        ],
        [*OURS, "eager", "compile", "jax", "cupy"],
    )  # fmt: skip
    param_names = ["shape and axis", "implementation"]

    def prepare(self, workload: tuple[tuple[int, ...], int], implementation: str) -> Call:
        shape, axis = workload
        if implementation in ("eager", "cupy") and len(shape) > 1 and axis == 0 and shape[0] > 2**22:
            raise NotImplementedError("a thread for each column takes seconds a call")
        (x,) = handed_to(implementation, torch.randn(shape, device="cuda"))
        if implementation == "tritonops":
            return lambda: tritonops.cumsum(x, axis)
        if implementation == "frontend":
            return lambda: fnp.compute(x.cumsum(axis))
        function = staged(implementation, lambda x: x.cumsum(axis))
        return lambda: function(x)


class ScanGradient(_GPUBenchmark):
    """Forward and backward. torch.compile is left out: it takes minutes over the product's gradient."""

    params = (["cumprod", "logcumsumexp"], [*OURS, "eager", "jax"])
    param_names = ["op", "implementation"]
    shape = (8192, 16384)

    def prepare(self, op: str, implementation: str) -> Call:
        x, g = torch.randn(2, *self.shape, device="cuda")
        x, g = handed_to(implementation, 1 + x / 100 if op == "cumprod" else x, g)
        if implementation in ("tritonops", "eager"):
            scan = getattr(tritonops if implementation == "tritonops" else torch, op)
            x.requires_grad_()
            return lambda: torch.autograd.grad(scan(x, 1), x, g)
        library = fnp if implementation == "frontend" else peer_module("jax")
        scan = getattr(fnp.nn, op) if library is fnp else getattr(library.lax, op.replace("logcum", "cumlog"))

        def both(x: object, g: object) -> tuple:
            y, pull_back = library.vjp(lambda x: scan(x, 1), x)
            return y, *pull_back(g)

        function = staged(implementation, both)
        return (lambda: fnp.compute(both(x, g))) if library is fnp else lambda: function(x, g)[1]


class LinearRecurrence(_GPUBenchmark):
    params = ([*OURS, "associative_scan", "compile", "jax"],)
    param_names = ["implementation"]
    shape = (8, 4096, 2048)

    def prepare(self, implementation: str) -> Call:
        library = "frontend" if implementation == "associative_scan" else implementation
        a, b = handed_to(
            library, torch.rand(self.shape, device="cuda"), torch.randn(self.shape, device="cuda")
        )
        if implementation == "tritonops":
            return lambda: tritonops.linear_recurrence(a, b, 1)
        if implementation == "frontend":
            return lambda: fnp.compute(fnp.nn.linear_recurrence(a, b, 1))
        if implementation == "associative_scan":
            return lambda: fnp.compute(fnp.associative_scan(_compose, (a, b), 1)[1])
        if implementation == "jax":
            lax = peer_module("jax.lax")
            function = staged("jax", lambda a, b: lax.associative_scan(_compose, (a, b), axis=1)[1])
        else:
            scan = peer_module("torch._higher_order_ops.associative_scan").associative_scan
            function = staged("compile", lambda a, b: scan(_compose, (a, b), 1)[1])
        return lambda: function(a, b)


class GRU(_GPUBenchmark):
    """Forward and backward over every state, with the input projection. cuDNN's gates differ a little."""

    params = ([(256, 32, 256), (100, 64, 512)], ["tritonops", "cudnn"])
    param_names = ["T, B, n", "implementation"]

    def prepare(self, shape: tuple[int, int, int], implementation: str) -> Call:
        torch.backends.cudnn.allow_tf32 = False
        n = shape[2]
        x, g = torch.randn(shape, device="cuda", requires_grad=True), torch.randn(shape, device="cuda")
        if implementation == "cudnn":
            layer = torch.nn.GRU(n, n, device="cuda")
            return lambda: torch.autograd.grad(layer(x)[0], [x, *layer.parameters()], g)
        project = torch.nn.Linear(n, 3 * n, device="cuda")
        h, *weights = (
            0.02 * torch.randn(size, device="cuda", requires_grad=True) for size in [n, *[(n, n)] * 3]
        )

        def call() -> object:
            states = tritonops.gru(h, *project(x).chunk(3, 2), *weights, return_sequence=True)
            return torch.autograd.grad(states, [x, h, *weights, *project.parameters()], g)

        return call
