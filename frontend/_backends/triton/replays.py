"""When to repeat a long plan as a CUDA graph, and when to capture it again."""

import threading
import warnings
import weakref
from typing import Any

import torch

from frontend._backends.triton.copies import MOST_ARGUMENTS
from frontend._backends.triton.graphs import PlanGraph, are_identical
from frontend._compiler.plan import Invocation, Plan
from frontend._compiler.traffic import bytes_moved
from frontend._core.executor import Executable, Run
from frontend._core.interrupts import is_interrupt

# The host's time, in launches of a generated kernel, and the bytes that a device moves in that time.
_COST_OF_A_CALL, _COST_OF_A_GRAPH = 3, 6
_BYTES_A_LAUNCH = 2**25
_MOST_BYTES = 2**28  # that a graph keeps for itself
_CALLS_BEFORE_CAPTURE = 2  # these compile the kernels, and show which inputs move
_MOST_CAPTURES = 8
_CALLS_TO_SETTLE = 64  # an address or a number that stays this long is worth a new capture when it changes
_address = torch.Tensor.data_ptr


def _host_cost(plan: Plan) -> int:
    return sum(1 if step.nests() else _COST_OF_A_CALL for step in plan.steps)


def is_worth_a_graph(plan: Plan) -> bool:
    calls = [step.work.op for step in plan.steps if isinstance(step.work, Invocation)]
    # A plugin may touch little of its operands, as a block-sparse one does.
    known = [
        step
        for step in plan.steps
        if not isinstance(step.work, Invocation) or not (step.work.op and step.work.op.foreign)
    ]
    traffic = sum(bytes_moved(step, plan.types) for step in known)
    return (
        len({step.device for step in plan.steps}) == 1
        and all(op is not None and op.replayable for op in calls)
        and _host_cost(plan) >= _COST_OF_A_GRAPH
        and traffic <= _host_cost(plan) * _BYTES_A_LAUNCH
        and plan.extra_bytes <= _MOST_BYTES
    )


class PlanReplayer:
    def __init__(self, executable: Executable, plan: Plan, device: torch.device, pools_results: bool) -> None:
        # A cycle with its owner would keep the graph until the next collection.
        self._executable = weakref.ref(executable)
        self._plan, self._device, self._pools_results = plan, device, pools_results
        self._arrays = [slot for slot in plan.inputs.values() if slot not in executable.scalar_slots]
        self._moving: set[int] = set()
        self._words = 0  # fault words: one for each launch of a run that may report a fault
        self._addresses: dict[int, int] = {}
        self._arrivals: dict[int, int] = {}  # by slot: the call at which its address was new
        self._calls = self._plain_runs = self._captures = 0
        self._this_thread = threading.local()
        self._graph: PlanGraph | None = None
        self._unfitting: list[Any] = []  # the last dynamic values that the graph was not made for
        self._misses = 0  # consecutive calls with those same values

    def graph_for(self, slots: list[Any], dynamic: list[Any]) -> PlanGraph | None:
        graph = self._graph
        if torch.cuda.is_current_stream_capturing():
            graph = None
        elif graph is None or not graph.has_addresses(slots):
            graph = self._graph = self._new_graph(slots, dynamic)
        self._calls += 1
        if graph is not None:
            if graph.fits(dynamic):
                self._misses = 0
                return graph
            self._misses = self._misses + 1 if are_identical(dynamic, self._unfitting) else 1
            self._unfitting = dynamic
            if self._misses == _CALLS_TO_SETTLE:
                self._graph = None
        return None

    def has_run(self, run: Run) -> None:
        self._words = sum(len(verdicts) for _, verdicts in run.reports)
        self._plain_runs += 1
        self._this_thread.has_run = True

    def _new_graph(self, slots: list[Any], dynamic: list[Any]) -> PlanGraph | None:
        if self._captures >= _MOST_CAPTURES:
            return None
        before = len(self._moving)
        for slot in self._arrays:
            if self._addresses.get(slot) != (address := _address(slots[slot])):
                if self._calls - self._arrivals.get(slot, -_CALLS_TO_SETTLE) < _CALLS_TO_SETTLE:
                    self._moving.add(slot)
                self._addresses[slot], self._arrivals[slot] = address, self._calls
        if self._plain_runs < _CALLS_BEFORE_CAPTURE or not hasattr(self._this_thread, "has_run"):
            return None
        self._captures += len(self._moving) > before
        plan, executable = self._plan, self._executable()
        assert executable is not None
        copied = sum(plan.types[slot].nbytes for slot in self._moving)
        copied += sum(plan.types[slot].nbytes for slot in plan.outputs.values() if not self._stays(slot))
        arguments = len(self._moving) + len(executable.scalar_slots) + self._words + 2
        arguments += 0 if self._pools_results else len(plan.outputs)
        if arguments <= MOST_ARGUMENTS and 8 * copied <= min(
            _host_cost(plan) * _BYTES_A_LAUNCH, 8 * _MOST_BYTES
        ):
            try:
                return PlanGraph(
                    executable,
                    plan,
                    self._device,
                    slots,
                    dynamic,
                    self._moving,
                    self._words,
                    self._pools_results,
                )
            except Exception as error:  # nothing has run, and running the steps will raise any real error
                if is_interrupt(error):
                    raise
                message = f"capturing a CUDA graph failed, so the plan runs without: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
        self._captures = _MOST_CAPTURES
        return None

    def _stays(self, slot: int) -> bool:
        """Whether this result takes over an input that does not move."""
        for step in reversed(self._plan.steps):
            slot = step.overwrites.get(slot, slot)
        return slot in self._addresses and slot not in self._moving
