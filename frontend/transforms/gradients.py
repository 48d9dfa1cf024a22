"""Gradients of functions: `grad`, `value_and_grad` and `vjp`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frontend.array.conversion import common_device, convert
from frontend.array.geometry import copy_order
from frontend.array.handle import Array, assign, cell_of, handle, node_of, view_of, wrap_in_order
from frontend.array.reading import read
from frontend.graph.dtypes import kind
from frontend.graph.node import Hold
from frontend.graph.types import Type
from frontend.namespace.arguments import as_integers
from frontend.transforms.tape import Tape
from frontend.transforms.trees import leaves, leaves_like, tree_map, with_leaves


def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives `f`'s result, and the gradient of its sum for the arguments `argnums`.

    Those may be nested lists, tuples and dicts of arrays. With `has_aux`, `f` returns `(result, aux)`.
    """
    numbers, is_single = as_integers(argnums), type(argnums) is int or not np.ndim(argnums)

    @functools.wraps(f)
    def wrapped(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        if not all(-len(args) <= number < len(args) for number in numbers):
            raise TypeError(f"grad: argnums is {argnums}, but there are {len(args)} positional arguments")
        positions = [number % len(args) for number in numbers]
        tape = Tape()
        returned, inputs, sources = _call_watched("grad", tape, f, args, kwargs, positions)
        if has_aux and not (isinstance(returned, tuple | list) and len(returned) == 2):
            raise TypeError("grad: with has_aux, the function must return a pair (result, aux)")
        value = returned[0] if has_aux else returned
        if value is None:
            raise TypeError("grad: the function returned None")
        seeds = tape._seeds([convert(leaf) for leaf in leaves(value)])
        found = tape._pull_back(seeds, [source for position in positions for source in sources[position]])
        return returned, with_leaves(
            inputs[positions[0]] if is_single else tuple(inputs[i] for i in positions), found
        )

    return wrapped


def grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """As `value_and_grad`, giving the gradient alone, or `(gradient, aux)` with `has_aux`."""
    both = value_and_grad(f, argnums, has_aux)

    @functools.wraps(f)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        returned, gradients = both(*args, **kwargs)
        return (gradients, returned[1]) if has_aux else gradients

    return wrapped


def vjp(f: Callable[..., Any], *args: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`f(*args)`, and a function from a gradient of that result to a tuple with one for each argument."""
    tape = Tape(persistent=True)
    ends: list[tuple[Any, Type]] = []  # taken now, as later writes must not count

    def recorded(*inputs: Any) -> Any:
        result = tree_map(convert, f(*inputs))
        ends.extend((tape._recording.entry_of(node), node.type) for node in map(node_of, leaves(result)))
        return result

    argument_structure = tree_map(lambda _: 0, args)
    result, _, by_position = _call_watched("vjp", tape, recorded, args, {}, range(len(args)))
    sources = [source for group in by_position.values() for source in group]
    structure = tree_map(lambda _: 0, result)
    tape._watches.clear()  # so that an argument can be updated in place while `pull_back` is alive

    def pull_back(cotangent: Any) -> tuple[Any, ...]:
        seeds = []
        for (entry, type), given in zip(ends, leaves_like("vjp", structure, cotangent)):
            if type.is_float:
                g = convert(given, type.dtype, type.device)
                if (g.shape, g.device) != (type.shape, type.device):
                    raise ValueError(
                        f"vjp: a result has shape {type.shape} on {type.device}, "
                        f"its gradient {g.shape} on {g.device}"
                    )
                seeds.append((entry, Hold(node_of(g))))
        return with_leaves(argument_structure, tape._pull_back(seeds, sources))

    return result, pull_back


def _call_watched(
    op: str,
    tape: Tape,
    f: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    positions: Sequence[int],
) -> tuple[Any, dict[int, Any], dict[int, list[Any]]]:
    """Call `f` with a new, watched cell for each array at `positions`.

    Returns its result, and by position the argument and its sources.
    """
    everything = leaves((args, kwargs))
    device = common_device(everything)
    passed, inputs, sources, watched = list(args), {}, {}, list[tuple[Any, ...]]()
    with tape:
        for position in dict.fromkeys(positions):
            originals = leaves(args[position])
            new = [_fresh(op, leaf, device) for leaf in originals]
            sources[position] = [tape._watch_new(fresh) for fresh in new]
            # `f` gets containers of its own: it may rebind their items.
            inputs[position], passed[position] = (with_leaves(args[position], new) for _ in range(2))
            watched += zip(originals, new, map(_version, originals), map(_version, new))
        returned = f(*passed, **kwargs)

        written = []
        for original, fresh, version, fresh_version in watched:
            here = _version(fresh) != fresh_version and not tape._is_unchanged(fresh)
            elsewhere = _version(original) != version
            passed_twice = (here or elsewhere) and sum(_overlap(original, other) for other in everything) > 1
            if passed_twice or (here and elsewhere):
                raise ValueError(
                    f"{op}: the function wrote to an argument that it also reaches under another name"
                )
            if here:
                written.append((original, fresh))
        for original, fresh in written:
            if isinstance(original, Array):
                assign(original, node_of(fresh))
            elif isinstance(original, np.ndarray):
                original[...] = read(fresh)
    return returned, inputs, sources


def _fresh(op: str, value: Any, device: str) -> Array:
    if type(value) is Array and value._view is None and (node := cell_of(value).node).type.is_float:
        return handle(Hold(node), None, value._is_scalar)
    array = convert(value, None, device)
    if kind(array.dtype) != "f":
        raise TypeError(f"{op}: only floating-point arguments have gradients, not {array.dtype}")
    layout = view_of(array)
    fresh = wrap_in_order(node_of(array), copy_order(layout) if array._view else None)
    fresh._is_scalar = array._is_scalar or isinstance(value, float | np.generic)
    if array._view is not None:
        # The argument's own strides decide what is a view inside `f`. A broadcast one has no gradient.
        strides = layout.strides if layout.writeable else view_of(fresh).strides
        fresh._view = view_of(fresh)._replace(strides=strides, writeable=layout.writeable)
    return fresh


def _version(value: Any) -> int | None:
    return cell_of(value).node.serial if isinstance(value, Array) else None


def _overlap(first: Any, second: Any) -> bool:
    if isinstance(first, Array) and isinstance(second, Array) and cell_of(first) is cell_of(second):
        first, second = view_of(first).as_phantom(), view_of(second).as_phantom()
    return (
        isinstance(first, np.ndarray) and isinstance(second, np.ndarray) and np.shares_memory(first, second)
    )
