"""Run the program that a switch picks, as a loop of one step. Each is planned when it is first needed."""

from collections.abc import Sequence
from typing import Any

from _tritonops.caches import remember
from frontend._backends.backend import BoundStep, value_of
from frontend._backends.devices import backend_of
from frontend._compiler.plan import Invocation, Number
from frontend._core.buffers import Verdict
from frontend._core.counts import counts
from frontend._ir.control.loop import LOOP, Loop
from frontend._runtime.loop_body import Planner
from frontend._runtime.loops import BoundLoop

_MOST_COUNTS = 16


def bind_switch(call: Invocation, planner: Planner) -> BoundStep:
    index, operands, backend = call.operands[0], call.operands[1:], backend_of(call.results[0][1].device)
    fetch = value_of(index) if isinstance(index, Number) else backend.stacks.fetcher(index)
    known: dict[int, BoundStep] = {}

    def bound(value: int) -> BoundStep:
        loop = Loop(call.params.chosen(value), 1, 0, ())
        step = BoundLoop(call._replace(op=LOOP, params=loop, operands=operands), planner).as_step()
        backend.make_ready(step.kernels)
        return remember(known, value, step, _MOST_COUNTS)

    def run(slots: list[Any], dynamic: list[Any]) -> Sequence[Verdict] | None:
        if isinstance(index, Number):
            value = int(fetch(dynamic))  # type: ignore[call-arg]
        else:
            value = int(backend.download(fetch(slots, dynamic), index.type))  # type: ignore[call-arg]
        step = known.get(value) or bound(value)
        counts.live_bytes += step.extra_bytes  # no plan could know of these
        try:
            counts.peak_bytes = max(counts.peak_bytes, counts.live_bytes)
            return step.run(slots, dynamic)
        finally:
            counts.live_bytes -= step.extra_bytes

    return BoundStep(run)
