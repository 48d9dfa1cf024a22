"""The block-sparse gemv and in-place outer product beside their peers, and training steps that use them."""

import torch

import frontend as fnp
import tritonops

from .common import Call, _GPUBenchmark, handed_to, peer_module, random_array, staged

# I, O, P, Q, B, nI, nO
SHAPES = {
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


def touched_bytes(name: str) -> tuple[int, int, int]:
    """Of the distinct blocks, the input vectors and the output vectors."""
    W, x, y, iIdx, oIdx = _operands(SHAPES[name])
    blocks = (iIdx[:, :, None] * W.shape[1] + oIdx[:, None, :]).unique().numel()
    return blocks * W[0, 0].nbytes, x.nbytes, y.nbytes


class BlockGemv(_GPUBenchmark):
    params = (list(SHAPES), ["tritonops", "eager", "compile", "jax", "cupy"])
    param_names = ["shape", "implementation"]

    def prepare(self, shape: str, implementation: str) -> Call:
        W, h, o, iIdx, oIdx = handed_to(implementation, *_operands(SHAPES[shape]))
        if implementation == "tritonops":
            return lambda: tritonops.sparse_block_gemv(o, W, h, iIdx, oIdx)

        def gemv(o, W, h, iIdx, oIdx):
            blocks = W[iIdx[:, :, None], oIdx[:, None, :]]
            if implementation in (
                "compile",
                "jax",
            ):  # they fuse the gather into a sum, but not into a product
                return o + (h[:, :, None, :, None] * blocks).sum((1, 3))
            return o + (h[:, :, None, None, :] @ blocks).sum((1, 3))

        function = staged(implementation, gemv)
        return lambda: function(o, W, h, iIdx, oIdx)


class BlockOuter(_GPUBenchmark):
    params, param_names = BlockGemv.params, BlockGemv.param_names

    def prepare(self, shape: str, implementation: str) -> Call:
        W, x, y, xIdx, yIdx = handed_to(implementation, *_operands(SHAPES[shape]))
        if implementation == "tritonops":
            return lambda: tritonops.sparse_block_outer_(W, x, y, xIdx, yIdx, 1e-3)

        def outer(W, x, y, xIdx, yIdx):
            places = xIdx[:, :, None], yIdx[:, None, :]
            products = 1e-3 * x[:, :, None, :, None] * y[:, None, :, None, :]
            if implementation == "jax":
                return W.at[places].add(products)
            if implementation == "cupy":
                peer_module("cupy").add.at(W, places, products)
            else:
                keys = (places[0] * W.shape[1] + places[1]).flatten()
                W.flatten(0, 1).index_add_(0, keys, products.flatten(0, 2))
            return W

        function = staged(implementation, outer, donate_argnums=0)

        def call():
            nonlocal W
            W = function(W, x, y, xIdx, yIdx)
            return W

        return call


class SparseUpdate(_GPUBenchmark):
    """A whole step, `W -= lr * grad(loss)(W)`, for 4096 products with 128 x 128 blocks or rows of 1024."""

    params = (["blocks", "rows"], [430, 4300], ["frontend"])
    param_names = ["kind", "megabytes", "implementation"]

    def prepare(self, kind: str, megabytes: int, implementation: str) -> Call:
        rng = fnp.random.default_rng(0)
        if kind == "blocks":
            side = round((megabytes * 1e6 / 4) ** 0.5 / 128)
            shape, indices = (side, side, 128, 128), [rng.integers(side, size=(256, 4)) for _ in range(2)]
        else:
            shape = (megabytes * 10**6 // 4096, 1024)
            indices = [rng.integers(shape[0], size=4096)]
        data = rng.standard_normal((256, 4, 128) if kind == "blocks" else (4096, 1024), fnp.float32)
        W = random_array(shape)

        def loss(W):
            errors = (
                fnp.nn.sparse_block_gemv(data, W, data, *indices)
                if kind == "blocks"
                else W[indices[0]] - data
            )
            return (errors**2).mean()

        def call():
            nonlocal W
            value, g = fnp.value_and_grad(loss)(W)
            W -= 0.1 * g
            return fnp.compute(value, W)[0]

        return call

    def track_extra_memory(self, kind: str, megabytes: int, implementation: str) -> int:
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        self.call()
        return torch.cuda.max_memory_allocated() - before

    track_extra_memory.unit = "bytes"
