"""Gradients of functions: `grad`, `value_and_grad`, `vjp` and `jvp`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frontend._array.cells import Exposed
from frontend._array.conversion import common_device, convert
from frontend._array.handle import assign, stand_in_for
from frontend._array.overlap import overlap
from frontend._array.reading import read
from frontend._core.array import Array, cell_of, handle, node_of, wrap
from frontend._core.array import result as as_result
from frontend._core.cell import Cell
from frontend._core.dtypes import kind
from frontend._core.tape import Entry
from frontend._core.trees import leaves, leaves_like, tree_map, with_leaves
from frontend._core.types import Type
from frontend._core.views import zeros
from frontend._numpy.calls.arguments import as_integers
from frontend._numpy.calls.foreign import as_argument
from frontend._transforms.tape import Tape


def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives `f`'s result, and the gradient of its sum for the arguments `argnums`.

    Those may be nested lists, tuples and dicts of arrays. With `has_aux`, `f` returns `(result, aux)`.
    """

    @functools.wraps(f)
    def wrapped(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        positions, is_single = positions_of("grad", argnums, args)
        tape = Tape()
        returned, inputs, sources = _call_watched("grad", tape, f, args, kwargs, positions)
        value = _split_aux("grad", returned)[0] if has_aux else returned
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


def positions_of(op: str, argnums: Any, args: Sequence[Any]) -> tuple[list[int], bool]:
    """And whether `argnums` is one number, not a sequence of them."""
    numbers = (argnums,) if type(argnums) is int else as_integers(argnums)
    if not all(-len(args) <= number < len(args) for number in numbers):
        raise TypeError(f"{op}: argnums is {argnums}, but there are {len(args)} positional arguments")
    return [number % len(args) for number in numbers], type(argnums) is int or not np.ndim(argnums)


def _split_aux(op: str, returned: Any) -> Sequence[Any]:
    if not (isinstance(returned, tuple | list) and len(returned) == 2):
        raise TypeError(f"{op}: with has_aux, the function must return a pair (result, aux)")
    return returned


class Linearisation:
    """One call of `f`, and its derivative in both directions. Those take and give flat lists."""

    def __init__(
        self, op: str, f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any],
        positions: Sequence[int], has_aux: bool = False,
    ) -> None:  # fmt: skip
        self._op, self._tape = op, Tape(persistent=True)
        self._ends: list[Entry | None] = []  # taken now, as later writes must not count
        self.outputs: list[Type] = []
        self.aux: Any = None

        def recorded(*args: Any, **kwargs: Any) -> Any:
            returned = f(*args, **kwargs)
            if has_aux:
                returned, self.aux = _split_aux(op, returned)
            result = tree_map(convert, returned)
            for node in map(node_of, leaves(result)):
                self._ends.append(self._tape._recording.entry_of(node))
                self.outputs.append(node.type)
            return result

        self.result, given, sources = _call_watched(op, self._tape, recorded, args, kwargs, positions)
        self._sources = [source for position in positions for source in sources[position]]
        arguments = tuple(given[position] for position in positions)
        self.inputs = [x._cell.type.with_shape(x.shape) for x in leaves(arguments)]
        self.arguments, self.structure = tree_map(lambda _: 0, (arguments, self.result))
        self._tape._watches.clear()  # so that an argument can be updated in place while this is alive

    def _seed(self, given: Any, type: Type, whose: str, what: str) -> Cell:
        seed = convert(given, type.dtype, type.device)
        if (seed.shape, seed.device) != (type.shape, type.device):
            raise ValueError(
                f"{self._op}: {whose} has shape {type.shape} on {type.device}, "
                f"its {what} {seed.shape} on {seed.device}"
            )
        return Cell(node_of(seed))

    def pull_back(self, gradients: Sequence[Any]) -> list[Array]:
        seeds = [
            (entry, self._seed(given, type, "a result", "gradient"))
            for entry, type, given in zip(self._ends, self.outputs, gradients)
            if type.is_float and given is not None
        ]
        return self._tape._pull_back(seeds, self._sources, selects=True)

    def push_forward(self, tangents: Sequence[Any]) -> list[Array]:
        seeds = [
            (source, self._seed(given, type, "an argument", "tangent"))
            for source, type, given in zip(self._sources, self.inputs, tangents)
            if given is not None
        ]
        found = self._tape._push_forward(seeds, self._ends)
        return [as_result(zeros(type) if x is None else x.node) for x, type in zip(found, self.outputs)]


def vjp(f: Callable[..., Any], *args: Any) -> tuple[Any, Callable[[Any], tuple[Any, ...]]]:
    """`f(*args)`, and a function from a gradient of that result to a tuple with one for each argument."""
    linear = Linearisation("vjp", f, args, {}, range(len(args)))
    result, linear.result = linear.result, None

    def pull_back(cotangent: Any) -> tuple[Any, ...]:
        return with_leaves(
            linear.arguments, linear.pull_back(leaves_like("vjp", linear.structure, cotangent))
        )

    return result, pull_back


def jvp(
    f: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`f(*primals)`, its derivative along `tangents`, and with `has_aux` the aux. None is a zero tangent."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp: primals and tangents must be tuples or lists, with an item for each argument")
    # Copied now: `f` may write to an array that is also a tangent.
    given = [
        x.copy() if isinstance(x, Array | np.ndarray) else x
        for x in leaves_like("jvp: tangents", primals, tangents)
    ]
    linear = Linearisation("jvp", f, primals, {}, range(len(primals)), has_aux)
    found = linear.result, with_leaves(linear.structure, linear.push_forward(given))
    return (*found, linear.aux) if has_aux else found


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
            passed_twice = (here or elsewhere) and sum(overlap(original, other) for other in everything) > 1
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
        return handle(Cell(node), None, value._is_scalar)
    array = as_argument(op, value, device)
    if kind(array.dtype) not in "fc":
        raise TypeError(f"{op}: only floating-point arguments have gradients, not {array.dtype}")
    fresh = wrap(node_of(array)) if array._view is None else stand_in_for(node_of(array), array._view)
    fresh._is_scalar = array._is_scalar or isinstance(value, float | complex | np.generic)
    return fresh


def _version(value: Any) -> int | None:
    return (
        cell_of(value).node.serial
        if isinstance(value, Array) and type(value._cell.proxy) is not Exposed
        else None
    )
