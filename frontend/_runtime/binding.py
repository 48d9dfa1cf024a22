"""Give each step of a plan to its backend."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from frontend._backends.backend import BoundStep, mark_unwritten
from frontend._backends.devices import backend_of
from frontend._compiler.plan import Invocation, Plan, Step, Strided
from frontend._compiler.sizes import Size, resolved, sizes_in, slot_of
from frontend._core.counts import counts
from frontend._core.types import Type
from frontend._ir.control.loop import LOOP
from frontend._ir.control.switch import SWITCH
from frontend._ir.structure import TRANSFER
from frontend._runtime.loop_body import Planner
from frontend._runtime.loops import BoundLoop
from frontend._runtime.stopping_loops import StoppingLoop
from frontend._runtime.switches import bind_switch

LATE = "late"  # in place of a step's code: it is bound at each run, when its sizes are known


def code_for(step: Step, types: Sequence[Type], has_symbols: bool) -> Any:
    """The step's generated code, or LATE. Only generated kernels other than scans take symbolic sizes."""
    takes_sizes = step.device != "cpu" and step.nests() and not step.nests()[0].scan
    if has_symbols and not takes_sizes and [*map(slot_of, _sizes_of(step, types))]:
        return LATE
    return backend_of(step.device).generate(step, types)


def _sizes_of(step: Step, types: Sequence[Type]) -> Iterator[Size]:
    yield from sizes_in((step.work, *[types[slot] for slot in step.reads() | step.writes()]))


def bind_steps(plan: Plan, codes: Sequence[Any], planner: Planner) -> list[BoundStep]:
    return [
        _bind_late(step, plan.types, planner) if code == LATE else _bind(step, plan.types, code, planner)
        for step, code in zip(plan.steps, codes)
    ]


def _bind(step: Step, types: Any, code: Any, planner: Planner) -> BoundStep:
    if isinstance(step.work, Invocation) and step.work.op is TRANSFER:
        return _bind_transfer(step.work)
    if isinstance(step.work, Invocation) and step.work.op is LOOP:
        return (StoppingLoop if step.work.params.stops else BoundLoop)(step.work, planner).as_step()
    if isinstance(step.work, Invocation) and step.work.op is SWITCH:
        return bind_switch(step.work, planner)
    return backend_of(step.device).bind(step, types, code)


def _bind_late(step: Step, types: Sequence[Type], planner: Planner) -> BoundStep:
    backend, used = backend_of(step.device), step.reads() | step.writes()

    def run(slots: list[Any], dynamic: list[Any]) -> Any:
        now: Any = {slot: resolved(types[slot], dynamic) for slot in used}
        known = dataclasses.replace(step, work=resolved(step.work, dynamic))
        try:
            bound = _bind(known, now, backend.generate(known, now), planner)
            backend.make_ready(bound.kernels)
        except Exception as error:
            mark_unwritten(error)
            raise
        return bound.run(slots, dynamic)

    return BoundStep(run)


def _bind_transfer(call: Invocation) -> BoundStep:
    (operand,), ((slot, type),) = call.operands, call.results
    assert isinstance(operand, Strided)
    source, target = backend_of(operand.type.device), backend_of(type.device)

    def run(slots: Any, dynamic: list[Any]) -> None:
        counts.copies += 1
        slots[slot] = target.upload(source.download(slots[operand.slot], type))

    return BoundStep(run)
