"""Plan a loop's body, and run one step of it."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from typing import Any

from frontend._backends.backend import value_of
from frontend._compiler.plan import Number, Strided
from frontend._core.buffers import Verdict
from frontend._core.cell import Cell
from frontend._core.executor import Run, run_steps
from frontend._core.node import Node, scalar, stand_in
from frontend._core.program import Program
from frontend._core.types import Type
from frontend._core.views import holder
from frontend._core.walk import Needs
from frontend._ir.control.flattening import flattened
from frontend._ir.control.loop import Loop, needed_for
from frontend._ir.views import broadcast, inverse_permutation, permute
from frontend._runtime.bound_plan import BoundPlan
from frontend._runtime.capture import capture

# Plans a body. Its last argument has the values that are written straight to the rows of stacks.
Planner = Callable[[Program, Needs, frozenset[int]], BoundPlan]
Histories = list[deque[Any]]  # for each state, its last values


def live_states(loop: Loop, outputs: Collection[int], states: Collection[int]) -> list[int]:
    """These states, and all others that they and these outputs depend on."""
    needed = needed_for(loop, [*outputs, *(loop.states[number].output for number in states)], False)
    return sorted({*states, *(number for place, (number, _) in loop.taps.items() if place in needed)})


class LoopBody:
    """`kept` are the outputs that are stacked, and `states` those that are carried.

    The slots are those of the body's own plan.
    """

    def __init__(
        self, loop: Loop, captured: Sequence[Strided | Number], kept: list[int], states: list[int],
        planner: Planner,
    ) -> None:  # fmt: skip
        self.loop, self.kept, self.states = loop, kept, states
        varying = [stand_in(type) for type in loop.body.inputs[: len(loop.body.inputs) - len(captured)]]
        fixed = [_fixed(operand, type) for operand, type in zip(captured, loop.body.inputs[len(varying) :])]
        arrays = [(base, operand) for _, base, operand in fixed if isinstance(operand, Strided)]
        inputs = [*varying, *(base for base, _ in arrays)]
        self.arrays = [operand for _, operand in arrays]  # each as one row, in the layout that the plan reads

        outputs = flattened(loop.body, [*varying, *(node for node, _, _ in fixed)])
        homes = {x: holder(outputs[x]) for x in (*kept, *(loop.states[number].output for number in states))}
        del outputs  # what nothing needs must not count as a reader
        taps = {number: varying[place] for place, (number, _) in loop.taps.items() if number in states}
        self.own = _with_own_buffers(loop, homes, taps, kept)
        spare = {taps[number] for number in self.own} - {*homes.values()}
        held = [Cell(node) for node in inputs if node not in spare]
        program, needs, nodes, self.dynamic = capture({x: None for x in homes.values() if x.buffer is None})
        places = {node: place for place, node in enumerate(nodes)}
        self.bound = planner(
            program, needs, frozenset(places[homes[x]] for x in kept if homes[x].buffer is None)
        )
        del held
        plan = self.bound.plan
        self.numbers = [
            (program.operation_of(places[base]).dynamic.slot, value_of(operand))
            for _, base, operand in fixed
            if isinstance(operand, Number) and base in places
        ]
        # Inputs that the plan does not read get slots past its own, as outputs may be copies of them.
        slots = {nodes[place]: slot for place, slot in (plan.inputs | plan.outputs).items()}
        self.input_slots = [slots.setdefault(node, len(plan.types) + i) for i, node in enumerate(inputs)]
        self.slot_count = len(plan.types) + len(inputs)
        self.output_slots = {output: slots[home] for output, home in homes.items()}
        # An update takes over its base's buffer, so that is the one to have ready.
        earlier = {new: old for step in plan.steps for new, old in step.overwrites.items()}
        self.target_slots = [self.output_slots[output] for output in kept]
        for place, slot in enumerate(self.target_slots):
            while slot in earlier:
                slot = earlier[slot]
            self.target_slots[place] = slot
        self.fresh = {number for number in self.own if homes[loop.states[number].output].buffer is None}


def _with_own_buffers(loop: Loop, homes: dict[int, Node], taps: dict[int, Node], kept: list[int]) -> set[int]:
    """The states whose buffers nothing else has, so that a step may overwrite them."""
    ends = {number: homes[loop.states[number].output] for number in taps}
    users = Counter([*ends.values(), *(homes[output] for output in kept)])
    own = {number for number, home in ends.items() if users[home] == 1 and loop.states[number].lags == (1,)}
    while True:
        passed_on = {taps[number] for number in own}
        if not (shared := {n for n in own if ends[n].buffer is not None and ends[n] not in passed_on}):
            return own
        own -= shared


class LoopRun:
    """One run of a loop: what all its steps share."""

    def __init__(self, body: LoopBody, fixed: Sequence[Any], dynamic: list[Any]) -> None:
        self.verdicts: list[Verdict] = []
        self._slots: list[Any] = [None] * body.slot_count
        varying = len(body.input_slots) - len(fixed)
        for slot, data in zip(body.input_slots[varying:], fixed):
            self._slots[slot] = data
        self._bound, self._run = body.bound, Run((), [], list(body.dynamic), None)
        for place, value in body.numbers:
            self._run.dynamic[place] = value(dynamic)
        loop, outputs = body.loop, body.output_slots
        self._sequence_slots = body.input_slots[: loop.sequences]
        self._taps = [
            (body.input_slots[place], body.states.index(number), -lag)
            for place, (number, lag) in loop.taps.items()
            if number in body.states
        ]
        self._state_slots = [outputs[loop.states[number].output] for number in body.states]
        self._kept_slots, self._target_slots = [outputs[output] for output in body.kept], body.target_slots

    def step(self, rows: Sequence[Any], targets: Sequence[Any], histories: Histories) -> list[Any]:
        """The values of the kept outputs. Kernels write straight to those of `targets` that are not None."""
        run, slots = self._run, self._slots.copy()
        for slot, row in zip(self._sequence_slots, rows):
            slots[slot] = row
        for slot, state, back in self._taps:
            slots[slot] = histories[state][back]
        for slot, target in zip(self._target_slots, targets):
            if slots[slot] is None:
                slots[slot] = target
        run.slots = slots
        run_steps(self._bound, run, False)
        run.slots = self._slots  # so that this step's values can be freed
        while run.reports:
            self.suspect(run.reports.pop(0)[1])
        for slot, history in zip(self._state_slots, histories):
            history.append(slots[slot])
        return [slots[slot] for slot in self._kept_slots]

    def has_failed(self) -> bool:
        for verdict in self.verdicts:
            verdict.wait()
        return any(verdict.error is not None for verdict in self.verdicts)

    def suspect(self, verdicts: Sequence[Verdict]) -> None:
        while self.verdicts and self.verdicts[0].settled and self.verdicts[0].error is None:
            del self.verdicts[0]
        if not (self.verdicts and self.verdicts[0].settled):  # one failure is enough
            self.verdicts += verdicts


def _fixed(operand: Strided | Number, type: Type) -> tuple[Node, Node, Strided | Number]:
    """The body's node for a captured operand, the input beneath that, and what to fill the input from.

    A transpose or a broadcast stays a view, inside the body, so that a weight is not copied.
    """
    if isinstance(operand, Number):
        base = scalar(0, type.dtype, type.device)
        return broadcast(base, type.shape), base, operand
    order = sorted(range(len(type.shape)), key=lambda axis: -abs(operand.strides[axis]))
    shape = tuple(type.shape[axis] if operand.strides[axis] else min(type.shape[axis], 1) for axis in order)
    base = stand_in(type.with_shape(shape))
    one_row = operand._replace(
        type=type.with_shape((1, *shape)), strides=(0, *(operand.strides[axis] for axis in order))
    )
    return broadcast(permute(base, inverse_permutation(order)), type.shape), base, one_row
