"""Probabilistic max pooling as primitives."""

from collections.abc import Callable, Sequence
from typing import Any

from frontend._core.array import Array
from frontend._core.types import Shape
from frontend._families.folding import batch_size, folded
from frontend._families.lookup import engine, implementations, no_second_derivative
from frontend._families.orders import memory_order, stored, stored_spec, viewed
from frontend._plugins.primitives import ArraySpec, primitive

Given = tuple[bool, ...]  # which of the optional operands a call has


def _call(op: Any, z: Array, optional: Sequence[Array | None], problem: Any) -> list[Array]:
    given = tuple(operand is not None for operand in optional)
    results = op(z, *(operand for operand in optional if operand is not None), problem=problem, given=given)
    return [viewed(result, _problem_order(problem)) for result in results]


def _spread(operands: Sequence[Any], given: Given) -> list[Any]:
    remaining = iter(operands)
    return [next(remaining) if present else None for present in given]


def probabilities(z: Array, top_down: Array | None, uniform: Array | None, problem: Any) -> tuple[Array, ...]:
    """p and h, and given `uniform` their samples."""
    return tuple(_call(_probabilities, z, (top_down, uniform), problem))


def _problem_order(problem: Any) -> Shape:
    return memory_order(problem.axes, problem.channels_last)


def _pools_and_units(z: ArraySpec, problem: Any) -> list[ArraySpec]:
    return [stored_spec(shape, z.dtype, _problem_order(problem)) for shape in (problem.pooled, problem.shape)]


def _run_probabilities(ops: Any, z: Any, *optional: Any, problem: Any, given: Given) -> tuple[Any, ...]:
    results = engine(ops, "_probpool").forward(z, *_spread(optional, given), problem)
    return tuple(stored(result, _problem_order(problem)) for result in results)


def _probabilities_vjp(g: Any, inputs: Any, outputs: Any, problem: Any, given: Given) -> list[Array | None]:
    z, (top_down, _), order = inputs[0], _spread(inputs[1:], given), _problem_order(problem)
    if g[0] is None and g[1] is None:  # samples are constant almost everywhere
        return [None] * len(inputs)
    for_z, for_top_down = _call(_gradients, z, (top_down, viewed(g[0], order), viewed(g[1], order)), problem)
    return [for_z, *[for_top_down] * given[0], *[None] * given[1]]


def _probabilities_jvp(tangents: Any, inputs: Any, outputs: Any, problem: Any, given: Given) -> list[Any]:
    """A softmax's Jacobian is symmetric, so the gradient's kernel gives the tangents too."""
    (top_down, _), (moved, _) = _spread(inputs[1:], given), _spread(tangents[1:], given)
    if tangents[0] is None and moved is None:
        return [None] * (2 + 2 * given[1])
    units, pools = _call(_gradients, inputs[0], (top_down, moved, tangents[0]), problem)
    return [*(x.transpose(_problem_order(problem)) for x in (pools, units)), *[None] * (2 * given[1])]


def _batched(op: Callable[..., Any], inputs: Any, mapped: Any, problem: Any, given: Given) -> Any:
    size = batch_size(inputs, mapped)
    shape, pooled = ((size * first, *rest) for first, *rest in (problem.shape, problem.pooled))
    return folded(
        op,
        inputs,
        mapped,
        [0] * 4,
        [0] * 4,
        problem=problem._replace(shape=shape, pooled=pooled),
        given=given,
    )


def _run_gradients(
    ops: Any, z: Any, *optional: Any, needed: Any, problem: Any, given: Given
) -> tuple[Any, ...]:
    gradients = engine(ops, "_probpool").backward(z, *_spread(optional, given), problem, needed)
    return tuple(stored(gradient, _problem_order(problem)) for gradient in gradients)


_probabilities: Callable[..., Any] = primitive(
    "prob_max_pool",
    type_rule=lambda z, *optional, problem, given: _pools_and_units(z, problem) * (1 + given[1]),
    vjp=_probabilities_vjp,
    jvp=_probabilities_jvp,
    batch=lambda inputs, mapped, **static: _batched(_probabilities, inputs, mapped, **static),
    saves_outputs=(),
    **implementations(_run_probabilities),
)

_gradients: Callable[..., Any] = primitive(
    "prob_max_pool_gradient",
    type_rule=lambda z, *optional, problem, given: _pools_and_units(z, problem)[::-1],
    vjp=no_second_derivative("prob_max_pool"),
    batch=lambda inputs, mapped, **static: _batched(_gradients, inputs, mapped, **static),
    saves_inputs=(),
    saves_outputs=(),
    skips_outputs=True,
    **implementations(_run_gradients),
)
