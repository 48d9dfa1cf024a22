"""Gradients of functions: `grad`, `value_and_grad` and `vjp`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frontend.array.conversion import common_device, convert
from frontend.array.geometry import copy_order
from frontend.array.handle import Array, assign, cell_of, node_of, view_of, wrap_in_order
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
    numbers = as_integers(argnums)

    @functools.wraps(f)
    def wrapped(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        if not all(-len(args) <= number < len(args) for number in numbers):
            raise TypeError(f"grad: argnums is {argnums}, but there are {len(args)} positional arguments")
        positions = [number % len(args) for number in numbers]
        tape = Tape()
        returned, inputs = _call_watched("grad", tape, f, args, kwargs, positions)
        if has_aux and not (isinstance(returned, tuple | list) and len(returned) == 2):
            raise TypeError("grad: with has_aux, the function must return a pair (result, aux)")
        value = returned[0] if has_aux else returned
        if value is None:
            raise TypeError("grad: the function returned None")
        gradients = tape.gradient(tree_map(convert, value), tuple(inputs[position] for position in positions))
        return returned, gradients if np.ndim(argnums) else gradients[0]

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

    result, inputs = _call_watched("vjp", tape, recorded, args, {}, range(len(args)))
    arguments = tuple(inputs.values())
    sources = tape._sources(arguments)
    structure, argument_structure = tree_map(lambda _: 0, result), tree_map(lambda _: 0, arguments)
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
) -> tuple[Any, dict[int, Any]]:
    """Call `f` with a new, watched cell for each array at `positions`. Returns its result and those."""
    everything = leaves((args, kwargs))
    device = common_device(everything)
    originals = {position: leaves(args[position]) for position in positions}
    inputs = {
        position: with_leaves(args[position], [_fresh(op, leaf, device) for leaf in given])
        for position, given in originals.items()
    }
    pairs = [pair for position, given in originals.items() for pair in zip(given, leaves(inputs[position]))]
    with tape:
        tape.watch(inputs)
        versions = [_version(original) for original, _ in pairs]
        # `f` gets containers of its own: it may rebind their items.
        passed = [tree_map(lambda x: x, inputs[i]) if i in inputs else arg for i, arg in enumerate(args)]
        returned = f(*passed, **kwargs)

        written = []
        for (original, fresh), version in zip(pairs, versions):
            here, elsewhere = not tape._is_unchanged(fresh), _version(original) != version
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
    return returned, inputs


def _fresh(op: str, value: Any, device: str) -> Array:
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
