"""Find the loads that `where` makes needless for whole rows, so that a kernel can leave those rows unread."""

from collections import Counter

from frontend._compiler import linear
from frontend._compiler.plan import Compute, Load, Nest, Reduce, Value
from frontend._compiler.sizes import hint
from frontend._compiler.values import form_of, operands_of, stages
from frontend._ir.elementwise import where

# A guarded load waits for its condition. That pays only if it saves whole cache lines.
_SHORTEST_ROW_BYTES = 128


def guarded_loads(loop: Nest) -> dict[int, tuple[int, bool]]:
    """By a load's position in the body: its condition's position, and the truth value that selects it."""
    selections = [
        value.operands for value in loop.body if isinstance(value, Compute) and value.op is where.primitive
    ]
    if not selections:
        return {}
    uses = Counter(operand for value in loop.body for operand in operands_of(value))
    for store in loop.stores:
        uses.update([store.value, *(index for index, _ in store.address.indirect)])
        uses.update([] if store.condition is None else [store.condition])
    axes: list[set[int]] = []  # that each value varies along
    for value in loop.body:
        own = set(_strides(value, loop)).union(*(axes[operand] for operand in operands_of(value)))
        axes.append(own - set(loop.reduced) if isinstance(value, Reduce) else own)

    guards, stage = {}, stages(loop.body)
    for condition, *sides in selections:
        for side, needed_if in zip(sides, (True, False)):
            load = loop.body[side]
            if isinstance(load, Load) and load.mask is None and uses[side] == 1 and condition < side:
                row = _run_length(load, loop, axes[condition]) * load.dtype.itemsize
                # What does not vary along a row is loaded before any reduction.
                is_in_time = stage[condition] <= stage[side] or not axes[side].isdisjoint(loop.reduced)
                if row >= _SHORTEST_ROW_BYTES and axes[condition] <= axes[side] and is_in_time:
                    guards[side] = condition, needed_if
    return guards


def _strides(value: Value, loop: Nest) -> dict[int, int]:
    strides = linear.axis_part(form_of(value) or ())
    return {axis: hint(stride) for axis, stride in strides if loop.shape[axis] > 1}


def _run_length(load: Load, loop: Nest, interrupting: set[int]) -> int:
    """The elements that a load reads side by side before it steps along one of these axes."""
    length = 1
    for axis, stride in sorted(_strides(load, loop).items(), key=lambda item: abs(item[1])):
        if axis in interrupting or abs(stride) != length:
            break
        length *= hint(loop.shape[axis])
    return length
