"""How a plan's inputs reach its CUDA graph, and how the results leave it.

A graph has its addresses built in. Inputs that stay where they are, such as weights, are read and updated
there. The others are copied in by one launch, and the results are copied out by another, to new memory.
"""

import operator
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import torch

from frontend._backends.backend import picker
from frontend._backends.triton.copies import Copier, Copy
from frontend._backends.triton.stacks import ALIGNMENT, captured
from frontend._backends.triton.tensors import torch_dtype
from frontend._compiler.plan import Plan
from frontend._core.counts import counts
from frontend._core.executor import Executable, Run, run_steps
from frontend._core.types import Type
from tritonops.runtime import faults

_SMALL_RESULT, _CALLS_A_PAGE = 512, 32
_COMPLEX = frozenset((complex, np.complex64, np.complex128))
_address = torch.Tensor.data_ptr


class PlanGraph:
    """`moving` are the slots of the inputs that are copied in. `words` counts a run's fault words."""

    def __init__(
        self, executable: Executable, plan: Plan, device: torch.device, given: list[Any], dynamic: list[Any],
        moving: Collection[int], words: int, pools_results: bool,
    ) -> None:  # fmt: skip
        types, numbers = plan.types, executable.scalar_slots
        self._device, self._dynamic, self._copies, self._steps = device, dynamic, plan.copies, len(plan.steps)
        fixed = [slot for slot in plan.inputs.values() if slot not in moving and slot not in numbers]
        self._fixed, self._moving = picker(fixed), picker(sorted(moving))
        self._addresses = [*map(_address, self._fixed(given))]
        slots, staged = list(given), dict[int, torch.Tensor]()
        run = Run((), slots, dynamic, None)
        reports: list[Any] = run.reports

        def work() -> None:
            for slot in (*sorted(moving), *numbers):
                size, dtype = max(types[slot].size, ALIGNMENT), torch_dtype(types[slot].dtype)
                memory = torch.empty(size, dtype=dtype, device=device)
                slots[slot] = staged[slot] = memory[: types[slot].size].view(types[slot].shape)
            faults.with_captured_words(words, device, lambda: run_steps(executable, run, False))

        # Only addresses are kept. Graphs share one pool, as none needs its memory between replays.
        copies = counts.copies
        self._graph = captured(work, device)
        counts.copies = copies
        inward = [
            Copy(place, 0, _address(staged[slot]), types[slot].nbytes if slot in moving else 0)
            for place, slot in enumerate(staged)
            if types[slot].size
        ]
        self._copy_in = Copier(inward, len(staged), False, device) if inward else None

        self._consumed = list(plan.overwritten.values())
        homes = {_address(staged.get(slot, given[slot])): slot for slot in self._consumed if types[slot].size}
        results = {slot: _address(slots[slot]) for slot in plan.outputs.values()}
        self._in_place = [(slot, homes[address]) for slot, address in results.items() if address in homes]
        self._written_back = [old for _, old in self._in_place if old in staged]
        # A small result, such as a loss, is often kept for long, and must not keep the large ones alive.
        new = [slot for slot, address in results.items() if address not in homes]
        small = [slot for slot in new if types[slot].nbytes <= _SMALL_RESULT]
        large = [slot for slot in new if types[slot].nbytes > _SMALL_RESULT]
        groups = [large] if pools_results else [[slot] for slot in large]
        self._blocks = [_Block(group, types, 1, device) for group in groups if group]
        self._blocks += [_Block(small, types, _CALLS_A_PAGE, device)] if small else []
        self._words = [(step, word.op, word.messages) for step, some in reports for word in some]
        outward = [
            Copy(place, offset, results[slot], types[slot].nbytes)
            for place, block in enumerate(self._blocks)
            for slot, offset in zip(block.slots, block.offsets)
            if types[slot].size
        ]
        others = [(_address(staged[slot]), types[slot].nbytes) for slot in self._written_back]
        others += [(_address(word.tensor), 8) for _, some in reports for word in some]
        outward += [Copy(place, 0, *other) for place, other in enumerate(others, len(self._blocks))]
        self._copy_out = Copier(outward, len(self._blocks) + len(others), True, device) if outward else None

    def has_addresses(self, slots: list[Any]) -> bool:
        return [*map(_address, self._fixed(slots))] == self._addresses

    def fits(self, dynamic: list[Any]) -> bool:
        same = dynamic is self._dynamic or are_identical(dynamic, self._dynamic)
        return same and self._graph.is_on_its_stream()

    def replay(self, run: Run, scalars: Sequence[Any]) -> None:
        slots = run.slots
        targets = [block.allocate(slots) for block in self._blocks]  # first, so that a failure loses nothing
        targets += [_address(slots[slot]) for slot in self._written_back]
        if self._copy_in is not None:
            bits = [int.from_bytes(value.tobytes(), "little") for value in scalars]
            self._copy_in([*map(_address, self._moving(slots)), *bits])
        for new, old in self._in_place:
            slots[new] = slots[old]
        alive = []  # another thread could be given their memory before the launch
        for slot in self._consumed:
            alive.append(slots[slot])
            slots[slot] = None
        self._graph.replay()
        if self._words:
            _, verdicts = faults.collected(self._copy_out_with_words, targets)
            run.reports += [(step, [verdict]) for (step, _, _), verdict in zip(self._words, verdicts)]
        elif self._copy_out is not None:
            self._copy_out(targets)
        run.finished = self._steps
        counts.copies += self._copies + (self._copy_in is not None) + (self._copy_out is not None)

    def _copy_out_with_words(self, targets: list[int]) -> None:
        assert self._copy_out is not None
        words = [faults.fault_word(op, messages, self._device) for _, op, messages in self._words]
        self._copy_out([*targets, *map(_address, words)])


def are_identical(first: list[Any], second: list[Any]) -> bool:
    """Whether two lists of numbers have the same types and bits. `==` alone would miss a zero's sign."""
    if all(map(operator.is_, first, second)):
        return True
    kinds = [*map(type, first)]
    if kinds != [*map(type, second)] or first != second:
        return False
    return (all(first) and _COMPLEX.isdisjoint(kinds)) or [*map(repr, first)] == [*map(repr, second)]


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
        self._nbytes, self._start = end, 0
        self._spare: list[torch.Tensor] = []  # the pieces for the next calls, from the address `_start` on

    def allocate(self, slots: list[Any]) -> int:
        """Fill the slots with new memory, and give the address of its start."""
        count = len(self._sizes)
        if not self._spare:
            memory = self._like.new_empty(self._calls * sum(self._sizes))
            sizes, self._start = self._sizes * self._calls, _address(memory)
            self._spare = [*memory.split_with_sizes(sizes)] if len(sizes) > 1 else [memory]
        pieces = self._spare[-count:]
        del self._spare[-count:]
        parts = self._results(pieces)
        for slot, part in zip(
            self.slots, map(torch.Tensor.view, parts, self._dtypes) if self._dtypes else parts
        ):
            slots[slot] = part
        return self._start + len(self._spare) // count * self._nbytes
