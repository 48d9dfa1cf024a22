"""Fuse the elementwise loop that reads a scan into the scan's kernel, so its result may need no buffer."""

from collections import Counter
from collections.abc import Sequence

from frontend._compiler.plan import Load, Nest, Step
from frontend._compiler.values import Values

_MOST_VALUES = 64  # a scan's threads hold long runs, and have few registers to spare


def with_epilogues(steps: Sequence[Step], joinable: set[int], kept: set[int]) -> list[Step]:
    """`joinable` has the ids of the steps that are plain loops. A scan moves down to its first reader."""
    result: dict[int, Step] = {}
    waiting: dict[int, int] = {}  # by slot: the place of a scan that nothing has read yet
    reads = [step.reads() for step in steps]
    readers = Counter(slot for slots in reads for slot in slots)
    for place, step in enumerate(steps):
        for scan in dict.fromkeys(waiting[slot] for slot in sorted(reads[place]) if slot in waiting):
            for slot in steps[scan].completes:
                del waiting[slot]
            lasting = {
                slot
                for slot in steps[scan].completes
                if slot in kept or readers[slot] > (slot in reads[place])
            }
            if id(step) in joinable and (joined := _joined(steps[scan], step, lasting)) is not None:
                step = joined
                del result[scan]
        if isinstance(steps[place].work, Nest) and steps[place].nests()[0].scan:
            waiting |= dict.fromkeys(step.completes, place)
        result[place] = step
    return [*result.values()]


def _joined(first: Step, second: Step, lasting: set[int]) -> Step | None:
    """The scan `first` with the loop `second` as its epilogue, or None. `lasting` slots are still stored."""
    (scan,), (loop,) = first.nests(), second.nests()
    if (
        loop.reduced
        or len(loop.body) > _MOST_VALUES
        or loop.shape != scan.shape
        or second.device != first.device
    ):
        return None
    available = {store.address.location: store.value for store in scan.stores}
    loads = [value.address for value in loop.body if isinstance(value, Load)]
    if any(address.slot in first.completes and address.location not in available for address in loads):
        return None
    if any(store.address.form != scan.stores[0].address.form for store in loop.stores):
        return None
    body = Values()
    own = [store for store in body.take_in(scan.body, scan.stores) if store.address.slot in lasting]
    stores = (*own, *body.take_in(loop.body, loop.stores, None, available))
    slots = [store.address.slot for store in stores]
    work = scan._replace(body=tuple(body.values), stores=stores)
    return Step(f"{first.name}+{second.name}", first.device, work, second.origin, slots, slots)
