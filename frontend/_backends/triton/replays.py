"""When to repeat a long plan as a CUDA graph, and when to capture it again."""

import threading
import warnings
from typing import Any

import numpy as np
import torch

from frontend._backends.backend import BoundPlan, Progress
from frontend._backends.triton.copies import MOST_ARGUMENTS
from frontend._backends.triton.graphs import CudaGraph, Repeated, are_identical
from frontend._compiler.plan import Nest, Plan
from frontend._compiler.traffic import bytes_moved

# The host's time, in launches of a generated kernel, and the bytes that a device moves in that time.
_COST_OF_A_CALL, _COST_OF_A_GRAPH = 3, 6
_BYTES_A_LAUNCH = 2**25
_MOST_BYTES = 2**28  # that a graph keeps for itself
_CALLS_BEFORE_CAPTURE = 2  # these compile the kernels, and show which inputs move
_MOST_CAPTURES = 8
_CALLS_TO_SETTLE = 64  # an address or a number that stays this long is worth a new capture when it changes
_address = torch.Tensor.data_ptr


def _host_cost(plan: Plan) -> int:
    return sum(1 if isinstance(step.work, Nest) else _COST_OF_A_CALL for step in plan.steps)


def is_worth_a_graph(bound: BoundPlan) -> bool:
    plan = bound.plan
    calls = [step.work.op for step in plan.steps if not isinstance(step.work, Nest)]
    # A plugin may touch little of its operands, as a block-sparse one does.
    known = [
        step
        for step in plan.steps
        if isinstance(step.work, Nest) or not (step.work.op and step.work.op.foreign)
    ]
    traffic = sum(bytes_moved(step, plan.types) for step in known)
    return (
        len({step.device for step in plan.steps}) == 1
        and all(op is not None and op.replayable for op in calls)
        and _host_cost(plan) >= _COST_OF_A_GRAPH
        and traffic <= _host_cost(plan) * _BYTES_A_LAUNCH
        and plan.extra_bytes <= _MOST_BYTES
    )


class PlanReplayer(Repeated):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._addresses: dict[int, int] = {}
        self._arrivals: dict[int, int] = {}  # by slot: the call at which its address was new
        self._calls = self._plain_runs = self._captures = 0
        self._this_thread = threading.local()
        self._graph: CudaGraph | None = None
        self._unfitting: list[Any] = []  # the last dynamic values that the graph was not made for
        self._misses = 0  # calls in a row with those

    def __call__(self, values: list[Any], slots: list[Any], dynamic: list[Any], progress: Progress) -> None:
        graph = self._graph
        if torch.cuda.is_current_stream_capturing():
            graph = None
        elif graph is None or not graph.has_addresses(slots):
            graph = self._graph = self._new_graph(slots, dynamic)
        self._calls += 1
        if graph is not None:
            if graph.fits(dynamic):
                self._misses = 0
                return graph.replay(values, slots, progress)
            self._misses = self._misses + 1 if are_identical(dynamic, self._unfitting) else 1
            self._unfitting = dynamic
            if self._misses == _CALLS_TO_SETTLE:
                self._graph = None
        for slot, value in zip(self.numbers, values):
            slots[slot] = self.backend.upload(np.asarray(value))
        self.run(slots, dynamic, progress)
        self.words = sum(len(verdicts) for _, verdicts in progress.reports)
        self._plain_runs += 1
        self._this_thread.has_run = True

    def _new_graph(self, slots: list[Any], dynamic: list[Any]) -> "CudaGraph | None":
        if self._captures >= _MOST_CAPTURES:
            return None
        before = len(self.moving)
        for slot in self.arrays:
            if self._addresses.get(slot) != (address := _address(slots[slot])):
                if self._calls - self._arrivals.get(slot, -_CALLS_TO_SETTLE) < _CALLS_TO_SETTLE:
                    self.moving.add(slot)
                self._addresses[slot], self._arrivals[slot] = address, self._calls
        if self._plain_runs < _CALLS_BEFORE_CAPTURE or not hasattr(self._this_thread, "has_run"):
            return None
        self._captures += len(self.moving) > before
        plan = self.plan
        copied = sum(plan.types[slot].nbytes for slot in self.moving)
        copied += sum(plan.types[slot].nbytes for slot in plan.outputs.values() if not self._stays(slot))
        arguments = len(self.moving) + len(self.numbers) + self.words + 2
        arguments += 0 if self.pools_results else len(plan.outputs)
        if arguments <= MOST_ARGUMENTS and 8 * copied <= min(
            _host_cost(plan) * _BYTES_A_LAUNCH, 8 * _MOST_BYTES
        ):
            try:
                return CudaGraph(self, slots, dynamic)
            except Exception as error:  # nothing has run, and the plain way will say what is wrong
                message = f"capturing a CUDA graph failed, so the plan runs without: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
        self._captures = _MOST_CAPTURES
        return None

    def _stays(self, slot: int) -> bool:
        """Whether this result takes over an input that does not move."""
        for step in reversed(self.plan.steps):
            slot = step.overwrites.get(slot, slot)
        return slot in self._addresses and slot not in self.moving
