"""The selective scan, forward and backward, beside JAX's associative scan."""

from typing import Any

import torch

from frontend.benchmark import Benchmark, require

from .common import OURS, Call, Recorded, forward_and_backward, our_op

# batch, T, channels, N, dtype
_WORKLOADS = [(8, 2048, 1024, 16, "float32"), (8, 2048, 1024, 16, "bfloat16"), (1, 8192, 512, 64, "float32")]


def _in_jax(*operands: Any) -> Any:
    u, delta, A, B, C, D = (x.astype("float32") for x in operands)
    steps = require("jax.numpy").exp(delta[..., None] * A), (delta * u)[..., None] * B[:, :, None]
    scan = require("jax.lax.associative_scan")
    states = scan(lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), steps, axis=1)[1]
    return ((states * C[:, :, None]).sum(3) + D * u).astype(operands[0].dtype)


class SelectiveScan(Recorded, Benchmark):
    workloads = {f"selective_scan f+b {str(row[:4])[1:-1]} {row[4]}": row for row in _WORKLOADS}
    implementations, peers = OURS, ["jax"]
    reference = "reference"

    def moved_bytes(self, batch: int, T: int, channels: int, N: int, dtype: str) -> float:
        return getattr(torch, dtype).itemsize * batch * T * (8 * channels + 6 * N)

    def prepare(self, implementation: str, batch: int, T: int, channels: int, N: int, dtype: str) -> Call:
        scan = _in_jax if implementation == "jax" else our_op(implementation, "selective_scan")
        u, delta, g, B, C = (
            torch.randn(batch, T, width, device="cuda", dtype=getattr(torch, dtype))
            for width in (channels, channels, channels, N, N)
        )
        A = -torch.arange(1.0, N + 1, device="cuda").repeat(channels, 1)
        inputs = [u, (delta - 4).exp(), A, B, C, torch.ones(channels, device="cuda")]
        return forward_and_backward(implementation, lambda *inputs: (scan(*inputs),), inputs, [g])
