"""`scan`: the general loop, which reads sequences and stacks its outputs."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frontend._array.conversion import common_device, convert
from frontend._array.tails import set_tail
from frontend._core import staging
from frontend._core.array import Array, node_of, wrap
from frontend._core.buffers import Unavailable
from frontend._core.cell import Cell
from frontend._core.dtypes import BOOL, INT64
from frontend._core.flush import flush
from frontend._core.location import caller
from frontend._core.node import Node, placeholder, scalar, store
from frontend._core.trees import leaves
from frontend._core.types import array_type, require_same_device
from frontend._core.views import detached, zeros
from frontend._ir import elementwise as ops
from frontend._ir.control.inlining import inline
from frontend._ir.control.loop import Loop, State, row_type, rows, run_loop, stack_type
from frontend._ir.control.segments import run_in_segments
from frontend._ir.indexing import gather
from frontend._ir.program import cut
from frontend._ir.views import full, reshape
from frontend._numpy.calls.foreign import would_change_meaning
from frontend._runtime.transfer import to_host
from frontend._transforms.control import scan_arguments as arguments
from frontend._transforms.control.loops import run_while
from frontend._transforms.control.scan_arguments import Tapped, entries
from frontend._transforms.control.states import Structure, as_condition
from frontend._transforms.control.unknown_length import refuse_length, with_last_row
from frontend._transforms.streams import Streams, finish
from frontend._transforms.watching.repeating import call_for_all

# Bytes. A loop with `until` and larger rows stacks them in a second run, and only if they are read.
_LARGEST_ROW_TO_KEEP = 2**16


class until:
    """Returned last by `scan`'s step: the loop ends after the first step at which `cond` is true."""

    def __init__(self, cond: Any) -> None:
        self._cond = cond


def scan(
    fn: Callable[..., Any],
    sequences: Any = None,
    outputs_info: Any = None,
    non_sequences: Any = None,
    n_steps: int | None = None,
    truncate_gradient: int = -1,
    go_backwards: bool = False,
    *,
    checkpoint: bool = False,
) -> Any:
    """Run `fn` step by step, and stack each of its outputs on a new first axis. Several come as a list.

    `fn` takes the taps of the sequences, then those of the outputs, then the non-sequences. It returns a
    value for each output, and may add `until(cond)`. It is called once, to record it, so it cannot draw
    on the host or change Python state outside it. A sequence or an output may be a dict or a dataclass.

    sequences: arrays that are read a row at a step, or `{"input": x, "taps": [-1, 0, 2]}`.
    outputs_info: for every output, None or its initial value, which feeds it back. With
        `{"initial": x, "taps": [-2, -1]}`, x stacks the initial values, oldest first.
    n_steps: by default, the fewest that any sequence offers.
    truncate_gradient: only this many steps from the end have gradients; -1 is all.
    go_backwards: walk the sequences from their ends. The outputs stay in the order they were made.
    checkpoint: the gradient keeps a few times `sqrt(n_steps)` states, and runs the loop once more.
    """
    device = common_device(leaves((sequences, outputs_info, non_sequences)))
    read = [arguments.sequence(f"sequences[{i}]", x, device) for i, x in enumerate(entries(sequences))]
    info = [
        x is not None and arguments.feedback(f"outputs_info[{i}]", x, device)
        for i, x in enumerate(entries(outputs_info))
    ]
    constants = [
        convert(x, None, device) if isinstance(x, np.ndarray) and not would_change_meaning(x) else x
        for x in entries(non_sequences)
    ]
    steps, tracked = (
        arguments.step_count(n_steps, read),
        arguments.integer("truncate_gradient", truncate_gradient),
    )
    if tracked < -1:
        raise ValueError(f"scan: truncate_gradient must be -1 or a number of steps, got {truncate_gradient}")
    if checkpoint and tracked != -1:
        raise ValueError("scan: give checkpoint or truncate_gradient, not both")
    recorded = _Scan(fn, read, [x or None for x in info], constants, device)
    return recorded.results(steps, tracked, bool(go_backwards), bool(checkpoint))


class _Scan:
    """The recorded step. Its outputs are the arrays that `fn` returns, then the streams' positions."""

    def __init__(
        self,
        fn: Callable[..., Any],
        read: list[Tapped],
        info: list[Tapped | None],
        constants: list[Any],
        device: str,
    ) -> None:
        self._read, self._device, self._streams = read, device, Streams()
        fed = [entry for entry in info if entry is not None]
        for_rows, for_taps = (
            [[placeholder(row_type(x.type)) for x in entry.values for _ in entry.taps] for entry in some]
            for some in (read, fed)
        )
        # Made outside the stage, so that a write to one is refused.
        given = [tree for entry, nodes in zip(read, for_rows) for tree in entry.trees(nodes)]
        outside = [*constants, *(x for entry in (*read, *fed) for x in entry.structure.constants)]
        with self._streams.recording("scan") as self._draws:
            given += [tree for entry, nodes in zip(fed, for_taps) for tree in entry.trees(nodes)]
            values, stop = _returned(call_for_all("scan", fn, [*given, *constants], {}, outside), device)
            outputs = self._take_outputs(values, info)
        self._count, self._stops = len(outputs), stop is not None
        self._states += [
            State(place) for place in range(len(outputs), len(outputs) + len(self._streams.variables))
        ]
        self._initial = [x for entry in fed for x in entry.values]
        self._initial += [Cell(reshape(x, (1,))) for x in self._streams.positions()]
        outputs += [*self._draws.ends(), *filter(None, [stop])]
        variables = [*itertools.chain(*for_rows, *for_taps), *self._streams.variables.values()]
        self._body, captured = cut(outputs, variables)
        require_same_device("scan", *(x.device for x in self._body.inputs), *(x.type.device for x in outputs))
        self._captured = [*map(Cell, captured)]

    def _take_outputs(self, values: list[Any], info: list[Tapped | None]) -> list[Node]:
        if len(info) not in (0, len(values)):
            raise ValueError(
                f"scan: fn returns {len(values)} outputs, but outputs_info has {len(info)} entries; "
                "give None for each that is not fed back"
            )
        outputs: list[Node] = []
        self._structures: list[Structure] = []
        self._states: list[State] = []
        for value, entry in itertools.zip_longest(values, info):
            structure = entry.structure if entry else Structure("scan", "", value)
            if entry is None:
                nodes = [node_of(convert(x, None, self._device)) for x in structure.data_in(value)]
            else:
                nodes = structure.next_values(value, [row_type(x.type) for x in entry.values], "fn")
                lags = tuple(-tap for tap in entry.taps)
                self._states += [State(len(outputs) + place, lags) for place in range(len(nodes))]
            if not nodes:
                raise TypeError(_BAD_RESULT)
            outputs += nodes
            self._structures.append(structure)
        return outputs

    def results(self, steps: int, tracked: int, backwards: bool, checkpoint: bool) -> Any:
        def arranged(count: int) -> tuple[Loop, list[Node]]:
            sequences = [x for entry in self._read for x in arguments.tap_rows(entry, count, backwards)]
            untracked = 0 if tracked == -1 else max(count - tracked, 0)
            loop = Loop(self._body, count, len(sequences), tuple(self._states), untracked)
            return loop, [*sequences, *(x.node for x in (*self._initial, *self._captured))]

        if steps == 0:
            types = [self._body.type_of(output) for output in self._body.outputs[: self._count]]
            return self._trees([wrap(zeros(stack_type(type, 0))) for type in types])
        known: dict[int, Cell] = {}
        if self._stops:
            try:
                steps, known = _run_until(*arranged(steps), self._count)
            except Unavailable:
                if staging.current.get() is None:
                    raise
                if tracked != -1:
                    refuse_length("truncates the gradient of", staging.current_trace())
                return self._last_rows(*arranged(steps), checkpoint)
        made = [*map(Cell, (run_in_segments if checkpoint else run_loop)(*arranged(steps)))]
        for place, ran in known.items():
            store(made[place].node, ran.node.buffer.data, ran.node.buffer.faults)
        lasts = [x.node for x in made[len(self._body.outputs) :]]
        ends = [reshape(x, ()) for x in lasts[len(lasts) - len(self._streams.variables) :]]
        finish(self._streams, ends, [None if x is None else x * steps for x in self._draws.counts()])
        arrays = [wrap(x.node) for x in made[: self._count]]
        for state, last in zip(self._states, lasts):
            if state.output < self._count:
                set_tail(arrays[state.output], last)
        return self._trees(arrays)

    def _last_rows(self, loop: Loop, operands: list[Node], checkpoint: bool) -> Any:
        """As a `while_loop`, whose state has the step's number, each state's history, and every output."""
        sequences, initials, captured = loop.split(operands)
        number = placeholder(array_type((), INT64, self._device))
        histories = [[placeholder(row_type(x.type)) for _ in range(x.shape[0])] for x in initials]
        taps = [histories[state][-lag] for state, lag in loop.taps.values()]
        *made, stop = inline(loop.body, [*(gather(x, [number]) for x in sequences), *taps, *captured])
        shifted = [x for state, old in zip(loop.states, histories) for x in (*old[1:], made[state.output])]
        starts = [reshape(rows(x, place, 1), x.shape[1:]) for x in initials for place in range(x.shape[0])]
        values = run_while(
            "scan",
            [number, *itertools.chain(*histories), *(placeholder(x.type) for x in made)],
            [number + 1, *shifted, *made, ~stop & ops.less(number, loop.steps - 1)],
            [
                scalar(0, INT64, self._device),
                *starts,
                *(zeros(x.type) for x in made),
                scalar(True, BOOL, self._device),
            ],
            checkpoint,
        )[-len(made) :]
        finish(self._streams, [x.node for x in values[self._count :]], [None] * len(self._streams.variables))
        return self._trees([*map(with_last_row, values[: self._count])])

    def _trees(self, arrays: Sequence[Array]) -> Any:
        remaining = iter(arrays)
        trees = [structure.filled(remaining) for structure in self._structures]
        return trees[0] if len(trees) == 1 else trees


def _run_until(loop: Loop, operands: list[Node], outputs: int) -> tuple[int, dict[int, Cell]]:
    """Run it now, for the count of steps. Tapes then record a loop of that length.

    Also gives results of that loop, by their places: the states' last values, and the first `outputs` stacks.
    """
    sequences, initials, captured = loop.split([detached(x) for x in operands])
    device = operands[0].type.device
    number, goes_on = (placeholder(array_type((), dtype, device)) for dtype in (INT64, BOOL))
    variables = [placeholder(type) for type in loop.body.inputs[: loop.sequences + len(loop.taps)]]
    *made, stop = inline(loop.body, [*variables, *captured])
    body, constants = cut([*made, number + 1, ~stop], [*variables, number, goes_on])
    trial = loop._replace(
        body=body, states=(*loop.states, State(len(made)), State(len(made) + 1)), stops=True
    )
    starts = [full(stack_type(x.type, 1), value) for x, value in ((number, 0), (goes_on, True))]
    results = run_loop(trial, [*sequences, *initials, *starts, *constants])
    is_small = sum(x.type.nbytes for x in made) <= _LARGEST_ROW_TO_KEEP
    known = {place: Cell(results[place]) for place in range(outputs * is_small)}
    lasts = results[len(made) + 2 : -2]
    known |= {place: Cell(x) for place, x in enumerate(lasts, len(loop.body.outputs))}
    count = Cell(results[-2])
    del results, lasts
    count.node.position = caller()
    flush([count.node], "a scan with until is called", take_readers=False)
    return int(to_host(count.node)[0]), known


_BAD_RESULT = "scan: fn must return an array for each output, and then, if it may stop, until(cond)"


def _returned(returned: Any, device: str) -> tuple[list[Any], Node | None]:
    """The step's outputs, and its condition for stopping."""
    values, stop = list(entries(returned)), None
    if values and isinstance(values[-1], until):
        stop = as_condition("scan", "until", values.pop()._cond, device)
        values = list(entries(values[0])) if len(values) == 1 else values
    if not values or any(value is None or isinstance(value, until) for value in values):
        raise TypeError(_BAD_RESULT)
    try:
        return [arguments.as_entry("an output", value) for value in values], stop
    except TypeError:
        raise TypeError(_BAD_RESULT) from None
