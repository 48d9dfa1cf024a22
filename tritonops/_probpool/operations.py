"""Probabilistic pooling and its gradient."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from tritonops._library import operation
from tritonops._probpool.arguments import Problem
from tritonops.runtime.declaring import Library, Needed, Wanted, refuse_second_derivative
from tritonops.runtime.folding import folding, mapped_size
from tritonops.runtime.shapes import Shape, memory_order


def _order(problem: Problem) -> Shape:
    return memory_order(problem.axes, problem.channels_last)


def _batch(lib: Library, run: Callable[..., Any], mapped: Sequence[bool], *args: Any) -> Any:
    count, size = len(mapped), mapped_size(mapped, args)
    shape, pooled = ((size * first, *rest) for first, *rest in (args[count].shape, args[count].pooled))
    larger = args[count]._replace(shape=shape, pooled=pooled)
    return folding([0] * 4, [0] * 4)(lib, run, mapped, *args[:count], larger, *args[count + 1 :])


def _gradient(
    lib: Library, g: Any, _: Any, wanted: Wanted, z: Tensor, top_down: Any, uniform: None, problem: Problem
) -> Any:
    if g[0] is None and g[1] is None:  # samples are constant almost everywhere
        return []
    return lib[backward](z, top_down, g[0], g[1], problem, tuple(wanted[:2]))


def _tangents(
    lib: Library, moved: Any, _: Any, z: Tensor, top_down: Any, uniform: None, problem: Problem
) -> Any:
    """A softmax's Jacobian is symmetric, so the gradient's kernel gives the tangents too."""
    if moved[0] is None and moved[1] is None:
        return []
    return lib[backward](z, top_down, moved[1], moved[0], problem, (True, True))[::-1]


@operation(
    "prob_max_pool",
    gradient=_gradient,
    reads={"z": "z top_down", "top_down": "z top_down"},
    constants=(2, 3),
    tangents=_tangents,
    batch=_batch,
    order=_order,
)
def forward(
    z: Tensor, top_down: Tensor | None, uniform: Tensor | None, problem: Problem
) -> tuple[Tensor, ...]:
    """p and h. Given a draw from [0, 1) for each pool, their samples too."""
    of_units = (False, True) * (1 if uniform is None else 2)
    return tuple(z.new_empty_strided(*problem.layout(units)) for units in of_units)


@operation(
    "prob_max_pool_gradient",
    gradient=lambda *args: refuse_second_derivative(args[-1].op),
    batch=_batch,
    order=_order,
)
def backward(
    z: Tensor, top_down: Tensor | None, gp: Tensor | None, gh: Tensor | None, problem: Problem, needed: Needed
) -> tuple[Tensor | None, Tensor | None]:
    """The gradients for z and top_down."""
    return (
        z.new_empty_strided(*problem.layout(of_units=True)) if needed[0] else None,
        z.new_empty_strided(*problem.layout(of_units=False)) if needed[1] else None,
    )
