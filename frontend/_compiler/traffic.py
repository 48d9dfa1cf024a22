"""How much memory a step must read and write."""

import math
from collections import Counter
from collections.abc import Sequence

from frontend._compiler import linear
from frontend._compiler.plan import Address, Invocation, Load, Step, Strided
from frontend._core.types import Shape, Type
from frontend._core.views import WRITE


def bytes_moved(step: Step, types: Sequence[Type]) -> int:
    """Each distinct element counts once if the step reads it, and once if the step writes it."""
    read: Counter[int] = Counter()
    written: Counter[int] = Counter()
    work = step.work
    for nest in step.nests():
        for value in nest.body:
            if isinstance(value, Load):
                read[value.address.slot] += _reach(value.address, nest.shape)
        for store in nest.stores:
            written[store.address.slot] += _reach(store.address, nest.shape)
    if isinstance(work, Invocation):
        changed = work.op and work.op.overwrites
        for position, operand in enumerate(work.operands):
            if isinstance(operand, Strided):
                count = _distinct(operand.type.shape, operand.strides)
                read[operand.slot] += count * (position != changed or work.op is not WRITE)
                written[operand.slot] += count * (position == changed)
        if changed is None:
            written.update({slot: type.size for slot, type in work.results if slot is not None})
    return sum(
        min(count, types[slot].size) * types[slot].dtype.itemsize
        for counted in (read, written)
        for slot, count in counted.items()
    )


def _reach(address: Address, shape: Shape) -> int:
    return (
        math.prod(shape) if address.indirect else _distinct(shape, linear.strides(address.form, len(shape)))
    )


def _distinct(shape: Shape, strides: Shape) -> int:
    return math.prod(size for size, stride in zip(shape, strides) if stride or not size)
