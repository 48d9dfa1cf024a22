"""The two-level softmax of chosen targets, as a primitive."""

from typing import Any

from frontend.array.conversion import convert
from frontend.array.handle import Array, node_of, wrap
from frontend.graph.dtypes import INT64
from frontend.graph.indexing import gather_gradient
from frontend.graph.views import reshape
from frontend.namespace.creation import arange, zeros
from frontend.plugins import blocksparse
from frontend.plugins.families import engine, implementations
from frontend.plugins.primitives import ArraySpec, primitive


def _types(
    x: ArraySpec, W1: ArraySpec, b1: ArraySpec, W2: ArraySpec, *rest: Any, **static: Any
) -> list[ArraySpec]:
    batch, (C, _, R) = x.shape[0], W2.shape
    return [
        *(ArraySpec(shape, x.dtype) for shape in ((batch,), (batch, C), (batch, R))),
        ArraySpec((batch, 1), INT64),
    ]


def _vjp(g: Any, inputs: Any, results: Any, **static: Any) -> list[Array | None]:
    from tritonops._hsoftmax.formulas import logit_gradients

    (x, W1, _, W2, _, target), (*floats, classes) = inputs, results
    (batch, d), (C, _, R), device = x.shape, W2.shape, x.device
    first, second = logit_gradients(
        g, floats, target, lambda hot, size: convert(hot[:, None] == arange(size, device=device), x.dtype)
    )
    vectors, only_row = second.reshape(batch, 1, R), zeros((batch, 1), INT64, device=device)
    of_classes = (first @ W1.T).reshape(batch, 1, d)
    blocks = blocksparse.transposed(W2.reshape(1, C, d, R))
    for_x = blocksparse.gemv(of_classes, blocks, vectors, classes, only_row, op=None)
    no_blocks = zeros((1, C, d, R), W2.dtype, device=device)
    for_W2 = blocksparse.outer(no_blocks, x.reshape(batch, 1, d), vectors, only_row, classes, 1.0, op=None)
    rows = node_of(second)
    for_b2 = gather_gradient(rows.type.with_shape((C, R)), rows, [reshape(node_of(classes), (batch,))])
    return [for_x.reshape(batch, d), x.T @ first, first.sum(0), for_W2.reshape(C, d, R), wrap(for_b2), None]


# The probabilities; and for the gradient, the slopes of their logarithms at both levels, and the classes.
chosen_probabilities = primitive(
    "h_softmax",
    type_rule=_types,
    vjp=_vjp,
    saves_inputs=(0, 1, 3, 5),
    **implementations(lambda ops, *operands, **static: engine(ops, "_hsoftmax").forward(*operands, **static)),
)
