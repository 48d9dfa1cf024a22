"""Repeat a long plan as a CUDA graph.

A graph has its addresses built in. Inputs that stay where they are, such as weights, are read and updated
there. The others are copied in by one launch, and the results are copied out by another, to new memory.
"""

import math
import operator
import threading
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from frontend.backends.backend import Backend, BoundPlan, Progress, RunPlan, counts
from frontend.backends.copies import MOST_ARGUMENTS, Copier, Copy
from frontend.backends.stacks import ALIGNMENT
from frontend.backends.tensors import torch_dtype
from frontend.compiler.plan import Loop, Plan
from frontend.compiler.traffic import bytes_moved
from frontend.graph.recipes import picker
from frontend.graph.types import Type
from tritonops.runtime import faults

# The host's time, in launches of a generated kernel, and the bytes that a device moves in that time.
_COST_OF_A_CALL, _COST_OF_A_GRAPH = 3, 6
_BYTES_A_LAUNCH = 2**25
_MOST_BYTES = 2**28  # that a graph keeps for itself
_CALLS_BEFORE_CAPTURE = 2  # these compile the kernels, and show which inputs move
_MOST_CAPTURES = 8
_CALLS_TO_SETTLE = 64  # an address or a number that stays this long is worth a new capture when it changes
_SMALL_RESULT, _CALLS_A_PAGE = 512, 32
_address = torch.Tensor.data_ptr


def _host_cost(plan: Plan) -> int:
    return sum(1 if isinstance(step.work, Loop) else _COST_OF_A_CALL for step in plan.steps)


def is_worth_a_graph(bound: BoundPlan) -> bool:
    plan = bound.plan
    calls = [step.work.op for step in plan.steps if not isinstance(step.work, Loop)]
    # A plugin may touch little of its operands, as a block-sparse one does.
    known = [
        step
        for step in plan.steps
        if isinstance(step.work, Loop) or not (step.work.op and step.work.op.foreign)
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
    def __init__(
        self,
        backend: Backend,
        device: torch.device,
        plan: Plan,
        numbers: Sequence[int],
        run: RunPlan,
        pools_results: bool,
    ) -> None:
        self.backend, self.device, self.plan, self.numbers, self.run = backend, device, plan, numbers, run
        self.arrays = [slot for slot in plan.inputs.values() if slot not in numbers]
        self.pools_results = pools_results
        self.moving: set[int] = set()
        self.words = 0  # the launches of one run that may report a fault
        self._addresses: dict[int, int] = {}
        self._arrivals: dict[int, int] = {}  # by slot: the call at which its address was new
        self._calls = self._plain_runs = self._captures = 0
        self._this_thread = threading.local()
        self._graph: _Graph | None = None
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
            self._misses = self._misses + 1 if _are_identical(dynamic, self._unfitting) else 1
            self._unfitting = dynamic
            if self._misses == _CALLS_TO_SETTLE:
                self._graph = None
        for slot, value in zip(self.numbers, values):
            slots[slot] = self.backend.upload(np.asarray(value))
        self.run(slots, dynamic, progress)
        self.words = sum(len(verdicts) for _, verdicts in progress.reports)
        self._plain_runs += 1
        self._this_thread.has_run = True

    def _new_graph(self, slots: list[Any], dynamic: list[Any]) -> "_Graph | None":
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
                return _Graph(self, slots, dynamic)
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


class _Graph:
    def __init__(self, owner: PlanReplayer, given: list[Any], dynamic: list[Any]) -> None:
        device, types = owner.device, owner.plan.types
        self._device, self._dynamic, self._copies = device, dynamic, owner.plan.copies
        self._steps = len(owner.plan.steps)
        self._stream = torch._C._cuda_getCurrentRawStream(device.index)
        fixed = [slot for slot in owner.arrays if slot not in owner.moving]
        moving = sorted(owner.moving)
        self._fixed, self._moving = picker(fixed), picker(moving)
        self._addresses = [*map(_address, self._fixed(given))]
        slots, staged, captured = list(given), dict[int, torch.Tensor](), Progress()
        reports: list[Any] = captured.reports

        def work() -> None:
            for slot in (*moving, *owner.numbers):
                size, dtype = max(types[slot].size, ALIGNMENT), torch_dtype(types[slot].dtype)
                memory = torch.empty(size, dtype=dtype, device=device)
                slots[slot] = staged[slot] = memory[: types[slot].size].view(types[slot].shape)
            faults.with_captured_words(owner.words, device, lambda: owner.run(slots, dynamic, captured))

        # Only addresses are kept. Graphs share their memory, as each is done with it when its call returns.
        copies = counts.copies
        self._replay = owner.backend.stacks.recorded(work)
        counts.copies = copies
        inward = [
            Copy(place, 0, _address(staged[slot]), types[slot].nbytes if slot in owner.moving else 0)
            for place, slot in enumerate(staged)
            if types[slot].size
        ]
        self._copy_in = Copier(inward, len(staged), False, device) if inward else None

        self._consumed = list(owner.plan.overwritten.values())
        homes = {_address(staged.get(slot, given[slot])): slot for slot in self._consumed if types[slot].size}
        results = {slot: _address(slots[slot]) for slot in owner.plan.outputs.values()}
        self._in_place = [(slot, homes[address]) for slot, address in results.items() if address in homes]
        self._written_back = [old for _, old in self._in_place if old in staged]
        # A small result, such as a loss, is often kept for long, and must not keep the large ones alive.
        new = [slot for slot, address in results.items() if address not in homes]
        small = [slot for slot in new if types[slot].nbytes <= _SMALL_RESULT]
        large = [slot for slot in new if types[slot].nbytes > _SMALL_RESULT]
        groups = [large] if owner.pools_results else [[slot] for slot in large]
        self._blocks = [_Block(group, types, 1, device) for group in groups if group]
        self._blocks += [_Block(small, types, _CALLS_A_PAGE, device)] if small else []
        self._words = [(step, word.op, word.messages) for step, words in reports for word in words]
        outward = [
            Copy(place, offset, results[slot], types[slot].nbytes)
            for place, block in enumerate(self._blocks)
            for slot, offset in zip(block.slots, block.offsets)
            if types[slot].size
        ]
        others = [(_address(staged[slot]), types[slot].nbytes) for slot in self._written_back]
        others += [(_address(word.tensor), 8) for _, words in reports for word in words]
        outward += [Copy(place, 0, *other) for place, other in enumerate(others, len(self._blocks))]
        self._copy_out = Copier(outward, len(self._blocks) + len(others), True, device) if outward else None

    def has_addresses(self, slots: list[Any]) -> bool:
        return [*map(_address, self._fixed(slots))] == self._addresses

    def fits(self, dynamic: list[Any]) -> bool:
        same = dynamic is self._dynamic or _are_identical(dynamic, self._dynamic)
        return same and torch._C._cuda_getCurrentRawStream(self._device.index) == self._stream

    def replay(self, values: list[Any], slots: list[Any], progress: Progress) -> None:
        targets = [block.allocate(slots) for block in self._blocks]  # first, so that a failure loses nothing
        targets += [_address(slots[slot]) for slot in self._written_back]
        if self._copy_in is not None:
            bits = [int.from_bytes(value.tobytes(), "little") for value in values]
            self._copy_in([*map(_address, self._moving(slots)), *bits])
        for new, old in self._in_place:
            slots[new] = slots[old]
        alive = []  # another thread could be given their memory before the launch
        for slot in self._consumed:
            alive.append(slots[slot])
            slots[slot] = None
        self._replay()
        if self._words:
            _, verdicts = faults.collected(self._copy_out_with_words, targets)
            progress.reports += [(step, [verdict]) for (step, _, _), verdict in zip(self._words, verdicts)]
        elif self._copy_out is not None:
            self._copy_out(targets)
        progress.finished = self._steps
        counts.copies += self._copies + (self._copy_in is not None) + (self._copy_out is not None)

    def _copy_out_with_words(self, targets: list[int]) -> None:
        assert self._copy_out is not None
        words = [faults.fault_word(op, messages, self._device) for _, op, messages in self._words]
        self._copy_out([*targets, *map(_address, words)])


def _are_identical(first: list[Any], second: list[Any]) -> bool:
    """Equal numbers of one class are, but for the two zeros."""
    if all(map(operator.is_, first, second)):
        return True
    return all(
        type(x) is type(y) and x == y and (x != 0 or math.copysign(1, x) == math.copysign(1, y))
        for x, y in zip(first, second)
    )


class _Block:
    """Results that share one allocation, which serves `calls` calls."""

    def __init__(self, slots: list[int], types: Sequence[Type], calls: int, device: torch.device) -> None:
        self.slots, self._calls = slots, calls
        dtypes = [torch_dtype(types[slot].dtype) for slot in slots]
        common = dtypes[0] if len(set(dtypes)) == 1 else torch.uint8
        self._like = torch.zeros(0, dtype=common, device=device)
        self._dtypes = None if len(set(dtypes)) == 1 else dtypes
        self.offsets, sizes, end = list[int](), list[int](), 0
        for slot in slots:
            nbytes = types[slot].nbytes
            self.offsets.append(end)
            sizes += [nbytes, -nbytes % ALIGNMENT]
            end += nbytes + sizes[-1]
        # A view costs the host a microsecond, so padding gets one only where there is some.
        pieces = [(place, size) for place, size in enumerate(sizes) if size or place % 2 == 0]
        self._sizes = [size // common.itemsize for _, size in pieces]
        self._results = picker([number for number, (place, _) in enumerate(pieces) if place % 2 == 0])
        self._length = end // common.itemsize
        self._spare: list[torch.Tensor] = []

    def allocate(self, slots: list[Any]) -> int:
        """Fill the slots with new memory, and give the address of its start."""
        if self._calls == 1:
            memory = self._like.new_empty(self._length)
        else:
            self._spare = self._spare or list(self._like.new_empty((self._calls, self._length)).unbind())
            memory = self._spare.pop()
        parts = self._results(memory.split_with_sizes(self._sizes)) if len(self._sizes) > 1 else (memory,)
        for slot, part in zip(
            self.slots, map(torch.Tensor.view, parts, self._dtypes) if self._dtypes else parts
        ):
            slots[slot] = part
        return _address(memory)
