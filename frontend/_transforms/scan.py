"""`scan`: the general loop. Its step is recorded once, on placeholders."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from frontend._array.atomic import held_value
from frontend._array.conversion import common_device, convert
from frontend._core.array import Array, node_of, result, wrap
from frontend._core.buffers import Unavailable
from frontend._core.cell import Cell
from frontend._core.dtypes import BOOL
from frontend._core.location import caller
from frontend._core.node import Node, placeholder, store
from frontend._core.staging import staged
from frontend._core.trees import leaves
from frontend._core.types import Type, require_same_device
from frontend._core.views import detached, zeros
from frontend._ir.control.loop import Loop, State, row_type, rows, run_loop, stack_type
from frontend._ir.elementwise import cast
from frontend._ir.program import cut
from frontend._ir.views import reshape
from frontend._numpy.calls.foreign import as_argument, would_change_meaning
from frontend._runtime.transfer import to_host
from frontend._transforms.watching.repeating import call_for_all


class until:
    """Returned last by `scan`'s step: the loop ends after the first step at which `cond` is true."""

    def __init__(self, cond: Any) -> None:
        self._cond = cond


class _Tapped(NamedTuple):
    value: Cell
    taps: tuple[int, ...]


def scan(
    fn: Callable[..., Any],
    sequences: Any = None,
    outputs_info: Any = None,
    non_sequences: Any = None,
    n_steps: int | None = None,
    truncate_gradient: int = -1,
    go_backwards: bool = False,
) -> Any:
    """Run `fn` step by step, and stack each of its outputs on a new first axis. Several come as a list.

    `fn` takes the taps of the sequences, then those of the outputs, then the non-sequences. It returns a
    value for each output, and may add `until(cond)`. It is called once, to record it, so it cannot draw
    on the host or change Python state outside it.

    sequences: arrays that are read a row at a step, or `{"input": x, "taps": [-1, 0, 2]}`.
    outputs_info: for every output, None or its initial value, which feeds it back. With
        `{"initial": x, "taps": [-2, -1]}`, x stacks the initial values, oldest first.
    n_steps: by default, the fewest that any sequence offers.
    truncate_gradient: only this many steps from the end have gradients; -1 is all.
    go_backwards: walk the sequences from their ends. The outputs stay in the order they were made.
    """
    device = common_device(leaves((sequences, outputs_info, non_sequences)))
    read = [_sequence(f"sequences[{i}]", entry, device) for i, entry in enumerate(_entries(sequences))]
    info = [_feedback(f"outputs_info[{i}]", entry, device) for i, entry in enumerate(_entries(outputs_info))]
    fed = {output: entry for output, entry in enumerate(info) if entry is not None}
    constants = [
        convert(x, None, device) if isinstance(x, np.ndarray) and not would_change_meaning(x) else x
        for x in _entries(non_sequences)
    ]
    steps = _step_count(n_steps, read)
    if _integer("truncate_gradient", truncate_gradient) < -1:
        raise ValueError(f"scan: truncate_gradient must be -1 or a number of steps, got {truncate_gradient}")

    row_nodes, tap_nodes = (
        [placeholder(row_type(entry.value.node.type)) for entry in entries for _ in entry.taps]
        for entries in (read, fed.values())
    )
    # Made outside the stage, so that a write to one is refused.
    row_arrays = [result(node) for node in row_nodes]
    with staged("scan"):
        given = [*row_arrays, *map(result, tap_nodes), *constants]
        outputs, stop = _returned(call_for_all("scan", fn, given, {}, constants), device)
        del given
    _check_outputs(outputs, len(info), fed)
    body, captured = cut(outputs if stop is None else [*outputs, stop], row_nodes + tap_nodes)
    require_same_device("scan", *(type.device for type in body.inputs), *(x.type.device for x in outputs))
    held = [Cell(node) for node in captured]
    states = tuple(State(output, tuple(-tap for tap in entry.taps)) for output, entry in fed.items())

    def arranged(count: int) -> tuple[Loop, list[Node]]:
        steps_back = count if truncate_gradient == -1 else min(count, operator.index(truncate_gradient))
        operands = [x for entry in read for x in _tap_rows(entry, count, bool(go_backwards))]
        operands += [hold.node for hold in (*(entry.value for entry in fed.values()), *held)]
        return Loop(body, count, len(row_nodes), states, steps_back), operands

    if steps == 0:
        stacks = [zeros(stack_type(x.type, 0)) for x in outputs]
    else:
        stacks = (run_loop(*arranged(steps)) if stop is None else _run_until(arranged, steps))[: len(outputs)]
    holds = [Cell(node) for node in stacks]  # all of them, before any can start a flush
    del stacks
    arrays = [wrap(hold.node) for hold in holds]
    return arrays[0] if len(arrays) == 1 else arrays


def _run_until(arranged: Callable[[int], tuple[Loop, list[Node]]], most: int) -> list[Node]:
    """The count decides the shapes, so the loop runs now. Tapes record one of that length, already run."""
    loop, operands = arranged(most)
    trial = loop._replace(stops=True)
    *ran, taken = map(Cell, run_loop(trial, [detached(x) for x in operands]))
    taken.node.position = caller()
    try:
        count = int(to_host(taken.node))
    except Unavailable as error:
        raise RuntimeError(
            "scan: a loop with until has a length that depends on its data, so it cannot run inside a step"
        ) from error
    stacks = run_loop(*arranged(count))
    for stack, hold in zip(stacks, ran):
        store(stack, hold.node.buffer.data)
    return stacks


def _entries(given: Any) -> Sequence[Any]:
    return [] if given is None else given if isinstance(given, list | tuple) else [given]


def _is_nested(value: Any) -> bool:
    """Converted, a tuple of arrays would be stacked into one, which is not what its writer meant."""
    return isinstance(value, dict) or (
        isinstance(value, list | tuple)
        and any(isinstance(leaf, Array | np.ndarray) for leaf in leaves(value))
    )


def _integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"scan: {name} must be an integer, not {type(value).__name__}") from None


def _unpacked(name: str, entry: Any, key: str, default: int) -> tuple[Any, tuple[int, ...]]:
    if not isinstance(entry, dict):
        if _is_nested(entry):
            raise TypeError(f"scan: {name} holds several arrays; give each an entry of its own")
        return entry, (default,)
    if key not in entry or not entry.keys() <= {key, "taps"}:
        raise ValueError(f"scan: {name} must have the key {key!r} and may have 'taps', got {list(entry)}")
    given = entry.get("taps", default)
    taps = tuple(_integer(f"a tap of {name}", tap) for tap in (given if np.ndim(given) else [given]))
    if not taps:
        raise ValueError(f"scan: {name} has no taps")
    return entry[key], taps


def _span(taps: Sequence[int]) -> tuple[int, int]:
    return min(0, *taps), max(0, *taps)


def _sequence(name: str, entry: Any, device: str) -> _Tapped:
    value, taps = _unpacked(name, entry, "input", 0)
    array, (low, high) = as_argument("scan", value, device), _span(taps)
    if not array.shape:
        raise ValueError(f"scan: {name} has no axis to walk along; a list is taken for several sequences")
    if len(array) < high - low:
        raise ValueError(f"scan: {name} has {len(array)} rows, too few for its taps {list(taps)}")
    return _Tapped(held_value(array), taps)


def _feedback(name: str, entry: Any, device: str) -> _Tapped | None:
    if entry is None:
        return None
    value, taps = _unpacked(name, entry, "initial", -1)
    if max(taps) >= 0:
        raise ValueError(f"scan: the taps of {name} must be negative, got {list(taps)}")
    initial = node_of(as_argument("scan", value, device))
    if taps == (-1,):
        initial = reshape(initial, (1, *initial.shape))
    elif initial.shape[:1] != (-min(taps),):
        raise ValueError(
            f"scan: {name} has taps {list(taps)}, so its initial value must stack {-min(taps)} steps, "
            f"but its shape is {initial.shape}"
        )
    return _Tapped(Cell(initial), taps)


def _step_count(n_steps: Any, sequences: Sequence[_Tapped]) -> int:
    offered = [entry.value.node.shape[0] + _span(entry.taps)[0] - _span(entry.taps)[1] for entry in sequences]
    if n_steps is None:
        if not offered:
            raise ValueError("scan: n_steps is required when there are no sequences")
        return min(offered)
    steps = _integer("n_steps", n_steps)
    if steps < 0:
        raise ValueError(f"scan: n_steps must not be negative, got {steps}")
    for place, most in enumerate(offered):
        if steps > most:
            raise ValueError(f"scan: n_steps is {steps}, but sequences[{place}] offers only {most}")
    return steps


def _tap_rows(entry: _Tapped, steps: int, backwards: bool) -> list[Node]:
    x, (low, high) = entry.value.node, _span(entry.taps)
    if backwards:
        return [rows(x, x.shape[0] - 1 - high + tap, steps, -1) for tap in entry.taps]
    return [rows(x, tap - low, steps) for tap in entry.taps]


def _returned(returned: Any, device: str) -> tuple[list[Node], Node | None]:
    """The step's outputs, and its condition for stopping."""
    values, stop = list(_entries(returned)), None
    if values and isinstance(values[-1], until):
        stop = convert(values.pop()._cond, None, device)
        if stop.size != 1:
            raise ValueError(f"scan: until needs one value, got shape {stop.shape}; use .any() or .all()")
        values = list(_entries(values[0])) if len(values) == 1 else values
    if not values or any(value is None or isinstance(value, until) or _is_nested(value) for value in values):
        raise TypeError(
            "scan: fn must return an array for each output, and then, if it may stop, until(cond)"
        )
    arrays: list[Array] = [convert(value, None, device) for value in values]
    return list(map(node_of, arrays)), None if stop is None else reshape(cast(node_of(stop), BOOL), ())


def _check_outputs(outputs: Sequence[Node], entries: int, fed: dict[int, _Tapped]) -> None:
    if entries not in (0, len(outputs)):
        raise ValueError(
            f"scan: fn returns {len(outputs)} outputs, but outputs_info has {entries} entries; "
            "give None for each that is not fed back"
        )
    for output, entry in fed.items():
        given: Type = row_type(entry.value.node.type)
        made = outputs[output].type
        if made.shape != given.shape:
            raise ValueError(
                f"scan: outputs_info[{output}] has steps of shape {given.shape}, but fn returns {made.shape}"
            )
        if made.dtype != given.dtype:
            raise TypeError(
                f"scan: outputs_info[{output}] is {given.dtype}, but fn returns {made.dtype} for it"
            )
