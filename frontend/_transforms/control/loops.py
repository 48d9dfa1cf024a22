"""`fori_loop` and `while_loop`: loops that carry a state, and keep only its last value."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from frontend._array.conversion import common_device
from frontend._array.reading import is_on_host
from frontend._core import staging
from frontend._core.array import Array, node_of, result
from frontend._core.buffers import Unavailable
from frontend._core.cell import Cell
from frontend._core.dtypes import INT64
from frontend._core.flush import flush
from frontend._core.location import caller
from frontend._core.node import Node, is_watched, placeholder
from frontend._core.trees import leaves
from frontend._core.types import array_type, require_same_device
from frontend._ir import elementwise as ops
from frontend._ir.control.carrying import Options, Step, repeat, repeat_while
from frontend._ir.control.inlining import inline
from frontend._ir.program import cut
from frontend._ir.views import without_watches
from frontend._transforms.control.states import Structure, as_condition
from frontend._transforms.streams import Streams, finish
from frontend._transforms.watching.repeating import call_for_all


def fori_loop(
    start: Any, stop: Any, body: Callable[[Any, Any], Any], state: Any, *, checkpoint: bool = False
) -> Any:
    """`for i in range(start, stop): state = body(i, state)`, with `body` recorded once.

    `state` is an array or a number, or nested tuples, lists, dicts and dataclasses of them. It keeps its
    structure, shapes and dtypes. `i` is an int64 array with no axes, and the bounds may be too. With
    `checkpoint`, the gradient keeps a few times `sqrt(stop - start)` states, and runs the loop once more.
    """
    device = common_device(leaves((start, stop, state)))
    first, end = _bound("start", start), _bound("stop", stop)
    structure, streams = Structure("fori_loop", "state", state), Streams()
    held = structure.held(state, device)
    number, variables = placeholder(array_type((), INT64, device)), [placeholder(x.type) for x in held]
    try:
        with streams.recording("fori_loop") as draws:
            given = [result(number if first == 0 else number + first), structure.with_arrays(variables)]
            returned = call_for_all("fori_loop", body, given, {}, structure.constants)
            outputs = structure.next_values(returned, [x.type for x in held], "body")
    except (IndexError, Unavailable):
        if not (isinstance(first, int) and isinstance(end, int) and end <= first):
            raise
        return structure.with_arrays([x.node for x in held])  # as for the rows of an empty array
    if isinstance(first, int) and isinstance(end, int):
        count: int | Node = max(end - first, 0)
    else:
        count = ops.maximum(ops.subtract(end, first), 0)
    carried = Carried(
        "fori_loop",
        number,
        [*variables, *streams.variables.values()],
        [*outputs, *draws.ends()],
        [*(x.node for x in held), *streams.positions()],
    )
    lasts = repeat(carried.step, count, *carried.operands, options(checkpoint)) if carried.state else []
    values = carried.ended(lasts)
    counts = [x * count if x is not None and isinstance(count, int) else None for x in draws.counts()]
    finish(streams, [x.node for x in values[len(held) :]], counts)
    return structure.with_arrays([x.node for x in values[: len(held)]])


def while_loop(
    cond: Callable[[Any], Any], body: Callable[[Any], Any], state: Any, *, checkpoint: bool = False
) -> Any:
    """`while cond(state): state = body(state)`, with `body` recorded once.

    `state` and `checkpoint` are as for `fori_loop`. Under `vmap`, each example takes its own number of steps.
    The derivative is that of the steps taken. Unless it is being recorded, the loop runs at the call.
    """
    device = common_device(leaves(state))
    structure, streams = Structure("while_loop", "state", state), Streams()
    held = structure.held(state, device)
    types = [x.type for x in held]

    def with_condition(nodes: Sequence[Node], ask: Callable[[Any], Any]) -> list[Node]:
        arrays = structure.with_arrays(nodes)
        goes_on = Cell(as_condition("while_loop", "cond's result", ask(arrays), device))
        return [*structure.next_values(arrays, types, "cond"), goes_on.node]

    def recorded(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda arrays: call_for_all("while_loop", function, [arrays], {}, structure.constants)

    variables = [placeholder(type) for type in types]
    with streams.recording("while_loop") as draws:
        outputs = structure.next_values(recorded(body)(structure.with_arrays(variables)), types, "body")
        *outputs, goes_on = with_condition(outputs, recorded(cond))
    *held, begins = map(Cell, with_condition([x.node for x in held], cond))
    values = run_while(
        "while_loop",
        [*variables, *streams.variables.values()],
        [*outputs, *draws.ends(), goes_on],
        [*(x.node for x in held), *streams.positions(), begins.node],
        checkpoint,
    )
    finish(streams, [x.node for x in values[len(held) :]], [None] * len(streams.variables))
    return structure.with_arrays([x.node for x in values[: len(held)]])


def run_while(
    op: str, variables: list[Node], outputs: list[Node], initial: list[Node], checkpoint: bool
) -> list[Cell]:
    """The last of `outputs` and of `initial` is the condition, which has no variable and no result."""
    number = placeholder(array_type((), INT64, initial[-1].type.device))
    carried = Carried(op, number, [*variables, placeholder(initial[-1].type)], outputs, initial)
    is_recorded = staging.current.get() is not None
    is_followed = is_recorded or any(is_watched(x) for some in carried.operands for x in some)
    *values, _ = carried.ended(
        repeat_while(carried.step, *carried.operands, options(checkpoint), is_followed)
    )
    if not is_recorded:  # left pending, one that never ends would hold up other arrays too
        for value in values:
            value.node.position = value.node.position or caller()
        flush([x.node for x in values], "a while_loop is called", take_readers=False)
    return values


def options(checkpoint: bool) -> Options:
    return Options(bool(checkpoint), may_differ=staging.is_in("vmap"))


class Carried:
    """A recorded step. The parts of the state that it passes on unchanged become constants."""

    def __init__(
        self,
        op: str,
        number: Node,
        variables: Sequence[Node],
        outputs: Sequence[Node],
        initial: Sequence[Node],
    ) -> None:
        self._initial = [*map(Cell, initial)]
        self._changed = [
            place for place, x in enumerate(variables) if without_watches(outputs[place]) is not x
        ]
        changed = [variables[place] for place in self._changed]
        unchanged = {x: initial[place] for place, x in enumerate(variables) if x not in changed}
        program, captured = cut([outputs[place] for place in self._changed], [number, *changed, *unchanged])
        require_same_device(op, number.type.device, *(x.type.device for x in (*initial, *captured)))
        self.state = [initial[place] for place in self._changed]
        self._constants = [*map(Cell, (*unchanged.values(), *captured))]
        self.step: Step = lambda number, state, constants: inline(program, [number, *state, *constants])

    @property
    def operands(self) -> tuple[list[Node], list[Node]]:
        return self.state, [x.node for x in self._constants]

    def ended(self, values: Sequence[Node]) -> list[Cell]:
        """The whole state, given the last values of the parts that change."""
        changed = dict(zip(self._changed, values))
        return [Cell(changed.get(place) or old.node) for place, old in enumerate(self._initial)]


def _bound(name: str, value: Any) -> Any:
    """An int, or a node if only a device has it."""
    if isinstance(value, Array) and not value.shape and value.dtype.kind in "iu" and not is_on_host(value):
        return ops.cast(node_of(value), INT64)
    try:
        return operator.index(value)
    except TypeError:
        given = (
            f"a {value.dtype} array of shape {value.shape}"
            if isinstance(value, Array)
            else type(value).__name__
        )
        raise TypeError(f"fori_loop: {name} must be an integer, not {given}") from None
