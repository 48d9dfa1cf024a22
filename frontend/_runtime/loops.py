"""Run a loop: repeat the plan of its body on the rows of its sequences and stacks."""

import itertools
import math
import threading
from collections import deque
from collections.abc import Sequence
from typing import Any

from frontend._backends.backend import BoundStep, Stacks
from frontend._backends.devices import backend_of
from frontend._compiler.plan import Invocation
from frontend._core.buffers import Verdict
from frontend._ir.control.loop import Loop
from frontend._runtime.loop_body import Histories, LoopBody, LoopRun, Planner, live_states
from frontend._runtime.loop_rows import Rows

# Recording a stretch of steps costs about as much as running it, and so does each replay of a step.
_FEWEST_STEPS_TO_REPLAY = 48
_SHORTEST_STRETCH, _LONGEST_STRETCH = 4, 128
# A body that has a loop in it may make this many launches, and is then worth replaying step by step.
_MANY_LAUNCHES, _FEWEST_LONG_STEPS = 32, 4
# Replays go through copies of their rows, which must stay few beside a long stack.
_FEW_BYTES, _MOST_BYTES, _STEPS_TO_A_COPY = 2**22, 2**26, 24
_MOST_TEMPORARIES = 2**29  # bytes, which a graph keeps
BYTES_A_LAUNCH = 2**25  # a device moves these while the host makes one


class BoundLoop:
    """`kept` are the outputs to stack, and `lasts` the states whose last values are results."""

    def __init__(self, call: Invocation, planner: Planner) -> None:
        self.loop: Loop = call.params
        self.backend = backend_of(call.results[0][1].device)
        self.stacks: Stacks = self.backend.stacks
        self.types = [self.loop.body.type_of(output) for output in self.loop.body.outputs]
        self.slots = [slot for slot, _ in call.results]
        self.kept = [output for output in range(len(self.types)) if self.slots[output] is not None]
        self.lasts = [number for number, slot in enumerate(self.slots[len(self.types) :]) if slot is not None]
        sequences, initials, captured = self.loop.split(call.operands)
        self.body, self._by_thread = self._planned(captured, planner), threading.local()
        self._fetches = [
            [self.stacks.fetcher(x) for x in operands]
            for operands in (sequences, [initials[number] for number in self.body.states], self.body.arrays)
        ]

    def _planned(self, captured: Sequence[Any], planner: Planner) -> LoopBody:
        return LoopBody(
            self.loop, captured, self.kept, live_states(self.loop, self.kept, self.lasts), planner
        )

    def as_step(self) -> BoundStep:
        inner, (launches, nbytes) = self.body.bound, self.body.bound.cost or (0, 0)
        source = "\n\n".join(step.source for step in inner.bound_steps if step.source) or None
        kernels = [kernel for step in inner.bound_steps for kernel in step.kernels]
        cost = inner.cost and not self.loop.stops and (launches * self.loop.steps, nbytes * self.loop.steps)
        carried = sum(self.types[self.loop.states[number].output].nbytes for number in self.body.own)
        return BoundStep(self.run, source, kernels, inner.extra_bytes + carried, cost or None)

    def run(self, slots: list[Any], dynamic: list[Any]) -> Sequence[Verdict]:
        loop, stacks, body = self.loop, self.stacks, self.body
        given, initials, fixed = ([stacks.of(x(slots, dynamic)) for x in some] for some in self._fetches)
        pieces = iter(given)
        sequences = [Rows(stacks, [*itertools.islice(pieces, n)]) for n in loop.pieces or [1] * len(given)]
        run = LoopRun(body, [Rows(stacks, [rows]).read(0) for rows in fixed], dynamic)
        histories = [self._history(rows, number) for rows, number in zip(initials, body.states)]
        results = dict(zip(self.kept, self._stacked(run, sequences, histories)))
        for number, history in zip(body.states, histories):
            if number in self.lasts:
                is_ours = number in body.fresh and not loop.stops
                results[len(self.types) + number] = history[0] if is_ours else stacks.joined(history)
        for place, data in results.items():
            slots[self.slots[place]] = data  # type: ignore[index]
        return run.verdicts

    def _history(self, rows: Any, number: int) -> deque[Any]:
        if number in self.body.own and self.body.bound.plan.overwritten:
            return deque([self.stacks.joined(rows)], 1)
        return deque(map(Rows(self.stacks, [rows]).read, range(len(rows))), len(rows))

    def new_rows(self, count: int, outputs: Sequence[int]) -> list[Rows]:
        return [Rows(self.stacks, [self.stacks.empty(count, self.types[output])]) for output in outputs]

    def run_steps(
        self,
        run: LoopRun,
        places: range,
        sequences: Sequence[Rows],
        kept: Sequence[Rows],
        histories: Histories,
        skipped: int = 0,
    ) -> None:
        """`kept` has no rows for the first `skipped` steps of the sequences."""
        for place in places:
            targets = [rows.target(place) for rows in kept]
            made = run.step([rows.read(skipped + place) for rows in sequences], targets, histories)
            for rows, target, buffer in zip(kept, targets, made):
                if buffer is not target:
                    rows.write(place, buffer)

    def _stacked(self, run: LoopRun, sequences: Sequence[Rows], histories: Histories) -> list[Any]:
        loop, kept = self.loop, self.new_rows(self.loop.steps, self.kept)
        places = range(loop.steps)[:: -1 if loop.backwards else 1]
        stretch = self._stretch()
        # A thread's first step compiles kernels and sets up cuBLAS, which cannot be done in a recording.
        first = int(not hasattr(self._by_thread, "has_run"))
        start = first + (loop.steps - first) % stretch if stretch else loop.steps
        self.run_steps(run, places[:start], sequences, kept, histories)
        self._by_thread.has_run = True
        if stretch:
            replay = Replay(self, run, stretch, histories)
            for step in range(start, loop.steps, stretch):
                lowest = min(places[step], places[step + stretch - 1])
                replay(sequences, lowest)
                self.stacks.copy(x for rows, made in zip(kept, replay.made) for x in rows.spans(lowest, made))
            histories[:] = replay.histories()
            run.suspect(replay.recording.verdicts())
        return [self.stacks.dense(rows.pieces[0]) for rows in kept]

    def row_bytes(self) -> int:
        types = (*self.loop.body.inputs[: self.loop.sequences], *(self.types[x] for x in self.body.kept))
        return max(sum(type.nbytes for type in types), 1)

    def is_worth_replaying(self) -> bool:
        """Whether the steps can be a CUDA graph, and are so small that launching them sets the pace."""
        inner = self.body.bound
        launches, nbytes = inner.cost or (0, 1)
        fits = nbytes <= launches * BYTES_A_LAUNCH and inner.extra_bytes <= _MOST_TEMPORARIES
        return fits and self.stacks.can_record()

    def _stretch(self) -> int:
        """How many steps to record for replay, or 0 to launch each from the host."""
        steps, row_bytes = self.loop.steps, self.row_bytes()
        if steps < _FEWEST_LONG_STEPS or not self.is_worth_replaying():
            return 0
        room = min(max(_FEW_BYTES // row_bytes, steps // _STEPS_TO_A_COPY), _MOST_BYTES // row_bytes)
        longest = min(math.isqrt(steps), _LONGEST_STRETCH, room)
        if (self.body.bound.cost or (0,))[0] >= _MANY_LAUNCHES:
            return int(row_bytes <= _MOST_BYTES)
        if steps < _FEWEST_STEPS_TO_REPLAY or longest < _SHORTEST_STRETCH:
            return 0
        # Steps that are left over run from the host, like those that are recorded.
        return min(range(longest // 2, longest + 1), key=lambda n: n + steps % n + steps // n)


class Replay:
    """A stretch of steps as a recording. Its addresses are fixed, so its rows are copied in and out."""

    def __init__(self, bound: BoundLoop, run: LoopRun, stretch: int, histories: Histories) -> None:
        loop, stacks = bound.loop, bound.stacks
        self._stacks, self.made = stacks, bound.new_rows(stretch, bound.body.kept)
        self._taken = [Rows(stacks, [stacks.empty(stretch, x)]) for x in loop.body.inputs[: loop.sequences]]
        self._carried = [[stacks.joined([buffer]) for buffer in history] for history in histories]

        def run_stretch() -> None:
            own = self.histories()
            bound.run_steps(run, range(stretch)[:: -1 if loop.backwards else 1], self._taken, self.made, own)
            _move(stacks, [pair for old, new in zip(self._carried, own) for pair in zip(old, new)])

        self.recording = stacks.recorded(run_stretch)

    def histories(self) -> Histories:
        return [deque(buffers, len(buffers)) for buffers in self._carried]

    def __call__(self, sequences: Sequence[Rows], start: int) -> None:
        self._stacks.copy(
            x[::-1] for rows, own in zip(sequences, self._taken) for x in rows.spans(start, own)
        )
        self.recording.replay()


def _move(stacks: Stacks, pairs: Sequence[tuple[Any, Any]]) -> None:
    """Fill each first buffer from its second, all at once: a state may have ended in another's buffer."""
    pairs = [(old, new) for old, new in pairs if stacks.address(old) != stacks.address(new)]
    targets = {stacks.address(old) for old, _ in pairs}
    sources = [stacks.joined([new]) if stacks.address(new) in targets else new for _, new in pairs]
    for (old, _), new in zip(pairs, sources):
        stacks.fill(old, new)
