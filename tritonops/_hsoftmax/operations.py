"""The two-level softmax of chosen targets, and its gradient. A slope is `one_hot - softmax(logits)`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tritonops._blocksparse.operations import add_outer_products, products, transposed
from tritonops._library import operation
from tritonops.runtime.declaring import Library, Wanted
from tritonops.runtime.dtypes import working_dtype
from tritonops.runtime.folding import folding


def _logit_gradients(lib: Library, g: Sequence[Any], results: Sequence[Any], target: Any) -> list[Any]:
    """The gradients for both levels' logits. Only a second derivative has a `g` for the slopes."""
    probability, *slopes = results[:3]
    weight = (probability * (0 if g[0] is None else g[0]))[:, None]
    gradients = [weight * slope for slope in slopes]
    R, target = slopes[1].shape[1], target.reshape(target.shape[0], 1)
    for level, (slope, for_slope) in enumerate(zip(slopes, g[1:3])):
        if for_slope is not None:
            is_hot = (target % R if level else target // R) == lib.xp.arange(
                slope.shape[1], device=slope.device
            )
            softmax = lib.cast(is_hot, lib.dtype(slope)) - slope
            gradients[level] = gradients[level] + softmax * (
                (for_slope * softmax).sum(1)[:, None] - for_slope
            )
    return gradients


def _composed(
    lib: Library, g: Sequence[Any], wanted: Wanted, x: Tensor, W1: Tensor, W2: Tensor, target: Tensor,
    *results: Tensor,
) -> list[Any]:  # fmt: skip
    """What `dense_gradients` computes, from operations that have derivatives."""
    first, second = _logit_gradients(lib, g, results, target)
    second, classes, for_x = second[:, None], results[3], None
    only_row = lib.xp.zeros_like(classes)
    if wanted[0]:
        of_classes = lib[matmul](first, W1.T)[:, None]
        for_x = lib[products](of_classes, transposed(lib, W2[None]), second, classes, only_row, None)[:, 0]
    for_W1 = lib[matmul](x.T, first) if wanted[1] else None
    return [for_x, for_W1, first.sum(0) if wanted[2] else None, second, only_row]


def _gradient(
    lib: Library, g: Any, results: Any, wanted: Wanted, x: Tensor, W1: Tensor, b1: None, W2: Tensor, b2: None,
    target: Tensor, outputs: int,
) -> Any:  # fmt: skip
    if lib.is_lazy and g[1] is None and g[2] is None:
        *dense, second, only_row = lib[dense_gradients](g[0], x, W1, W2, target, *results)
    else:
        *dense, second, only_row = _composed(lib, g, wanted, x, W1, W2, target, *results)
    (C, _, R), classes, for_W2, for_b2 = W2.shape, results[3], None, None

    def added(blocks: Tensor, vectors: Tensor) -> Tensor:
        return lib[add_outer_products](blocks, vectors, second, only_row, classes, 1.0, None)

    if wanted[3]:
        for_W2 = added(lib.zeros_like(W2[None], x), x[:, None]).squeeze(0)
    if wanted[4] and lib.is_lazy:
        for_b2 = lib.scattered(second, classes, C)
    elif wanted[4]:
        for_b2 = added(x.new_zeros((1, C, 1, R)), x.new_ones((x.shape[0], 1, 1))).view(C, R)
    return *dense, for_W2, for_b2


@operation(
    "h_softmax",
    gradient=_gradient,
    reads=dict.fromkeys(("x", "W1", "b1", "W2", "b2"), "x W1 W2 target"),
    saves=(0, 1, 2, 3),
    batch=folding((0, None, None, None, None, 0), [0] * 4),
    plain=True,
)
def forward(
    x: Tensor, W1: Tensor, b1: Tensor, W2: Tensor, b2: Tensor, target: Tensor, outputs: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The probabilities, the slopes of their logarithms at both levels, and the classes.

    The slopes are results, so that the gradient can be differentiated through them.
    """
    B, (C, R) = x.shape[0], b2.shape
    return x.new_empty(B), x.new_empty((B, C)), x.new_empty((B, R)), x.new_empty((B, 1), dtype=torch.int64)


def _second_gradient(lib: Library, g: Any, _: Any, wanted: Wanted, *operands: Any) -> Any:
    def composed(moving: dict[int, Tensor]) -> list[Tensor]:
        upstream, *rest = (moving.get(place, x) for place, x in enumerate(operands))
        made = _composed(lib, (upstream, None, None), [True] * 3, *rest)
        return [x for x, used in zip(made, g[:4]) if used is not None]

    _, pull_back = lib.vjp(composed, {place: x for place, x in enumerate(operands) if wanted[place]})
    (gradients,) = pull_back([used for used in g[:4] if used is not None])
    return [gradients.get(place) for place in range(len(operands))]


_ALL = "g x W1 W2 target probability first second classes"


@operation("h_softmax_gradient", gradient=_second_gradient, reads=dict.fromkeys(_ALL.split(), _ALL))
def dense_gradients(
    g: Tensor, x: Tensor, W1: Tensor, W2: Tensor, target: Tensor, probability: Tensor, first: Tensor,
    second: Tensor, classes: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:  # fmt: skip
    """The gradients for x, W1, b1 and the second level's logits, and a zero index for each example.

    They are one operation for frontend, which would take longer to record a dozen than to run them.
    """
    shapes = x.shape, W1.shape, W1.shape[1:], (x.shape[0], 1, second.shape[1])
    return *map(x.new_empty, shapes), torch.empty_like(classes)  # type: ignore[return-value]


def _matmul_gradient(lib: Library, g: Tensor, _: None, wanted: Wanted, a: Tensor, b: Tensor) -> Any:
    return lib[matmul](g, b.T) if wanted[0] else None, lib[matmul](a.T, g) if wanted[1] else None


@operation(
    "exact_matmul", gradient=_matmul_gradient, reads={"a": "b", "b": "a"}, batch=folding((0, None), (0,))
)
def matmul(a: Tensor, b: Tensor) -> Tensor:
    """A product that neither autocast nor TF32 touches."""
    return a.new_empty((a.shape[0], b.shape[1]))


# One operation, as Inductor copies all of W2 if it sees the read and the write apart.
@operation("h_softmax_step_", overwrites=("W1", "b1", "W2", "b2"))
def descend_(
    x: Tensor, W1: Tensor, b1: Tensor, W2: Tensor, b2: Tensor, targets: Tensor, outputs: int, rate: float
) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape[0], dtype=working_dtype(x.dtype)), x.new_empty(x.shape)
