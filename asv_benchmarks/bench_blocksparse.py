"""The block-sparse gemv and in-place outer product beside their peers, and training steps that use them."""

from typing import Any

import numpy
import torch

import frontend as fnp
from frontend.benchmark import Benchmark, require

from .common import PEERS, VISIBLE_RATE, Call, Recorded, handed_to, our_op, staged, updating

# I, O, P, Q, B, nI, nO
_SHAPES = {
    "wide": (64, 64, 128, 128, 256, 4, 4),
    "softmax": (1, 1024, 512, 256, 4096, 1, 1),
    "reuse": (8, 8, 256, 256, 4096, 2, 2),
    "odd": (1, 891, 513, 891, 200, 1, 1),
}


def _operands(sizes: tuple[int, ...]) -> list[torch.Tensor]:
    """W, input and output vectors, and their indices: the same for every implementation."""
    rows, columns, P, Q, B, nI, nO = sizes
    options = {"device": "cuda", "generator": torch.Generator("cuda").manual_seed(0)}
    indices = [torch.randint(size, (B, count), **options) for size, count in ((rows, nI), (columns, nO))]
    return [
        *(torch.randn(shape, **options) for shape in ((rows, columns, P, Q), (B, nI, P), (B, nO, Q))),
        *indices,
    ]


def _touched_bytes(sizes: tuple[int, ...]) -> tuple[int, int, int]:
    """Of the distinct blocks, the input vectors and the output vectors."""
    W, x, y, iIdx, oIdx = _operands(sizes)
    blocks = (iIdx[:, :, None] * W.shape[1] + oIdx[:, None, :]).unique().numel()
    return blocks * W[0, 0].nbytes, x.nbytes, y.nbytes


def _gemv(o: Any, W: Any, h: Any, iIdx: Any, oIdx: Any, fuses: bool = False) -> Any:
    blocks = W[iIdx[:, :, None], oIdx[:, None, :]]
    return o + (h[:, :, None, :, None] * blocks if fuses else h[:, :, None, None, :] @ blocks).sum((1, 3))


class BlockGemv(Benchmark):
    workloads = {f"sparse_block_gemv {name}": [sizes] for name, sizes in _SHAPES.items()}
    implementations, peers = ["tritonops"], PEERS

    def moved_bytes(self, sizes: tuple[int, ...]) -> float:
        blocks, inputs, outputs = _touched_bytes(sizes)
        return blocks + inputs + 2 * outputs

    def prepare(self, implementation: str, sizes: tuple[int, ...]) -> Call:
        W, h, o, iIdx, oIdx = handed_to(implementation, *_operands(sizes))
        fuses = implementation in ("compile", "jax")  # they fuse a gather into a sum, but not into a matmul

        def gemv(o: Any, W: Any, h: Any, iIdx: Any, oIdx: Any) -> Any:
            return _gemv(o, W, h, iIdx, oIdx, fuses)

        ours = implementation == "tritonops"
        function = our_op(implementation, "sparse_block_gemv") if ours else staged(implementation, gemv)
        return lambda: function(o, W, h, iIdx, oIdx)


class BlockOuter(Benchmark):
    workloads = {f"sparse_block_outer_ {name}": [sizes] for name, sizes in _SHAPES.items()}
    implementations, peers = ["tritonops"], PEERS

    def moved_bytes(self, sizes: tuple[int, ...]) -> float:
        blocks, inputs, outputs = _touched_bytes(sizes)
        return 2 * blocks + inputs + outputs

    def prepare(self, implementation: str, sizes: tuple[int, ...]) -> Call:
        operands = handed_to(implementation, *_operands(sizes))
        if implementation == "tritonops":
            op = our_op(implementation, "sparse_block_outer_")
            return lambda: op(*operands, VISIBLE_RATE)

        def outer(W: Any, x: Any, y: Any, xIdx: Any, yIdx: Any) -> Any:
            places = xIdx[:, :, None], yIdx[:, None, :]
            products = VISIBLE_RATE * x[:, :, None, :, None] * y[:, None, :, None, :]
            if implementation == "jax":
                return W.at[places].add(products)
            if implementation == "cupy":
                require("cupy").add.at(W, places, products)
            else:
                keys = (places[0] * W.shape[1] + places[1]).flatten()
                W.flatten(0, 1).index_add_(0, keys, products.flatten(0, 2))
            return W

        return updating(implementation, outer, *operands)


class SparseUpdate(Recorded, Benchmark):
    """A whole step, `W -= lr * grad(loss)(W)`, for 4096 products with 128 x 128 blocks or rows of 1024."""

    workloads = {f"{kind} of {size} MB": (kind, size) for kind in ("blocks", "rows") for size in (430, 4300)}
    implementations, reference = ["frontend"], "eager"

    def prepare(self, implementation: str, kind: str, megabytes: int) -> Call:
        gemv = _gemv if implementation == "eager" else our_op(implementation, "sparse_block_gemv")
        rng = fnp.random.default_rng(0)
        if kind == "blocks":
            side = round((megabytes * 1e6 / 4) ** 0.5 / 128)
            shape, indices = (side, side, 128, 128), [rng.integers(side, size=(256, 4)) for _ in range(2)]
        else:
            shape = (megabytes * 10**6 // 4096, 1024)
            indices = [rng.integers(shape[0], size=4096)]
        data = rng.standard_normal((256, 4, 128) if kind == "blocks" else (4096, 1024), fnp.float32)
        (W,) = handed_to(implementation, torch.randn(shape, device="cuda"))
        rate = data.size * (2e-4 if kind == "blocks" else 0.1)  # stable, and the step shows in W

        def loss(W: Any) -> Any:
            errors = gemv(data, W, data, *indices) if kind == "blocks" else W[indices[0]] - data
            return (errors**2).mean()

        if implementation == "eager":
            data, *indices = (torch.tensor(numpy.array(x), device="cuda") for x in (data, *indices))

            def dense_step() -> Any:
                g, value = torch.func.grad_and_value(loss)(W)
                return value, W.sub_(g, alpha=rate)

            return dense_step

        def call() -> Any:
            nonlocal W
            value, g = fnp.value_and_grad(loss)(W)
            W -= rate * g
            return fnp.compute(value, W)

        return call
