"""The two-level softmax of chosen targets, as a primitive."""

from collections.abc import Callable, Sequence
from typing import Any

from frontend._array.conversion import convert
from frontend._core.array import Array, node_of, wrap
from frontend._core.dtypes import INT64, kind
from frontend._core.views import zeros as zero_node
from frontend._families import blocksparse
from frontend._families.folding import folded
from frontend._families.lookup import engine, implementations
from frontend._ir import views
from frontend._ir.indexing import gather_gradient
from frontend._numpy.creation.arrays import arange, zeros
from frontend._plugins.primitives import ArraySpec, primitive
from frontend._transforms.gradients import vjp


def _types(
    x: ArraySpec, W1: ArraySpec, b1: ArraySpec, W2: ArraySpec, *rest: Any, **static: Any
) -> list[ArraySpec]:
    batch, (C, _, R) = x.shape[0], W2.shape
    return [
        *(ArraySpec(shape, x.dtype) for shape in ((batch,), (batch, C), (batch, R))),
        ArraySpec((batch, 1), INT64),
    ]


def _gradients(ops: Any, g: Any, x: Any, W1: Any, W2: Any, target: Any, *results: Any) -> tuple[Any, ...]:
    from tritonops._hsoftmax.training import input_gradient
    from tritonops.runtime import precision

    probability, first, second, classes = results
    weight, only_row = (g * probability)[:, None], classes.new_zeros(classes.shape)
    first, second = weight * first, (weight * second)[:, None]
    for_x = input_gradient(engine(ops, "_hsoftmax"), W1, W2, first, second, classes, only_row)
    return for_x, precision.matmul(x.T, first), first.sum(0), second, only_row


def _composed(
    g: Sequence[Array | None], x: Array, W1: Array, W2: Array, target: Array, *results: Array
) -> list[Array]:
    """What `_gradients` computes, from ops that have derivatives. `g` may hold some for the slopes too."""
    from tritonops._hsoftmax.formulas import logit_gradients

    def one_hot(hot: Array, size: int) -> Array:
        return convert(hot == arange(size, device=x.device), x.dtype)

    first, second = logit_gradients(g, results[:3], target, one_hot)
    second, only_row = second[:, None], zeros(results[3].shape, INT64, device=x.device)
    blocks = blocksparse.transposed(W2[None])
    for_x = blocksparse.gemv((first @ W1.T)[:, None], blocks, second, results[3], only_row, op=None)
    return [for_x[:, 0], x.T @ first, first.sum(0), second, only_row]


def _gradients_vjp(g: Any, inputs: Any, results: Any) -> list[Array | None]:
    floats = {place: array for place, array in enumerate(inputs) if kind(array.dtype) == "f"}

    def composed(floats: dict[int, Array]) -> list[Array]:
        upstream, *rest = (floats.get(place, array) for place, array in enumerate(inputs))
        return [x for x, used in zip(_composed((upstream, None, None), *rest), g[:4]) if used is not None]

    (gradients,) = vjp(composed, floats)[1]([used for used in g[:4] if used is not None])
    return [gradients.get(place) for place in range(len(inputs))]


def _gradient_types(
    g: ArraySpec, x: ArraySpec, W1: ArraySpec, W2: ArraySpec, *rest: ArraySpec
) -> list[ArraySpec]:
    C, _, R = W2.shape
    return [x, W1, ArraySpec((C,), x.dtype), ArraySpec((x.shape[0], 1, R), x.dtype), rest[-1]]


# The dense gradients in one op, as recording a dozen would take longer than they do to run.
_dense_gradients = primitive(
    "h_softmax_gradient",
    type_rule=_gradient_types,
    vjp=_gradients_vjp,
    saves_outputs=(),
    **implementations(_gradients),
)


def _vjp(g: Any, inputs: Any, results: Any, **static: Any) -> list[Array | None]:
    x, W1, _, W2, _, target = inputs
    if g[1] is None and g[2] is None:
        for_x, for_W1, for_b1, second, only_row = _dense_gradients(g[0], x, W1, W2, target, *results)
    else:
        for_x, for_W1, for_b1, second, only_row = _composed(g, x, W1, W2, target, *results)
    weights, rows, classes = node_of(W2).type, node_of(second), node_of(results[3])
    (batch, d), (C, _, R) = x.shape, weights.shape
    no_blocks, vectors = (
        zero_node(weights.with_shape((1, C, d, R))),
        views.reshape(node_of(x), (batch, 1, d)),
    )
    for_W2 = blocksparse.outer(wrap(no_blocks), wrap(vectors), second, only_row, results[3], 1.0, op=None)
    for_b2 = gather_gradient(rows.type.with_shape((C, R)), rows, [classes])
    return [for_x, for_W1, for_b1, wrap(views.reshape(node_of(for_W2), weights.shape)), wrap(for_b2), None]


# The probabilities; and for the gradient, the slopes of their logarithms at both levels, and the classes.
chosen_probabilities: Callable[..., Any] = primitive(
    "h_softmax",
    type_rule=_types,
    vjp=_vjp,
    batch=lambda inputs, mapped, **static: folded(
        chosen_probabilities, inputs, mapped, (0, *[None] * 4, 0), [0] * 4, **static
    ),
    saves_inputs=(0, 1, 3, 5),
    **implementations(lambda ops, *operands, **static: engine(ops, "_hsoftmax").forward(*operands, **static)),
)
