"""`vmap`: the function is recorded once, on placeholders, and then again for the whole batch."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frontend._array.atomic import held_value
from frontend._array.conversion import common_device, convert
from frontend._array.handle import assign, stand_in_for
from frontend._array.overlap import overlap
from frontend._array.reading import read
from frontend._core.array import Array, cell_of, node_of, result, view_of
from frontend._core.cell import Cell
from frontend._core.node import Node, placeholder
from frontend._core.structures import children, leaves_like
from frontend._core.trees import leaves, like, with_leaves
from frontend._core.views import View
from frontend._ir.control.batching import for_each, repeated
from frontend._ir.control.loop import row_type
from frontend._ir.views import without_watches
from frontend._numpy.calls.arguments import as_axis
from frontend._numpy.calls.foreign import as_argument
from frontend._numpy.manipulation.shaping import moveaxis
from frontend._transforms.streams import Streams, starts_of_examples
from frontend._transforms.watching.repeating import call_for_all


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """A function that applies `f` to each slice of its arguments along `in_axes`, and stacks the results.

    `in_axes` is an axis, None for an argument that every call gets whole, or a tuple with one for each
    positional argument, nested as deeply as need be. Keyword arguments are not mapped. `f` is called once,
    to record it, so it cannot read values, draw on the host, or change Python state outside it.
    Draws from a `device_rng` differ by example.
    """

    @functools.wraps(f)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        given, device = leaves(args), common_device(leaves((args, kwargs)))
        axes = _axes_by_leaf("in_axes", in_axes, args)
        stacks = {
            place: _stack(given[place], axis, device) for place, axis in enumerate(axes) if axis is not None
        }
        sizes = sorted({len(stack) for stack in stacks.values()})
        if len(sizes) != 1:
            raise ValueError(f"vmap: the mapped axes must have one size, got {sizes or 'no mapped argument'}")

        held = [held_value(stack) for stack in stacks.values()]
        variables = [placeholder(row_type(hold.type)) for hold in held]
        with (streams := Streams()).recording("vmap") as draws:
            returned, written = _traced(f, (args, kwargs), stacks, variables)
        outputs = [*(node_of(convert(x, None, device)) for x in leaves(returned)), *written.values()]
        starts = starts_of_examples(streams, draws.counts(), sizes[0])
        variables += streams.variables.values()
        made, varies = for_each(outputs, variables, [*(hold.node for hold in held), *starts])
        places = [*_axes_by_leaf("out_axes", out_axes, returned), *[0] * len(written)]
        if any(is_mapped and axis is None for is_mapped, axis in zip(varies, places)):
            raise ValueError("vmap: out_axes is None for a result that depends on a mapped argument")
        holds = [
            Cell(x if is_mapped or axis is None else repeated(x, sizes[0]))
            for x, is_mapped, axis in zip(made, varies, places)
        ]
        for place in reversed(written):
            assign(stacks[place], holds.pop().node)
            if isinstance(given[place], np.ndarray):
                np.moveaxis(given[place], axes[place], 0)[...] = read(stacks[place])
        arrays = [result(hold.node) for hold in holds]
        return with_leaves(
            returned,
            [moveaxis(x, 0, as_axis("vmap", axis, x.ndim)) if axis else x for x, axis in zip(arrays, places)],
        )

    return mapped


def _axes_by_leaf(name: str, axes: Any, tree: Any) -> list[Any]:
    """`axes` is an integer, None, or a container of such with the outer structure of `tree`."""
    if (by_key := children(axes)) is None:
        return [axes] * len(leaves(tree))
    leaves_like(f"vmap: for {name} {axes}", like(axes, [0] * len(by_key)), tree)
    parts = children(tree) or {}
    return [axis for key, part in parts.items() for axis in _axes_by_leaf(name, by_key[key], part)]


def _stack(value: Any, axis: int, device: str) -> Array:
    array = as_argument("vmap", value, device)
    if not array.ndim:
        raise ValueError("vmap: a number has no axis to map; give None for it in in_axes")
    return moveaxis(array, as_axis("vmap", axis, array.ndim), 0)


def _traced(
    f: Callable[..., Any], call: Any, stacks: dict[int, Array], variables: Sequence[Node]
) -> tuple[Any, dict[int, Node]]:
    """What `f` returns for one example, and the new value of each mapped leaf that it wrote to."""
    given = leaves(call)
    rows = {}
    for (place, stack), variable in zip(stacks.items(), variables):
        whole = view_of(stack)
        layout = View(whole.shape[1:], whole.strides[1:], 0, whole.writeable)
        rows[place] = stand_in_for(variable, layout) if variable.shape else result(variable)
    before = [cell_of(row).node for row in rows.values()]
    passed = [rows.get(place, x) for place, x in enumerate(given)]
    args, kwargs = with_leaves(call, passed)
    outside = [x for place, x in enumerate(given) if place not in rows]
    returned = call_for_all("vmap", f, args, kwargs, outside)
    written = {
        place: node_of(row)
        for (place, row), node in zip(rows.items(), before)
        if without_watches(cell_of(row).node) is not node
    }
    if list(map(id, leaves((args, kwargs)))) != list(map(id, passed)):
        raise ValueError(
            "vmap: the function changed a list, dict or dataclass among its arguments; return the new values"
        )
    if any(sum(overlap(given[place], other) for other in given) > 1 for place in written):
        raise ValueError("vmap: the function wrote to an argument that it also reaches under another name")
    return returned, written
