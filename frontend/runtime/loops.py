"""Run a loop: plan its body once, and repeat that plan on the rows of its sequences and stacks."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frontend.backends.backend import BoundPlan, BoundStep, Stacks, Verdict, counts, value_of
from frontend.backends.devices import backend_of
from frontend.compiler.plan import Invocation, Loop, Number, Strided
from frontend.compiler.program import Program
from frontend.graph.dtypes import BOOL
from frontend.graph.node import Hold, Node, scalar, stored
from frontend.graph.types import Type
from frontend.graph.views import broadcast, holder, inverse_permutation, permute
from frontend.recurrences import loop as loops
from frontend.recurrences.subgraph import inline
from frontend.runtime.buffers import Buffer
from frontend.runtime.capture import capture

# Recording a stretch of steps costs about as much as running it, and so does each replay of a step.
_FEWEST_STEPS_TO_REPLAY = 48
_SHORTEST_STRETCH, _LONGEST_STRETCH = 4, 128
# Replays go through copies of their rows, and keep their temporaries. Larger steps hide the host's time.
_MOST_BYTES_TO_REPLAY = 2**24


def bind_loop(call: Invocation, planner: Callable[[Program], BoundPlan]) -> BoundStep:
    bound = _BoundLoop(call, planner)
    return BoundStep(bound.run, "\n\n".join(step.source for step in bound.body.steps if step.source) or None)


class _BoundLoop:
    def __init__(self, call: Invocation, planner: Callable[[Program], BoundPlan]) -> None:
        loop: loops.Loop = call.params
        self._loop, self._results = loop, [slot for slot, _ in call.results]
        self._backend = backend_of(call.results[0][1].device)
        self._stacks: Stacks = self._backend.stacks
        self._types = [loop.body.type_of(output) for output in loop.body.outputs]
        sequences, initials, captured = loop.split(call.operands)
        self._kept = [
            output for output in range(len(self._types) - loop.stops) if self._results[output] is not None
        ]
        needed = {*self._kept, *(state.output for state in loop.states), *[len(self._types) - 1] * loop.stops}

        varying = [_input(type) for type in loop.body.inputs[: len(loop.body.inputs) - len(captured)]]
        fixed = [_fixed(operand, type) for operand, type in zip(captured, loop.body.inputs[len(varying) :])]
        arrays = [(base, operand) for _, base, operand in fixed if isinstance(operand, Strided)]
        inputs = [*varying, *(base for base, _ in arrays)]
        self._fetches = [self._stacks.fetcher(x) for x in (*sequences, *initials, *(x for _, x in arrays))]
        self._held = [Hold(node) for node in inputs]  # so that the body overwrites none of them

        outputs = inline(loop.body, [*varying, *(node for node, _, _ in fixed)])
        homes = {output: holder(outputs[output]) for output in needed}
        program, nodes, self._dynamic = capture({home for home in homes.values() if home.buffer is None})
        self.body = planner(program)
        plan, places = self.body.plan, {node: place for place, node in enumerate(nodes)}
        self._numbers = [
            (program[places[base]][4], value_of(operand))
            for _, base, operand in fixed
            if isinstance(operand, Number) and base in places
        ]
        # Inputs that the plan does not read get slots past its own, as outputs may be copies of them.
        slots = {nodes[place]: slot for place, slot in (plan.inputs | plan.outputs).items()}
        self._input_slots = [slots.setdefault(node, len(plan.types) + i) for i, node in enumerate(inputs)]
        self._slot_count = len(plan.types) + len(inputs)
        self._output_slots = {output: slots[home] for output, home in homes.items()}

    def run(self, slots: list[Any], dynamic: list[Any]) -> Sequence[Verdict]:
        loop, stacks = self._loop, self._stacks
        sequences, initials, fixed = loop.split([stacks.of(fetch(slots, dynamic)) for fetch in self._fetches])
        run = _Run(self, [rows[0] for rows in fixed], dynamic)
        histories = [deque(rows, len(rows)) for rows in initials]
        if loop.stops:
            results = self._run_until(run, sequences, histories)
        else:
            kept = [stacks.empty(loop.steps, self._types[output]) for output in self._kept]
            self._run_all(run, sequences, kept, histories)
            results = dict(zip(self._kept, map(stacks.dense, kept)))
            results |= {
                place: stacks.joined(history)
                for place, history in enumerate(histories, len(self._types))
                if self._results[place] is not None
            }
        for place, data in results.items():
            if (slot := self._results[place]) is not None:
                slots[slot] = data
        return run.verdicts

    def _run_until(
        self, run: "_Run", sequences: Sequence[Any], histories: list[deque[Any]]
    ) -> dict[int, Any]:
        collected: dict[int, list[Any]] = {output: [] for output in self._kept}
        stop, taken = len(self._types) - 1, 0
        while taken < self._loop.steps:
            slots = run.step(sequences, (), histories, taken)
            taken += 1
            for output, values in collected.items():
                values.append(slots[self._output_slots[output]])
            if self._backend.download(slots[self._output_slots[stop]], self._types[stop].with_dtype(BOOL)):
                break
            if run.has_failed():  # the condition may now never hold
                break
        results = {output: self._stacks.joined(values) for output, values in collected.items()}
        return results | {stop: self._backend.upload(np.array(taken, np.int64))}

    def _run_all(
        self, run: "_Run", sequences: Sequence[Any], kept: list[Any], histories: list[deque[Any]]
    ) -> None:
        steps, stacks = self._loop.steps, self._stacks
        run.step(sequences, kept, histories, 0)  # which compiles its kernels, and shows if any reports
        stretch = 0 if run.reports else self._stretch()
        start = 1 + (steps - 1) % stretch if stretch else steps
        for t in range(1, start):
            run.step(sequences, kept, histories, t)
        if start == steps:
            return

        # A recording has its addresses built in, so each stretch's rows are copied in and out.
        taken = [stacks.empty(stretch, type) for type in self._loop.body.inputs[: len(sequences)]]
        made = [stacks.empty(stretch, self._types[output]) for output in self._kept]
        carried = [stacks.of(stacks.joined(history)) for history in histories]

        def run_stretch() -> None:
            own = [deque(rows, len(rows)) for rows in carried]
            for t in range(stretch):
                run.step(taken, made, own, t)
            stacks.copy(carried, [stacks.joined(history) for history in own])

        replay = stacks.recorded(run_stretch)
        for t in range(start, steps, stretch):
            stacks.copy(taken, [rows[t : t + stretch] for rows in sequences])
            replay()
            stacks.copy([rows[t : t + stretch] for rows in kept], made)
        histories[:] = [deque(rows) for rows in carried]

    def _stretch(self) -> int:
        """How many steps to record for replay, or 0 to launch each from the host."""
        loop, plan = self._loop, self.body.plan
        calls = [step.work.op for step in plan.steps if not isinstance(step.work, Loop)]
        row_bytes = sum(type.nbytes for type in (*loop.body.inputs[: loop.sequences], *self._types))
        longest = min(math.isqrt(loop.steps), _LONGEST_STRETCH, _MOST_BYTES_TO_REPLAY // max(row_bytes, 1))
        if (
            loop.steps < _FEWEST_STEPS_TO_REPLAY
            or longest < _SHORTEST_STRETCH
            or plan.extra_bytes > _MOST_BYTES_TO_REPLAY
            or not all(op is not None and op.replayable for op in calls)
            or not self._stacks.can_record()
        ):
            return 0
        # Steps that are left over run from the host, like those that are recorded.
        return min(range(longest // 2, longest + 1), key=lambda n: n + (loop.steps - 1) % n + loop.steps // n)


class _Run:
    """One run of a loop: what all its steps share."""

    def __init__(self, bound: _BoundLoop, fixed: Sequence[Any], dynamic: list[Any]) -> None:
        self.verdicts: list[Verdict] = []
        self.reports = False
        self._slots: list[Any] = [None] * bound._slot_count
        varying = len(bound._input_slots) - len(fixed)
        for slot, data in zip(bound._input_slots[varying:], fixed):
            self._slots[slot] = data
        self._dynamic = list(bound._dynamic)
        for place, value in bound._numbers:
            self._dynamic[place] = value(dynamic)
        loop, outputs = bound._loop, bound._output_slots
        self._sequence_slots = bound._input_slots[: loop.sequences]
        self._taps = list(zip(bound._input_slots[loop.sequences : varying], loop.taps))
        self._state_slots = [outputs[state.output] for state in loop.states]
        self._kept_slots = [outputs[output] for output in bound._kept]
        self._steps = [
            (step, runnable.run) for step, runnable in zip(bound.body.plan.steps, bound.body.steps)
        ]
        self._settle = bound._stacks.settle

    def step(
        self, sequences: Sequence[Any], kept: Sequence[Any], histories: list[deque[Any]], t: int
    ) -> list[Any]:
        slots = self._slots.copy()
        for slot, rows in zip(self._sequence_slots, sequences):
            slots[slot] = rows[t]
        for slot, (state, lag) in self._taps:
            slots[slot] = histories[state][-lag]
        targets = [rows[t] for rows in kept]
        for slot, target in zip(self._kept_slots, targets):
            if slots[slot] is None:  # a kernel then writes straight to the stack
                slots[slot] = target
        for step, run in self._steps:
            for new, old in step.overwrites.items():
                slots[new], slots[old] = slots[old], None
            if verdicts := run(slots, self._dynamic):
                self._suspect(verdicts)
            counts.copies += step.is_copy
            for slot in step.frees:
                slots[slot] = None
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


def _input(type: Type) -> Node:
    return stored(type, Buffer((), 0))


def _fixed(operand: Strided | Number, type: Type) -> tuple[Node, Node, Strided | Number]:
    """The body's node for a captured operand, the input beneath that, and what to fill the input from.

    A transpose or a broadcast stays a view, inside the body, so that a weight is not copied.
    """
    if isinstance(operand, Number):
        base = scalar(0, type.dtype, type.device)
        return broadcast(base, type.shape), base, operand
    order = sorted(range(len(type.shape)), key=lambda axis: -abs(operand.strides[axis]))
    shape = tuple(type.shape[axis] if operand.strides[axis] else min(type.shape[axis], 1) for axis in order)
    base = _input(type.with_shape(shape))
    one_row = operand._replace(
        type=type.with_shape((1, *shape)), strides=(0, *(operand.strides[axis] for axis in order))
    )
    return broadcast(permute(base, inverse_permutation(order)), type.shape), base, one_row
