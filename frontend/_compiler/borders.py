"""Copy what surrounds a box in an array.

A write that reads its array at other places, as a stencil does, cannot go in place. If it covers most of
the array, writing to a new buffer and copying the rest moves half the bytes of a temporary.
"""

import numpy as np

from frontend._compiler import linear
from frontend._compiler.plan import Address, Compute, Count, Load, Nest, Number, Store, Value
from frontend._core.dtypes import BOOL, INT64
from frontend._core.node import Node
from frontend._core.types import dense_strides
from frontend._core.views import SLICE
from frontend._ir.elementwise import add, less, where
from frontend._ir.views import update_steps


def border_loops(write: Node, source: int, target: int) -> list[Nest]:
    """One for each axis that the write cuts. None unless it is to a box that is most of the array."""
    steps = update_steps(write.params, write.dynamic)
    if len(steps) != 1 or steps[0].op is not SLICE or 2 * write.args[1].type.size <= write.type.size:
        return []
    cuts = [(axis, cut) for axis, cut in enumerate(steps[0].params) if cut]
    if any(step != 1 for _, (_, step) in cuts):
        return []
    loops, strides = [], dense_strides(write.shape)
    for (axis, (length, _)), start in zip(cuts, steps[0].starts or ()):
        shape = (*write.shape[:axis], write.shape[axis] - length, *write.shape[axis + 1 :])
        index = linear.every_axis(shape)
        form = linear.combine(index, (*strides[:axis], 0, *strides[axis + 1 :]))
        past_the_box = ((5, strides[axis]),)
        body: tuple[Value, ...] = (
            Count(INT64, index[axis], shape[axis]),
            Number(INT64, start),
            Number(INT64, np.int64(length).tobytes()),
            Compute(BOOL, less.primitive, (), (0, 1)),
            Compute(INT64, add.primitive, (), (0, 2)),
            Compute(INT64, where.primitive, (), (3, 0, 4)),
            Load(write.dtype, Address(source, form, past_the_box)),
        )
        loops.append(Nest(shape, body, (Store(Address(target, form, past_the_box), 6),)))
    return loops
