"""Join loops that share data: several outputs, several reductions, and reductions with their consumers.

A later loop moves up into an earlier one. What it loaded from that one it then takes from registers, and
a store that nothing reads any more is dropped.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from frontend._compiler import linear
from frontend._compiler.fusion import (
    MOST_ACCESSES_IN_A_KERNEL,
    MOST_NODES_IN_A_KERNEL,
    MOST_STRIDES_IN_A_KERNEL,
    can_sum_columns,
)
from frontend._compiler.plan import COLUMN_SUM, Address, Load, Location, Nest, Reduce, Step, Store
from frontend._compiler.sizes import hint
from frontend._compiler.spaces import Common, Space, common_space
from frontend._compiler.values import (
    Values,
    column_sums,
    is_per_row,
    loop_name,
    moved,
    needs_whole_rows,
    pruned,
    safe_to_overwrite,
)
from frontend._core.dtypes import FLOAT32, FLOAT64

_MOST_CANDIDATES = 6
# In steps. A loop that frees no buffer only lengthens its result's life by moving, which undoes a checkpoint.
_FARTHEST_MOVE = 16
_MOST_REDUCTIONS = 8
_MOST_COLUMN_SUMS, _MOST_REDUCTIONS_BESIDE_COLUMNS = 3, 2
_MOST_LOADS_FOR_PAIRS = 8  # in an all-pairs loop, a tile of whole rows repeats the loads for each pair
# One program can take a whole row if the row is this short, or if this many rows fill the device.
# The first pair is for rows that lie along memory, the second for those that lie across it.
_WHOLE_ROWS = {True: (2**14, 256), False: (2**8, 2**13)}
_LONGEST_WHOLE_ROW = {True: 2**20, False: 2**15}  # beyond it, rounding would build up


def joined(steps: Sequence[Step], joinable: set[int], kept: set[int], spare: set[int]) -> list[Step]:
    """`kept` slots outlive the plan, and the `spare` ones are inputs that may be overwritten."""
    result: list[Step] = []
    groups: dict[int, _Group] = {}  # by place in `result`
    completed_by: dict[int, int] = {}
    readers: dict[int, list[int]] = defaultdict(list)
    all_reads = [step.reads() for step in steps]
    last_reads = {slot: number for number, reads in enumerate(all_reads) for slot in reads}
    for number, (step, reads) in enumerate(zip(steps, all_reads)):
        place = len(result)
        if number in joinable and isinstance(step.work, Nest) and 0 not in step.work.shape:
            ready = max((completed_by.get(slot, 0) for slot in reads), default=0)
            # Moved above another reader, a step could no longer overwrite its input.
            targets = spare.intersection(slot for slots in step.may_overwrite.values() for slot in slots)
            earliest = max([ready, *(max(readers[slot], default=0) for slot in targets)])
            if not (step.work.reduced or any(last_reads[x] == number and x not in kept for x in reads)):
                earliest = max(earliest, len(result) - _FARTHEST_MOVE)
            near = {earliest, *(other for slot in reads for other in readers[slot][-_MOST_CANDIDATES:])}
            # On `cpu` every op is a step, so `c * d` must join `a * b` ahead of their sum.
            if step.device == "cpu":
                near.add(len(result) - 1)
            candidates = sorted(other for other in near if other >= earliest and other in groups)
            place = next((i for i in candidates[:_MOST_CANDIDATES] if groups[i].take(step)), place)
            if place == len(result):
                groups[place] = _Group(step, kept)
        if place == len(result):
            result.append(step)
        completed_by.update(dict.fromkeys(step.completes, place))
        for slot in reads:
            if place not in readers[slot][-_MOST_CANDIDATES:]:
                readers[slot].append(place)

    wanted = set(kept)
    for place in range(len(result) - 1, -1, -1):
        if place in groups:
            groups[place].finish(wanted)
        wanted |= result[place].reads()
    return result


class _Group:
    """A loop under construction, which later steps may join."""

    def __init__(self, step: Step, kept: set[int]) -> None:
        loop = step.work
        assert isinstance(loop, Nest)
        self._step, self._members, self._kept = step, 1, kept
        self._space = Space(loop.shape, loop.reduced)
        self._body = Values()
        self._stores = self._body.take_in(loop.body, loop.stores)

    def take(self, step: Step) -> bool:
        """Join the step's loop to this one if that is valid and pays, and say whether it did."""
        loop = step.work
        assert isinstance(loop, Nest)
        common = common_space(self._space, Space(loop.shape, loop.reduced))
        if common is None and (crossing := _as_column_sum(loop, self._space)) is not None:
            loop, common = crossing
        if common is None or step.device != self._step.device:
            return False
        body, stores = self._in(common)
        available = {store.address.location: store.value for store in stores if store.mode != COLUMN_SUM}
        produced = {store.address.slot for store in stores}
        loads = [moved(x.address, common.second).location for x in loop.body if isinstance(x, Load)]
        if any(load[0] in produced and load not in available for load in loads):
            return False
        if step.device != "cpu" and not _shares_data(body, available, loads):
            return False
        before = len(body.values)
        stores = stores + body.take_in(loop.body, loop.stores, common.second, available)
        accesses = sum(isinstance(value, Load) for value in body.values)
        accesses += sum(store.address.slot in self._kept for store in stores)  # most others will be dropped
        compiles_slowly = step.device != "cpu" and accesses > MOST_ACCESSES_IN_A_KERNEL
        if compiles_slowly or not _makes_a_good_kernel(body, stores, common.space):
            body.truncate(before)
            return False
        self._space, self._body, self._stores = common.space, body, stores
        self._step.origin = step.origin
        self._members += 1
        return True

    def _in(self, common: Common) -> tuple[Values, list[Store]]:
        """The body and the stores, in terms of the common iteration space."""
        if common.space.shape == self._space.shape:
            return self._body, self._stores
        body = Values()
        return body, body.take_in(self._body.values, self._stores, common.first)

    def finish(self, wanted: set[int]) -> None:
        """Give the step its loop, which stores only the `wanted` slots."""
        step = self._step
        stores = [store for store in self._stores if store.address.slot in wanted] or self._stores[-1:]
        body, stored = pruned(self._body.values, stores)
        reduces = column_sums(stored) or any(isinstance(value, Reduce) for value in body)
        reduced = self._space.reduced if reduces else ()
        step.work = Nest(self._space.shape, body, stored, reduced)
        step.produces = step.completes = [store.address.slot for store in stored]
        # If pruning removed all reductions, every iteration of a row stores that row's results again.
        repeated = self._space.reduced if not reduced else ()
        step.may_overwrite = {
            store.address.slot: safe_to_overwrite(body, store.address)
            for store in stored
            if not (repeated and is_per_row(store.address, repeated))
        }
        if self._members > 1:
            step.name, step.is_copy = loop_name(body, *["sum"] * len(column_sums(stored))), False


def _shares_data(body: Values, available: Collection[Location], loads: list[Location]) -> bool:
    own = (value.address.location for value in body.values if isinstance(value, Load))
    return not {*available, *own}.isdisjoint(loads)


def _as_column_sum(loop: Nest, rows: Space) -> tuple[Nest, Common] | None:
    """If `loop` sums over exactly the axes that `rows` keeps, the same sum as a store that can join it."""
    total, (store,) = loop.body[-1], loop.stores
    if not (isinstance(total, Reduce) and total.name == "sum" and total.dtype in (FLOAT32, FLOAT64)):
        return None
    size, terms = math.prod(rows.shape), rows.terms()
    if hint(math.prod(loop.shape)) != hint(size) or not can_sum_columns(size // terms, terms):
        return None
    common = common_space(rows, Space(loop.shape, ()))
    if common is None:
        return None
    along = {axis for axis in common.space.reduced if common.space.shape[axis] > 1}
    if linear.axes_of(moved(store.address, common.second).form) != along:
        return None
    return Nest(loop.shape, loop.body[:-1], (Store(store.address, total.operands[0], COLUMN_SUM),)), common


def _makes_a_good_kernel(body: Values, stores: list[Store], space: Space) -> bool:
    values = body.values
    if len(values) > MOST_NODES_IN_A_KERNEL:
        return False
    loads = [value.address for value in values if isinstance(value, Load)]
    addresses = [*loads, *(store.address for store in stores)]
    if len(addresses) * len(space.shape) > MOST_STRIDES_IN_A_KERNEL:
        return False
    if not space.reduced:
        return True
    if (reductions := sum(isinstance(value, Reduce) for value in values)) > _MOST_REDUCTIONS:
        return False
    along = set(_run_along_rows(addresses, space))
    if len(along) > 1:  # no tile suits both memory orders
        return False
    if sums := column_sums(stores):
        # Running sums slow a heavy kernel, such as layer norm's gradient, by more than a second pass costs.
        matrices = sum(_fills_a_tile(load, space) for load in loads)
        is_light = matrices <= 1 and reductions <= _MOST_REDUCTIONS_BESIDE_COLUMNS
        return is_light and along == {True} and len(sums) <= _MOST_COLUMN_SUMS
    if not needs_whole_rows(values, stores, space.reduced):
        return True
    if len(loads) > _MOST_LOADS_FOR_PAIRS and not any(True for _ in _run_along_rows(loads, space)):
        return False
    lies_along, terms = False not in along, hint(space.terms())
    short, many = _WHOLE_ROWS[lies_along]
    return terms <= short or (
        hint(math.prod(space.shape)) // terms >= many and terms <= _LONGEST_WHOLE_ROW[lies_along]
    )


def _fills_a_tile(address: Address, space: Space) -> bool:
    axes = linear.axes_of(address.form)
    return not axes.isdisjoint(space.reduced) and bool(address.indirect or axes.difference(space.reduced))


def _run_along_rows(addresses: list[Address], space: Space) -> Iterator[bool]:
    """For each address that covers the whole space, whether it moves least along a reduced axis."""
    long_axes = [axis for axis, size in enumerate(space.shape) if size > 1]
    for address in addresses:
        strides = linear.strides(address.form, len(space.shape))
        if all(strides[axis] for axis in long_axes):
            yield min(long_axes, key=lambda axis: abs(hint(strides[axis]))) in space.reduced
