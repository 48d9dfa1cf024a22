"""Decide which buffers are overwritten, and when the rest are freed."""

from collections.abc import Mapping, Sequence
from typing import Any

from frontend._compiler.plan import Invocation, Load, Nest, Step, Strided
from frontend._compiler.sizes import hint
from frontend._core.types import Type


def assign_buffers(
    steps: list[Step], types: Sequence[Type], inputs: set[int], kept: set[int], inplace: bool
) -> tuple[list[Step], set[int]]:
    """Let steps overwrite buffers that are dead, and drop the copies that this makes needless.

    `kept` slots outlive the plan. Returns the remaining steps, and the slots that would have been overwritten
    if they were not kept: inputs, and arrays that an update has to copy.
    """
    last_read = {slot: place for place, step in enumerate(steps) for slot in step.reads()}
    blocked = set()
    planned = []
    taken_over: dict[int, int] = {}
    for place, step in enumerate(steps):
        # An update is a copy and a change; the change may read the base as well.
        begins_update = not step.completes and step.is_copy
        # Later outputs choose first: in `w -= f(w)`, the new w comes after any held f(w).
        for slot, candidates in reversed(step.may_overwrite.items()) if inplace else ():
            for candidate in sorted(candidates, key=lambda candidate: candidate not in inputs):
                old, new = types[candidate], types[slot]
                is_alike = (
                    old.dtype == new.dtype and hint(old.size) == hint(new.size) and old.size == new.size
                )
                if not is_alike or candidate in step.overwrites.values():
                    continue
                if last_read[candidate] > place + begins_update:
                    continue
                if candidate not in kept:
                    step.overwrites[slot] = candidate
                    break
                if begins_update or candidate in inputs:
                    blocked.add(candidate)
        if begins_update and step.overwrites:
            taken_over = step.overwrites
            continue
        if taken_over:
            step.produces, step.overwrites, taken_over = list(taken_over), taken_over, {}
        _read_from_new_slots(step)
        planned.append(step)

    return planned, blocked


def assign_frees(steps: Sequence[Step], lasting: set[int]) -> None:
    """Each slot but the `lasting` ones is freed after its last use, unless a step takes it over."""
    last_use = {slot: step for step in steps for slot in (*step.produces, *step.completes, *step.reads())}
    not_freed = lasting | {old for step in steps for old in step.overwrites.values()}
    for slot, step in last_use.items():
        if slot not in not_freed:
            step.frees.append(slot)


def _read_from_new_slots(step: Step) -> None:
    """An overwritten buffer moves to its new slot before the step runs."""
    moved, work = {old: new for new, old in step.overwrites.items()}, step.work
    if moved and isinstance(work, Nest):
        step.work = renamed(work, moved)
    elif moved and isinstance(work, Invocation):
        operands = [
            operand._replace(slot=moved[operand.slot])
            if isinstance(operand, Strided) and operand.slot in moved
            else operand
            for operand in work.operands
        ]
        step.work = work._replace(operands=tuple(operands))


def renamed(nest: Nest, slots: Mapping[int, int]) -> Nest:
    def moved(access: Any) -> Any:
        address = access.address
        is_moved = address.slot in slots
        return access._replace(address=address._replace(slot=slots[address.slot])) if is_moved else access

    body = [moved(value) if isinstance(value, Load) else value for value in nest.body]
    return nest._replace(body=tuple(body), stores=tuple(map(moved, nest.stores)))


def extra_bytes(steps: Sequence[Step], types: Sequence[Type]) -> int:
    """The peak of the memory that the steps allocate. With symbols, the current sizes say when that is."""
    allocated: set[int] = set()
    now = peak = 0
    for step in steps:
        for slot in step.produces:
            old = step.overwrites.get(slot)
            if old is None:
                now += types[slot].nbytes
            if old is None or old in allocated:
                allocated.add(slot)
        peak = max(peak, now, key=hint)
        now -= sum(types[slot].nbytes for slot in step.frees if slot in allocated)
    return peak
