"""Run a plan: take its inputs from their nodes, run its steps, and store its results.

A buffer that the plan overwrites counts as lost from the start, and gets a value back only when that is known
to be right. Signals are put off in between, except where the plan can stop with nothing lost.
"""

from collections.abc import Callable, Sequence
from typing import Any

import cython
import numpy as np

from frontend._core.buffers import Fault, Verdict, still_possible
from frontend._core.counts import counts
from frontend._core.interrupts import LATER, signals
from frontend._core.location import Position
from frontend._core.modes import without

if not cython.compiled:
    from frontend._core.evaluation import silently
    from frontend._core.interrupts import deliver, hold, release
    from frontend._core.modes import are_on
    from frontend._core.node import Node, store

_counts, _signals, _LATER = counts, signals, LATER
Pairs = tuple[tuple[int, int], ...]


class ExecutableStep:
    __slots__ = ("can_stop_before", "completes", "frees", "moves", "origin", "run", "signal_mode")
    run: Callable[[list[Any], list[Any]], Sequence[Verdict] | None]  # on the slots and the dynamic values
    moves: Pairs  # the new slot and the old one, of each buffer that it overwrites
    completes: tuple[int, ...]  # slots that hold their values after it
    frees: tuple[int, ...]
    origin: int  # the value that it is named for
    can_stop_before: bool  # stopping before it loses no value
    signal_mode: int  # while it runs


class Run:
    """One run of a plan, and how far it has come."""

    __slots__ = ("context", "dynamic", "finished", "nodes", "reports", "slots", "suspects")

    def __init__(self, nodes: Sequence[Node], slots: list[Any], dynamic: list[Any], context: Any) -> None:
        self.nodes = nodes
        self.slots = slots
        self.dynamic = dynamic
        self.context = context  # the caller's, for when the plan stops
        self.finished = 0  # steps
        self.reports: list[tuple[ExecutableStep, Sequence[Verdict]]] = []  # launches that may meet bad input
        self.suspects: list[tuple[int, tuple[Fault, ...]]] = []  # possible faults, by the bit of their source


class Executable:
    """What each run of a plan needs. A subclass fills in the fields, and implements the rare paths.

    A place is an index into a run's nodes.
    """

    __slots__ = (
        "copies", "extra_bytes", "given_up", "holds_signals", "inputs", "is_blocked", "is_warm", "on_host",
        "outputs", "passed_over", "renewed", "replayer", "scalar_slots", "slot_count", "source_bits",
        "sources", "steps", "stream_followers", "uses_torch",
    )  # fmt: skip
    steps: tuple[ExecutableStep, ...]
    slot_count: int
    inputs: Pairs  # place and slot
    outputs: Pairs
    given_up: tuple[int, ...]  # the places of inputs that are overwritten
    renewed: Pairs  # overwritten inputs that keep their nodes, with the slots of their new values
    passed_over: tuple[int, ...]  # the places of values that are computed, but left pending
    scalar_slots: tuple[int, ...]  # 0-d inputs that the host fills
    sources: list[int]  # by slot: a bit for each input, check and plugin that its value depends on
    source_bits: dict[int, int]  # slot: its bit
    extra_bytes: int
    copies: int
    stream_followers: tuple[Callable[[list[Any]], None], ...]  # one for each GPU whose memory it touches
    on_host: bool  # some step is NumPy's
    uses_torch: bool
    holds_signals: bool  # it overwrites an input, or has an effect
    is_warm: bool
    is_blocked: bool  # only pending readers keep it from overwriting a buffer
    replayer: Any  # None, or a backend's `Replayer`

    def warm_up(self) -> None:
        """Called before each run until it sets `is_warm`."""
        raise NotImplementedError

    def upload(self, slot: int, scalar: Any) -> Any:
        raise NotImplementedError

    def position(self, run: Run, value: int) -> Position | None:
        raise NotImplementedError

    def stopped(self, run: Run, error: BaseException) -> None:
        """Called when a run raises, to restore the inputs and keep the results that are complete."""
        raise NotImplementedError


def execute(
    plan: Executable,
    nodes: Sequence[Node],
    dynamic: list[Any],
    scalars: Sequence[Any] = (),
    context: Any = None,
) -> None:
    """`scalars` are NumPy scalars, one for each of the plan's `scalar_slots`."""
    if plan.uses_torch and are_on():
        without(execute, plan, nodes, dynamic, scalars, context)
        return
    slots: list[Any] = [None] * plan.slot_count
    run = Run(nodes, slots, dynamic, context)
    for place, slot in plan.inputs:
        node = nodes[place]
        buffer = node.buffer
        buffer.require_intact()
        slots[slot] = buffer.on_device()
        if buffer.faults:
            run.suspects.append((plan.source_bits[slot], buffer.faults))
    if _counts.live_bytes + plan.extra_bytes > _counts.peak_bytes:
        _counts.peak_bytes = _counts.live_bytes + plan.extra_bytes

    held = False
    try:
        # Compiling and capturing may take long, so they come before signals are put off.
        for follow_stream in plan.stream_followers:
            follow_stream(slots)
        if not plan.is_warm:
            plan.warm_up()
        replayer = plan.replayer
        graph = None if replayer is None else replayer.graph_for(slots, dynamic)
        if graph is None and scalars:
            for place, slot in enumerate(plan.scalar_slots):
                slots[slot] = plan.upload(slot, scalars[place])

        if plan.holds_signals:
            held = hold()
            for place in plan.given_up:
                node = nodes[place]
                node.buffer.give_up()
            for place, _ in plan.renewed:
                nodes[place].buffer.data = None
        if graph is not None:
            graph.replay(run, scalars)
        elif plan.on_host:
            _run_quietly(plan, run, held)
        else:
            run_steps(plan, run, held)
            if replayer is not None:
                replayer.has_run(run)
        _store_results(plan, run)
    except BaseException as error:
        if held:
            _signals.mode = _LATER
        plan.stopped(run, error)
        raise
    finally:
        if held:
            release()


def run_steps(plan: Executable, run: Run, held: bool) -> None:
    """`held` says that this run has put signals off."""
    slots, dynamic = run.slots, run.dynamic
    for step in plan.steps:
        if held:
            _signals.mode = step.signal_mode
            if _signals.noted and step.can_stop_before:
                deliver()
        for new, old in step.moves:
            slots[new] = slots[old]
            slots[old] = None
        verdicts = step.run(slots, dynamic)
        if held:
            _signals.mode = _LATER
        if verdicts:
            run.reports.append((step, verdicts))
        run.finished += 1
        for slot in step.frees:
            slots[slot] = None
    _counts.copies += plan.copies


def _run_quietly(plan: Executable, run: Run, held: bool) -> None:
    """Kernels do not warn of overflow or NaN, and a late warning would name the wrong line."""
    if plan.uses_torch:  # a plugin must see its caller's context
        with np.errstate(all="ignore"):
            run_steps(plan, run, held)
    else:
        silently(run_steps, (plan, run, held))


def _store_results(plan: Executable, run: Run) -> None:
    nodes, slots = run.nodes, run.slots
    if run.reports:
        suspect_reports(plan, run)
    for place, slot in plan.outputs:
        store(nodes[place], slots[slot], faults_of(plan, run, slot) if run.suspects else ())
    for place, slot in plan.renewed:
        buffer = nodes[place].buffer
        buffer.faults = faults_of(plan, run, slot) if run.suspects else ()
        buffer.data = slots[slot]
    for place in plan.passed_over:
        node = nodes[place]
        node.passed_over = node.passed_over or node.walk


def suspect_reports(plan: Executable, run: Run) -> None:
    for step, verdicts in run.reports:
        position = plan.position(run, step.origin)
        faults = tuple([Fault(verdict, position) for verdict in verdicts])
        for slot in step.completes:
            run.suspects.append((plan.source_bits[slot], faults))


def faults_of(plan: Executable, run: Run, slot: int) -> tuple[Fault, ...]:
    sources = plan.sources[slot]
    found: list[Fault] = []
    for bit, faults in run.suspects:
        if bit & sources:
            found += faults
    return still_possible(found)
