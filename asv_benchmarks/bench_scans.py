"""The cumulative ops and the linear recurrence."""

import itertools
import math
from typing import Any

import torch

import frontend as fnp
from frontend.benchmark import Benchmark, require

from .common import OURS, PEERS, Call, Recorded, forward_and_backward, handed_to, our_op, shape_name, staged


def _compose(earlier: tuple[Any, Any], later: tuple[Any, Any]) -> tuple[Any, Any]:
    return earlier[0] * later[0], earlier[1] * later[0] + later[1]


class Cumsum(Recorded, Benchmark):
    workloads = {
        f"cumsum {shape_name(shape)} axis {axis}": (shape, axis)
        for shape, axis in [
            ((2**27,), 0), ((8192, 16384), 0), ((8192, 16384), 1), ((2097152, 64), 0), ((32, 4194304), 1),
            ((4194304, 32), 1), ((2**27 + 1,), 0), ((8191, 16383), 0), ((8191, 16383), 1),
            ((44739242, 3), 0),
        ]
    }  # fmt: skip
    implementations, peers, reference = OURS, PEERS, "float64"

    def moved_bytes(self, shape: tuple[int, ...], axis: int) -> float:
        return 2 * 4 * math.prod(shape)

    def prepare(self, implementation: str, shape: tuple[int, ...], axis: int) -> Call:
        if implementation in ("eager", "cupy") and len(shape) > 1 and axis == 0 and shape[0] > 2**22:
            raise NotImplementedError("a thread for each column takes seconds a call")
        cumsum = our_op("tritonops", "cumsum")
        (x,) = handed_to(implementation, torch.randn(shape, device="cuda"))
        if implementation == "float64":  # along rows, where torch is quick at any shape
            rows = x.movedim(axis, -1)
            return lambda: rows.contiguous().cumsum(-1, dtype=torch.float64).movedim(-1, axis)
        if implementation == "tritonops":
            return lambda: cumsum(x, axis)
        if implementation == "frontend":
            return lambda: fnp.compute(x.cumsum(axis))
        function = staged(implementation, lambda x: x.cumsum(axis))
        return lambda: function(x)


class ScanGradient(Recorded, Benchmark):
    """torch.compile is left out: it takes minutes over the product's gradient."""

    shape = (8192, 16384)
    workloads = {f"{op} f+b 8192x16384 axis 1": [op] for op in ("cumprod", "logcumsumexp")}
    implementations, peers = OURS, ["eager", "jax"]

    def moved_bytes(self, op: str) -> float:
        return 5 * 4 * math.prod(self.shape)

    def tolerance(self, implementation: str, op: str) -> float | None:
        return 3e-3 if op == "logcumsumexp" else None  # torch's gradient is a difference of larger sums

    def prepare(self, implementation: str, op: str) -> Call:
        if implementation == "jax":
            scan = require("jax.lax." + op.replace("logcum", "cumlog"))
        else:
            scan = getattr(torch, op) if implementation == "eager" else our_op(implementation, op)
        x, g = torch.randn(2, *self.shape, device="cuda")
        x = 1 + x / 100 if op == "cumprod" else x
        return forward_and_backward(implementation, lambda x: (scan(x, 1),), [x], [g])


class LinearRecurrence(Recorded, Benchmark):
    shape = (8, 4096, 2048)
    workloads = {"linear_recurrence 8x4096x2048 axis 1": ()}
    implementations, peers = [*OURS, "associative_scan"], ["compile", "jax"]
    reference = "loop"

    def moved_bytes(self) -> float:
        return 3 * 4 * math.prod(self.shape)

    def prepare(self, implementation: str) -> Call:
        library = "frontend" if implementation == "associative_scan" else implementation
        a, b = handed_to(
            library, torch.rand(self.shape, device="cuda"), torch.randn(self.shape, device="cuda")
        )
        if implementation == "loop":
            steps = list(zip(a.unbind(1), b.unbind(1)))
            return lambda: torch.stack([state for _, state in itertools.accumulate(steps, _compose)], 1)
        if implementation in OURS:
            op = our_op(implementation, "linear_recurrence")
            return lambda: fnp.compute(op(a, b, 1)) if implementation == "frontend" else op(a, b, 1)
        if library == "frontend":
            scan = require("frontend.associative_scan")
            return lambda: fnp.compute(scan(_compose, (a, b), 1)[1])
        if implementation == "jax":
            scan = require("jax.lax.associative_scan")
            function = staged("jax", lambda a, b: scan(_compose, (a, b), axis=1)[1])
        else:
            scan = require("torch._higher_order_ops.associative_scan:associative_scan")
            function = staged("compile", lambda a, b: scan(_compose, (a, b), 1)[1])
        return lambda: function(a, b)


class RecurrenceGradient(Recorded, Benchmark):
    """The peer is JAX's associative scan, which like ours works in float32 at least."""

    workloads = {
        "recurrence f+b 8x4096x1024 complex64": (1024, torch.complex64, False),
        "recurrence f+b 8x4096x2048 float32": (2048, torch.float32, False),
        "recurrence f+b 8x4096x2048 bfloat16, resets": (2048, torch.bfloat16, True),
    }
    implementations, peers, reference = OURS, ["jax"], "reference"

    def moved_bytes(self, width: int, dtype: torch.dtype, has_resets: bool) -> float:
        return 8 * dtype.itemsize * 8 * 4096 * width

    def compared(self, implementation: str, results: Any, *workload: Any) -> Any:
        """JAX takes and gives the conjugates of our gradients."""
        return (results[0], [x.conj() for x in results[1]]) if implementation == "jax" else results

    def prepare(self, implementation: str, width: int, dtype: torch.dtype, has_resets: bool) -> Call:
        a, b, g = torch.randn(3, 8, 4096, width, dtype=dtype, device="cuda")
        (resets,) = handed_to(implementation, torch.rand(8, 4096, 1, device="cuda") < 0.01 * has_resets)
        a = 0.9 * a.sgn()
        if implementation != "jax":
            op, options = (
                our_op(implementation, "linear_recurrence"),
                {"resets": resets} if has_resets else {},
            )
            return forward_and_backward(implementation, lambda a, b: (op(a, b, 1, **options),), [a, b], [g])
        jnp, scan = require("jax.numpy"), require("jax.lax.associative_scan")

        def recurrence(a: Any, b: Any) -> tuple[Any]:
            wide = jnp.promote_types(b.dtype, jnp.float32)
            a = jnp.where(resets, 0, a) if has_resets else a
            return (scan(_compose, (a.astype(wide), b.astype(wide)), axis=1)[1].astype(b.dtype),)

        return forward_and_backward("jax", recurrence, [a, b], [g.conj().resolve_conj()])
