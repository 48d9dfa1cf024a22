"""Plan a loop's body, and run one step of it."""

from collections import deque
from collections.abc import Callable, Sequence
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
from frontend._ir.control import loop as loops
from frontend._ir.control.inlining import inline
from frontend._ir.views import broadcast, inverse_permutation, permute
from frontend._runtime.bound_plan import BoundPlan
from frontend._runtime.capture import capture


class LoopBody:
    """`kept` are the outputs that are stacked. The slots are those of the body's own plan."""

    def __init__(
        self,
        loop: loops.Loop,
        captured: Sequence[Strided | Number],
        kept: list[int],
        planner: Callable[[Program, Needs], BoundPlan],
    ) -> None:
        self.loop, self.kept = loop, kept
        needed = {*kept, *(state.output for state in loop.states), *[len(loop.body.outputs) - 1] * loop.stops}
        varying = [stand_in(type) for type in loop.body.inputs[: len(loop.body.inputs) - len(captured)]]
        fixed = [_fixed(operand, type) for operand, type in zip(captured, loop.body.inputs[len(varying) :])]
        arrays = [(base, operand) for _, base, operand in fixed if isinstance(operand, Strided)]
        inputs = [*varying, *(base for base, _ in arrays)]
        self.arrays = [operand for _, operand in arrays]  # each as one row, in the layout that the plan reads
        held = [Cell(node) for node in inputs]  # so that the body overwrites none of them

        outputs = inline(loop.body, [*varying, *(node for node, _, _ in fixed)])
        homes = {output: holder(outputs[output]) for output in needed}
        program, needs, nodes, self.dynamic = capture(
            dict.fromkeys(home for home in homes.values() if home.buffer is None)
        )
        self.bound = planner(program, needs)
        del held
        plan, places = self.bound.plan, {node: place for place, node in enumerate(nodes)}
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


class LoopRun:
    """One run of a loop: what all its steps share."""

    def __init__(
        self, body: LoopBody, fixed: Sequence[Any], dynamic: list[Any], settle: Callable[[Any, Any], None]
    ) -> None:
        self.verdicts: list[Verdict] = []
        self.reports = False
        self._slots: list[Any] = [None] * body.slot_count
        varying = len(body.input_slots) - len(fixed)
        for slot, data in zip(body.input_slots[varying:], fixed):
            self._slots[slot] = data
        self._bound, self._run = body.bound, Run((), [], list(body.dynamic), None)
        for place, value in body.numbers:
            self._run.dynamic[place] = value(dynamic)
        loop, outputs = body.loop, body.output_slots
        self._sequence_slots = body.input_slots[: loop.sequences]
        self._taps = list(zip(body.input_slots[loop.sequences : varying], loop.taps))
        self._state_slots = [outputs[state.output] for state in loop.states]
        self._kept_slots = [outputs[output] for output in body.kept]
        self._settle = settle

    def step(
        self, sequences: Sequence[Any], kept: Sequence[Any], histories: list[deque[Any]], t: int
    ) -> list[Any]:
        run = self._run
        slots = self._slots.copy()
        for slot, rows in zip(self._sequence_slots, sequences):
            slots[slot] = rows[t]
        for slot, (state, lag) in self._taps:
            slots[slot] = histories[state][-lag]
        targets = [rows[t] for rows in kept]
        for slot, target in zip(self._kept_slots, targets):
            if slots[slot] is None:  # a kernel then writes straight to the stack
                slots[slot] = target
        run.slots = slots
        run_steps(self._bound, run, False)
        run.slots = self._slots  # so that this step's values can be freed
        while run.reports:
            self._suspect(run.reports.pop(0)[1])
        for slot, target in zip(self._kept_slots, targets):
            self._settle(target, slots[slot])
        for slot, history in zip(self._state_slots, histories):
            history.append(slots[slot])
        return slots

    def has_failed(self) -> bool:
        for verdict in self.verdicts:
            verdict.wait()
        return any(verdict.error is not None for verdict in self.verdicts)

    def _suspect(self, verdicts: Sequence[Verdict]) -> None:
        self.reports = True
        while self.verdicts and self.verdicts[0].settled and self.verdicts[0].error is None:
            del self.verdicts[0]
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
