"""`vmap` and `checkpoint`. Each records its function once, on placeholders."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frontend.array.conversion import common_device, convert
from frontend.array.handle import Array, assign, cell_of, node_of, result, wrap
from frontend.array.reading import read
from frontend.graph.node import Hold, Node, placeholder
from frontend.graph.staging import staged
from frontend.graph.types import Type
from frontend.graph.views import detached, without_watches
from frontend.namespace.arguments import as_axis
from frontend.namespace.shaping import moveaxis
from frontend.recurrences.batching import for_each, repeated
from frontend.recurrences.loop import row_type
from frontend.recurrences.overrides import Recomputed, overridden
from frontend.recurrences.subgraph import cut, inline
from frontend.transforms.gradients import overlap
from frontend.transforms.trees import leaves, leaves_like, with_leaves


class _Traced:
    """One call of `f`, with a placeholder of the given type for some leaves of its arguments."""

    def __init__(
        self, op: str, f: Callable[..., Any], call: Any, types: dict[int, Type], scalars: Any
    ) -> None:
        given = leaves(call)
        self.variables = [placeholder(type) for type in types.values()]
        with staged(op):
            stand_ins = {place: wrap(node, place in scalars) for place, node in zip(types, self.variables)}
            args, kwargs = with_leaves(call, [stand_ins.get(place, x) for place, x in enumerate(given)])
            self.returned = f(*args, **kwargs)
            self.written = {
                place: node_of(array)
                for (place, array), node in zip(stand_ins.items(), self.variables)
                if without_watches(cell_of(array).node) is not node
            }
        if any(sum(overlap(given[place], other) for other in given) > 1 for place in self.written):
            raise ValueError(
                f"{op}: the function wrote to an argument that it also reaches under another name"
            )


def _axes_by_leaf(name: str, axes: Any, tree: Any) -> list[Any]:
    """`axes` is an integer, None, or a container of such with the outer structure of `tree`."""
    if not isinstance(axes, list | tuple | dict):
        return [axes] * len(leaves(tree))
    outline = dict.fromkeys(axes, 0) if isinstance(axes, dict) else [0] * len(axes)
    parts = leaves_like(f"vmap: for {name} {axes}", outline, tree)
    if isinstance(axes, dict):
        return [axis for key in tree for axis in _axes_by_leaf(name, axes[key], tree[key])]
    return [axis for some, part in zip(axes, parts) for axis in _axes_by_leaf(name, some, part)]


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """A function that applies `f` to each slice of its arguments along `in_axes`, and stacks the results.

    `in_axes` is an axis, None for an argument that every call gets whole, or a tuple with one for each
    positional argument, nested as deeply as need be. Keyword arguments are not mapped. `f` is called once,
    to record it, so it cannot read values.
    """

    @functools.wraps(f)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        given, device = leaves(args), common_device(leaves((args, kwargs)))
        stacks, axes = {}, _axes_by_leaf("in_axes", in_axes, args)
        for place, axis in enumerate(axes):
            if axis is not None:
                array = convert(given[place], None, device)
                if not array.ndim:
                    raise ValueError("vmap: a number has no axis to map; give None for it in in_axes")
                stacks[place] = moveaxis(array, as_axis("vmap", axis, array.ndim), 0)
        sizes = sorted({len(stack) for stack in stacks.values()})
        if len(sizes) != 1:
            raise ValueError(f"vmap: the mapped axes must have one size, got {sizes or 'no mapped argument'}")

        held = [Hold(node_of(stack)) for stack in stacks.values()]
        types = {place: row_type(hold.type) for place, hold in zip(stacks, held)}
        scalars = [place for place, type in types.items() if not type.shape]
        traced = _Traced("vmap", f, (args, kwargs), types, scalars)
        returned = [node_of(convert(x, None, device)) for x in leaves(traced.returned)]
        made, varies = for_each(
            [*returned, *traced.written.values()], traced.variables, [h.node for h in held]
        )
        places = [*_axes_by_leaf("out_axes", out_axes, traced.returned), *[0] * len(traced.written)]
        if sizes[0] and any(is_mapped and axis is None for is_mapped, axis in zip(varies, places)):
            raise ValueError("vmap: out_axes is None for a result that depends on a mapped argument")
        holds = [
            Hold(old if axis is None else new if is_mapped else repeated(new, sizes[0]))
            for old, new, is_mapped, axis in zip([*returned, *traced.written.values()], made, varies, places)
        ]
        for place, hold in zip(traced.written, holds[len(returned) :]):
            assign(stacks[place], hold.node)
            if isinstance(given[place], np.ndarray):
                np.moveaxis(given[place], axes[place], 0)[...] = read(stacks[place])
        arrays = [result(hold.node) for hold in holds[: len(returned)]]
        return with_leaves(
            traced.returned,
            [moveaxis(x, 0, as_axis("vmap", axis, x.ndim)) if axis else x for x, axis in zip(arrays, places)],
        )

    return mapped


def checkpoint(f: Callable[..., Any]) -> Callable[..., Any]:
    """`f`, but a tape keeps only its arguments: the gradient computes the values inside it again.

    `f` is called once for each call, on placeholders, so it cannot read values. Random draws are kept.
    """

    @functools.wraps(f)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        arrays = {place: x for place, x in enumerate(leaves((args, kwargs))) if isinstance(x, Array)}
        held = [Hold(node_of(array)) for array in arrays.values()]
        types = {place: hold.type for place, hold in zip(arrays, held)}
        scalars = [place for place, array in arrays.items() if array._is_scalar]
        traced = _Traced("checkpoint", f, (args, kwargs), types, scalars)
        returned = {place: x for place, x in enumerate(leaves(traced.returned)) if isinstance(x, Array)}
        holds = _recomputable(
            [*map(node_of, returned.values()), *traced.written.values()], traced.variables, held
        )
        for place, hold in zip(traced.written, holds[len(returned) :]):
            assign(arrays[place], hold.node)
        made = {place: wrap(hold.node, x._is_scalar) for (place, x), hold in zip(returned.items(), holds)}
        return with_leaves(traced.returned, [made.get(i, x) for i, x in enumerate(leaves(traced.returned))])

    return wrapped


def _recomputable(outputs: Sequence[Node], variables: Sequence[Node], held: Sequence[Hold]) -> list[Hold]:
    if not outputs:
        return []
    subgraph, captured = cut(outputs, variables)
    inputs = [*(hold.node for hold in held), *captured]
    values = inline(subgraph, [detached(x, stops_gradient=True) if x.type.is_float else x for x in inputs])
    return [Hold(node) for node in overridden("checkpoint", Recomputed(subgraph), values, inputs)]
