"""Run a loop that ends on a condition.

Asking a device after each small step would take longer than the step. So the host runs some steps ahead, with
their states stacked, and then finds the step at which the loop ended. It drops later steps, and their faults.
"""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from frontend._core.types import Type
from frontend._ir.control.loop import stack_type
from frontend._runtime.loop_body import Histories, LoopBody, LoopRun, Planner, live_states
from frontend._runtime.loop_rows import Rows
from frontend._runtime.loops import BYTES_A_LAUNCH, BoundLoop, Replay

_FEWEST_AHEAD, _MOST_AHEAD = 4, 64
_MOST_BYTES_AHEAD = 2**23
_MOST_LAUNCHES_AHEAD = 2**10


class StoppingLoop(BoundLoop):
    def _planned(self, captured: Sequence[Any], planner: Planner) -> LoopBody:
        loop = self.loop
        states = live_states(loop, self.kept, [*self.lasts, len(loop.states) - 1])
        stacked = [*dict.fromkeys([*self.kept, *(loop.states[number].output for number in states)])]
        nbytes = sum(self.types[output].nbytes for output in stacked)
        self._ahead = min(_MOST_AHEAD, _MOST_BYTES_AHEAD // max(nbytes, 1))
        if self.types[0].device != "cpu" and self._ahead >= _FEWEST_AHEAD:
            body = LoopBody(loop, captured, stacked, states, planner)
            launches, traffic = body.bound.cost or (1, np.inf)
            self._ahead = min(self._ahead, _MOST_LAUNCHES_AHEAD // max(launches, 1))
            if traffic <= launches * BYTES_A_LAUNCH and self._ahead >= _FEWEST_AHEAD:
                return body
        self._ahead = 0
        return LoopBody(loop, captured, self.kept, states, planner)

    def _goes_on(self, flags: Any, count: int) -> np.ndarray:
        """For each of `count` steps, whether another follows it."""
        type: Type = stack_type(self.types[self.loop.states[-1].output], count)
        return np.asarray(self.backend.download(flags, type).reshape(count, -1).any(1))

    def _stacked(self, run: LoopRun, sequences: Sequence[Rows], histories: Histories) -> list[Any]:
        collected: list[list[Any]] = [[] for _ in self.kept]
        if self._goes_on(histories[-1][-1], 1)[0]:
            (self._run_ahead if self._ahead else self._run_in_step)(run, sequences, histories, collected)
        return [self.stacks.joined(rows) for rows in collected]

    def _run_in_step(
        self, run: LoopRun, sequences: Sequence[Rows], histories: Histories, collected: list[list[Any]]
    ) -> None:
        for place in range(self.loop.steps):
            for rows, buffer in zip(collected, run.step([x.read(place) for x in sequences], (), histories)):
                rows.append(buffer)
            # After a fault, the condition may never fail.
            if not self._goes_on(histories[-1][-1], 1)[0] or run.has_failed():
                break

    def _run_ahead(
        self, run: LoopRun, sequences: Sequence[Rows], histories: Histories, collected: list[list[Any]]
    ) -> None:
        done, replay, has_ended, may_replay = 0, None, False, self.is_worth_replaying()
        while not has_ended and (left := self.loop.steps - done):
            count = min(max(_FEWEST_AHEAD, done // 2), self._ahead, left)
            if may_replay and done >= self._ahead and left >= self._ahead:
                replay = replay or Replay(self, run, self._ahead, histories)
                replay(sequences, done)
                count, made = self._ahead, replay.made
                taken, has_ended = self._taken(made, count)
                if replay.recording.has_faults():  # only steps from the host can show whose they are
                    may_replay = False
                    continue
                made = self._copied(made, taken)
            else:
                made, taken, has_ended = self._from_the_host(run, sequences, histories, done, count)
            for rows, stack in zip(collected, made):
                rows.extend(stack.pieces[0][:taken])
            for number, history in zip(self.body.states, histories):
                stack = made[self.body.kept.index(self.loop.states[number].output)]
                history.extend(map(stack.read, range(max(taken - len(history), 0), taken)))
            done += taken

    def _from_the_host(
        self, run: LoopRun, sequences: Sequence[Rows], histories: Histories, done: int, count: int
    ) -> tuple[list[Rows], int, bool]:
        """The stacks of `count` more steps, and what `_taken` says of them."""
        made, verdicts = self.new_rows(count, self.body.kept), []
        own, earlier = [deque(history, len(history)) for history in histories], run.verdicts
        for place in range(count):
            run.verdicts = []
            self.run_steps(run, range(place, place + 1), sequences, made, own, done)
            verdicts.append(run.verdicts)
        taken, has_ended = self._taken(made, count)
        run.verdicts = earlier
        run.suspect([verdict for of_step in verdicts[:taken] for verdict in of_step])
        return made, taken, has_ended or run.has_failed()

    def _taken(self, made: Sequence[Rows], count: int) -> tuple[int, bool]:
        """How many of these steps belong to the loop, and whether it ends with them."""
        flags = made[self.body.kept.index(self.loop.states[-1].output)].pieces[0]
        goes_on = self._goes_on(self.stacks.dense(flags), count)
        return (count, False) if goes_on.all() else (int(goes_on.argmin()) + 1, True)

    def _copied(self, made: Sequence[Rows], count: int) -> list[Rows]:
        """The first `count` rows of a replay's stacks, which the next replay would overwrite."""
        copies = self.new_rows(count, self.body.kept)
        self.stacks.copy(pair[::-1] for rows, copy in zip(made, copies) for pair in rows.spans(0, copy))
        return copies
