"""Whole matrices of derivatives. The function runs once; only its linear part is mapped."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from frontend._core.array import Array
from frontend._core.trees import with_leaves
from frontend._core.types import Type
from frontend._numpy.calls.arguments import choice
from frontend._numpy.creation.arrays import eye, ones, zeros
from frontend._transforms.gradients import Linearisation, positions_of
from frontend._transforms.mapping import vmap


def jacobian(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, *, mode: str = "reverse"
) -> Callable[..., Any]:
    """A function that gives, for each result of `f`, its derivatives for the arguments `argnums`.

    Each has the result's shape and then the argument's. "reverse" mode makes one walk for each element of
    the results, and "forward" one for each of the arguments, all at once.
    """
    choice("jacobian", "mode", mode, ("reverse", "forward"))

    @functools.wraps(f)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        positions, is_single = positions_of("jacobian", argnums, args)
        linear = Linearisation("jacobian", f, args, kwargs, positions, has_aux)
        if any(type.dtype.kind == "c" for type in (*linear.inputs, *linear.outputs)):
            raise TypeError(
                "jacobian: takes real arguments and results; split complex ones, or use vjp or jvp"
            )
        blocks = _by_rows(linear) if mode == "reverse" else _by_columns(linear)
        arguments = linear.arguments[0] if is_single else linear.arguments
        found = with_leaves(linear.structure, [with_leaves(arguments, row) for row in blocks])
        return (found, linear.aux) if has_aux else found

    return wrapped


def hessian(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """The `jacobian` of the `jacobian`."""
    return jacobian(jacobian(f, argnums, has_aux), argnums, has_aux)


def _for_each_unit(
    walk: Callable[[Sequence[Any]], list[Array]], types: Sequence[Type], place: int
) -> list[Array]:
    """`walk` from each element of one array, stacked."""
    type = types[place]

    def from_unit(unit: Array) -> list[Array]:
        return walk([unit if other == place else None for other in range(len(types))])

    if type.size == 1:
        return [x[None] for x in from_unit(ones(type.shape, type.dtype, device=type.device))]
    return vmap(from_unit)(
        eye(type.size, dtype=type.dtype, device=type.device).reshape(type.size, *type.shape)
    )


def _by_rows(linear: Linearisation) -> list[list[Array]]:
    return [
        [
            x.reshape(output.shape + x.shape[1:], copy=True)
            for x in _for_each_unit(linear.pull_back, linear.outputs, place)
        ]
        if output.is_float
        else [zeros(output.shape + x.shape, x.dtype, device=x.device) for x in linear.inputs]
        for place, output in enumerate(linear.outputs)
    ]


def _by_columns(linear: Linearisation) -> list[list[Array]]:
    columns = [
        [
            x.transpose([*range(1, x.ndim), 0]).reshape(x.shape[1:] + type.shape).astype(type.dtype, "C")
            for x in _for_each_unit(linear.push_forward, linear.inputs, place)
        ]
        for place, type in enumerate(linear.inputs)
    ]
    return [list(row) for row in zip(*columns)]
