"""Run a plan, and give its results to their nodes."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from frontend.backends.backend import BoundPlan, counts
from frontend.compiler.plan import Plan
from frontend.graph.location import decode
from frontend.runtime.buffers import Buffer, Fault, still_possible
from frontend.runtime.capture import Captured

# Possible faults, with the bit that marks the values which depend on each.
_Suspects = list[tuple[int, tuple[Fault, ...]]]


def execute(bound: BoundPlan, captured: Captured) -> None:
    plan, nodes, dynamic = bound.plan, captured.nodes, captured.dynamic
    slots: list[Any] = [None] * len(plan.types)
    suspects: _Suspects = []
    for instruction, slot in plan.inputs.items():
        buffer = nodes[instruction].buffer
        slots[slot] = buffer.data
        if buffer.faults:
            suspects.append((plan.source_bits[slot], buffer.faults))
    counts.peak_bytes = max(counts.peak_bytes, counts.live_bytes + plan.extra_bytes)

    finished = 0
    try:
        # Kernels do not warn of overflow or NaN, and a late warning would name the wrong line.
        with np.errstate(all="ignore") if bound.on_host else contextlib.nullcontext():
            for step, (run, _) in zip(plan.steps, bound.steps):
                for new, old in step.overwrites.items():
                    slots[new], slots[old] = slots[old], None
                verdicts = run(slots, dynamic)
                if verdicts:
                    faults = tuple(Fault(verdict, captured.position(step.origin)) for verdict in verdicts)
                    suspects += [(plan.source_bits[slot], faults) for slot in step.completes]
                counts.copies += step.is_copy
                finished += 1
                for slot in step.frees:
                    slots[slot] = None
    except BaseException as error:
        if finished < len(plan.steps):
            step = plan.steps[finished]
            error.add_note(f"while running {step.name}, recorded at {decode(captured.position(step.origin))}")
        # Keep all that is complete, so that a retry needs no input that has been overwritten.
        complete = {
            slot for step in plan.steps[:finished] for slot in step.completes if slots[slot] is not None
        }
        _commit(
            plan, captured, slots, suspects, {i: slot for i, slot in plan.homes.items() if slot in complete}
        )
        raise
    _commit(plan, captured, slots, suspects, plan.outputs)
    for instruction in plan.passed_over:
        nodes[instruction].passed_over = True


def _commit(
    plan: Plan, captured: Captured, slots: list[Any], suspects: _Suspects, results: Mapping[int, int]
) -> None:
    nodes = captured.nodes
    for instruction, slot in plan.inputs.items():
        if slots[slot] is None:
            nodes[instruction].buffer.give_up()
    for instruction, slot in results.items():
        faults: tuple[Fault, ...] = ()
        if suspects:
            faults = still_possible(
                fault for bit, some in suspects if bit & plan.sources[slot] for fault in some
            )
        node = nodes[instruction]
        node.store(Buffer(slots[slot], node.type.nbytes, faults))
