"""Run a plan, and give its results to their nodes.

An interrupt can come between any two lines. So a buffer that a plan overwrites counts as lost from the
start, and gets a value back only when that is known to be right.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from frontend._backends import modes
from frontend._backends.backend import BoundPlan, Progress, Replayer, hand_back, is_unwritten
from frontend._backends.devices import backend_of
from frontend._compiler.plan import Plan
from frontend._core.buffers import Fault, still_possible, store
from frontend._core.counts import counts
from frontend._core.location import decode
from frontend._core.node import Node
from frontend._runtime.capture import Locator, position_of
from frontend._runtime.spoiling import discard_spoilt

_RUNS_BEFORE_REPLAY = 16  # a capture costs as much as several runs

# Possible faults, with the bit that marks the values which depend on each.
Suspects = list[tuple[int, tuple[Fault, ...]]]


def run_plan(
    bound: BoundPlan, replayer: Replayer | None, values: list[Any], slots: list[Any], dynamic: list[Any],
    progress: Progress,
) -> None:  # fmt: skip
    """Step by step, or else through the `replayer`, which takes `values` for the plan's 0-d inputs."""
    for gpu in bound.gpus:
        gpu.follow_stream(slots)
    if modes.are_on():
        modes.without(run_plan, bound, replayer, values, slots, dynamic, progress)
    elif replayer is None:
        (_run_quietly if bound.on_host else _run)(bound, slots, dynamic, progress)
    else:
        replayer(values, slots, dynamic, progress)


def _run(bound: BoundPlan, slots: list[Any], dynamic: list[Any], progress: Progress) -> None:
    if bound.unready:
        bound.get_ready()
    for step, run in bound.runs:
        if step.overwrites:
            for new, old in step.overwrites.items():
                slots[new], slots[old] = slots[old], None
        try:
            verdicts = run(slots, dynamic)
        except Exception as error:
            if is_unwritten(error):
                hand_back(step, slots)
            raise
        if verdicts:
            progress.reports.append((step, verdicts))
        progress.finished += 1
        for slot in step.frees:
            slots[slot] = None
    counts.copies += bound.plan.copies


# Kernels do not warn of overflow or NaN, and a late warning would name the wrong line.
_run_quietly = np.errstate(all="ignore")(_run)


def replayer_for(bound: BoundPlan, numbers: Sequence[int], pools_results: bool) -> Replayer | None:
    backend = backend_of(bound.plan.steps[0].device)
    return backend.replayer(bound, numbers, functools.partial(_run, bound), pools_results)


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

    progress, repeats = Progress(), bound.repeats
    try:
        for instruction in plan.overwritten:
            nodes[instruction].buffer.give_up()
        run_plan(bound, repeats.replayer, [], slots, dynamic, progress)
        if progress.reports:
            suspects += reported(plan, progress, functools.partial(position_of, nodes))
        for instruction, slot in plan.outputs.items():
            store(nodes[instruction], slots[slot], faults_of(plan, slot, suspects) if suspects else ())
    except BaseException as error:
        name_the_step(error, plan, progress, functools.partial(position_of, nodes))
        discard_spoilt(error, slots, [nodes[instruction].buffer for instruction in plan.inputs])
        _salvage(plan, nodes, slots, suspects, progress)
        raise
    for instruction in plan.passed_over:
        nodes[instruction].passed_over = True
    repeats.count += 1
    if repeats.count == _RUNS_BEFORE_REPLAY and plan.steps:
        repeats.replayer = replayer_for(bound, (), pools_results=False)


def _salvage(
    plan: Plan, nodes: Sequence[Node], slots: list[Any], suspects: Suspects, progress: Progress
) -> None:
    """Keep all that is complete, so that a retry needs no input that has been overwritten."""
    suspects += reported(plan, progress, functools.partial(position_of, nodes))
    for instruction, slot in plan.overwritten.items():
        if slots[slot] is not None:
            store(nodes[instruction], slots[slot], nodes[instruction].buffer.faults)
    complete = plan.completed_by(progress.finished)
    for instruction, slot in plan.homes.items():
        if slot in complete and slots[slot] is not None:
            store(nodes[instruction], slots[slot], faults_of(plan, slot, suspects))
    slots.clear()  # or the traceback keeps the memory


def name_the_step(error: BaseException, plan: Plan, progress: Progress, position: Locator) -> None:
    if progress.finished < len(plan.steps):
        step = plan.steps[progress.finished]
        error.add_note(f"while running {step.name}, recorded at {decode(position(step.origin))}")


def reported(plan: Plan, progress: Progress, position: Locator) -> Suspects:
    return [
        (plan.source_bits[slot], tuple(Fault(verdict, position(step.origin)) for verdict in verdicts))
        for step, verdicts in progress.reports
        for slot in step.completes
    ]


def faults_of(plan: Plan, slot: int, suspects: Suspects) -> tuple[Fault, ...]:
    return still_possible(fault for bit, some in suspects if bit & plan.sources[slot] for fault in some)
