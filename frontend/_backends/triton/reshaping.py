"""Change a reducing loop into others that give the same results, and suit the device better."""

import math

import numpy as np

from frontend._backends.dims import Dim
from frontend._compiler import linear
from frontend._compiler.fusion import MOST_NODES_IN_A_KERNEL, SMALL_LOOP
from frontend._compiler.plan import Address, Compute, Count, Load, Nest, Reduce, Store, Value
from frontend._compiler.values import Values, column_sums, is_per_row, operands_of, pruned, rewired
from frontend._core.dtypes import INT64, working_dtype
from frontend._core.types import dense_strides

_LONGEST_SHORT_AXIS = 4


def with_short_axis_unrolled(loop: Nest) -> Nest:
    """Give one thread all of a short kept axis, such as x, y and z, if they share work on each term."""
    if not loop.reduced or column_sums(loop.stores) or math.prod(loop.shape) <= SMALL_LOOP:
        return loop
    varies: list[set[int]] = []
    for value in loop.body:
        form = (
            value.address.form if isinstance(value, Load) else value.form if isinstance(value, Count) else ()
        )
        varies.append(linear.axes_of(form).union(*(varies[operand] for operand in operands_of(value))))
    per_term = [
        axes
        for axes, x in zip(varies, loop.body)
        if isinstance(x, Compute) and axes.intersection(loop.reduced)
    ]
    for axis, size in enumerate(loop.shape):
        is_short = axis not in loop.reduced and 1 < size <= _LONGEST_SHORT_AXIS
        shares = 2 * sum(axis not in axes for axes in per_term) > len(per_term)
        if is_short and shares and size * len(loop.body) <= MOST_NODES_IN_A_KERNEL:
            body, index, stores = Values(), list(linear.every_axis(loop.shape)), []
            for place in range(size):
                index[axis] = linear.offset(place)
                stores += body.take_in(loop.body, loop.stores, index)
            shape = (*loop.shape[:axis], 1, *loop.shape[axis + 1 :])
            return Nest(shape, tuple(body.values), tuple(stores), loop.reduced)
    return loop


def split_in_two(loop: Nest, splits: int) -> tuple[Nest, Nest, list[tuple[int, np.dtype]]]:
    """A loop whose programs store partial results, one that combines those in a fixed order, and their types.

    The temporaries are the slots ~0, ~1 and so on. No reduction in the loop may wait for another.
    """
    rows = tuple(1 if axis in loop.reduced else size for axis, size in enumerate(loop.shape))
    row = linear.combine(linear.every_axis(rows), dense_strides(rows))
    partial = linear.combine([linear.axis(len(rows))], [math.prod(rows)], row)
    first, second = list(loop.body), list[Value]()
    partials: list[Store] = []
    for value in loop.body:
        if isinstance(value, Reduce):
            terms = value.operands[0]
            parts = [Reduce(working_dtype(loop.body[terms].dtype), value.name.removeprefix("arg"), (terms,))]
            for part in parts + [value._replace(dtype=INT64)] * (len(value.operands) > 1):
                second.append(Load(part.dtype, Address(~len(partials), partial)))
                partials.append(Store(Address(~len(partials), row), len(first)))
                first.append(part)

    # The second loop is the first one's body, after the loads of the partial results, which it now reduces.
    body, loads, places = Values(), iter(range(len(second))), list[int]()
    body.take_in(second, ())
    for value in loop.body:
        places.append(
            body.add(value._replace(operands=tuple(next(loads) for _ in value.operands)))
            if isinstance(value, Reduce)
            else body.add(rewired(value, places))
        )
    per_row = [s._replace(value=places[s.value]) for s in loop.stores if is_per_row(s.address, loop.reduced)]
    along = [store for store in loop.stores if not is_per_row(store.address, loop.reduced)]
    return (
        Nest(loop.shape, *pruned(first, along + partials), loop.reduced),
        Nest((*rows, splits), *pruned(body.values, per_row), (len(rows),)),
        [(math.prod(rows) * splits, first[store.value].dtype) for store in partials],
    )


def with_partial_column_sums(
    loop: Nest, columns: list[Dim], walkers: int
) -> tuple[Nest, Nest, list[tuple[int, np.dtype]]]:
    """As `split_in_two`, for column sums. Each program stores a row of each temporary."""
    shape = (walkers, *(dim.size for dim in columns))
    index = linear.every_axis(shape)
    stores, body, totals = list(loop.stores), list[Value](), list[Store]()
    for number, store in enumerate(column_sums(loop.stores)):
        stores[stores.index(store)] = store._replace(address=store.address._replace(slot=~number))
        dtype, strides = loop.body[store.value].dtype, [dim.strides[store.address.form] for dim in columns]
        body.append(Load(dtype, Address(~number, linear.combine(index, dense_strides(shape)))))
        body.append(Reduce(dtype, "sum", (len(body) - 1,)))
        totals.append(Store(Address(store.address.slot, linear.combine(index[1:], strides)), len(body) - 1))
    temporaries = [(math.prod(shape), body[total.value].dtype) for total in totals]
    return loop._replace(stores=tuple(stores)), Nest(shape, tuple(body), tuple(totals), (0,)), temporaries
