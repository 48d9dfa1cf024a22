"""A plan bound to its backends, as the executor takes it, with its recovery from a failed run."""

import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from frontend._backends.backend import Backend, BoundStep, Replayer, hand_back, is_unwritten
from frontend._backends.devices import backend_of
from frontend._compiler.plan import Invocation, Plan, Step
from frontend._compiler.sizes import hint
from frontend._compiler.traffic import bytes_moved
from frontend._core import interrupts
from frontend._core.buffers import Buffer, Fault
from frontend._core.executor import Executable, ExecutableStep, Run, faults_of, suspect_reports
from frontend._core.location import Position, decode
from frontend._core.node import store
from frontend._runtime.capture import position_of
from frontend._runtime.spoiling import discard_spoilt

_RUNS_BEFORE_REPLAY = 16  # a capture costs as much as several runs

Values = dict[int, tuple[Any, tuple[Fault, ...]]]  # by slot: its data and its faults


class BoundPlan(Executable):
    """The plan of a flush. A run's nodes are those of the program's values, in order."""

    def __init__(self, plan: Plan, bound_steps: Sequence[BoundStep]) -> None:
        self.plan, self.bound_steps = plan, bound_steps
        self.slot_count, self.copies = len(plan.types), plan.copies
        self.extra_bytes = hint(plan.extra_bytes) + max([0, *[step.extra_bytes for step in bound_steps]])
        self.inputs, self.outputs = tuple(plan.inputs.items()), tuple(plan.outputs.items())
        self.given_up, self.passed_over = tuple(plan.overwritten), tuple(plan.passed_over)
        self.is_blocked = bool(plan.blocked)
        self.renewed = self.scalar_slots = ()
        self.sources, self.source_bits = plan.sources, plan.source_bits

        devices, ops = {type.device for type in plan.types}, [op for x in plan.steps if (op := _op_of(x))]
        self.stream_followers = tuple(backend_of(x).follow_stream for x in devices if x.startswith("cuda"))
        self.on_host = any(step.device == "cpu" for step in plan.steps)
        self.uses_torch = devices != {"cpu"} or any(op.foreign or op.body for op in ops)
        self.holds_signals = bool(plan.overwritten) or any(op.effect for op in ops)
        self.steps = tuple(map(_executable_step, plan.steps, bound_steps, _stopping_points(plan)))

        self.is_warm, self.replayer, self._runs = False, None, 0
        self.unready: dict[Backend, list[Any]] = {}  # kernels that may need compiling
        for step, bound in zip(plan.steps, bound_steps):
            if bound.kernels:
                self.unready.setdefault(backend_of(step.device), []).extend(bound.kernels)

    def with_steps(self, bound_steps: Sequence[BoundStep]) -> Self:
        """A copy that runs these in place of its own steps, and never as a graph."""
        other = type(self).__new__(type(self))
        vars(other).update(vars(self))
        BoundPlan.__init__(other, self.plan, bound_steps)
        for name in ("inputs", "outputs", "given_up", "renewed", "passed_over", "scalar_slots"):
            setattr(other, name, getattr(self, name))
        other.is_warm = True
        return other

    @functools.cached_property
    def cost(self) -> tuple[int, int] | None:
        """The number of launches, and the bytes that they move. None unless all steps only queue work."""
        costs = []
        for step, bound in zip(self.plan.steps, self.bound_steps):
            if not (bound.cost or _only_queues(step)):
                return None
            costs.append(bound.cost or (1, bytes_moved(step, self.plan.types)))
        return sum(launches for launches, _ in costs), sum(nbytes for _, nbytes in costs)

    def plan_at(self, dynamic: list[Any]) -> Plan:
        """The plan with the sizes of one run in place of symbols."""
        return self.plan

    def get_ready(self) -> None:
        for backend, kernels in self.unready.items():
            backend.make_ready(kernels)
        self.unready.clear()

    def warm_up(self) -> None:
        self.get_ready()
        self._runs += 1
        if self._runs > _RUNS_BEFORE_REPLAY:
            self.replayer, self.is_warm = self.new_replayer(pools_results=False), True

    def new_replayer(self, pools_results: bool) -> Replayer | None:
        steps = self.plan.steps
        return backend_of(steps[0].device).replayer(self, self.plan, pools_results) if steps else None

    def upload(self, slot: int, scalar: Any) -> Any:
        return backend_of(self.plan.types[slot].device).upload(np.asarray(scalar))

    def position(self, run: Run, value: int) -> Position | None:
        return position_of(run.nodes, value)

    def stopped(self, run: Run, error: BaseException) -> None:
        plan, slots = self.plan, run.slots
        if run.finished < len(plan.steps):
            step = plan.steps[run.finished]
            error.add_note(
                f"while running {step.name}, recorded at {decode(self.position(run, step.origin))}"
            )
            if is_unwritten(error):
                hand_back(step, slots)
        discard_spoilt(error, slots, self._buffers_read(run))
        suspect_reports(self, run)
        complete = {
            slot: (slots[slot], faults_of(self, run, slot))
            for slot in plan.completed_by(run.finished)
            if slots[slot] is not None
        }
        self._salvage(run, complete)
        slots.clear()  # or the traceback keeps the memory

    def _buffers_read(self, run: Run) -> list[Buffer]:
        return [run.nodes[place].buffer for place, _ in self.inputs]

    def _salvage(self, run: Run, complete: Values) -> None:
        """Keep all that is complete, so that a retry needs no input that has been overwritten."""
        for value, slot in self.plan.overwritten.items():
            node = run.nodes[value]
            if run.slots[slot] is not None:
                store(node, run.slots[slot], node.buffer.faults)
        for value, slot in self.plan.homes.items():
            if slot in complete:
                store(run.nodes[value], *complete[slot])


def _executable_step(step: Step, bound: BoundStep, can_stop_before: bool) -> ExecutableStep:
    made, op = ExecutableStep(), _op_of(step)
    made.run, made.origin, made.can_stop_before = bound.run, step.origin, can_stop_before
    made.moves = tuple(step.overwrites.items())
    made.completes, made.frees = tuple(step.completes), tuple(step.frees)
    if can_stop_before and not step.overwrites and not (op and op.effect):
        made.signal_mode = interrupts.AT_ONCE
    else:
        may_hang = op is not None and (op.body is not None or not op.is_ours)
        made.signal_mode = interrupts.IF_REPEATED if may_hang else interrupts.LATER
    return made


def _op_of(step: Step) -> Any:
    return step.work.op if isinstance(step.work, Invocation) else None


def _only_queues(step: Step) -> bool:
    op = _op_of(step)
    return op is None or op.replayable or (step.device == "cpu" and op.body is None)


def _stopping_points(plan: Plan) -> list[bool]:
    """For each step, whether the plan can stop before it and lose nothing.

    Once an input is overwritten, the work cannot start over. So it can stop only where each value that is
    still needed is complete, and has a node to keep it. A value that a rewrite has made has no node.
    """
    if not plan.overwritten:
        return [True] * len(plan.steps)
    last_use = {
        slot: place
        for place, step in enumerate(plan.steps)
        for slot in (*step.reads(), *step.completes, *step.overwrites.values())
    }
    inputs, homes = set(plan.overwritten.values()), set(plan.homes.values())
    points, unkept, has_overwritten = [], set[int](), False
    for place, step in enumerate(plan.steps):
        points.append(not (has_overwritten and (unkept or plan.is_piecewise)))
        has_overwritten = has_overwritten or not inputs.isdisjoint(step.overwrites.values())
        unkept = {slot for slot in (*unkept, *step.produces) if last_use.get(slot, 0) > place}
        unkept -= homes.intersection(step.completes)
    return points
