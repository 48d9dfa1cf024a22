"""`python -m frontend.benchmark compare HEAD~ HEAD`, in the folder above, runs these on two commits."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from snake import snake

import frontend as fnp
from frontend.benchmark import Benchmark


class Snake(Benchmark):
    workloads = {"2^20": [2**20], "2^26": [2**26]}
    implementations, peers = ["snake"], ["eager"]

    def moved_bytes(self, n: int) -> float:
        return 2 * 4 * n

    def prepare(self, implementation: str, n: int) -> Callable[[], Any]:
        tensor = torch.randn(n, device="cuda")
        if implementation == "eager":
            return lambda: tensor + tensor.sin() ** 2
        x = fnp.from_dlpack(tensor, copy=True)
        return lambda: fnp.compute(snake(x))


class SnakeOnCpu(Benchmark):
    workloads, needs_gpu = {"2^18": [2**18]}, False
    implementations, peers = ["snake"], ["numpy"]

    def prepare(self, implementation: str, n: int) -> Callable[[], Any]:
        values = np.random.standard_normal(n)
        if implementation == "numpy":
            return lambda: values + np.sin(values) ** 2
        x = fnp.array(values, device="cpu")
        return lambda: fnp.compute(snake(x))
