"""Run a loop: repeat the plan of its body on the rows of its sequences and stacks."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frontend._backends.backend import BoundStep, Stacks
from frontend._backends.devices import backend_of
from frontend._compiler.plan import Invocation
from frontend._core.buffers import Verdict
from frontend._core.program import Program
from frontend._core.walk import Needs
from frontend._ir.control import loop as loops
from frontend._runtime.bound_plan import BoundPlan
from frontend._runtime.loop_body import LoopBody, LoopRun

# Recording a stretch of steps costs about as much as running it, and so does each replay of a step.
_FEWEST_STEPS_TO_REPLAY = 48
_SHORTEST_STRETCH, _LONGEST_STRETCH = 4, 128
# Replays go through copies of their rows, and keep their temporaries. Larger steps hide the host's time.
_MOST_BYTES_TO_REPLAY = 2**24


def bind_loop(call: Invocation, planner: Callable[[Program, Needs], BoundPlan]) -> BoundStep:
    bound = _BoundLoop(call, planner)
    steps = bound.body.bound.bound_steps
    source = "\n\n".join(step.source for step in steps if step.source) or None
    return BoundStep(bound.run, source, [kernel for step in steps for kernel in step.kernels])


class _BoundLoop:
    def __init__(self, call: Invocation, planner: Callable[[Program, Needs], BoundPlan]) -> None:
        loop: loops.Loop = call.params
        self._loop, self._results = loop, [slot for slot, _ in call.results]
        self._backend = backend_of(call.results[0][1].device)
        self._stacks: Stacks = self._backend.stacks
        self._types = [loop.body.type_of(output) for output in loop.body.outputs]
        sequences, initials, captured = loop.split(call.operands)
        self._kept = [
            output for output in range(len(self._types) - loop.stops) if self._results[output] is not None
        ]
        self.body = LoopBody(loop, captured, self._kept, planner)
        self._fetches = [self._stacks.fetcher(x) for x in (*sequences, *initials, *self.body.arrays)]

    def run(self, slots: list[Any], dynamic: list[Any]) -> Sequence[Verdict]:
        loop, stacks = self._loop, self._stacks
        sequences, initials, fixed = loop.split([stacks.of(fetch(slots, dynamic)) for fetch in self._fetches])
        run = LoopRun(self.body, [rows[0] for rows in fixed], dynamic, stacks.settle)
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
        self, run: LoopRun, sequences: Sequence[Any], histories: list[deque[Any]]
    ) -> dict[int, Any]:
        collected: dict[int, list[Any]] = {output: [] for output in self._kept}
        stop, taken = len(self._types) - 1, 0
        while taken < self._loop.steps:
            slots = run.step(sequences, (), histories, taken)
            taken += 1
            for output, values in collected.items():
                values.append(slots[self.body.output_slots[output]])
            if self._backend.download(slots[self.body.output_slots[stop]], self._types[stop]):
                break
            if run.has_failed():  # the condition may now never hold
                break
        results = {output: self._stacks.joined(values) for output, values in collected.items()}
        return results | {stop: self._backend.upload(np.array(taken, np.int64))}

    def _run_all(
        self, run: LoopRun, sequences: Sequence[Any], kept: list[Any], histories: list[deque[Any]]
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
        loop, plan = self._loop, self.body.bound.plan
        calls = [step.work.op for step in plan.steps if isinstance(step.work, Invocation)]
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
