"""Gradients of functions: `grad`, `value_and_grad`, `vjp` and `jvp`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frontend._array.atomic import held_value
from frontend._array.conversion import common_device, convert
from frontend._array.handle import assign, stand_in_for
from frontend._array.overlap import overlap
from frontend._array.reading import read
from frontend._core.array import Array, cell_of, node_of, wrap
from frontend._core.array import result as as_result
from frontend._core.cell import Cell
from frontend._core.dtypes import kind
from frontend._core.locking import lock
from frontend._core.sources import Argument, Source, source_of, watched, written
from frontend._core.structures import leaves_like, places
from frontend._core.tape import Entry
from frontend._core.trees import leaves, tree_map, with_leaves
from frontend._core.types import Type
from frontend._core.views import zeros
from frontend._ir.autodiff.forward import Tangent, forward
from frontend._ir.views import inverse_permutation, permute
from frontend._numpy.calls.arguments import as_integers
from frontend._numpy.calls.foreign import as_argument
from frontend._transforms.forward_tape import ForwardRecording
from frontend._transforms.tape import Tape


def value_and_grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """A function that gives `f`'s result, and the gradient of its sum for the arguments `argnums`.

    Those may be nested lists, tuples, dicts and dataclasses. With `has_aux`, `f` returns `(result, aux)`.
    """

    @functools.wraps(f)
    def wrapped(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        return _value_and_grad(f, argnums, has_aux, args, kwargs)

    return wrapped


def grad(
    f: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """As `value_and_grad`, giving the gradient alone, or `(gradient, aux)` with `has_aux`."""

    @functools.wraps(f)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        returned, gradients = _value_and_grad(f, argnums, has_aux, args, kwargs)
        return (gradients, returned[1]) if has_aux else gradients

    return wrapped


def _value_and_grad(
    f: Callable[..., Any], argnums: Any, has_aux: bool, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Any, Any]:
    positions, is_single = positions_of("grad", argnums, args)
    tape = Tape()
    returned, inputs, sources = _call_watched("grad", tape, f, args, kwargs, positions)
    value = _split_aux("grad", returned)[0] if has_aux else returned
    if value is None:
        raise TypeError("grad: the function returned None")
    found = tape._pull_back(tape._seeds([convert(leaf) for leaf in leaves(value)]), sources)
    return returned, with_leaves(inputs[0] if is_single else inputs, found)


def positions_of(op: str, argnums: Any, args: Sequence[Any]) -> tuple[list[int], bool]:
    """The arguments' places, and whether `argnums` is one number rather than a sequence."""
    numbers = (argnums,) if type(argnums) is int else as_integers(argnums)
    if numbers and not -len(args) <= min(numbers) <= max(numbers) < len(args):
        raise TypeError(f"{op}: argnums is {argnums}, but there are {len(args)} positional arguments")
    return [number % len(args) for number in numbers], type(argnums) is int or not np.ndim(argnums)


def _split_aux(op: str, returned: Any) -> Sequence[Any]:
    if not (isinstance(returned, tuple | list) and len(returned) == 2):
        raise TypeError(f"{op}: with has_aux, the function must return a pair (result, aux)")
    return returned


class Linearisation:
    """One call of `f`, with its derivative in both directions, from a flat list to a flat list."""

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

        self.result, arguments, self._sources = _call_watched(
            op, self._tape, recorded, args, kwargs, positions
        )
        self.inputs = [x._cell.type.with_shape(x.shape) for x in leaves(arguments)]
        self.arguments, self.structure = tree_map(lambda _: 0, (arguments, self.result))

    def pull_back(self, gradients: Sequence[Any]) -> list[Array]:
        seeds = [
            (entry, _seed(self._op, given, type, "a result", "gradient"))
            for entry, type, given in zip(self._ends, self.outputs, gradients)
            if type.is_float and given is not None
        ]
        return self._tape._pull_back(seeds, self._sources, selects=True)

    def push_forward(self, tangents: Sequence[Any]) -> list[Array]:
        seeds = {x.entry: _tangent(self._op, x, given) for x, given in zip(self._sources, tangents)}
        return _as_arrays(forward(self._tape._recording.entries[:], seeds, self._ends), self.outputs)


def _seed(op: str, given: Any, type: Type, whose: str, what: str) -> Cell:
    seed = convert(given, type.dtype, type.device)
    if (seed.shape, seed.device) != (type.shape, type.device):
        raise ValueError(
            f"{op}: {whose} has shape {type.shape} on {type.device}, its {what} {seed.shape} on {seed.device}"
        )
    return held_value(seed)


def _tangent(op: str, source: Source, given: Any) -> Tangent:
    """The tangent that was given for an argument, laid out as that argument's cell is."""
    if given is None:
        return Tangent(None)
    type, layout = source.entry.signature.type, source.view
    seed = _seed(op, given, type.with_shape(layout.shape) if layout else type, "an argument", "tangent")
    order = layout.steps[0].params if layout and layout.steps else ()
    return Tangent(permute(seed.node, inverse_permutation(order)))


def _as_arrays(tangents: Sequence[Tangent], types: Sequence[Type]) -> list[Array]:
    return [as_result(x.value.node if x.value else zeros(type)) for x, type in zip(tangents, types)]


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
    given, tape = leaves_like("jvp: tangents", primals, tangents), Tape()
    recording = tape._recording = ForwardRecording(tape)

    def recorded(*args: Any) -> tuple[Any, Any, list[Entry | None], list[Type]]:
        sources = [source_of(entry, x) for entry, x in zip(recording.entries, leaves(args), strict=True)]
        recording.start({x.entry: _tangent("jvp", x, seed) for x, seed in zip(sources, given)})
        returned, aux = _split_aux("jvp", f(*args)) if has_aux else (f(*args), None)
        result = tree_map(convert, returned)
        nodes = [*map(node_of, leaves(result))]
        recording.stop()
        return result, aux, [*map(recording.entry_of, nodes)], [x.type for x in nodes]

    try:
        (result, aux, ends, types), _, _ = _call_watched(
            "jvp", tape, recorded, primals, {}, range(len(primals))
        )
        found = recording.tangents_of(ends)
    finally:
        recording.release()
    return (result, with_leaves(result, _as_arrays(found, types)), *[aux] * has_aux)


def _call_watched(
    op: str,
    tape: Tape,
    f: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    positions: Sequence[int],
) -> tuple[Any, tuple[Any, ...], list[Source]]:
    """Call `f` with a new, watched cell for each array at `positions`.

    Returns its result, those arguments, and the sources of their leaves.
    """
    passed, inputs, by_position = list(args), {}, dict[int, list[Argument]]()
    everything = leaves((args, kwargs))
    device = common_device(everything)
    with tape:
        for position in dict.fromkeys(positions):
            new_array = functools.partial(_new_array, op, device, args[position])
            with lock:
                by_position[position] = watched(tape._recording, leaves(args[position]), new_array)
            new = [argument.array for argument in by_position[position]]
            # `f` gets containers of its own: it may rebind their items.
            inputs[position] = with_leaves(args[position], new)
            passed[position] = with_leaves(args[position], new)
        returned = f(*passed, **kwargs)
        if changed := written([argument for some in by_position.values() for argument in some]):
            _write_back(op, tape, changed, everything)
    sources = [argument.source for position in positions for argument in by_position[position]]
    return returned, tuple([inputs[position] for position in positions]), sources


def _new_array(op: str, device: str, tree: Any, value: Any) -> Array:
    array = as_argument(op, value, device)
    if kind(array.dtype) not in "fc":
        at = next(at for at, leaf in zip(places(tree), leaves(tree)) if leaf is value)
        advice = '; declare it with field(metadata={"static": True})' * at.rpartition(".")[2].isidentifier()
        where = f" at {at}{advice}" if at else ""
        raise TypeError(f"{op}: only floating-point arguments have gradients, not {array.dtype}{where}")
    fresh = wrap(node_of(array)) if array._view is None else stand_in_for(node_of(array), array._view)
    fresh._is_scalar = array._is_scalar or isinstance(value, float | complex | np.generic)
    return fresh


def _write_back(op: str, tape: Tape, changed: list[Argument], everything: list[Any]) -> None:
    """Give the caller's arrays what the function wrote to its own."""
    own = []
    for argument in changed:
        here = argument.is_written() and not tape._recording.is_at(
            cell_of(argument.array).node, argument.source.entry
        )
        elsewhere = argument.is_written_elsewhere()
        passed_twice = (here or elsewhere) and sum(overlap(argument.given, x) for x in everything) > 1
        if passed_twice or (here and elsewhere):
            raise ValueError(
                f"{op}: the function wrote to an argument that it also reaches under another name"
            )
        if here:
            own.append(argument)
    for argument in own:
        if isinstance(argument.given, Array):
            assign(argument.given, node_of(argument.array))
        elif isinstance(argument.given, np.ndarray):
            argument.given[...] = read(argument.array)
