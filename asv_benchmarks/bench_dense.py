"""gemv, ger_ and outer, beside their peers."""

import torch

import tritonops

from .common import Call, _GPUBenchmark, handed_to, staged

DTYPES = ["float32", "bfloat16"]
IMPLEMENTATIONS = ["tritonops", "eager", "compile", "jax", "cupy"]


def _random(implementation: str, dtype: str, *shapes: tuple[int, ...]) -> list:
    if (implementation, dtype) == ("cupy", "bfloat16"):
        raise NotImplementedError("CuPy has no bfloat16 products")
    tensors = (torch.randn(shape, device="cuda", dtype=getattr(torch, dtype)) for shape in shapes)
    return handed_to(implementation, *tensors)


class Gemv(_GPUBenchmark):
    params = (
        [(16384, 16384), (2097152, 64), (64, 2097152), (4099, 32771)],
        DTYPES,
        ["A x", "A' x"],
        IMPLEMENTATIONS,
    )
    param_names = ["shape", "dtype", "product", "implementation"]

    def prepare(self, shape: tuple[int, int], dtype: str, product: str, implementation: str) -> Call:
        transposed = product != "A x"
        A, x = _random(implementation, dtype, shape, (shape[0 if transposed else 1],))
        if implementation == "tritonops":
            return lambda: tritonops.gemv(A.T if transposed else A, x)
        function = staged(implementation, lambda A, x: (A.T if transposed else A) @ x)
        return lambda: function(A, x)


class Ger(_GPUBenchmark):
    params = ([(16384, 16384), (4099, 32771)], DTYPES, IMPLEMENTATIONS)
    param_names = ["shape", "dtype", "implementation"]

    def prepare(self, shape: tuple[int, int], dtype: str, implementation: str) -> Call:
        A, x, y = _random(implementation, dtype, shape, shape[:1], shape[1:])
        if implementation == "tritonops":
            return lambda: tritonops.ger_(A, x, y, alpha=1e-3)
        if implementation in ("eager", "compile"):
            in_place = staged(implementation, lambda A, x, y: A.addr_(x, y, alpha=1e-3))
            return lambda: in_place(A, x, y)

        def updated(A, x, y):
            A += 1e-3 * x[:, None] * y
            return A

        function = staged(implementation, updated, donate_argnums=0)

        def call():
            nonlocal A
            A = function(A, x, y)
            return A

        return call


class Outer(_GPUBenchmark):
    params, param_names = Ger.params, Ger.param_names

    def prepare(self, shape: tuple[int, int], dtype: str, implementation: str) -> Call:
        x, y = _random(implementation, dtype, shape[:1], shape[1:])
        if implementation == "tritonops":
            return lambda: tritonops.outer(x, y)
        function = staged(implementation, lambda x, y: x[:, None] * y)
        return lambda: function(x, y)
