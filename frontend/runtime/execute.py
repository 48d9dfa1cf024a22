"""Run a plan, and give its results to their nodes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from frontend.backends.backend import BoundPlan, Interrupted, Replayer, Reports, counts
from frontend.backends.devices import backend_of
from frontend.compiler.plan import Plan
from frontend.graph.location import Position, decode
from frontend.graph.node import Node
from frontend.runtime.buffers import Fault, still_possible, store
from frontend.runtime.capture import position_of

_RUNS_BEFORE_REPLAY = 16  # a capture costs as much as several runs

# Possible faults, with the bit that marks the values which depend on each.
Suspects = list[tuple[int, tuple[Fault, ...]]]


def run_steps(bound: BoundPlan, slots: list[Any], dynamic: list[Any], reports: Reports) -> None:
    (_run_quietly if bound.on_host else _run)(bound, slots, dynamic, reports)


def _run(bound: BoundPlan, slots: list[Any], dynamic: list[Any], reports: Reports) -> None:
    place = 0
    try:
        if bound.unready:
            bound.get_ready()
        for step, run in bound.runs:
            if step.overwrites:
                for new, old in step.overwrites.items():
                    slots[new], slots[old] = slots[old], None
            if verdicts := run(slots, dynamic):
                reports.append((step, verdicts))
            place += 1
            for slot in step.frees:
                slots[slot] = None
    except BaseException as error:
        raise Interrupted(place) from error
    counts.copies += bound.plan.copies


# Kernels do not warn of overflow or NaN, and a late warning would name the wrong line.
_run_quietly = np.errstate(all="ignore")(_run)


def replayer_for(bound: BoundPlan, numbers: Sequence[int], pools_results: bool) -> Replayer | None:
    backend = backend_of(bound.plan.steps[0].device)
    return backend.replayer(bound, numbers, functools.partial(run_steps, bound), pools_results)


def execute(bound: BoundPlan, nodes: Sequence[Node], dynamic: list[Any]) -> None:
    """`nodes` are by instruction."""
    plan = bound.plan
    slots: list[Any] = [None] * len(plan.types)
    suspects: Suspects = []
    for instruction, slot in plan.inputs.items():
        buffer = nodes[instruction].buffer
        slots[slot] = buffer.data
        if buffer.faults:
            suspects.append((plan.source_bits[slot], buffer.faults))
    if counts.live_bytes + plan.extra_bytes > counts.peak_bytes:
        counts.peak_bytes = counts.live_bytes + plan.extra_bytes

    results, reports, failure = plan.outputs, list[Any](), None
    try:
        if (replayer := bound.repeats.replayer) is not None:
            replayer([], slots, dynamic, reports)
        else:
            run_steps(bound, slots, dynamic, reports)
            bound.repeats.count += 1
            if bound.repeats.count == _RUNS_BEFORE_REPLAY and plan.steps:
                bound.repeats.replayer = replayer_for(bound, (), pools_results=False)
    except Interrupted as stop:
        failure = explained(stop, plan, lambda origin: position_of(nodes, origin))
        # Keep all that is complete, so that a retry needs no input that has been overwritten.
        complete = {slot for step in plan.steps[: stop.place] for slot in step.completes}
        results = {i: slot for i, slot in plan.homes.items() if slot in complete and slots[slot] is not None}
    if reports:
        suspects += reported(plan, reports, lambda origin: position_of(nodes, origin))
    for instruction, slot in plan.inputs.items():
        if slots[slot] is None:
            nodes[instruction].buffer.give_up()
    for instruction, slot in results.items():
        store(nodes[instruction], slots[slot], faults_of(plan, slot, suspects) if suspects else ())
    if failure is not None:
        try:
            raise failure
        finally:
            del failure, slots  # or a cycle through the traceback keeps the buffers
    for instruction in plan.passed_over:
        nodes[instruction].passed_over = True


def explained(stop: Interrupted, plan: Plan, position: Callable[[int], Position | None]) -> BaseException:
    error = stop.__cause__
    assert error is not None
    if stop.place < len(plan.steps):
        step = plan.steps[stop.place]
        error.add_note(f"while running {step.name}, recorded at {decode(position(step.origin))}")
    return error


def reported(plan: Plan, reports: Reports, position: Callable[[int], Position | None]) -> Suspects:
    return [
        (plan.source_bits[slot], tuple(Fault(verdict, position(step.origin)) for verdict in verdicts))
        for step, verdicts in reports
        for slot in step.completes
    ]


def faults_of(plan: Plan, slot: int, suspects: Suspects) -> tuple[Fault, ...]:
    return still_possible(fault for bit, some in suspects if bit & plan.sources[slot] for fault in some)
