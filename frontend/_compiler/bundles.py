"""Let generated steps share a launch where they could not share a loop. This runs after the memory plan."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from frontend._compiler import linear
from frontend._compiler.fusion import MOST_NODES_IN_A_KERNEL
from frontend._compiler.memory import renamed
from frontend._compiler.plan import (
    BY_LINES,
    IN_ONE_PROGRAM,
    SIDE_BY_SIDE,
    Address,
    Bundle,
    Compute,
    Load,
    Nest,
    Step,
)
from frontend._compiler.sizes import at_most, hint
from frontend._compiler.values import is_iteration_local, operands_of
from frontend._core.primitive import Kind
from frontend._core.types import Type

# Loops that run side by side get their arguments from a table, whose upload costs as much as a few launches.
FEWEST_SIDE_BY_SIDE, MOST_SIDE_BY_SIDE = 8, 64
_LONGEST_SIDE_BY_SIDE = 2**22  # iterations. A longer kernel hides its launch
_MOST_TEMPORARY_BYTES = 2**26
_TINY_LOOP = 2**12  # one program runs this many iterations in the time of a launch
_MOST_IN_TURN = 32
# Each sequence of steps is a new kernel to compile, so plans with no larger array are left to CUDA graphs.
LEAST_BYTES = 2**16


def bundled(steps: list[Step], types: Sequence[Type], kept: set[int]) -> list[Step]:
    buffers: dict[int, int] = {}  # by slot: the first slot that had its memory
    for step in steps:
        for new, old in step.overwrites.items():
            buffers[new] = buffers.get(old, old)
    grouped: list[Step] = []
    for group in _side_by_side(steps, types, kept, buffers):
        grouped += [_merged(group, SIDE_BY_SIDE)] if len(group) >= FEWEST_SIDE_BY_SIDE else group
    if all(hint(type.nbytes) <= LEAST_BYTES for type in types):
        return grouped
    return [run[0] if len(run) == 1 else _merged(run, how) for run, how in _in_turn(grouped, buffers)]


def _nest_of(step: Step) -> Nest | None:
    """The step's loop, or None if it cannot be bundled. Checks cannot, as a kernel reports only one fault."""
    nest = step.work
    if not isinstance(nest, Nest) or step.device == "cpu" or nest.scan or 0 in nest.shape:
        return None
    return None if any(isinstance(x, Compute) and x.op.kind is Kind.CHECK for x in nest.body) else nest


def _iterations(nest: Nest) -> int:
    return math.prod(map(hint, nest.shape))


def _is_tiny(nest: Nest) -> bool:
    return math.prod(map(at_most, nest.shape)) <= _TINY_LOOP


def _structure(step: Step) -> Hashable:
    """A key that is equal for steps that may run side by side, or None for a step that may not."""
    nest = _nest_of(step)
    if nest is None or _iterations(nest) > _LONGEST_SIDE_BY_SIDE:
        return None
    body = [(x.op if isinstance(x, Compute) else type(x), x.dtype, operands_of(x)) for x in nest.body]
    return step.device, bool(nest.reduced), *body, *[(store.value, store.mode) for store in nest.stores]


def _side_by_side(
    steps: list[Step], types: Sequence[Type], kept: set[int], buffers: dict[int, int]
) -> list[list[Step]]:
    """Group the steps. Each moves up to the last group of its structure, unless a dependency forbids that."""
    if len(steps) < FEWEST_SIDE_BY_SIDE:
        return [[step] for step in steps]
    structures = [*map(_structure, steps)]
    counts = Counter(structures)
    groups: list[list[Step]] = []
    latest: dict[Hashable, int] = {}
    room: list[int] = []
    last_write: dict[int, int] = {}
    last_access: dict[int, int] = {}
    for step, structure in zip(steps, structures):
        read = [buffers.get(slot, slot) for slot in step.reads()]
        written = [buffers.get(slot, slot) for slot in step.writes()]
        after = max([-1, *(last_write.get(x, -1) for x in read), *(last_access.get(x, -1) for x in written)])
        temporary = sum(hint(types[x].nbytes) for x in step.produces if x not in kept and x not in buffers)
        place = latest.get(structure, -1)
        if place <= after or len(groups[place]) == MOST_SIDE_BY_SIDE or temporary > room[place]:
            place = len(groups)
            groups.append([])
            room.append(_MOST_TEMPORARY_BYTES)
            if structure is not None and counts[structure] >= FEWEST_SIDE_BY_SIDE:
                latest[structure] = place
        groups[place].append(step)
        room[place] -= temporary
        last_write.update(dict.fromkeys(written, place))
        last_access.update({x: max(last_access.get(x, -1), place) for x in (*read, *written)})
    return groups


def _in_turn(steps: list[Step], buffers: dict[int, int]) -> Iterator[tuple[list[Step], str]]:
    """Group consecutive steps that one launch can run in order. Each group comes with its kind of bundle."""
    run: _Run | None = None
    for step in steps:
        nest = _nest_of(step)
        if run is not None and (nest is None or not run.take(step, nest)):
            yield from run.groups()
            run = None
        if nest is None:
            yield [step], ""
        elif run is None:
            run = _Run(step, nest, buffers)
    if run is not None:
        yield from run.groups()


class _Run:
    """Consecutive steps that are all tiny, or in which each iteration depends only on its own results."""

    def __init__(self, step: Step, nest: Nest, buffers: dict[int, int]) -> None:
        self.steps, self._first, self._buffers, self._values = [step], nest, buffers, len(nest.body)
        self._accesses: dict[int, set[Address]] = {}
        self._written: set[int] = set()
        self._is_tiny, self._keeps_lines = _is_tiny(nest), self._stays_on_its_lines(nest)

    def groups(self) -> list[tuple[list[Step], str]]:
        has_lines = any(
            address.line for accesses in map(self._accesses.get, self._written) for address in accesses or ()
        )
        if self._keeps_lines and has_lines:
            return [(self.steps, BY_LINES)]
        return [(self.steps, IN_ONE_PROGRAM)] if self._is_tiny else [([step], "") for step in self.steps]

    def take(self, step: Step, nest: Nest) -> bool:
        """Append the step if the run stays valid, and say whether it did."""
        is_full = len(self.steps) == _MOST_IN_TURN or self._values + len(nest.body) > MOST_NODES_IN_A_KERNEL
        if is_full or step.device != self.steps[0].device:
            return False
        is_tiny = self._is_tiny and _is_tiny(nest)
        keeps_lines = self._keeps_lines and self._stays_on_its_lines(nest)
        if not (is_tiny or keeps_lines):
            return False
        self.steps.append(step)
        self._is_tiny, self._keeps_lines, self._values = is_tiny, keeps_lines, self._values + len(nest.body)
        return True

    def _stays_on_its_lines(self, nest: Nest) -> bool:
        """Whether no iteration of the run, with this nest, would share data with another."""
        if nest.reduced or not all(_is_row_major(store.address, nest) for store in nest.stores):
            return False
        if [*map(hint, nest.shape)] != [*map(hint, self._first.shape)] or nest.shape != self._first.shape:
            return False
        stores = [store.address for store in nest.stores]
        self._written.update(self._buffers.get(address.slot, address.slot) for address in stores)
        for address in (*stores, *(value.address for value in nest.body if isinstance(value, Load))):
            self._accesses.setdefault(self._buffers.get(address.slot, address.slot), set()).add(address)
        for accesses in map(self._accesses.__getitem__, self._written):
            first = next(iter(accesses))
            is_uniform = len({x.form for x in accesses}) == 1 or len({x.line for x in accesses}) == 1
            if not (is_uniform and all(is_iteration_local(address, first) for address in accesses)):
                return False
        return True


def _is_row_major(address: Address, nest: Nest) -> bool:
    """Whether each iteration has an element of its own, and memory order follows the order of the axes."""
    strides = [abs(hint(stride)) for _, stride in linear.axis_part(address.form)]
    return len(strides) == sum(size != 1 for size in nest.shape) and strides == sorted(strides, reverse=True)


def _merged(steps: list[Step], how: str) -> Step:
    """One step for the bundle. A buffer that passes from slot to slot gets its last slot throughout."""
    final: dict[int, int] = {}
    for step in reversed(steps):
        for new, old in step.overwrites.items():
            final[old] = final.get(new, new)
    produced = dict.fromkeys(slot for step in steps for slot in step.produces)
    nests = tuple([renamed(nest, final) for step in steps for nest in step.nests()])
    names = "; ".join(dict.fromkeys(step.name for step in steps))
    merged = Step(
        f"{names} ({len(steps)} loops {how})", steps[0].device, Bundle(how, nests), steps[-1].origin,
        [slot for slot in produced if slot not in final],
        [slot for step in steps for slot in step.completes if slot not in final],
    )  # fmt: skip
    merged.overwrites = {new: old for old, new in final.items() if old not in produced}
    merged.copy_reason = next((step.copy_reason for step in steps if step.copy_reason), None)
    return merged
