"""Decide which buffers are overwritten, and when the rest are freed."""

from collections.abc import Sequence

from frontend._compiler.plan import Load, Nest, Step, Strided
from frontend._core.types import Type


def assign_buffers(
    steps: list[Step], types: Sequence[Type], inputs: set[int], kept: set[int], inplace: bool
) -> tuple[list[Step], set[int]]:
    """`kept` slots outlive the plan.

    Returns the steps left, and the slots that only this keeps intact: inputs, and any that an update copies.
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
                if (old.size, old.dtype) != (new.size, new.dtype) or candidate in step.overwrites.values():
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
        step.inplace = bool(step.overwrites)
        _read_from_new_slots(step)
        planned.append(step)

    last_use = {slot: step for step in planned for slot in (*step.produces, *step.completes, *step.reads())}
    not_freed = kept | inputs | {old for step in planned for old in step.overwrites.values()}
    for slot, step in last_use.items():
        if slot not in not_freed:
            step.frees.append(slot)
    return planned, blocked


def _read_from_new_slots(step: Step) -> None:
    """An overwritten buffer moves to its new slot before the step runs."""
    moved = {old: new for new, old in step.overwrites.items()}
    if not moved:
        return
    work = step.work
    if isinstance(work, Nest):
        body = [
            value._replace(address=value.address._replace(slot=moved[value.address.slot]))
            if isinstance(value, Load) and value.address.slot in moved
            else value
            for value in work.body
        ]
        step.work = work._replace(body=tuple(body))
    else:
        operands = [
            operand._replace(slot=moved[operand.slot])
            if isinstance(operand, Strided) and operand.slot in moved
            else operand
            for operand in work.operands
        ]
        step.work = work._replace(operands=tuple(operands))


def extra_bytes(steps: Sequence[Step], types: Sequence[Type]) -> int:
    """The most that the steps have allocated at any time."""
    allocated: set[int] = set()
    now = peak = 0
    for step in steps:
        for slot in step.produces:
            old = step.overwrites.get(slot)
            if old is None:
                now += types[slot].nbytes
            if old is None or old in allocated:
                allocated.add(slot)
        peak = max(peak, now)
        now -= sum(types[slot].nbytes for slot in step.frees if slot in allocated)
    return peak
